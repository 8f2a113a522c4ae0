"""A logger that prints one line for each stage. Snakemake's full log remains in .snakemake/log.

Snakemake discovers a logger by its package's name. A dry run and --verbose keep the usual output.
"""

import logging
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

STAGE_BY_RULE = {
    "synthesise_demo": "demo corpus",
    "download_librispeech": "download",
    "prepare_audio": "decoding",
    "extract_features": "features",
    "import_features": "features",
    "embed_audio": "embeddings",
    "import_vectors": "imported vectors",
    "train_ubm": "UBM",
    "accumulate_ubm": "EM rounds",
    "update_ubm": "EM rounds",
    "collect_statistics": "statistics",
    "train_extractor": "T matrix",
    "accumulate_extractor": "EM rounds",
    "update_extractor": "EM rounds",
    "extract_ivectors": "i-vectors",
    "diarise_tests": "diarisation",
    "fit_transform": "transforms",
    "fit_scorer": "scorers",
    "enrol_models": "models",
    "score_trials": "scores",
    "score_cohort": "score norms",
    "measure_systems": "metrics",
    "calibrate_system": "calibration",
    "calibrate_scores": "calibration",
    "write_report": "report",
}
PROGRESS_INTERVAL_SECONDS = 20
JOB_EVENTS = (LogEvent.RUN_INFO, LogEvent.JOB_INFO, LogEvent.GROUP_INFO)
# Marks a record of the workflow's, and holds the number of newly planned jobs by rule.
JOB_COUNTS_FIELD = "ivecta_job_counts"
# Marks a record that was logged while Snakemake handled Ctrl-C.
INTERRUPTED_FIELD = "ivecta_interrupted"
INTERRUPTED_MESSAGE = "The run was interrupted."


@dataclass(frozen=True)
class _Callbacks:
    format_summary: Callable[[], str]
    on_close: Callable[[], None]


_callbacks: list[_Callbacks] = []


def set_callbacks(format_summary: Callable[[], str], on_close: Callable[[], None]) -> None:
    """Register substitutes for `onsuccess`, which Snakemake skips if there is nothing to do.

    Parameters
    ----------
    format_summary
        Returns the text to print after a run without jobs.
    on_close
        Called at the end of any run.
    """
    _callbacks[:] = [_Callbacks(format_summary, on_close)]


