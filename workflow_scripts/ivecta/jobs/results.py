"""The jobs of rules/results.smk. They write through `Publisher`, which keeps the user's files."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ivecta import storage
from ivecta.arrays import Array
from ivecta.corpus.trial_labels import TrialNames
from ivecta.errors import InputError
from ivecta.jobs.final_scores import ScoreReader
from ivecta.jobs.system_files import TrialResults, load_metrics, load_system_model
from ivecta.planning.records.base import ResultRecord, relocate_result
from ivecta.planning.records.results import (
    ExportSystem,
    WriteLists,
    WriteRatios,
    WriteReport,
    WriteScores,
    WriteTables,
)
from ivecta.reporting import tables
from ivecta.reporting.error_analysis import ErrorAnalysis
from ivecta.reporting.evaluation_results import ExportedSystemResults
from ivecta.reporting.records import SkippedTrials
from ivecta.reporting.report_data import ReportData, Timing
from ivecta.reporting.score_lines import format_score_lines, format_skipped_trials
from ivecta.storage.formats import save_versioned
from ivecta.storage.publishing import Publisher
from ivecta.utils.paths import find_keys, get_skipped_trials_path

LOGS = Path("work/logs")


def write_scores(job: WriteScores, output: Path) -> None:
    """Write one list's scores in the order of its trials."""
    scores = ScoreReader(job).compute_scores(job.subsystems).scores[job.span.rows]
    names = storage.read(job.names, TrialNames)
    trials = np.flatnonzero(~np.isnan(scores))
    _write_skipped_trials(job, output, names, scores)
    _write_lines(job, output, format_score_lines(names, trials, scores[trials]))


def write_ratios(job: WriteRatios, output: Path) -> None:
    """Write one list's likelihood ratios in the order of its trials."""
    results = storage.read(job.calibrated, TrialResults)
    assert results.llrs is not None
    scores = results.scores[job.span.rows]
    names = storage.read(job.names, TrialNames)
    trials = np.flatnonzero(~np.isnan(scores))
    _write_skipped_trials(job, output, names, scores)
    _write_lines(
        job, output, format_score_lines(names, trials, results.llrs[job.span.start + trials])
    )


def write_lists(job: WriteLists, output: Path) -> None:
    """Write the drawn trials, and the utterance table with the drawn split."""
    manifest = storage.load(job.manifest)
    for path, content in zip(manifest["files"], manifest["contents"]):
        result_path = Path(relocate_result(path, job.results_directory))
        _make_publisher(job).write_text(result_path, content.tobytes().decode())


def export_system(job: ExportSystem, output: Path) -> None:
    """Write system.h5, and keep a copy in results/systems/ for the galleries that need it."""
    model = replace(load_system_model(job.calibrated), threshold=job.threshold)
    publisher = _make_publisher(job)
    export = publisher.exports_directory / f"{model.identity[:12]}-{job.key.rpartition('-')[2]}.h5"
    save_versioned(export, "system", model)
    if output.is_file() and not publisher.is_untouched(output):
        _archive_unrecorded_system(output, publisher.exports_directory)
    with publisher.write_atomically(output) as temporary:
        shutil.copyfile(export, temporary)


def write_tables(job: WriteTables, output: Path) -> None:
    """Write every metric as TSV, and each of the config's tables as Markdown, LaTeX and TSV."""
    metrics = load_metrics(job.choices, job.evaluation)
    sweep = [(point.swept_values, load_metrics(job.choices, point)) for point in job.sweep]
    calibration_summary = storage.read(
        job.evaluation.calibrated, ExportedSystemResults
    ).calibration_summary
    conditions = tables.build_condition_rows(calibration_summary, job.threshold)
    texts = {"conditions.tsv": tables.format_tsv(conditions)}
    texts["det.tsv"] = tables.format_det_tsv(metrics)
    for is_development, prefix in ((False, ""), (True, "dev_")):
        if not metrics.list_subsets(is_development):
            continue
        texts[f"{prefix}metrics.tsv"] = tables.format_metrics_tsv([({}, metrics)], is_development)
        if sweep:
            texts[f"{prefix}sweep.tsv"] = tables.format_metrics_tsv(sweep, is_development)
    for name in job.choices.tables:
        for suffix, text in tables.format_comparison_table(metrics, name).items():
            texts[f"tables/{name}.{suffix}"] = text
    if job.errors:
        texts |= tables.format_error_tables(storage.read(job.errors, ErrorAnalysis))
    publisher = _make_publisher(job)
    for name, text in texts.items():
        publisher.write_text(publisher.directory / name, text)


