"""Fitting one regression, with its domain, to the trials of some origins."""

from dataclasses import dataclass

import numpy as np

from ivecta.arrays import Array
from ivecta.calibration.calibration_trials import (
    LISTED,
    MISMATCHED,
    NAMED,
    SEEN,
    UNSEEN,
    CalibrationTrials,
)
from ivecta.calibration.domain import PairDomain, compute_ranges
from ivecta.calibration.limits import RecordingLimits
from ivecta.calibration.population_margin import fit_margin
from ivecta.calibration.quality_features import (
    BASS,
    CLIPPING,
    COMPRESSION,
    FEATURES,
    HISS,
    NOISE,
    REVERBERATION,
    SHORTNESS,
    TREBLE,
)
from ivecta.calibration.regression import QualityInputs, Regression, iter_pair_statistics
from ivecta.metrics import Calibration
from ivecta.metrics.bounds import compute_llr_bounds
from ivecta.metrics.calibration import compute_llr_shrinkage, subsample_by_rank
from ivecta.quality import get_quality_column

# The penalty applies to each weight times its input's scale. That of the score is this fraction of
# its standard deviation, so its weight is practically free.
SCORE_SCALE = 0.01


@dataclass(frozen=True)
class RegressionSettings:
    """The trials of a regression, its inputs, its regulariser and its domain's size.

    Attributes
    ----------
    source
        The trials, as a phrase.
    origins
        The origins of those trials, which get equal total weights.
    max_trial_count
        The most trials of each origin and class to fit.
    sum_features, difference_features
        The features whose sum, and whose difference, is an input.
    ridge
        The L2 penalty on those inputs' weights, times the number of speakers.
    shrinkage
        A factor on the LLRs.
    tail
        As in `PairDomain.fit`.
    """

    source: str
    origins: tuple[int, ...]
    max_trial_count: int
    sum_features: tuple[int, ...]
    difference_features: tuple[int, ...]
    ridge: float
    shrinkage: float
    tail: float


LISTED_SETTINGS = RegressionSettings(
    source="the listed calibration trials",
    origins=(LISTED,),
    max_trial_count=5000,
    sum_features=(SHORTNESS, NOISE, TREBLE),
    difference_features=(NOISE, TREBLE),
    ridge=0.5,
    shrinkage=1.0,
    tail=0.05,
)
COPY_SETTINGS = RegressionSettings(
    source="degraded copies of the calibration trials",
    origins=(NAMED, SEEN, UNSEEN, MISMATCHED),
    max_trial_count=1000,
    sum_features=tuple(range(len(FEATURES))),
    difference_features=(NOISE, TREBLE, BASS, REVERBERATION, COMPRESSION, HISS, CLIPPING),
    ridge=0.2,
    shrinkage=0.5,
    tail=0.01,
)


