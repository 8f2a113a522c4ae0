"""The calibrator: each trial gets its ratio from the first regression whose domain holds it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ivecta.arrays import Array
from ivecta.calibration.calculation import Calculation
from ivecta.calibration.calibrator import LogLikelihoodRatios
from ivecta.calibration.limits import RecordingLimits
from ivecta.calibration.regression import Regression
from ivecta.calibration.trial_features import TrialFeatures


class _Assignment(NamedTuple):
    """The trials that one regression calibrates, and their unbounded LLRs."""

    regression: Regression
    trial_indices: Array
    llrs: Array
    inside_mask: Array


@dataclass(frozen=True)
class QualityCalibrator:
    """Regressions for different conditions.

    Attributes
    ----------
    regressions
        That of the listed trials, and then that of their degraded copies, if there are any.
    """

    regressions: list[Regression]

    @property
    def limits(self) -> RecordingLimits:
        """The last regression's limits, which are the widest."""
        return self.regressions[-1].limits

    @property
    def bounds(self) -> tuple[float, float]:
        """The widest of the regressions' bounds."""
        lower_bounds, upper_bounds = zip(*(item.bounds for item in self.regressions))
        return min(lower_bounds), max(upper_bounds)

    def __call__(self, trials: TrialFeatures) -> LogLikelihoodRatios:
        """Return the LLRs of `trials`, with those outside every domain withheld."""
        ratios = LogLikelihoodRatios.make_neutral(len(trials))
        withheld_mask = trials.identical.copy()
        for item in self._assign_trials(trials):
            ratios.values[item.trial_indices] = item.llrs.clip(*item.regression.bounds)
            withheld_mask[item.trial_indices] |= ~item.inside_mask
        withheld_indices = np.flatnonzero(withheld_mask)
        if len(withheld_indices):
            withheld = self.regressions[-1].check_domain(trials[withheld_indices])
            ratios.assign(withheld_indices, withheld)
        return ratios

    def compute_score_llrs(self, trials: TrialFeatures) -> Array:
        """Return the calibrated scores, shape (n_trials,), before bounds and the domain check."""
        llrs = np.zeros(len(trials))
        for item in self._assign_trials(trials):
            llrs[item.trial_indices] = item.llrs
        return llrs

    def compute_bounded_llrs(self, trials: TrialFeatures) -> Array:
        """Return the LLRs within their bounds, shape (n_trials,), before the domain check."""
        llrs = np.zeros(len(trials))
        for item in self._assign_trials(trials):
            llrs[item.trial_indices] = item.llrs.clip(*item.regression.bounds)
        return llrs

    def explain_trial(self, trials: TrialFeatures, index: int) -> Calculation:
        """Return the terms of the ratio of trial `index`."""
        trial = trials[np.array([index])]
        *_, item = self._assign_trials(trial)
        return item.regression.explain_trial(trial)

    def _assign_trials(self, trials: TrialFeatures) -> Iterator[_Assignment]:
        """Yield each regression's trials. The last one takes all that remain, if any do."""
        remaining = np.arange(len(trials))
        for regression in self.regressions:
            if not len(remaining):
                return
            llrs, inside_mask = regression.evaluate(trials)
            mask = inside_mask | (regression is self.regressions[-1])
            yield _Assignment(regression, remaining[mask], llrs[mask], inside_mask[mask])
            remaining = remaining[~mask]
            trials = trials[~mask]
