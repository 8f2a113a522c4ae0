"""Each group's misses and false alarms at one threshold that all groups of a list share."""

from dataclasses import dataclass

import numpy as np

from ivecta.arrays import Array
from ivecta.corpus.trial_labels import NONTARGET, SPOOF, TARGET, ConditionColumn, TrialLabels
from ivecta.metrics.detection import find_eer_threshold

CROSS_GROUP = "cross-group, left out"
UNKNOWN = "unknown"


@dataclass(frozen=True)
class GroupErrors:
    """One group's trial counts, and how many of each class are decided wrongly."""

    name: str
    targets: int
    misses: int
    nontargets: int
    false_alarms: int
    spoofs: int
    accepted_spoofs: int


@dataclass(frozen=True)
class GroupingErrors:
    """The groups of one entry of `report_by`, which partition the list.

    Attributes
    ----------
    title
        The entry's name.
    groups
        The last two, where they have trials, pool those that are left out and the unknown ones.
    cross_group_count
        The number of trials whose two sides are in different groups.
    left_out_count
        The number of those whose pair of groups lacks a class, and so has no metrics.
    unknown_count
        The number of trials without a value.
    """

    title: str
    groups: list[GroupErrors]
    cross_group_count: int
    left_out_count: int
    unknown_count: int


@dataclass(frozen=True)
class ErrorsByGroup:
    """A system's errors on one list, whose scores are accepted from `threshold`."""

    threshold: float
    overall: GroupErrors
    groupings: list[GroupingErrors]


def count_errors_by_group(scores: Array, labels: TrialLabels) -> ErrorsByGroup | None:
    """Return the errors at the threshold of the list's EER, or None if no column divides the list.

    `scores` has shape (n_trials,), and `labels` are those of one labelled list.
    """
    columns = [column for column in labels.conditions if _has_several_groups(column)]
    if not columns:
        return None
    bona_fide = labels.bona_fide
    threshold = find_eer_threshold(scores[bona_fide], labels.targets[bona_fide])
    is_error = (scores >= threshold) != labels.targets
    masks = []
    for kind in (TARGET, NONTARGET, SPOOF):
        is_kind = labels.kinds == kind
        masks += [is_kind, is_kind & is_error]
    return ErrorsByGroup(
        threshold=threshold,
        overall=GroupErrors("all", *(int(mask.sum()) for mask in masks)),
        groupings=[_count_grouping(column, labels, masks) for column in columns],
    )


def _has_several_groups(column: ConditionColumn) -> bool:
    return len(set(column.names[np.flatnonzero(np.bincount(column.codes))])) > 1


def _count_grouping(
    column: ConditionColumn, labels: TrialLabels, masks: list[Array]
) -> GroupingErrors:
    """Count each of `masks`, which are in the order of the fields of GroupErrors, by group."""
    counts = np.column_stack(
        [np.bincount(column.codes[mask], minlength=len(column.names)) for mask in masks]
    )
    trial_counts = np.bincount(column.codes, minlength=len(column.names))
    is_unknown = column.names == ""
    is_left_out = column.is_cross_group & ~labels.find_measurable_groups(column)
    is_listed = ~is_unknown & ~is_left_out
    rows = [
        *zip(column.names[is_listed], counts[is_listed]),
        (f"{column.title}: {CROSS_GROUP}", counts[is_left_out].sum(axis=0)),
        (f"{column.title}: {UNKNOWN}", counts[is_unknown].sum(axis=0)),
    ]
    return GroupingErrors(
        title=column.title,
        groups=[GroupErrors(name, *row.tolist()) for name, row in rows if row.any()],
        cross_group_count=int(trial_counts[column.is_cross_group].sum()),
        left_out_count=int(trial_counts[is_left_out].sum()),
        unknown_count=int(trial_counts[is_unknown].sum()),
    )
