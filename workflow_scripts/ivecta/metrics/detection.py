"""Error rates and detection costs."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from ivecta.arrays import Array
from ivecta.errors import InputError


@dataclass(frozen=True)
class Cost:
    """A detection cost function (DCF).

    Attributes
    ----------
    miss, false_alarm
        Cost of each error type.
    priors
        Target priors. With several, the DCF is the mean over them.
    """

    miss: float
    false_alarm: float
    priors: tuple[float, ...]

    def compute_min_dcf(self, misses: Array, false_alarms: Array, normalised: bool = True) -> Array:
        """Return minDCF over the first axis of error rates of shape (n_thresholds, ...)."""
        minima = [
            self._compute_dcf(prior, misses, false_alarms, normalised).min(axis=0)
            for prior in self.priors
        ]
        return np.mean(minima, axis=0)

    def compute_actual_dcf(self, log_ratios: Array, targets: Array) -> float:
        """Return the normalised DCF of Bayes decisions on natural-log likelihood ratios."""
        costs = []
        for prior in self.priors:
            accepted = log_ratios >= self.compute_threshold(prior)
            miss_rate = np.asarray(1 - accepted[targets].mean())
            false_alarm_rate = np.asarray(accepted[~targets].mean())
            costs.append(self._compute_dcf(prior, miss_rate, false_alarm_rate, normalised=True))
        return float(np.mean(costs))

    def compute_threshold(self, prior: float) -> float:
        """Return the Bayes threshold for a target prior, as a natural-log likelihood ratio."""
        return float(np.log(self.false_alarm * (1 - prior) / (self.miss * prior)))

    def _compute_dcf(
        self, prior: float, misses: Array, false_alarms: Array, normalised: bool
    ) -> Array:
        miss_weight = self.miss * prior
        false_alarm_weight = self.false_alarm * (1 - prior)
        unit = min(miss_weight, false_alarm_weight) if normalised else 1
        return miss_weight / unit * misses + false_alarm_weight / unit * false_alarms


COSTS = {
    "sre08": Cost(miss=10, false_alarm=1, priors=(0.01,)),
    "sre10": Cost(miss=1, false_alarm=1, priors=(0.001,)),
    "sre16": Cost(miss=1, false_alarm=1, priors=(0.01, 0.005)),
    "sre21": Cost(miss=1, false_alarm=1, priors=(0.01, 0.05)),
    "voxceleb": Cost(miss=1, false_alarm=1, priors=(0.01,)),
    "voxsrc": Cost(miss=1, false_alarm=1, priors=(0.05,)),
}


def require_both_classes(targets: Array, location: str) -> None:
    """Raise an InputError at `location` unless the mask has target and non-target trials."""
    target_count = int(targets.sum())
    nontarget_count = len(targets) - target_count
    if not target_count or not nontarget_count:
        raise InputError(
            f"{location}: there are {target_count:,} target and {nontarget_count:,} non-target "
            "trials, and error rates need both. Add trials of the missing class."
        )


def interpolate_eer(misses: Array, false_alarms: Array) -> Array:
    """Return the rate at which two curves of shape (n_thresholds, ...) cross, as a fraction."""
    differences = misses - false_alarms
    crossing_index = (differences >= 0).argmax(axis=0)
    indices = np.stack([crossing_index - 1, crossing_index])
    difference_before, difference_after = np.take_along_axis(differences, indices, axis=0)
    miss_before, miss_after = np.take_along_axis(misses, indices, axis=0)
    miss_step = miss_after - miss_before
    return miss_before + miss_step * difference_before / (difference_before - difference_after)


@dataclass(frozen=True)
class ROC:
    """The corners of the ROC. Tied scores are grouped, so trial order has no effect.

    Attributes
    ----------
    thresholds : (n_thresholds,)
        Ascending. Entry i accepts the scores at or above it; the last entry accepts none.
    misses, false_alarms : (n_thresholds,)
        Error rates at each threshold, as fractions.
    """

    thresholds: Array
    misses: Array
    false_alarms: Array

    @classmethod
    def of(cls, scores: Array, targets: Array) -> ROC:
        """Compute the ROC of scored trials.

        Parameters
        ----------
        scores : (n_trials,)
            Finite scores. Higher values favour the target hypothesis.
        targets : (n_trials,)
            True for target trials. Both classes must occur.

        Returns
        -------
        ROC
        """
        scores = np.asarray(scores, float)
        targets = np.asarray(targets, bool)
        require_both_classes(targets, "trials")
        if not np.isfinite(scores).all():
            raise InputError(f"{(~np.isfinite(scores)).sum():,} scores are NaN or infinite.")
        target_scores = np.sort(scores[targets])
        # The curve has corners only at a target score and immediately above it.
        corners = np.unique([target_scores, np.nextafter(target_scores, np.inf)])
        thresholds = np.concatenate([[-np.inf], corners, [np.inf]])
        misses, false_alarms = compute_error_rates(
            target_scores, np.sort(scores[~targets]), thresholds
        )
        return cls(thresholds, misses, false_alarms)

    def eer(self) -> float:
        """Return the equal error rate, as a fraction."""
        return float(interpolate_eer(self.misses, self.false_alarms))

    def min_dcf(self, cost: Cost, normalised: bool = True) -> float:
        """Return minDCF, by default divided by the cost of the better fixed decision."""
        return float(cost.compute_min_dcf(self.misses, self.false_alarms, normalised))

    def hull_eer(self) -> float:
        """Return the EER of the ROC's convex hull (ROCCH-EER), as a fraction."""
        target_mass, nontarget_mass = self._compute_hull_segments()
        misses = np.cumsum([0, *target_mass])
        false_alarms = 1 - np.cumsum([0, *nontarget_mass])
        return float(interpolate_eer(misses, false_alarms))

    def min_cllr(self) -> float:
        """Return Cllr after the optimal monotonic calibration, in bits."""
        target_mass, nontarget_mass = self._compute_hull_segments()
        has_both_classes = (target_mass > 0) & (nontarget_mass > 0)
        target_mass = target_mass[has_both_classes]
        nontarget_mass = nontarget_mass[has_both_classes]
        target_bits = target_mass * np.log2(1 + nontarget_mass / target_mass)
        nontarget_bits = nontarget_mass * np.log2(1 + target_mass / nontarget_mass)
        return float((target_bits + nontarget_bits).sum() / 2)

    def _compute_hull_segments(self) -> tuple[Array, Array]:
        """Return the fraction of targets and of non-targets in each convex hull segment."""
        from scipy.optimize import isotonic_regression

        target_mass = np.diff(self.misses)
        nontarget_mass = -np.diff(self.false_alarms)
        is_occupied = target_mass + nontarget_mass > 0
        target_mass = target_mass[is_occupied]
        nontarget_mass = nontarget_mass[is_occupied]
        total_mass = target_mass + nontarget_mass
        starts = isotonic_regression(target_mass / total_mass, weights=total_mass).blocks[:-1]
        return np.add.reduceat(target_mass, starts), np.add.reduceat(nontarget_mass, starts)


