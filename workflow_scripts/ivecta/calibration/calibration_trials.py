"""Labelled trials to calibrate on: the user's list, and degraded copies of some of it."""

from dataclasses import dataclass

from ivecta.arrays import Array
from ivecta.calibration.trial_features import TrialFeatures
from ivecta.metrics import TrialSpeakers

# The origins of a trial. The user's list:
LISTED = 0
# Degraded copies whose two sides share a named, a seen or an unseen condition:
NAMED = 1
SEEN = 2
UNSEEN = 3
# Degraded copies whose two sides differ in condition:
MISMATCHED = 4


@dataclass(frozen=True)
class CalibrationTrials:
    """Trials with their labels.

    Attributes
    ----------
    features
        The trials' features.
    targets : (n_trials,)
        Whether each trial is a target trial.
    speakers
        The speakers of each trial's two sides.
    origins : (n_trials,)
        One of LISTED to MISMATCHED.
    """

    features: TrialFeatures
    targets: Array
    speakers: TrialSpeakers
    origins: Array