class LogHandler(LogHandlerBase):
    """Prints progress by stage, warnings, and each distinct error once."""

    writes_to_stream = True
    writes_to_file = False
    needs_rulegraph = False
    has_filter = True
    has_formatter = False

    def __post_init__(self) -> None:
        settings = self.common_settings
        self._is_verbose = settings.dryrun or settings.verbose or settings.debug_dag
        self._is_executing = False
        self._is_idle = True
        self._is_interrupted = False
        self._start_time = time.monotonic()
        self._last_progress_time = self._start_time
        self._planned_counts: Counter[str] = Counter()
        self._finished_counts: Counter[str] = Counter()
        self._stage_by_running_job: dict[int, str] = {}
        self._printed_errors: set[str] = set()
        # Records that are printed at the end, and only if no run starts: they may be the output of
        # a command such as --list-rules.
        self._deferred_records: list[logging.LogRecord] = []
        # Errors that are printed at the end, and only if no job's failure explains them.
        self._deferred_errors: list[logging.LogRecord] = []

    def emit(self, record: logging.LogRecord) -> None:
        """Print, count or defer one record."""
        event = getattr(record, "event", None)
        if event == LogEvent.WORKFLOW_STARTED:
            self._is_executing = True
        if event in JOB_EVENTS or record.levelno >= logging.ERROR:
            self._is_idle = False
        if event == LogEvent.SHELLCMD and not self.common_settings.printshellcmds:
            return
        if not (self._is_verbose or self._is_executing) and record.levelno < logging.WARNING:
            self._deferred_records.append(record)
        elif self._is_verbose or event == LogEvent.SHELLCMD:
            text = self.format(record)
            stream = sys.stdout if self.common_settings.dryrun else sys.stderr
            if text:
                print(text, file=stream, flush=True)
        else:
            self._summarise_record(record)

    def _summarise_record(self, record: logging.LogRecord) -> None:
        fields = vars(record)
        event = fields.get("event")
        if INTERRUPTED_FIELD in fields:
            self._is_interrupted = True
            self._print_error(INTERRUPTED_MESSAGE)
        if JOB_COUNTS_FIELD in fields:
            self._add_planned_jobs(fields[JOB_COUNTS_FIELD])
            _print_line(record.getMessage())
        elif event == LogEvent.RUN_INFO:
            self._add_planned_jobs(fields.get("stats") or {})
        elif event == LogEvent.JOB_INFO:
            self._stage_by_running_job[fields["jobid"]] = STAGE_BY_RULE.get(fields["rule_name"], "")
        elif event == LogEvent.JOB_FINISHED:
            self._count_finished_job(self._stage_by_running_job.pop(fields["job_id"], ""))
        elif event == LogEvent.JOB_ERROR:
            if not self._is_interrupted:
                self._print_error(_describe_job_error(fields))
        elif event == LogEvent.ERROR and self._stage_by_running_job:
            self._deferred_errors.append(record)
        elif record.levelno >= logging.WARNING and not self._printed_errors:
            _print_line(self.format(record))

    def flush(self) -> None:
        """Print the deferred records, or the summary of a run without jobs."""
        while self._deferred_records and not self._is_executing:
            _print_line(self.format(self._deferred_records.pop(0)))
        while self._deferred_errors and not self._printed_errors:
            _print_line(self.format(self._deferred_errors.pop(0)))
        if self._is_executing and self._is_idle and not self._is_verbose and _callbacks:
            self._is_idle = False
            summary = _callbacks[0].format_summary()
            _print_line(f"Nothing to be done: the results are up to date.\n{summary}")

    def close(self) -> None:
        """Notify the workflow that the run has ended."""
        while _callbacks:
            _callbacks.pop().on_close()
        super().close()

    def _add_planned_jobs(self, job_counts: Mapping[str, int]) -> None:
        for rule_name, job_count in job_counts.items():
            self._planned_counts[STAGE_BY_RULE.get(rule_name, "")] += job_count

    def _count_finished_job(self, stage: str) -> None:
        self._finished_counts[stage] += 1
        finished_count = self._finished_counts[stage]
        planned_count = self._planned_counts[stage]
        now = time.monotonic()
        is_due = now - self._last_progress_time > PROGRESS_INTERVAL_SECONDS
        if stage and (finished_count == planned_count or is_due):
            minutes, seconds = divmod(round(now - self._start_time), 60)
            total_count = max(finished_count, planned_count)
            _print_line(
                f"  {minutes:3}:{seconds:02}  {stage:<17}{finished_count} of {total_count} jobs"
            )
            self._last_progress_time = now

    def _print_error(self, message: str) -> None:
        if message not in self._printed_errors:
            self._printed_errors.add(message)
            _print_line(f"Error: {message}")


def _describe_job_error(fields: Mapping[str, Any]) -> str:
    """Return the failed job's message, or else the executor's, from a JOB_ERROR record."""
    log_paths = [Path(name) for name in fields.get("log") or ()]
    # The Slurm plugin appends its command line, which is long and differs for each job.
    executor_message = (fields.get("rule_msg") or "").partition("sbatch call:")[0].strip()
    is_submitted = "external_jobid" in (fields.get("aux") or {})
    if executor_message and not is_submitted:
        # The job never started, so any log file is from an earlier run.
        return executor_message
    if log_paths and log_paths[0].is_file():
        job_message = log_paths[0].read_text().strip()
        if job_message:
            return job_message
    locations = " and ".join([".snakemake/log", *map(str, log_paths[1:])])
    cause = executor_message or "it was killed, or ran out of memory, time or disk."
    return f"A job of {fields.get('rule_name')} ended without a message: {cause} See {locations}."


def _print_line(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
