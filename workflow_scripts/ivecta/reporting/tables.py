"""The text of the result tables: metrics, conditions, errors and system comparisons."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from math import isnan

from ivecta.reporting.comparison_tables import build_table, format_latex, format_markdown
from ivecta.reporting.det_curves import find_min_dcf_indices
from ivecta.reporting.error_analysis import (
    ErrorAnalysis,
    MisclassifiedTrial,
    SpeakerErrors,
    SuspectLabel,
)
from ivecta.reporting.evaluation_results import (
    ALL_TRIALS,
    AXES,
    CalibrationSummary,
    ResultSet,
    TrialSubset,
)
from ivecta.reporting.group_tables import build_group_table, list_group_records

CONDITION_COLUMNS = [
    "condition",
    "targets",
    "nontargets",
    "answered_percent",
    "true_accepted_percent",
    "strangers_accepted_percent",
    "eer",
    "cllr",
]
DET_COLUMNS = ["system", "trials", "false_alarm_percent", "miss_percent", "min_dcf_of"]
SPEAKER_COLUMNS = [
    "speaker",
    "targets",
    "misses",
    "miss_percent",
    "nontargets",
    "false_alarms",
    "false_alarm_percent",
    "percent_of_errors",
]
ERROR_COLUMNS = [
    "error",
    "score",
    "log10_lr",
    "enrol",
    "enrol_speaker",
    "enrol_seconds",
    "enrol_path",
    "test",
    "test_speaker",
    "test_seconds",
    "test_path",
]
SUSPECT_COLUMNS = ["utterance", "speaker", "sounds_like", "own_cosine", "other_cosine", "path"]
# Text that a spreadsheet would evaluate as a formula. A negative number or a lone "-" is safe.
_FORMULA_PREFIX = re.compile(r"[=+@]|-(?![\d.]*$)")

type Record = dict[str, object]


def format_tsv(rows: Iterable[Iterable[object]]) -> str:
    """Return `rows`, of which the first is the header, as tab-separated text.

    Floats have six significant digits, and NaN is an empty cell. Text that a spreadsheet would
    evaluate as a formula is prefixed with an apostrophe.
    """
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter="\t", lineterminator="\n")
    writer.writerows(map(_format_cell, row) for row in rows)
    return buffer.getvalue()


def format_metrics_tsv(points: list[tuple[dict[str, str], ResultSet]], development: bool) -> str:
    """Return the text of metrics.tsv or sweep.tsv, with a row for each system and trial subset.

    Parameters
    ----------
    points
        The swept settings' values (empty without a sweep) and the results, for each point.
    development
        Whether to report the development lists instead of the evaluation lists.
    """
    records = []
    for swept_values, results in points:
        for system in results.systems:
            for subset in results.list_subsets(development):
                if not results.has_result(system, subset):
                    continue
                record = _describe_system(results, system)
                record["condition"] = subset.condition
                record.update(results.get_metrics(system, subset))
                if subset.trials and not development:
                    record["trials"] = subset.trials
                record.update(swept_values)
                records.append(record)
    columns = dict.fromkeys(name for record in records for name in record)
    return _format_records(records, list(columns))


def format_det_tsv(results: ResultSet) -> str:
    """Return the text of det.tsv: each system's DET points in percent, on each reported list."""
    rows: list[list[object]] = [list(DET_COLUMNS)]
    for system in results.systems:
        for subset in results.trial_lists:
            points = results.get_result(system, subset).curves.det
            minima = {
                name: find_min_dcf_indices(points, results.get_cost(name)) for name in results.costs
            }
            for index, (false_alarm, miss) in enumerate((100 * points.T).tolist()):
                costs = " ".join(name for name, indices in minima.items() if index in indices)
                rows.append([system, subset.trials, false_alarm, miss, costs])
    return format_tsv(rows)


def build_condition_rows(
    summary: CalibrationSummary | None, threshold: float
) -> list[list[object]]:
    """Return the header and rows of conditions.tsv. `threshold` is a natural-log ratio."""
    rows: list[list[object]] = [list(CONDITION_COLUMNS)]
    for condition in summary.list_conditions() if summary else []:
        rates = (
            condition.answered_fraction,
            *condition.compute_acceptance_rates(threshold),
            condition.eer,
        )
        counts = (condition.targets, condition.nontargets)
        rows.append([condition.name, *counts, *(100 * rate for rate in rates), condition.cllr])
    return rows


