"""The pairs of recording conditions that a calibration covers."""

from dataclasses import dataclass
from math import inf

import numpy as np

from ivecta.arrays import Array
from ivecta.calibration.quality_features import FEATURES, PITCH, SHORTNESS

SUM, DIFFERENCE = range(2)
# A larger one admits clipping or noise on one side, and a smaller one withholds clean speech.
RADIUS = 1.8
# The fraction of the non-target trials that may lie beyond either end of a range.
NONTARGET_TAIL = 0.005
# A list is cross-channel in a feature if its sides always differ by this many units.
CROSS_CHANNEL_DIFFERENCE = 1.0
# For each statistic: how a trial below its range, and one above it, departs from the calibration.
DEPARTURES = {
    SUM: ("The recordings' {} is lower", "The recordings' {} is higher"),
    DIFFERENCE: ("The two sides differ less in {}", "The two sides differ more in {}"),
}


@dataclass(frozen=True)
class PairDomain:
    """A box in the space of trials' conditions, and the distance from it that is accepted.

    Attributes
    ----------
    lower, upper : (2, n_features)
        The range of each feature's sum over the two sides, and of its absolute difference, both
        divided by √2. It is NaN for a feature that the calibration trials lack.
    radius
        The largest Euclidean distance from the box, in the features' units.
    """

    lower: Array
    upper: Array
    radius: float

    @classmethod
    def fit(cls, statistics: Array, targets: Array, tail: float) -> PairDomain:
        """Return the ranges that both the target and the non-target trials cover.

        Parameters
        ----------
        statistics : (n_trials, 2, n_features)
            From `compute_pair_statistics`.
        targets : (n_trials,)
        tail
            The fraction of the target trials that may lie beyond either end of a range.
        """
        target_lower, target_upper = compute_ranges(statistics[targets], tail)
        nontarget_lower, nontarget_upper = compute_ranges(statistics[~targets], NONTARGET_TAIL)
        lower = np.maximum(target_lower, nontarget_lower)
        upper = np.minimum(target_upper, nontarget_upper)
        # More speech than in the calibration trials is no reason to withhold a ratio.
        lower[:, SHORTNESS] = -inf
        upper[DIFFERENCE, SHORTNESS] = inf
        # Two speakers may differ in pitch by any amount.
        lower[DIFFERENCE, PITCH] = -inf
        upper[DIFFERENCE, PITCH] = inf
        return cls(lower, upper, RADIUS)

    def include_better_conditions(self, listed: PairDomain) -> PairDomain:
        """Return a copy that admits less degradation than its trials had.

        Where `listed`, the domain of the undegraded trials, is cross-channel, its limit stays:
        no degradation of such trials gives a pair whose sides share the better channel.
        """
        lower = np.full_like(self.lower, -inf)
        is_cross_channel = listed.lower[DIFFERENCE] > CROSS_CHANNEL_DIFFERENCE
        lower[SUM, is_cross_channel] = listed.lower[SUM, is_cross_channel]
        lower[SUM, PITCH] = self.lower[SUM, PITCH]
        return PairDomain(lower, self.upper, self.radius)

    def contains(self, statistics: Array) -> Array:
        """Return whether each trial is within `radius` of the box, shape (n_trials,)."""
        excess = self._compute_excess(statistics)
        return np.einsum("tsf,tsf->t", excess, excess) <= self.radius**2

    def describe_departures(self, statistics: Array) -> dict[str, Array]:
        """Return the indices of the trials, by a sentence on each one's largest departure."""
        excess = self._compute_excess(statistics)
        largest = excess.reshape(len(excess), self.lower.size).argmax(axis=1)
        statistic_indices, feature_indices = np.divmod(largest, len(FEATURES))
        values = statistics[np.arange(len(largest)), statistic_indices, feature_indices]
        codes = 2 * largest + (values > self.upper.ravel()[largest])
        trials_by_reason = {}
        for code in np.unique(codes).tolist():
            statistic, feature = divmod(code // 2, len(FEATURES))
            departure = DEPARTURES[statistic][code % 2].format(FEATURES[feature].name)
            reason = (
                f"{departure} than in this system's calibration trials. Calibrate it on trials "
                "with this pair of conditions."
            )
            trials_by_reason[reason] = np.flatnonzero(codes == code)
        return trials_by_reason

    def _compute_excess(self, statistics: Array) -> Array:
        """Return how far each statistic is outside its range, or 0 if either is unknown."""
        return np.fmax(np.maximum(self.lower - statistics, statistics - self.upper), 0)


def compute_pair_statistics(known: Array, questioned: Array) -> Array:
    """Return the sums and absolute differences over √2, shape (n_trials, 2, n_features).

    A feature that only one side has counts as shared, since that is what raises a score.
    """
    lower = np.fmin(known, questioned)
    upper = np.fmax(known, questioned)
    return np.stack([upper + lower, upper - lower], axis=1) / 2**0.5


def compute_ranges(values: Array, tail: float) -> Array:
    """Return the quantiles `tail` and 1 - `tail` along axis 0, ignoring NaN unless all are NaN."""
    known_counts = (~np.isnan(values)).sum(axis=0)
    lower_ranks = np.rint(tail * (known_counts - 1)).astype(int)
    ranks = np.stack([lower_ranks, known_counts - 1 - lower_ranks])
    # NaN sorts last.
    return np.take_along_axis(np.sort(values, axis=0), ranks, axis=0)
