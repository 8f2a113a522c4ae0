"""Trial lists."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ivecta.arrays import Array
from ivecta.corpus.tables.labels import read_labels
from ivecta.corpus.tables.list_columns import ListColumns, detect_trial_columns
from ivecta.corpus.tables.list_layout import detect_list_layout
from ivecta.corpus.tables.matching import normalise_id
from ivecta.corpus.tables.rows import map_cells, read_rows
from ivecta.corpus.tables.text import raise_for_lines
from ivecta.corpus.utterances import normalise_gender
from ivecta.errors import InputError

MAX_TRIALS = 50_000_000
# A fraction of the target trials. The miss rate is underestimated by the same fraction of itself.
MAX_SELF_TRIAL_FRACTION = 0.01


@dataclass(frozen=True)
class TrialList:
    """The trials of one file.

    Attributes
    ----------
    path
    enrol, test : (n_trials,)
        Ids as the file spells them.
    targets : (n_trials,) or None
        True for target trials; None for a list without labels.
    lines : (n_trials,)
        Line numbers in the file.
    spoofs : (n_trials,) or None
        True for spoofs, which are neither targets nor non-targets; None without any.
    genders : (n_trials,) or None
        The list's gender column, if it has one.
    columns
        The columns other than the ids and the label, by name. Without a header, the third
        column's name is `column3`.
    """

    path: Path
    enrol: pd.Categorical
    test: pd.Categorical
    targets: Array | None
    lines: Array
    spoofs: Array | None = None
    genders: pd.Categorical | None = None
    columns: dict[str, pd.Categorical] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def select_trials(self, mask: Array) -> TrialList:
        """Return the trials that `mask` selects."""
        spoofs = None
        if self.spoofs is not None and self.spoofs[mask].any():
            spoofs = self.spoofs[mask]
        return TrialList(
            path=self.path,
            enrol=_drop_unused_categories(self.enrol[mask]),
            test=_drop_unused_categories(self.test[mask]),
            targets=None if self.targets is None else self.targets[mask],
            lines=self.lines[mask],
            spoofs=spoofs,
            genders=None if self.genders is None else self.genders[mask],
            columns={name: cells[mask] for name, cells in self.columns.items()},
        )

    def drop_spoofs(self) -> TrialList:
        """Return the target and non-target trials."""
        return self if self.spoofs is None else self.select_trials(~self.spoofs)

    def encode_pairs(self) -> Array:
        """Return an integer for each trial that is equal only for equal ids, shape (n_trials,)."""
        return self.enrol.codes.astype(np.int64) * len(self.test.categories) + self.test.codes

    def describe(self, trial: int) -> str:
        """Return the two ids of the trial with this index."""
        return f"{self.enrol[trial]} {self.test[trial]}"

    def check_no_duplicates(self, pair_codes: Array | None = None, noun: str = "trials") -> None:
        """Raise an InputError if two trials have equal `pair_codes`, by default equal ids."""
        if pair_codes is None:
            pair_codes = self.encode_pairs()
        sorted_codes = np.sort(pair_codes)
        duplicate_count = int((sorted_codes[1:] == sorted_codes[:-1]).sum())
        if not duplicate_count:
            return
        duplicate = int(pd.Series(pair_codes).duplicated().argmax())
        first_line = self.lines[np.argmax(pair_codes == pair_codes[duplicate])]
        raise InputError(
            f"{self.path}, line {self.lines[duplicate]}: {self.describe(duplicate)} is already on "
            f"line {first_line}. Duplicate {noun}: {duplicate_count:,}. Remove them, or they would "
            "count twice."
        )


def read_trials(path: Path, where: dict[str, str] | None = None) -> TrialList:
    """Read a trial list whose labels precede the ids, follow them or are absent.

    Parameters
    ----------
    path
    where
        Column names and values. Only the rows that match all of them are read.

    Returns
    -------
    TrialList
    """
    layout = detect_list_layout(path)
    rows = read_rows(layout, MAX_TRIALS)
    for name, value in (where or {}).items():
        column = layout.find_column([name.casefold()])
        if column is None:
            raise InputError(f"{path}: there is no column {name}, only {', '.join(layout.header)}.")
        rows = rows[map_cells(rows[column], str.casefold) == value.casefold()]
        if rows.empty:
            raise InputError(f"{path}: no row is left with {name} = {value}. Check the value.")
    if rows.empty:
        raise InputError(f"{path}: there are no rows. Add them, or correct the path.")
    columns = detect_trial_columns(layout, rows)
    names = layout.header or [f"column{index + 1}" for index in range(layout.width)]
    other_columns = {
        name: rows[index].array
        for index, name in enumerate(names)
        if name and index not in (*(columns.ids or ()), columns.label)
    }
    trials = replace(build_trial_list(path, rows, columns), columns=other_columns)
    gender_column = layout.find_column(["gender", "sex"])
    if gender_column is None:
        return trials
    return replace(trials, genders=map_cells(rows[gender_column], normalise_gender).array)


def build_trial_list(path: Path, rows: pd.DataFrame, columns: ListColumns) -> TrialList:
    """Return the trials of parsed rows. A channel is appended to the test id, as in `name:a`."""
    assert columns.ids is not None
    enrol_column, test_column = columns.ids
    enrol_ids = rows[enrol_column]
    test_ids = rows[test_column]
    raise_for_lines(
        path,
        rows.index[(enrol_ids == "") | (test_ids == "")],
        lambda line: (
            "a trial needs two ids, between the same separators as the other rows. "
            "A title needs a header below it, such as: enrol test label"
        ),
    )
    if columns.side is not None:
        test_ids = _append_sides(test_ids, rows[columns.side])
    targets = None
    spoofs = None
    if columns.label is not None:
        targets, spoofs = read_labels(path, rows[columns.label])
    return TrialList(
        path=path,
        enrol=_drop_unused_categories(enrol_ids.array),
        test=_drop_unused_categories(test_ids.array),
        targets=targets,
        lines=rows.index.to_numpy(),
        spoofs=spoofs,
    )


def check_self_trials(trials: TrialList, is_self_trial: Array | None = None) -> list[str]:
    """Check for target trials that compare a recording with itself.

    Parameters
    ----------
    trials
    is_self_trial : (n_trials,), optional
        True where both sides are one recording. By default the ids are compared.

    Returns
    -------
    list of str
        A warning with their count, if there are any. A fraction above MAX_SELF_TRIAL_FRACTION
        raises an InputError.
    """
    if trials.targets is None:
        return []
    if is_self_trial is None:
        is_self_trial = _compare_ids(trials)
        if 2 * (is_self_trial & trials.targets).sum() < is_self_trial.sum():
            return []  # Equal ids are mostly non-targets, so models and tests have separate ids.
    indices = np.flatnonzero(is_self_trial & trials.targets)
    if not len(indices):
        return []
    target_count = int(trials.targets.sum())
    message = (
        f"{trials.path}, line {trials.lines[indices[0]]}: {trials.describe(indices[0])} compares a "
        f"recording with itself. Such self-trials: {len(indices):,} of {target_count:,} target "
        "trials"
    )
    if len(indices) > MAX_SELF_TRIAL_FRACTION * target_count:
        raise InputError(
            f"{message}, and the limit is {MAX_SELF_TRIAL_FRACTION:.0%}. They bias every metric: "
            "remove them. If a model only shares its name with a test, rename the model."
        )
    return [f"{message}. They are counted, as in published figures"]


def _compare_ids(trials: TrialList) -> Array:
    """Return a mask of the trials whose two normalised ids are equal."""
    ids = [*trials.enrol.categories.tolist(), *trials.test.categories.tolist()]
    codes, _ = pd.factorize(np.array([normalise_id(name) for name in ids], object))
    enrol_codes, test_codes = np.split(codes, [len(trials.enrol.categories)])
    return enrol_codes[trials.enrol.codes] == test_codes[trials.test.codes]


def _drop_unused_categories(ids: pd.Categorical) -> pd.Categorical:
    """Do what `remove_unused_categories` does, without sorting millions of codes."""
    is_used = np.bincount(ids.codes, minlength=len(ids.categories)) > 0
    new_codes = np.cumsum(is_used) - 1
    return pd.Categorical.from_codes(new_codes[ids.codes], ids.categories[is_used])


def _append_sides(ids: pd.Series, sides: pd.Series) -> pd.Series:
    suffixes = map_cells(sides, lambda side: f":{side.casefold()}" if side else "").cat
    categories = [name + suffix for name in ids.cat.categories for suffix in suffixes.categories]
    codes = ids.cat.codes.to_numpy(np.int64) * len(suffixes.categories) + suffixes.codes.to_numpy()
    return pd.Series(pd.Categorical.from_codes(codes, categories), ids.index)
