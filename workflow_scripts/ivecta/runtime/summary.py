"""The terminal's summary after a run: the result table, and where the files are."""

from collections.abc import Iterable
from pathlib import Path

from ivecta import storage
from ivecta.jobs.system_files import load_metrics
from ivecta.planning.results import ResultPlanner
from ivecta.reporting.evaluation_results import (
    RECOMMENDED,
    ExportedSystemResults,
    ResultSet,
    TrialSubset,
)
from ivecta.reporting.records import Provenance, SkippedTrials
from ivecta.reporting.report_data import SYNTHETIC_SPEECH_NOTE, ReportData, format_interval
from ivecta.utils.text_columns import format_table

RESULT_DESCRIPTIONS = {
    "report.html": "the report",
    "metrics.tsv": "every figure",
    "dev_metrics.tsv": "those of the development trials",
    "sweep.tsv": "those of the sweep",
    "dev_sweep.tsv": "those of the sweep on the development trials",
    "tables": "Markdown, LaTeX and TSV",
    "scores": "the scores",
    "ratios": "the likelihood ratios",
    "system.h5": "the trained system",
    "skipped.tsv": "the skipped files",
    "run.json": "settings, versions and hashes",
    "corpus": "the drawn split and trials",
}
MAX_TABLE_SYSTEMS = 30


def format_summary(results: ResultPlanner, finished_files: Iterable[Path]) -> str:
    """Return the summary, or an empty string if its inputs are not among `finished_files`."""
    choices = results.tables.choices
    files = results.tables.evaluation
    if not {*files.measures, files.calibrated, files.selection}.issubset(finished_files):
        return ""
    metrics = load_metrics(choices, files)
    skipped_trials = storage.read(files.selection, SkippedTrials)
    outcome = storage.read(files.calibrated, ExportedSystemResults)
    report = ReportData(metrics, outcome, 0, results.overview, skipped_trials, Provenance("", []))

    lines = [""]
    for view in metrics.trial_lists:
        lines += [_format_result_table(metrics, view), ""]
    if not metrics.trial_lists:
        lines.append("  The trials have no labels, so there are scores but no error rates.")

    notes = [SYNTHETIC_SPEECH_NOTE] if choices.is_synthetic else []
    notes += report.describe_sweep_choice()
    notes += metrics.list_spoof_notes()
    for warning in report.list_warnings(overall=True):
        notes.append(f"Warning: {warning.removeprefix('Overall: ')}")
    if notes:
        lines += [f"  {note}" for note in notes]
        lines.append("")

    directory = Path(results.plan.results_directory)
    file_rows = [
        [str(directory / name), description]
        for name, description in RESULT_DESCRIPTIONS.items()
        if (directory / name).exists()
    ]
    lines += [f"In {Path.cwd()}:", format_table(file_rows)]
    return "\n".join(lines)


def _format_result_table(metrics: ResultSet, view: TrialSubset) -> str:
    header = [f"system, on {view.trials}" if view.trials else "system", "EER %", "95% interval"]
    header += [f"minDCF {cost}" for cost in metrics.costs]
    # The recommended system is the last one, and is never omitted.
    other_systems = metrics.systems[:-1]
    rows = [header]
    for system in (*other_systems[:MAX_TABLE_SYSTEMS], RECOMMENDED):
        values = metrics.get_metrics(system, view)
        min_dcfs = [f"{values[f'min_dcf_{cost}']:.3f}" for cost in metrics.costs]
        rows.append([system, f"{values['eer']:5.2f}", format_interval(values, "eer", 2), *min_dcfs])
    omitted_count = len(other_systems) - MAX_TABLE_SYSTEMS
    if omitted_count > 0:
        empty_cells = ["" for _ in header[1:]]
        rows.insert(-1, [f"({omitted_count} more in the tables)", *empty_cells])
    return format_table(rows)
