"""The features of a recording's quality, which calibration and its domain check take."""

from typing import NamedTuple

import numpy as np

from ivecta.arrays import Array
from ivecta.quality import Quality


class Feature(NamedTuple):
    """A feature's name in messages, and its unit: about its spread among clean recordings."""

    name: str
    unit: float


FEATURES = (
    Feature("shortness", 0.3),
    Feature("background noise", 0.06),
    Feature("loss of treble", 0.12),
    Feature("loss of bass", 0.35),
    Feature("reverberation", 0.09),
    Feature("compression", 0.06),
    Feature("spectral ripple", 0.5),
    Feature("hiss", 2.0),
    Feature("clipping", 0.2),
    Feature("pitch", 0.17),
)
SHORTNESS, NOISE, TREBLE, BASS, REVERBERATION, COMPRESSION, RIPPLE, HISS, CLIPPING, PITCH = range(
    10
)


def compute_basic_features(quality: Array) -> Array:
    """Return shortness, noise, loss of treble and loss of bass, shape (n_recordings, 4).

    Each ranges from 0 to about 1. `quality` has a column for each field of `Quality`.
    """
    measures = Quality(*quality.T)
    return np.column_stack(
        [
            np.clip(measures.seconds, 0.3, 30) ** -0.5,
            10 / np.clip(measures.snr_db, 8, 40),
            4000 / np.clip(measures.bandwidth_hz, 3000, 7000),
            np.clip(-measures.bass_db - 5, 0, 20) / 20,
        ]
    )


def compute_quality_features(quality: Array) -> Array:
    """Return FEATURES in their units, shape (n_recordings, n_features). An unknown one is NaN."""
    measures = Quality(*quality.T)
    features = np.column_stack(
        [
            compute_basic_features(quality),
            -np.log(np.maximum(measures.flux_db, 1)),
            # Below this floor, the fraction reflects only how often the speaker pauses.
            np.maximum(measures.loud_fraction, 0.7),
            np.hypot(measures.ripple_db, 0.5),
            np.maximum(measures.treble_db, -25),
            -np.log(measures.kurtosis),
            np.log(measures.pitch_hz),
        ]
    )
    return features / [feature.unit for feature in FEATURES]