class RegressionFitter:
    """Fits a regression on all speakers, or on those of a cross-validation split.

    Parameters
    ----------
    trials
        The calibration trials. Those of `settings.origins` are used.
    settings
    limits
        The limits that need no data. The others are fitted to the recordings, without labels.
    prior
        The prior probability of a target in the logistic regression.
    has_margin
        Whether to allow for another population.
    """

    def __init__(
        self,
        trials: CalibrationTrials,
        settings: RegressionSettings,
        limits: RecordingLimits,
        prior: float,
        has_margin: bool,
    ) -> None:
        self._has_margin = has_margin
        self._settings = settings
        self._prior = prior
        features = trials.features
        # Unseen conditions teach the regression caution, and must not widen its domain.
        is_seen = np.isin(trials.origins, (LISTED, *settings.origins)) & (trials.origins != UNSEEN)
        rows = features[is_seen].list_recording_indices()
        rows = rows[get_quality_column(features.quality, "is_speech")[rows] != 0]
        self._limits = limits.fit(features.quality[rows], features.lengths[rows])
        indices = self._subsample_trials(trials)
        self._scores = features.scores[indices]
        self._targets = trials.targets[indices]
        self._origins = trials.origins[indices]
        self._speakers = trials.speakers.select_trials(indices)
        blocks = [statistics for _, statistics in iter_pair_statistics(features[indices])]
        self._statistics = np.concatenate([np.zeros((0, 2, len(FEATURES))), *blocks])

    def fit(self, speaker_mask: Array, listed: Regression | None = None) -> Regression | None:
        """Return the regression of these speakers' trials.

        Parameters
        ----------
        speaker_mask : (n_speakers,)
        listed
            For degraded copies, the regression of the trials that they are copies of.

        Returns
        -------
        Regression or None
            None unless targets and non-targets share a pair of conditions.
        """
        settings = self._settings
        mask = speaker_mask[self._speakers.model] & speaker_mask[self._speakers.test]
        seen_mask = mask & (self._origins != UNSEEN)
        if not _has_both_classes(self._targets[seen_mask]):
            return None
        pair_domain = PairDomain.fit(
            self._statistics[seen_mask], self._targets[seen_mask], settings.tail
        )
        if listed:
            pair_domain = pair_domain.include_better_conditions(listed.pair_domain)
        mask &= pair_domain.contains(self._statistics)
        targets = self._targets[mask]
        if not _has_both_classes(targets):
            return None
        inputs = self._select_inputs(self._statistics[mask])
        matrix = inputs.build(self._scores[mask], self._statistics[mask])
        speakers = self._speakers.select_trials(np.flatnonzero(mask))
        speaker_count = len(speakers.find_target_speakers(targets))
        calibration = self._fit_weights(matrix, targets, self._origins[mask], speaker_count)
        llrs = calibration(matrix)
        margin = fit_margin(llrs, targets) if self._has_margin else 0.0
        bounds = compute_llr_bounds(llrs, targets, speakers)
        return Regression(
            settings.source, calibration, bounds, margin, inputs, self._limits, pair_domain
        )

    def _subsample_trials(self, trials: CalibrationTrials) -> Array:
        """Return the indices of some trials of each origin, whose recordings are within limits."""
        features = trials.features
        outside_mask = self._limits.find_outside(features.quality, features.lengths)
        is_usable = ~features.identical & ~features.find_trials_with(outside_mask)
        index_parts = []
        for origin in self._settings.origins:
            indices = np.flatnonzero((trials.origins == origin) & is_usable)
            selection = subsample_by_rank(
                features.scores[indices], trials.targets[indices], self._settings.max_trial_count
            )
            index_parts.append(indices[selection])
        return np.concatenate(index_parts)

    def _select_inputs(self, statistics: Array) -> QualityInputs:
        """Return the settings' inputs, less those that are constant or unknown in these trials."""
        differences = [len(FEATURES) + index for index in self._settings.difference_features]
        indices = np.array([*self._settings.sum_features, *differences], int)
        values = statistics.reshape(len(statistics), -1)[:, indices]
        lower, upper = compute_ranges(values, 0)
        varies = upper > lower
        mean = np.nanmean(values[:, varies], axis=0)
        return QualityInputs(indices[varies], lower[varies], mean, upper[varies])

    def _fit_weights(
        self, matrix: Array, targets: Array, origins: Array, speaker_count: int
    ) -> Calibration:
        """Return the map from the rows of `matrix` to the LLR of the score given the quality.

        That is the log odds of a target given all inputs, less the log odds given the quality
        alone. The latter reflect only how the list was put together, such as targets that share
        a channel more often than non-targets do.
        """
        ridge = self._settings.ridge / speaker_count
        strata = 2 * origins + targets
        importance = 1 / np.bincount(strata)[strata]
        scales = np.ones(matrix.shape[1])
        scales[0] = SCORE_SCALE * matrix[:, 0].std()

        def fit_columns(columns: slice) -> Calibration:
            return Calibration.fit(
                matrix[:, columns], targets, self._prior, None, importance, ridge, scales[columns]
            )

        joint = fit_columns(slice(None))
        weights = joint.weights
        offset = joint.offset
        if len(weights) > 1:
            design = fit_columns(slice(1, None))
            weights = weights - np.append(0, design.weights)
            offset -= design.offset
        shrinkage = self._settings.shrinkage * compute_llr_shrinkage(speaker_count)
        # A ratio must not fall as the score rises, so such scores count as uninformative.
        if weights[0] <= 0:
            shrinkage = 0.0
        return Calibration(shrinkage * weights, shrinkage * offset)


def _has_both_classes(targets: Array) -> bool:
    return bool(targets.any() and not targets.all())