def format_error_tables(errors: ErrorAnalysis) -> dict[str, str]:
    """Return the text of speakers.tsv, errors.tsv and suspects.tsv, by file name."""
    speaker_records = []
    trial_records = []
    for list_errors in errors.lists:
        list_name: Record = {"trials": list_errors.name}
        speaker_records += [_describe_speaker(row) | list_name for row in list_errors.speakers]
        trial_records += [_describe_trial(row) | list_name for row in list_errors.worst_trials]
    list_columns = ["trials"] if errors.lists[0].name else []
    suspect_records = [_describe_suspect_label(label) for label in errors.suspect_labels]
    return {
        "speakers.tsv": _format_records(speaker_records, SPEAKER_COLUMNS + list_columns),
        "errors.tsv": _format_records(trial_records, ERROR_COLUMNS + list_columns),
        "suspects.tsv": _format_records(suspect_records, SUSPECT_COLUMNS),
    }


def format_comparison_table(results: ResultSet, name: str) -> dict[str, str]:
    """Return the config's table `name` as Markdown, LaTeX and TSV, by file extension.

    If the trials have groups, `groups.md`, `groups.tex` and `groups.tsv` hold their error rates.
    """
    group_prefix = f"{results.settings.split_by}="
    group_subsets = [
        subset for subset in results.reported_subsets if subset.condition.startswith(group_prefix)
    ]
    table = build_table(results, name, group_subsets + results.trial_lists, all_intervals=False)
    texts = {
        "md": format_markdown(table),
        "tex": format_latex(table),
        "tsv": _format_comparison_tsv(results, name, results.trial_lists + group_subsets),
    }
    systems = results.settings.tables[name]
    group_table = build_group_table(results, name, systems)
    if group_table:
        records = list_group_records(results, systems)
        texts["groups.md"] = format_markdown(group_table)
        texts["groups.tex"] = format_latex(group_table)
        texts["groups.tsv"] = _format_records(records, list(records[0]))
    return texts


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return "" if isnan(value) else f"{value:.6g}"
    if isinstance(value, str) and _FORMULA_PREFIX.match(value):
        return f"'{value}"
    return str(value)


def _format_records(records: Iterable[Mapping[str, object]], columns: Sequence[str]) -> str:
    rows = ([record.get(column) for column in columns] for record in records)
    return format_tsv([columns, *rows])


def _describe_system(results: ResultSet, system: str) -> Record:
    return {"system": system, **dict(zip(AXES, results.get_components(system)))}


def _describe_speaker(errors: SpeakerErrors) -> Record:
    return {
        "speaker": errors.speaker or f"speaker of {errors.example_utterance}",
        "targets": errors.targets,
        "misses": errors.misses,
        "miss_percent": errors.miss_percent,
        "nontargets": errors.nontargets,
        "false_alarms": errors.false_alarms,
        "false_alarm_percent": errors.false_alarm_percent,
        "percent_of_errors": errors.percent_of_errors,
    }


def _describe_trial(trial: MisclassifiedTrial) -> Record:
    record: Record = {"error": trial.error_type, "score": trial.score, "log10_lr": trial.log10_lr}
    for side, recording in (("enrol", trial.enrolment), ("test", trial.test)):
        record[side] = recording.utterance
        record[f"{side}_speaker"] = recording.speaker
        record[f"{side}_seconds"] = recording.seconds
        record[f"{side}_path"] = recording.path
    return record


def _describe_suspect_label(label: SuspectLabel) -> Record:
    return {
        "utterance": label.utterance,
        "speaker": label.labelled_speaker,
        "sounds_like": label.nearest_speaker,
        "own_cosine": label.labelled_cosine,
        "other_cosine": label.nearest_cosine,
        "path": label.path,
    }


def _format_comparison_tsv(results: ResultSet, name: str, subsets: list[TrialSubset]) -> str:
    """Return the table `name`, with every interval and every difference from the first row."""
    systems = results.settings.tables[name]
    records = []
    for system in systems:
        record = _describe_system(results, system)
        for subset in subsets:
            suffix = "" if subset.title == ALL_TRIALS else f" {subset.title}"
            for column, value in _compare_system(results, system, systems[0], subset).items():
                record[column + suffix] = value
        records.append(record)
    return _format_records(records, list(records[0]))


def _compare_system(results: ResultSet, system: str, baseline: str, subset: TrialSubset) -> Record:
    metrics = results.get_metrics(system, subset)
    record: Record = {}
    for metric in results.primary_metrics:
        columns = [metric, f"{metric}_low", f"{metric}_high"]
        if results.settings.unnormalised and metric != "eer":
            columns.append(f"unnormalised_{metric}")
        record.update({column: metrics[column] for column in columns})
        difference, low, high = results.compute_difference(system, baseline, subset, metric)
        record[f"delta_{metric}"] = difference
        record[f"delta_{metric}_low"] = low
        record[f"delta_{metric}_high"] = high
    return record
