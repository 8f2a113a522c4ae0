"""The tables of each group's error rates at a shared threshold."""

from collections.abc import Iterator
from math import nan

import numpy as np

from ivecta.reporting.comparison_tables import FormattedTable
from ivecta.reporting.evaluation_results import RECOMMENDED, ResultSet, TrialSubset
from ivecta.reporting.group_errors import ErrorsByGroup, GroupErrors
from ivecta.reporting.report_data import SYNTHETIC_SPEECH_NOTE

THRESHOLD_NOTE = (
    "All groups share one threshold, that of the system's equal error rate on the whole list."
)


def list_group_records(results: ResultSet, systems: list[str]) -> list[dict[str, object]]:
    """Return a row of tables/NAME.groups.tsv for each system, list and group."""
    records = []
    rows = list(_iter_groups(results, systems))
    has_spoofs = any(group.spoofs for *_, group in rows)
    for system, subset, errors, group in rows:
        record: dict[str, object] = {
            "system": system,
            "trials": subset.trials,
            "condition": group.name,
            # All digits, since rounding could move the threshold past a score.
            "threshold": np.format_float_positional(errors.threshold, trim="-"),
            "targets": group.targets,
            "misses": group.misses,
            "miss_percent": _compute_percent(group.misses, group.targets),
            "nontargets": group.nontargets,
            "false_alarms": group.false_alarms,
            "false_alarm_percent": _compute_percent(group.false_alarms, group.nontargets),
        }
        if has_spoofs:
            record["spoofs"] = group.spoofs
            record["spoofs_accepted"] = _compute_percent(group.accepted_spoofs, group.spoofs)
        records.append(record)
    return records


def build_group_table(results: ResultSet, name: str, systems: list[str]) -> FormattedTable | None:
    """Return the table `name` of these systems' rates by group, or None if there are no groups."""
    rows = list(_iter_groups(results, systems))
    if not rows:
        return None
    has_list_names = any(subset.trials for _, subset, *_ in rows)
    has_spoofs = any(group.spoofs for *_, group in rows)
    table_rows = []
    for system, subset, _, group in rows:
        cells = {"system": system} if len(systems) > 1 else {}
        if has_list_names:
            cells["trials"] = subset.trials
        cells["group"] = group.name
        cells["misses %"] = _format_percent(group.misses, group.targets)
        cells["false alarms %"] = _format_percent(group.false_alarms, group.nontargets)
        cells["targets"] = f"{group.targets:,}"
        cells["non-targets"] = f"{group.nontargets:,}"
        if has_spoofs:
            cells["spoofs accepted %"] = _format_percent(group.accepted_spoofs, group.spoofs)
            cells["spoofs"] = f"{group.spoofs:,}"
        table_rows.append(cells)
    header = list(table_rows[0])
    sentences = [f"{name}, by group.", THRESHOLD_NOTE, *describe_ungrouped_trials(results)]
    if results.settings.is_synthetic:
        sentences.append(SYNTHETIC_SPEECH_NOTE)
    return FormattedTable(
        caption=" ".join(sentences),
        label_count=header.index("group") + 1,
        column_groups=[],
        header=header,
        rows=[list(cells.values()) for cells in table_rows],
    )


def describe_ungrouped_trials(results: ResultSet) -> list[str]:
    """Return sentences that count each grouping's cross-group trials and unknown values."""
    sentences = []
    for subset in results.trial_lists:
        errors = results.get_result(RECOMMENDED, subset).errors_by_group
        for grouping in errors.groupings if errors else []:
            title = f"{grouping.title}, in {subset.trials}" if subset.trials else grouping.title
            if grouping.cross_group_count:
                sentences.append(
                    f"Cross-group trials by {title}: {grouping.cross_group_count:,}, of which "
                    f"{grouping.left_out_count:,} are left out of every group's metrics."
                )
            if grouping.unknown_count:
                sentences.append(f"Trials of unknown {title}: {grouping.unknown_count:,}.")
    return sentences


def _iter_groups(
    results: ResultSet, systems: list[str]
) -> Iterator[tuple[str, TrialSubset, ErrorsByGroup, GroupErrors]]:
    for system in systems:
        for subset in results.trial_lists:
            errors = results.get_result(system, subset).errors_by_group
            if errors is None:
                continue
            groups = [group for grouping in errors.groupings for group in grouping.groups]
            for group in (errors.overall, *groups):
                yield system, subset, errors, group


def _compute_percent(count: int, total: int) -> float:
    return 100 * count / total if total else nan


def _format_percent(count: int, total: int) -> str:
    return f"{_compute_percent(count, total):.2f}" if total else "-"
