"""The calibrator of format versions 1 and 2: of two calibrations, the weaker one counts.

A condition that two recordings share raises their score, but cancels in the difference of their
vectors. Noise shrinks that difference, but score normalisation compensates for noise. So the score
and the distance are calibrated separately, with the recordings' quality as further inputs.
"""

from dataclasses import dataclass, field, replace
from math import inf

import numpy as np

from ivecta.arrays import Array
from ivecta.calibration.calculation import Calculation, Term
from ivecta.calibration.calibrator import LogLikelihoodRatios, check_recordings
from ivecta.calibration.limits import MAX_OUTLIER_SCORE, RecordingLimits
from ivecta.calibration.quality_features import compute_basic_features
from ivecta.calibration.trial_features import TrialFeatures
from ivecta.metrics import Calibration
from ivecta.utils.stored_names import stored_as

# An LLR's weight falls from 1 at this outlier score to 0 at MAX_OUTLIER_SCORE.
FULL_WEIGHT_OUTLIER_SCORE = 2.5
METHOD = (
    "The calibration of release 0.2.0 or earlier, whose ratio is no sum of terms. "
    "`ivecta calibrate` fits one that is."
)


class CalibrationInputs:
    """The input features of both calibrations, built for a block of trials at a time.

    Parameters
    ----------
    trials
        The trials.
    default_quality_features : (n_features,)
        The values that replace unknown quality features.
    """

    def __init__(self, trials: TrialFeatures, default_quality_features: Array) -> None:
        features = compute_basic_features(trials.quality)
        self._trials = trials
        self._recording_features = np.where(np.isnan(features), default_quality_features, features)
        self._model_features = trials.average_by_model(self._recording_features)

    def build(self, rows: slice) -> tuple[list[Array], Array]:
        """Return each calibration's input matrix, and each trial's quality mismatch from 0 to 1."""
        trials = self._trials
        model_features = self._model_features[trials.model[rows]]
        test_features = self._recording_features[trials.test[rows]]
        sums = model_features + test_features
        differences = np.abs(model_features - test_features)
        shortness = sums[:, :1]
        mismatch = np.minimum(differences[:, 1:].sum(axis=1, keepdims=True), 1)
        inputs = [
            np.hstack([evidence, sums, differences, evidence * mismatch, evidence * shortness])
            for evidence in (trials.scores[rows, None], trials.distances[rows])
        ]
        return inputs, mismatch[:, 0]


def combine_llrs(llrs: list[Array], positive_scale: float) -> Array:
    """Return each trial's LLR that is nearest to 0, or 0 where the signs differ.

    A positive result is multiplied by `positive_scale`.
    """
    positive_part = np.minimum.reduce(llrs).clip(min=0)
    negative_part = np.maximum.reduce(llrs).clip(max=0)
    return positive_scale * positive_part + negative_part


@dataclass(frozen=True)
class ConservativeCalibrator:
    """A stored `Calibrator`, which is evaluated and never fitted.

    Attributes
    ----------
    calibrations
        That of the score and that of the distances. Without `default_quality_features` there is
        only the first, and its only input is the score.
    limits, bounds
        As in `Calibrator`.
    default_quality_features
        The values that replace unknown quality features.
    positive_scale
        The factor on LLRs that favour the same speaker.
    mismatch_discount
        The fraction of each LLR that a full quality mismatch removes.
    """

    calibrations: list[Calibration] = field(metadata=stored_as("witnesses"))
    limits: RecordingLimits
    default_quality_features: Array | None = field(
        default=None, metadata=stored_as("usual_impairments")
    )
    bounds: tuple[float, float] = (-inf, inf)
    positive_scale: float = field(default=1.0, metadata=stored_as("discount"))
    mismatch_discount: float = 0.0

    def compute_score_llrs(self, trials: TrialFeatures) -> Array:
        """Return the LLRs of the score's calibration alone, shape (n_trials,)."""
        return self._compute_component_llrs(trials)[0]

    def compute_bounded_llrs(self, trials: TrialFeatures) -> Array:
        """Return the combined LLRs within `bounds`, shape (n_trials,), before limits apply."""
        llrs = combine_llrs(self._compute_component_llrs(trials), self.positive_scale)
        return llrs.clip(*self.bounds)

    def explain_trial(self, trials: TrialFeatures, index: int) -> Calculation:
        """Return the calculation of trial `index`, as a single term."""
        llr = float(self(trials[index : index + 1]).values[0])
        return Calculation(METHOD, [Term("Calibrated score", llr, 1.0)], self.bounds)

    def __call__(self, trials: TrialFeatures) -> LogLikelihoodRatios:
        """Return the LLRs, each times the lowest reliability weight of its recordings."""
        ratios = check_recordings(self.limits, trials)
        llrs = self.compute_bounded_llrs(trials) * compute_trial_weights(self.limits, trials)
        return replace(ratios, values=np.where(ratios.withheld, 0, llrs))

    def _compute_component_llrs(self, trials: TrialFeatures) -> list[Array]:
        """Return each calibration's LLRs, shape (n_trials,), before bounds and limits apply."""
        if self.default_quality_features is None:
            return [self.calibrations[0](trials.scores)]
        inputs = CalibrationInputs(trials, self.default_quality_features)
        llr_blocks: list[list[Array]] = [[np.zeros(0)] for _ in self.calibrations]
        for rows in trials.iter_blocks():
            matrices, mismatch = inputs.build(rows)
            scale = 1 - self.mismatch_discount * mismatch
            for calibration, matrix, parts in zip(self.calibrations, matrices, llr_blocks):
                parts.append(scale * calibration(matrix))
        return [np.concatenate(parts) for parts in llr_blocks]


def compute_trial_weights(limits: RecordingLimits, trials: TrialFeatures) -> Array:
    """Return the lowest reliability weight of each trial's recordings, shape (n_trials,)."""
    outlier_scores = limits.compute_outlier_scores(trials.quality, trials.lengths)
    ramp_width = MAX_OUTLIER_SCORE - FULL_WEIGHT_OUTLIER_SCORE
    weights = ((MAX_OUTLIER_SCORE - outlier_scores) / ramp_width).clip(0, 1)
    model_weights = np.minimum.reduceat(weights[trials.models.values], trials.models.offsets[:-1])
    return np.minimum(model_weights[trials.model], weights[trials.test])
