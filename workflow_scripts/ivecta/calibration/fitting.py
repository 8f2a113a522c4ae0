"""Fitting a calibrator to labelled trials, and cross-validating it by speaker."""

import numpy as np

from ivecta.arrays import Array
from ivecta.calibration.calibration_trials import LISTED, CalibrationTrials
from ivecta.calibration.calibrator import LogLikelihoodRatios
from ivecta.calibration.limits import RecordingLimits
from ivecta.calibration.quality_calibrator import QualityCalibrator
from ivecta.calibration.regression_fitting import COPY_SETTINGS, LISTED_SETTINGS, RegressionFitter


class CalibratorFitter:
    """Fits one regression to the listed trials, and another to any degraded copies.

    The parameters are those of `RegressionFitter`.
    """

    def __init__(
        self,
        trials: CalibrationTrials,
        limits: RecordingLimits,
        prior: float,
        has_margin: bool = True,
    ) -> None:
        self._trials = trials
        self._listed_fitter = RegressionFitter(trials, LISTED_SETTINGS, limits, prior, has_margin)
        self._copy_fitter = None
        if (trials.origins != LISTED).any():
            self._copy_fitter = RegressionFitter(trials, COPY_SETTINGS, limits, prior, has_margin)

    def fit(self) -> QualityCalibrator | None:
        """Return the calibrator, or None unless targets outscore non-targets of their design."""
        calibrator = self._fit_speakers(np.ones(self._trials.speakers.count, bool))
        if calibrator is None or calibrator.regressions[0].calibration.weights[0] <= 0:
            return None
        return calibrator

    def cross_validate(self) -> LogLikelihoodRatios | None:
        """Return cross-validated LLRs, or None if a fold lacks target or non-target trials.

        Each trial is calibrated on the folds that exclude both of its speakers.
        """
        trials = self._trials
        ratios = LogLikelihoodRatios.make_neutral(len(trials.targets))
        folds = trials.speakers.assign_folds(trials.targets)
        for held_out_trials, training_speaker_mask in trials.speakers.iter_splits(folds):
            calibrator = self._fit_speakers(training_speaker_mask)
            if calibrator is None:
                return None
            ratios.assign(held_out_trials, calibrator(trials.features[held_out_trials]))
        return ratios

    def _fit_speakers(self, speaker_mask: Array) -> QualityCalibrator | None:
        listed = self._listed_fitter.fit(speaker_mask)
        if listed is None:
            return None
        copies = self._copy_fitter and self._copy_fitter.fit(speaker_mask, listed)
        return QualityCalibrator([listed, copies] if copies else [listed])
