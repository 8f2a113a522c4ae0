"""Quality-dependent logistic regression and its domain, as docs/calibration.md defines them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ivecta.arrays import Array
from ivecta.calibration.calculation import Calculation, Term
from ivecta.calibration.calibrator import LogLikelihoodRatios, check_recordings
from ivecta.calibration.domain import DIFFERENCE, SUM, PairDomain, compute_pair_statistics
from ivecta.calibration.limits import RecordingLimits
from ivecta.calibration.population_margin import apply_margin
from ivecta.calibration.quality_features import FEATURES, compute_quality_features
from ivecta.calibration.trial_features import TrialFeatures
from ivecta.metrics import Calibration

METHOD = (
    "Quality-dependent logistic regression, fitted to {} with an L2 penalty and clipped to the "
    "empirical lower and upper bounds (ELUB). It assumes that the case's recordings and speakers "
    "are like those."
)
STATISTIC_NAMES = {SUM: "sum of the sides", DIFFERENCE: "difference between the sides"}
# A condition that both sides share raises the score, so the limit on the lower of their outlier
# scores is stricter than that on one recording's.
MAX_SHARED_OUTLIER_SCORE = 2.5
SHARED_OUTLIER_REASON = (
    "Both sides are unlike the speakers or channels of this system's calibration trials, which may "
    "make them alike. Calibrate it on recordings like these."
)


@dataclass(frozen=True)
class QualityInputs:
    """The pair statistics that a regression takes besides the score.

    Attributes
    ----------
    indices : (n_inputs,)
        Positions in a trial's flattened statistics.
    lower, mean, upper : (n_inputs,)
        Their range and mean in the calibration trials.
    """

    indices: Array
    lower: Array
    mean: Array
    upper: Array

    @property
    def names(self) -> list[str]:
        """Each input's name in a case record."""
        pairs = (divmod(index, len(FEATURES)) for index in self.indices.tolist())
        return [
            f"{FEATURES[feature].name.capitalize()}, {STATISTIC_NAMES[statistic]}"
            for statistic, feature in pairs
        ]

    def build(self, scores: Array, statistics: Array) -> Array:
        """Return the score, and each input clipped and centred, shape (n_trials, 1 + n_inputs).

        An unknown input is 0.
        """
        values = statistics.reshape(len(statistics), 2 * len(FEATURES))[:, self.indices]
        centred = np.nan_to_num(values.clip(self.lower, self.upper) - self.mean)
        return np.column_stack([scores, centred])


@dataclass(frozen=True)
class Regression:
    """An affine function of the score and the quality, and the domain where it holds.

    Attributes
    ----------
    source
        What it was fitted to, as a phrase.
    calibration
        The weights of the score and of `inputs`, and the constant. The first is never negative.
    bounds
        The lowest and highest natural-log ratio that its trials support.
    margin
        As in `apply_margin`.
    inputs
    limits, pair_domain
        The recordings, and the pairs of conditions, for which it gives ratios.
    """

    source: str
    calibration: Calibration
    bounds: tuple[float, float]
    margin: float
    inputs: QualityInputs
    limits: RecordingLimits
    pair_domain: PairDomain

    def evaluate(self, trials: TrialFeatures) -> tuple[Array, Array]:
        """Return the unbounded LLRs, and whether each trial is in the domain, both (n_trials,)."""
        llrs = np.zeros(len(trials))
        inside_mask = ~self._find_shared_outliers(trials)
        inside_mask &= ~trials.find_trials_with(
            self.limits.find_outside(trials.quality, trials.lengths)
        )
        for rows, statistics in iter_pair_statistics(trials):
            llrs[rows] = self.calibration(self.inputs.build(trials.scores[rows], statistics))
            inside_mask[rows] &= self.pair_domain.contains(statistics)
        return apply_margin(llrs, self.margin), inside_mask

    def check_domain(self, trials: TrialFeatures) -> LogLikelihoodRatios:
        """Return LLRs of 0, withheld with the reason for each trial outside the domain."""
        ratios = check_recordings(self.limits, trials)
        for rows, statistics in iter_pair_statistics(trials):
            outside = np.flatnonzero(~self.pair_domain.contains(statistics))
            departures = self.pair_domain.describe_departures(statistics[outside])
            for reason, indices in departures.items():
                ratios.withhold(rows.start + outside[indices], reason)
        ratios.withhold(np.flatnonzero(self._find_shared_outliers(trials)), SHARED_OUTLIER_REASON)
        return ratios

    def explain_trial(self, trial: TrialFeatures) -> Calculation:
        """Return the terms of the ratio of a single trial."""
        ((_, statistics),) = iter_pair_statistics(trial)
        values = self.inputs.build(trial.scores, statistics)[0].tolist()
        names = ["Score", *self.inputs.names]
        terms = list(map(Term, names, values, self.calibration.weights.tolist()))
        terms.append(Term("Constant", 1.0, self.calibration.offset))
        llr = sum(term.contribution for term in terms)
        if self.margin:
            deduction = llr - float(apply_margin(np.array(llr), self.margin))
            terms.append(Term("Margin for another population", deduction, -1.0))
        return Calculation(METHOD.format(self.source), terms, self.bounds)

    def _find_shared_outliers(self, trials: TrialFeatures) -> Array:
        outlier_scores = self.limits.compute_outlier_scores(trials.quality, trials.lengths)
        model_scores = trials.average_by_model(outlier_scores[:, None])[:, 0]
        lower_scores = np.minimum(model_scores[trials.model], outlier_scores[trials.test])
        return lower_scores >= MAX_SHARED_OUTLIER_SCORE


def iter_pair_statistics(trials: TrialFeatures) -> Iterator[tuple[slice, Array]]:
    """Yield blocks of trials, each with its statistics, shape (n_trials, 2, n_features).

    A model's features are the mean of its recordings'.
    """
    features = compute_quality_features(trials.quality)
    model_features = trials.average_by_model(features)
    for rows in trials.iter_blocks():
        yield (
            rows,
            compute_pair_statistics(
                model_features[trials.model[rows]], features[trials.test[rows]]
            ),
        )
