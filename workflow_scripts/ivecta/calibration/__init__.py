"""Calibration of scores into likelihood ratios that allow for the recordings' quality."""

from ivecta.calibration.calculation import Calculation, Term
from ivecta.calibration.calibrator import Calibrator, LogLikelihoodRatios
from ivecta.calibration.limits import RecordingLimits
from ivecta.calibration.quality_calibrator import QualityCalibrator
from ivecta.calibration.trial_features import PldaDistance, TrialFeatures

__all__ = [
    "Calculation",
    "Calibrator",
    "LogLikelihoodRatios",
    "PldaDistance",
    "QualityCalibrator",
    "RecordingLimits",
    "Term",
    "TrialFeatures",
]
