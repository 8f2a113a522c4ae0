"""The interface of calibrators, and the ratios that they return."""

from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np

from ivecta.arrays import Array
from ivecta.calibration.calculation import Calculation
from ivecta.calibration.limits import RecordingLimits
from ivecta.calibration.trial_features import TrialFeatures

IDENTICAL_REASON = (
    "Both sides hold the same recording, so their likeness says nothing of the speaker."
)


@dataclass(frozen=True)
class LogLikelihoodRatios:
    """Log-likelihood ratios, some of which may be withheld.

    Attributes
    ----------
    values : (n_trials,)
        Natural logs. A withheld ratio is 0.
    reason_indices : (n_trials,)
        Each trial's index into `reasons`, which is 0 unless the ratio is withheld.
    reasons
        Sentences that say why a ratio is withheld. The first is empty.
    """

    values: Array
    reason_indices: Array
    reasons: list[str]

    @classmethod
    def make_neutral(cls, count: int) -> LogLikelihoodRatios:
        """Return `count` LLRs of 0, of which none is withheld."""
        return cls(np.zeros(count), np.zeros(count, np.int32), [""])

    @property
    def withheld(self) -> Array:
        """Whether each ratio is withheld, shape (n_trials,)."""
        return self.reason_indices > 0

    def __getitem__(self, trials: Array | slice) -> LogLikelihoodRatios:
        return LogLikelihoodRatios(self.values[trials], self.reason_indices[trials], self.reasons)

    def withhold(self, trial_indices: Array, reason: str) -> None:
        """Withhold these trials' ratios in place. One that is already withheld keeps its reason."""
        trial_indices = trial_indices[self.reason_indices[trial_indices] == 0]
        if not len(trial_indices):
            return
        self.values[trial_indices] = 0
        self.reason_indices[trial_indices] = self._add_reason(reason)

    def assign(self, trial_indices: Array, other: LogLikelihoodRatios) -> None:
        """Replace these trials' ratios and reasons in place by those of `other`."""
        reason_indices = np.array([self._add_reason(reason) for reason in other.reasons])
        self.values[trial_indices] = other.values
        self.reason_indices[trial_indices] = reason_indices[other.reason_indices]

    def _add_reason(self, reason: str) -> int:
        if reason not in self.reasons:
            self.reasons.append(reason)
        return self.reasons.index(reason)


class Calibrator(Protocol):
    """A fitted mapping from trials to natural-log likelihood ratios."""

    @property
    def limits(self) -> RecordingLimits:
        """The range of recordings for which ratios are given."""

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and highest LLR that the calibration trials support."""

    def __call__(self, trials: TrialFeatures) -> LogLikelihoodRatios:
        """Return the LLRs of `trials`, with those outside the calibration's domain withheld."""

    def compute_score_llrs(self, trials: TrialFeatures) -> Array:
        """Return the calibrated scores, shape (n_trials,), before bounds and the domain check."""

    def compute_bounded_llrs(self, trials: TrialFeatures) -> Array:
        """Return the LLRs within their bounds, shape (n_trials,), before the domain check."""

    def explain_trial(self, trials: TrialFeatures, index: int) -> Calculation:
        """Return the terms of the ratio of trial `index`."""


def check_recordings(limits: RecordingLimits, trials: TrialFeatures) -> LogLikelihoodRatios:
    """Return LLRs of 0, withheld where a recording violates `limits` or is on both sides."""
    outside_mask = np.zeros(len(trials.quality), bool)
    used_rows = trials.list_recording_indices()
    outside_mask[used_rows] = limits.find_outside(
        trials.quality[used_rows], trials.lengths[used_rows]
    )
    reason_indices = {"": 0, IDENTICAL_REASON: 1}

    @cache
    def add_reason(subject: str, row: int) -> int:
        sentence = f"{subject} {limits.describe_violation(trials.quality[row])}."
        return reason_indices.setdefault(sentence, len(reason_indices))

    models = trials.models
    model_outside_mask = np.logical_or.reduceat(outside_mask[models.values], models.offsets[:-1])
    model_reasons = np.zeros(len(models), np.int32)
    for model_index in np.flatnonzero(model_outside_mask).tolist():
        rows = models[model_index]
        first_row = int(rows[outside_mask[rows].argmax()])
        model_reasons[model_index] = add_reason("A known recording", first_row)
    test_reasons = np.zeros(len(outside_mask), np.int32)
    for row in np.flatnonzero(outside_mask).tolist():
        test_reasons[row] = add_reason("The questioned recording", row)

    trial_reasons = test_reasons[trials.test]
    trial_reasons = np.where(trial_reasons > 0, trial_reasons, model_reasons[trials.model])
    trial_reasons[trials.identical] = reason_indices[IDENTICAL_REASON]
    return LogLikelihoodRatios(np.zeros(len(trials)), trial_reasons, list(reason_indices))