def write_report(job: WriteReport, output: Path) -> None:
    """Write the HTML report, its figures as PDF, and the list of skipped files."""
    # Only this job loads matplotlib and Jinja.
    from ivecta.reporting.figures import draw_figures
    from ivecta.reporting.page import render_page

    publisher = _make_publisher(job)
    skipped_trials = storage.read(job.evaluation.selection, SkippedTrials)
    if skipped_trials.skipped:
        skipped_trials = _update_skipped_paths(skipped_trials, job.audio_paths)
        rows = [["utterance", "path", "reason"], *skipped_trials.skipped]
        publisher.write_text(publisher.directory / "skipped.tsv", tables.format_tsv(rows))
    objectives = {
        name: [storage.load(path, "objectives")["objectives"] for path in paths]
        for name, paths in job.models_by_embedding.items()
    }
    report = ReportData(
        load_metrics(job.choices, job.evaluation),
        storage.read(job.evaluation.calibrated, ExportedSystemResults),
        job.threshold,
        job.overview,
        skipped_trials,
        job.provenance,
        errors=storage.read(job.errors, ErrorAnalysis) if job.errors else None,
        sweep=[(point.swept_values, load_metrics(job.choices, point)) for point in job.sweep],
        objectives=objectives,
        timings=_read_timings(set(storage.load(job.plan_keys)["keys"])),
    )
    figures = draw_figures(
        report,
        lambda name: publisher.write_atomically(publisher.directory / "figures" / f"{name}.pdf"),
    )
    publisher.write_text(output, render_page(report, figures))


def _make_publisher(job: ResultRecord) -> Publisher:
    return Publisher(job.key, job.results_directory)


def _update_skipped_paths(skipped_trials: SkippedTrials, manifest: Path | None) -> SkippedTrials:
    """Replace the paths as of the job that skipped each file, since the corpus may have moved."""
    if manifest is None:
        return skipped_trials
    content = storage.load(manifest)
    path_by_id = dict(zip(content["utterance"], content["path"]))
    rows = [
        [utterance, path_by_id.get(utterance, path), reason]
        for utterance, path, reason in skipped_trials.skipped
    ]
    return replace(skipped_trials, skipped=rows)


def _write_lines(job: ResultRecord, output: Path, lines: Iterable[str]) -> None:
    with (
        _make_publisher(job).write_atomically(output) as temporary,
        temporary.open("w", encoding="utf-8") as file,
    ):
        file.writelines(lines)


def _write_skipped_trials(
    job: ResultRecord, output: Path, names: TrialNames, scores: Array
) -> None:
    skipped = np.flatnonzero(np.isnan(scores))
    if len(skipped):
        _make_publisher(job).write_text(
            get_skipped_trials_path(output), format_skipped_trials(names, skipped)
        )


def _archive_unrecorded_system(path: Path, exports_directory: Path) -> None:
    """Copy a system from an earlier release, or from the user, to results/systems/."""
    from ivecta.inference.system import System

    with suppress(InputError):
        identity = System.load(path).model.identity
        shutil.copy2(path, exports_directory / f"{identity[:12]}-{path.stat().st_mtime_ns:x}.h5")


def _read_timings(plan_keys: set[str]) -> dict[str, list[Timing]]:
    """Return the timings of the plan's jobs by rule, in the order that the rules first finished."""
    logs = [path for path in LOGS.rglob("*.log") if find_keys(path)]
    planned_logs = [path for path in logs if plan_keys.issuperset(find_keys(path))]
    timings = defaultdict(list)
    for path in sorted(planned_logs, key=lambda path: path.stat().st_mtime):
        # The log of a failed job holds its message, and that of a running job is absent.
        with suppress(OSError, ValueError):
            timing = Timing(**json.loads(path.read_text()))
            timings[path.relative_to(LOGS).parts[0]].append(timing)
    return timings