def compute_error_rates(
    target_scores: Array, nontarget_scores: Array, thresholds: Array
) -> tuple[Array, Array]:
    """Return the miss and false-alarm rates of sorted scores, each of shape (n_thresholds,)."""
    misses = np.searchsorted(target_scores, thresholds) / len(target_scores)
    false_alarms = 1 - np.searchsorted(nontarget_scores, thresholds) / len(nontarget_scores)
    return misses, false_alarms


def find_eer_threshold(scores: Array, targets: Array) -> float:
    """Return the midpoint of the two scores between which the error rates cross."""
    thresholds = np.unique(scores)
    sorted_scores = (np.sort(scores[targets]), np.sort(scores[~targets]))

    def compute_difference(threshold: Array) -> Array:
        misses, false_alarms = compute_error_rates(*sorted_scores, threshold)
        return misses - false_alarms

    # The difference increases with the threshold, so its smallest magnitude is next to its zero.
    crossing = bisect_left(thresholds, 0.0, key=lambda value: float(compute_difference(value)))
    start = max(crossing - 1, 0)
    index = start + int(np.abs(compute_difference(thresholds[start : start + 2])).argmin())
    return float(thresholds[max(index - 1, 0)] / 2 + thresholds[index] / 2)


def cllr(log_ratios: Array, targets: Array) -> float:
    """Compute the log-likelihood-ratio cost.

    Parameters
    ----------
    log_ratios : (n_trials,)
        Natural-log likelihood ratios.
    targets : (n_trials,)
        True for target trials.

    Returns
    -------
    float
        Cllr in bits. A system that always outputs 0 has a Cllr of 1.
    """
    target_loss = np.logaddexp(0, -log_ratios[targets]).mean()
    nontarget_loss = np.logaddexp(0, log_ratios[~targets]).mean()
    return float((target_loss + nontarget_loss) / (2 * np.log(2)))
