"""The range of recordings that a system was tested on, and why a recording is outside it."""

from dataclasses import dataclass, field, replace
from math import inf, isnan
from typing import Any, NamedTuple

import numpy as np

from ivecta.arrays import Array
from ivecta.calibration.domain import compute_ranges
from ivecta.calibration.quality_features import compute_basic_features
from ivecta.quality import Quality
from ivecta.utils.stored_names import stored_as

# In standard deviations of a vector's log length.
MAX_OUTLIER_SCORE = 4.0
MIN_LENGTH_DEVIATION = 0.03
# For front ends that keep tones or a DC offset. Fewer than 1% of clean clips exceed these.
MAX_TONE_SECONDS = 0.5
MAX_OFFSET = 0.05
# For front ends without a VAD.
MIN_SPEECH_FRACTION = 0.5


class _Violation(NamedTuple):
    """The recordings that violate one limit, and a message template for their measured values."""

    mask: Any
    values: Any
    template: str


@dataclass(frozen=True)
class RecordingLimits:
    """Bounds on a recording's measures, outside which its ratios are withheld.

    The defaults need no data. Most bounds apply to the field of `Quality` with the same name.

    Attributes
    ----------
    length_model : (n_regressors, n_embeddings)
        A linear model of each embedding's log length given the quality features. A condition that
        the system was not trained on makes a vector longer than it predicts.
    length_deviations : (n_embeddings,)
        The standard deviation of that model's residuals.
    min_speech_fraction
        The bound on the speech duration divided by the total duration.
    """

    min_seconds: float = field(default=1.0, metadata=stored_as("fewest_seconds"))
    min_bandwidth_hz: float = field(default=0.0, metadata=stored_as("lowest_top_hz"))
    min_snr_db: float = field(default=-inf, metadata=stored_as("lowest_snr_db"))
    max_tone_seconds: float = field(default=inf, metadata=stored_as("most_tone_seconds"))
    max_offset: float = field(default=inf, metadata=stored_as("most_offset"))
    length_model: Array | None = None
    length_deviations: Array | None = None
    min_speech_fraction: float = 0.0

    @classmethod
    def from_strictest(cls, all_limits: list[RecordingLimits]) -> RecordingLimits:
        """Return the strictest of each bound of limits that were not fitted to data."""
        return cls(
            min_seconds=max(limits.min_seconds for limits in all_limits),
            min_bandwidth_hz=max(limits.min_bandwidth_hz for limits in all_limits),
            max_tone_seconds=min(limits.max_tone_seconds for limits in all_limits),
            max_offset=min(limits.max_offset for limits in all_limits),
            min_speech_fraction=max(limits.min_speech_fraction for limits in all_limits),
        )

    def fit(self, quality: Array, log_lengths: Array) -> RecordingLimits:
        """Return a copy whose ranges are slightly wider than those of the given recordings.

        Parameters
        ----------
        quality : (n_recordings, n_measures)
        log_lengths : (n_recordings, n_embeddings)
        """
        if len(quality) < 2:
            return self
        lower_ends, _ = compute_ranges(quality, 0.005)
        minima = Quality(*lower_ends.tolist())
        limits = self
        # Imported vectors may have any of these measures, or none.
        if not isnan(minima.seconds):
            limits = replace(limits, min_seconds=min(0.8 * minima.seconds, 10))
        if not isnan(minima.snr_db):
            limits = replace(limits, min_snr_db=min(0.85 * minima.snr_db, 25))
        if isnan(minima.bandwidth_hz):
            return limits
        length_model, length_deviations = _fit_length_model(quality, log_lengths)
        return replace(
            limits,
            min_bandwidth_hz=0.9 * minima.bandwidth_hz,
            length_model=length_model,
            length_deviations=length_deviations,
        )

    def compute_outlier_scores(self, quality: Array, log_lengths: Array) -> Array:
        """Return each recording's largest excess length in standard deviations, or 0 if unknown."""
        if self.length_model is None:
            return np.zeros(len(quality))
        residuals = log_lengths - _build_length_regressors(quality) @ self.length_model
        return np.nan_to_num((residuals / self.length_deviations).max(axis=1))

    def find_outside(self, quality: Array, log_lengths: Array) -> Array:
        """Return whether each recording's ratios are withheld, shape (n_recordings,)."""
        is_outlier = self.compute_outlier_scores(quality, log_lengths) >= MAX_OUTLIER_SCORE
        violation_masks = [violation.mask for violation in self._find_violations(quality)]
        return np.logical_or.reduce([is_outlier, *violation_masks])

    def describe_violation(self, quality: Array) -> str:
        """Return why one recording is outside the limits, as a sentence without its subject."""
        for violation in self._find_violations(quality[None]):
            if violation.mask[0]:
                return violation.template.format(violation.values[0])
        return "is unlike any recording that this system was tested on"

    def _find_violations(self, quality: Array) -> list[_Violation]:
        measures = Quality(*quality.T)
        speech_fractions = measures.seconds / measures.total_seconds
        has_long_tones = measures.tone_seconds > self.max_tone_seconds
        return [
            _Violation(
                measures.seconds < self.min_seconds,
                measures.seconds,
                f"holds {{:.2f}} s of speech, and this system needs {self.min_seconds:.2f} s",
            ),
            _Violation(
                measures.is_speech == 0,
                measures.is_speech,
                "sounds like music, tones or noise rather than speech",
            ),
            _Violation(
                measures.bandwidth_hz < self.min_bandwidth_hz,
                measures.bandwidth_hz,
                "has no sound above {:,.0f} Hz, "
                f"and this system needs {self.min_bandwidth_hz:,.0f} Hz",
            ),
            _Violation(
                measures.snr_db < self.min_snr_db,
                measures.snr_db,
                "stands {:.1f} dB above its background, "
                f"and this system needs {self.min_snr_db:.1f} dB",
            ),
            _Violation(
                has_long_tones & (measures.tone_seconds > 0.03 * measures.seconds),
                measures.tone_seconds,
                "holds {:.1f} s of tones or music, which this system would take for the voice",
            ),
            _Violation(
                measures.offset > self.max_offset,
                measures.offset,
                "has a constant (DC) offset, which this system would take for the voice",
            ),
            _Violation(
                speech_fractions < self.min_speech_fraction,
                speech_fractions,
                "is only {:.0%} speech, and this system has no VAD to drop the rest",
            ),
        ]


def _fit_length_model(quality: Array, log_lengths: Array) -> tuple[Array, Array]:
    """Return the `length_model` and the `length_deviations` of the recordings with measures."""
    regressors = _build_length_regressors(quality)
    is_known = ~np.isnan(regressors).any(axis=1)
    regressors = regressors[is_known]
    log_lengths = log_lengths[is_known]
    # The ridge keeps the slope near 0 for a nearly constant feature. It spares the intercept.
    penalties = np.ones(regressors.shape[1])
    penalties[-1] = 0
    ridge = 1e-3 * len(regressors) * np.diag(penalties)
    length_model = np.linalg.solve(regressors.T @ regressors + ridge, regressors.T @ log_lengths)
    residuals = log_lengths - regressors @ length_model
    return length_model, np.maximum(residuals.std(axis=0), MIN_LENGTH_DEVIATION)


def _build_length_regressors(quality: Array) -> Array:
    """Return the basic features, the squared shortness and an intercept for each recording."""
    features = compute_basic_features(quality)
    return np.column_stack([features, features[:, 0] ** 2, np.ones(len(features))])
