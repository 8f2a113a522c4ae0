"""Grouping trials by a column of the utterance table or of the trial lists."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import isfinite
from typing import Literal

import numpy as np
import pandas as pd

from ivecta.arrays import Array
from ivecta.corpus.resolved_trials import Trials
from ivecta.corpus.tables.rows import parse_numbers
from ivecta.corpus.tables.text import normalise_column_name
from ivecta.corpus.tables.trials import TrialList
from ivecta.corpus.trial_labels import ConditionColumn
from ivecta.corpus.utterances import get_row_location
from ivecta.errors import InputError, format_suggestion

MAX_GROUP_COUNT = 50
# Stands for the recordings' lengths in seconds, unless the user has a column of this name.
DURATION = "duration"
MISSING_NUMBERS = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}


@dataclass(frozen=True)
class Grouping:
    """An entry of `report_by`.

    Parameters
    ----------
    column
        A column of the utterance table, or else of the trial list. `duration` is the length of each
        recording in seconds, unless there is such a column.
    bins
        Ascending edges that divide a numeric column. A value at an edge is in the higher bin.
    side
        Which side of a trial decides its group, for a column of the utterance table.
    """

    column: str
    bins: tuple[float, ...] = ()
    side: Literal["both", "enrol", "test"] = "both"

    def __post_init__(self) -> None:
        is_ascending = all(low < high for low, high in pairwise(self.bins))
        if not (is_ascending and all(map(isfinite, self.bins))):
            raise ValueError("`bins` must be finite edges in ascending order, such as [5, 10, 20]")
        if len(self.bins) >= MAX_GROUP_COUNT:
            raise ValueError(f"`bins` may have up to {MAX_GROUP_COUNT - 1} edges")

    @property
    def name(self) -> str:
        """The column's name as the readers normalise it."""
        return normalise_column_name(self.column)


@dataclass(frozen=True)
class _Cells:
    """Values of one column, and a function from a value's index to its file and line."""

    values: pd.Categorical
    get_location: Callable[[int], str]


def build_conditions(
    table: pd.DataFrame, trials: Trials, groupings: Iterable[Grouping | str]
) -> list[ConditionColumn]:
    """Return each trial's group under each distinct grouping. Text is a column's name."""
    entries = [Grouping(item) if isinstance(item, str) else item for item in groupings]
    distinct = {(entry.name, entry.bins, entry.side): entry for entry in entries}
    return [_build_condition(table, trials, grouping) for grouping in distinct.values()]


def check_grouping(table: pd.DataFrame, trials: Trials, grouping: Grouping) -> None:
    """Raise an InputError unless `grouping` gives some trial a group."""
    condition = _build_condition(table, trials, grouping)
    if any(condition.names[np.flatnonzero(np.bincount(condition.codes))]):
        return
    names = [name for name in table if name.islower() and table[name].dtype == object]
    names += [name for trial_list in trials.lists.values() for name in trial_list.columns]
    hint = format_suggestion(grouping.name, [name for name in names if name != grouping.name])
    raise InputError(
        f"report_by is {grouping.column!r}, but no trial has a value in such a column of the "
        f"utterance table or the trial list.{hint} Add the column, or remove it from report_by."
    )


def _build_condition(table: pd.DataFrame, trials: Trials, grouping: Grouping) -> ConditionColumn:
    rows = np.flatnonzero(trials.get_utterance_mask(slice(None), len(table)))
    column = grouping.name
    has_values = column in table and bool((_get_texts(table, column, rows) != "").any())
    is_in_lists = any(column in trial_list.columns for trial_list in trials.lists.values())
    if not has_values and is_in_lists:
        return _group_by_list_column(trials, grouping)
    if not has_values and column == DURATION:
        column = "SECONDS"
    texts = _get_texts(table, column, rows) if column in table else np.full(len(rows), "", object)
    cells = _Cells(pd.Categorical(texts), lambda index: get_row_location(table, rows[index]))
    row_codes = np.zeros(len(table), np.int32)
    (row_codes[rows],), values = _encode_cells([cells], grouping)

    model_codes = _find_model_codes(row_codes, trials)[trials.model]
    test_codes = row_codes[trials.test]
    if grouping.side != "both":
        codes = model_codes if grouping.side == "enrol" else test_codes
        return _build_column(f"{grouping.side} {grouping.name}", codes, [[item] for item in values])
    pairs = [list(dict.fromkeys([model, test])) for model in values for test in values]
    return _build_column(grouping.name, model_codes * len(values) + test_codes, pairs)


