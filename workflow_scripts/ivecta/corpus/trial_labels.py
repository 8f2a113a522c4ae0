"""The ids and labels of trials, as plain arrays."""

from dataclasses import dataclass, replace

import numpy as np

from ivecta.arrays import Array
from ivecta.metrics import TrialSpeakers

# The kinds of trial. Bona fide labelled trials are the non-negative ones.
TARGET = 1
NONTARGET = 0
UNLABELLED = -1
SPOOF = -2


@dataclass(frozen=True)
class ListSpan:
    """The range of one trial list among all trials. A single evaluation list has no name."""

    name: str
    start: int
    stop: int
    development: bool

    @property
    def rows(self) -> slice:
        """The list's trials."""
        return slice(self.start, self.stop)


@dataclass(frozen=True)
class CategoricalColumn:
    """A categorical column of text: trial i has the value `names[codes[i]]`."""

    codes: Array
    names: Array

    def get_values(self, trials: Array) -> Array:
        """Return the values of `trials`."""
        return self.names[self.codes[trials]]


@dataclass(frozen=True)
class ConditionColumn(CategoricalColumn):
    """Each trial's group, such as `gender=f` or `gender=f/m`; empty text if it is unknown.

    Attributes
    ----------
    title
        The part of each name before `=`.
    is_cross_group : (n_names,)
        True for a name whose two sides have different values.
    """

    title: str
    is_cross_group: Array


@dataclass(frozen=True)
class TrialNames:
    """The two id columns of one list, as the user wrote them."""

    enrol: CategoricalColumn
    test: CategoricalColumn


@dataclass(frozen=True)
class TrialLabels:
    """The ground truth of trials.

    Attributes
    ----------
    kinds : (n_trials,)
        TARGET, NONTARGET, UNLABELLED or SPOOF.
    speakers
        The speaker on each side.
    conditions
        For each column of `report_by`, each trial's condition; empty text if it is unknown.
    """

    kinds: Array
    speakers: TrialSpeakers
    conditions: list[ConditionColumn]

    @property
    def bona_fide(self) -> Array:
        """The mask of target and non-target trials."""
        return self.kinds >= NONTARGET

    @property
    def targets(self) -> Array:
        """The mask of target trials."""
        return self.kinds == TARGET

    def __getitem__(self, trials: Array) -> TrialLabels:
        speakers = TrialSpeakers(
            self.speakers.model[trials], self.speakers.test[trials], self.speakers.count
        )
        conditions = [replace(column, codes=column.codes[trials]) for column in self.conditions]
        return TrialLabels(self.kinds[trials], speakers, conditions)

    def build_condition_masks(self) -> dict[str, Array]:
        """Return the trial mask of "all" and each condition, if it has targets and non-targets."""
        masks = {"all": np.ones(len(self.kinds), bool)}
        for column in self.conditions:
            for code in np.flatnonzero(self.find_measurable_groups(column)):
                masks[column.names[code]] = column.codes == code
        return masks

    def find_measurable_groups(self, column: ConditionColumn) -> Array:
        """Return the mask of the named groups with targets and non-targets, shape (n_names,)."""
        is_measurable = column.names != ""
        for kind in (TARGET, NONTARGET):
            counts = np.bincount(column.codes[self.kinds == kind], minlength=len(column.names))
            is_measurable &= counts > 0
        return is_measurable
