"""What ivecta reads from the running Snakemake process.

Besides `rate_limit.py`, this is the only module that uses the `workflow` object.
"""

import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from snakemake.logging import logger
from snakemake_interface_executor_plugins.settings import DeploymentMethod
from snakemake_interface_logger_plugins.common import LogEvent

import snakemake_logger_plugin_ivecta as terminal
from ivecta.runtime.rate_limit import disable_default_rate_limit

JobCallback = Callable[[list[Path]], None]


class _EventFilter(logging.Filter):
    """Observes Snakemake's log events in the thread that emits them, and discards none."""

    job_callback: JobCallback | None = None
    completion_callback: Callable[[], None] | None = None

    def filter(self, record: logging.LogRecord) -> bool:
        fields = vars(record)
        if isinstance(sys.exception(), KeyboardInterrupt):
            fields[terminal.INTERRUPTED_FIELD] = True
        if self.job_callback and fields.get("event") == LogEvent.JOB_INFO:
            self.job_callback([Path(name) for name in fields["output"] + fields["log"]])
        is_progress = fields.get("event") == LogEvent.PROGRESS
        if self.completion_callback and is_progress and fields["done"] == fields["total"]:
            self.completion_callback()
        return True


# Snakemake's logger is global, so one filter serves all workflows that this process runs in turn.
_EVENT_FILTER = _EventFilter()


class SnakemakeProcess:
    """The Snakemake process that is parsing the Snakefile.

    Attributes
    ----------
    is_main_process : bool
        False in a cluster job.
    is_module : bool
        Whether a workflow in another directory imports the Snakefile.
    config_files, config_overrides
        The values of `--configfile` and `--config`.
    core_count : int or None
        The value of `--cores`. None on a cluster, where it describes no machine.
    uses_conda : bool
        Whether jobs run in the rules' conda environment.
    """

    def __init__(self, workflow: Any, checkpoints: Any) -> None:
        self._workflow = workflow
        self._checkpoints = checkpoints
        self.is_main_process: bool = workflow.is_main_process
        snakefile_directory = Path(str(workflow.current_basedir))
        self.is_module = snakefile_directory.resolve() != Path(workflow.basedir).resolve()
        self.config_files = [Path(name) for name in workflow.config_settings.configfiles]
        self.config_overrides: dict[str, Any] = workflow.config_settings.config
        resources = workflow.resource_settings
        self.core_count: int | None = None if resources.nodes else resources.cores
        self.uses_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
        _EVENT_FILTER.job_callback = None
        _EVENT_FILTER.completion_callback = None

    @property
    def executes_jobs(self) -> bool:
        """Whether Snakemake has selected an executor that really runs jobs.

        It selects one after parsing the Snakefile and before building the DAG, so this is valid
        in input functions. Commands such as `--dag` and `--summary` select none.
        """
        plugin = self._workflow.executor_plugin
        if plugin is None:
            return False
        return not (plugin.common_settings.dryrun_exec or plugin.common_settings.touch_exec)

    def prepare_execution(
        self, job_callback: JobCallback, completion_callback: Callable[[], None]
    ) -> None:
        """Register callbacks, which unlike the Snakefile's handlers also work in a module.

        Parameters
        ----------
        job_callback
            Called with each job's output and log paths, before the job starts.
        completion_callback
            Called when all jobs have succeeded, unless `--quiet` suppresses the progress.
        """
        _EVENT_FILTER.job_callback = job_callback
        _EVENT_FILTER.completion_callback = completion_callback
        logger.addFilter(_EVENT_FILTER)
        disable_default_rate_limit(self._workflow)

    def require_checkpoint(self, rule_name: str) -> None:
        """Make Snakemake defer the calling input function until this checkpoint has finished."""
        getattr(self._checkpoints, rule_name).get()

    @staticmethod
    def log_info(text: str, job_counts: dict[str, int] | None = None) -> None:
        """Print `text` in order with Snakemake's log. `job_counts` announces new jobs by rule."""
        logger.info(text, extra={terminal.JOB_COUNTS_FIELD: job_counts or {}})
