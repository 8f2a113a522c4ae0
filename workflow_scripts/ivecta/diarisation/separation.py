"""The test of whether two clusters of windows are two voices.

Any set of vectors can be cut in two, so the test adds up four kinds of evidence: a gap between the
clusters, a low correlation between their means, changes of cluster that fall in pauses, and a
difference in level. None grows with the duration. The constants were fitted to networks and to
i-vectors of rank 16 to 325 together, on calls, read speech and synthetic voices.
"""

from dataclasses import dataclass

import numpy as np

from ivecta.arrays import Array, unit_length

# The d' that suffices without other evidence. Cutting one Gaussian in half gives 2.65, and a
# uniform distribution gives 3.46.
SUFFICIENT_D_PRIME = 4.0
# What uncorrelated means, and clusters that change only in pauses, are each worth in d'.
CONTRAST_WEIGHT = 3.4
CONTINUITY_WEIGHT = 2.0
# The parts of one voice seldom differ in level by more than the first value. A television in the
# pauses reaches the second, which is worth LEVEL_WEIGHT in d'.
LEVEL_DIFFERENCES_DB = (5, 8)
LEVEL_WEIGHT = 1.5
# Cutting one voice lowers the correlation by up to this much, divided by the effective dimension.
CHANCE_CONTRAST = 8
# One person's styles of speech have gaps too, but their means are closer than two voices'. The
# squared distance must reach the first value, or else the second times the variance within a part.
MIN_SQUARED_DISTANCE = 0.14
MIN_RELATIVE_SQUARED_DISTANCE = 0.5
# A few windows reach any d' by chance, so it is shrunk by n / (n + this) in variance.
SHRINKAGE_COUNT = 2
# With this limit on n, a long recording needs as wide a gap as one of 24 windows.
MAX_EFFECTIVE_COUNT = 6
# The weight, in windows, of the typical variance in the estimate of that along the split.
PRIOR_WINDOW_COUNT = 6
MAX_TURN_PAUSE_SECONDS = 0.5
_TINY = 1e-12


@dataclass(frozen=True)
class EmbeddedWindows:
    """Windows of speech to cluster, in order of time.

    Attributes
    ----------
    vectors : (n_windows, dim)
        At unit length.
    weights : (n_windows,)
        The seconds of voiced speech in each window.
    spans : (n_windows, 2)
        Starts and ends in seconds.
    levels_db : (n_windows,)
    """

    vectors: Array
    weights: Array
    spans: Array
    levels_db: Array

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: Array) -> EmbeddedWindows:
        return EmbeddedWindows(
            self.vectors[rows], self.weights[rows], self.spans[rows], self.levels_db[rows]
        )


def measure_separation(windows: EmbeddedWindows, mask: Array) -> float:
    """Return how distinct the windows in `mask` are from the others. Two voices reach 1."""
    parts = _Parts(windows.vectors, windows.weights, mask)
    evidence = (
        parts.measure_d_prime()
        + CONTRAST_WEIGHT * parts.measure_contrast()
        + CONTINUITY_WEIGHT * measure_continuity(windows.spans, mask)
        + LEVEL_WEIGHT * _measure_level_contrast(windows, mask)
    )
    min_distance = min(MIN_SQUARED_DISTANCE, MIN_RELATIVE_SQUARED_DISTANCE * parts.total_variance)
    return min(evidence / SUFFICIENT_D_PRIME, parts.squared_distance / min_distance)


def _measure_level_contrast(windows: EmbeddedWindows, mask: Array) -> float:
    """Return the difference between the parts' mean levels, from 0 to 1."""
    first_db, second_db = (
        np.average(windows.levels_db[part], weights=windows.weights[part]) for part in (mask, ~mask)
    )
    return float(np.interp(abs(first_db - second_db), LEVEL_DIFFERENCES_DB, (0, 1)))