def _get_texts(table: pd.DataFrame, column: str, rows: Array) -> Array:
    values = table[column].to_numpy()[rows]
    return values if values.dtype == object else values.astype(str).astype(object)


def _find_model_codes(row_codes: Array, trials: Trials) -> Array:
    """Return each model's code, shape (n_models,), which is 0 if its utterances' codes differ."""
    enrolment = trials.enrolment
    codes = row_codes[trials.model_rows]
    differs = row_codes[enrolment.values] != codes.repeat(enrolment.counts)
    return np.where(enrolment.with_values(differs.astype(int)).sums() > 0, 0, codes)


def _group_by_list_column(trials: Trials, grouping: Grouping) -> ConditionColumn:
    if grouping.side != "both":
        raise InputError(
            f"report_by: {grouping.name} is a column of the trial list, which has one value for "
            "each trial. Remove `side`."
        )
    codes, values = _encode_cells(list(_iter_list_cells(trials, grouping.name)), grouping)
    return _build_column(grouping.name, np.concatenate(codes), [[value] for value in values])


def _iter_list_cells(trials: Trials, column: str) -> Iterator[_Cells]:
    """Yield a column of each list, with empty text for a list that lacks it."""
    for trial_list in trials.lists.values():
        empty = pd.Categorical.from_codes(np.zeros(len(trial_list), np.int8), [""])
        yield _Cells(trial_list.columns.get(column, empty), partial(_locate_trial, trial_list))


def _locate_trial(trial_list: TrialList, index: int) -> str:
    return f"{trial_list.path}, line {trial_list.lines[index]}"


def _encode_cells(parts: list[_Cells], grouping: Grouping) -> tuple[list[Array], list[str]]:
    """Return each part's codes, and the value of each code. Code 0 is the empty value."""
    if grouping.bins:
        edges = [np.format_float_positional(edge, trim="-") for edge in grouping.bins]
        ranges = [f"{low} to {high}" for low, high in pairwise(edges)]
        values = ["", f"below {edges[0]}", *ranges, f"{edges[-1]} and above"]
        return [_find_bins(part, grouping) for part in parts], values
    used_values = {value for part in parts for value in part.values.unique()} - {""}
    if len(used_values) > MAX_GROUP_COUNT:
        raise InputError(
            f"report_by is {grouping.column!r}, which has {len(used_values):,} values. The limit "
            f"is {MAX_GROUP_COUNT}; use a coarser column, or divide a numeric one, as in "
            f"{{column: {grouping.name}, bins: [5, 10]}}."
        )
    values = ["", *sorted(used_values)]
    return [part.values.set_categories(values).codes.astype(np.int32) for part in parts], values


def _find_bins(cells: _Cells, grouping: Grouping) -> Array:
    """Return each cell's bin counted from 1, or 0 where the number is missing."""
    texts = cells.values.categories.to_series()
    numbers = parse_numbers(texts)
    is_missing = np.isnan(numbers)
    is_invalid = is_missing.copy()
    is_invalid[is_missing] = [text.casefold() not in MISSING_NUMBERS for text in texts[is_missing]]
    invalid_indices = np.flatnonzero(is_invalid[cells.values.codes])
    if len(invalid_indices):
        index = int(invalid_indices[0])
        raise InputError(
            f"{cells.get_location(index)}: {grouping.name} is {cells.values[index]!r}, but the "
            f"bins of report_by need a number. Such cells: {len(invalid_indices):,}. Write "
            "numbers without units, or leave the cells empty."
        )
    bins = np.searchsorted(grouping.bins, numbers, side="right") + 1
    return np.where(is_missing, 0, bins).astype(np.int32)[cells.values.codes]


def _build_column(title: str, codes: Array, values_by_code: list[list[str]]) -> ConditionColumn:
    """Return the column in which each code has one value, or one for each side of the trial."""
    names = ["" if "" in values else f"{title}={'/'.join(values)}" for values in values_by_code]
    return ConditionColumn(
        codes=codes.astype(np.int32, copy=False),
        names=np.array(names, object),
        title=title,
        is_cross_group=np.array([len(values) > 1 and all(values) for values in values_by_code]),
    )