def measure_continuity(spans: Array, mask: Array) -> float:
    """Return how rarely `mask` changes between windows with no pause: 0 by chance, and up to 1.

    This is Cohen's kappa between adjacent windows, shrunk if few are adjacent.
    """
    is_adjacent = spans[1:, 0] - spans[:-1, 1] <= MAX_TURN_PAUSE_SECONDS
    change_count = (mask[1:] != mask[:-1])[is_adjacent].sum()
    expected_count = 2 * mask.var() * is_adjacent.sum()
    return float(max(expected_count - change_count, 0) / (expected_count + SHRINKAGE_COUNT))


class _Parts:
    """The moments of the vectors in `mask` and of the others.

    Attributes
    ----------
    total_variance, typical_variance : float
        The variance of a window within its part: in all directions, and along a typical one.
    squared_distance, squared_length : float
        The squared distance between the parts' means, and their mean squared length. Both exclude
        what the means' sampling error adds.
    """

    def __init__(self, vectors: Array, weights: Array, mask: Array) -> None:
        self._weights = weights / weights.mean()
        self._mask = mask
        memberships = np.array([mask, ~mask]) * self._weights
        self._counts = memberships.sum(axis=1)
        self._means = memberships @ vectors / self._counts[:, None]
        self._residuals = vectors - self._means[(~mask).astype(int)]
        scaled = self._residuals * np.sqrt(self._weights)[:, None]
        self.total_variance = float(np.vdot(scaled, scaled)) / (len(mask) - 2) + _TINY
        self.typical_variance = _estimate_typical_variance(scaled)
        sampling_error = self.total_variance * float((1 / self._counts).sum())
        difference = self._means[0] - self._means[1]
        self.squared_distance = float(difference @ difference) - sampling_error
        self.squared_length = (float(np.vdot(self._means, self._means)) - sampling_error) / 2

    def measure_d_prime(self) -> float:
        """Return the distance between the means in standard deviations along the axis between them.

        It is cross-validated, and shrunk if a part is small.
        """
        mask = self._mask
        weights = self._weights
        # Each window is projected on the axis between means that leave it out.
        shifts = self._residuals * (weights / (np.where(mask, *self._counts) - weights))[:, None]
        signs = np.where(mask, 1.0, -1.0)[:, None]
        difference = self._means[0] - self._means[1]
        axes = unit_length(difference - signs * shifts)
        positions = np.vecdot(self._residuals + (signs * difference + shifts) / 2, axes)
        centres = [np.average(positions[part], weights=weights[part]) for part in (mask, ~mask)]
        variances = [
            np.average(np.square(positions - np.where(mask, *centres)), weights=weights),
            self.typical_variance,
        ]
        variance = np.average(variances, weights=[len(mask), PRIOR_WINDOW_COUNT])
        effective_count = min(1 / (1 / self._counts).sum(), MAX_EFFECTIVE_COUNT)
        shrinkage = effective_count / (effective_count + SHRINKAGE_COUNT)
        return float((centres[0] - centres[1]) * np.sqrt(shrinkage / (variance + _TINY)))

    def measure_contrast(self) -> float:
        """Return 1 minus the correlation between the means, less what chance gives, from 0 to 1.

        The vectors of short windows can be so noisy that two voices leave no gap. Their means
        still point in different directions.
        """
        contrast = self.squared_distance / max(2 * self.squared_length, _TINY)
        chance_contrast = CHANCE_CONTRAST * self.typical_variance / self.total_variance
        return float(np.clip(min(contrast, 1) - chance_contrast, 0, 1))


def _estimate_typical_variance(residuals: Array) -> float:
    """Return tr(Σ²) / tr(Σ), the variance along the direction of a typical row of `residuals`.

    The rows are centred on two means. The estimate of tr(Σ²) is unbiased for Gaussian rows.
    """
    count, dim = residuals.shape
    gram = residuals @ residuals.T if count < dim else residuals.T @ residuals
    freedom = count - 2
    trace = np.trace(gram) + _TINY
    square_trace = (np.square(gram).sum() - trace**2 / freedom) / ((freedom - 1) * (freedom + 2))
    return float(max(square_trace, 0) / (trace / freedom))
