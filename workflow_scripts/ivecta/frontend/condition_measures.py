"""Measures of a recording that reveal its room, its distortion and its kind of voice."""

from math import nan
from typing import NamedTuple

import numpy as np

from ivecta.arrays import Array, compute_moving_average
from ivecta.frontend.frame_measures import BIN_HZ, HOP_SECONDS, SPEECH_BINS, FrameMeasures
from ivecta.frontend.samples import Samples, iter_chunks, split_into_frames

# Band energies are floored at this fraction of their mean, so that digital silence is no outlier.
ENERGY_FLOOR = 1e-6
# Ripple is the spectrum less its mean over this many bins, which span about 500 Hz.
ENVELOPE_BINS = 33
# The part of SPEECH_BINS from 750 to 3,500 Hz. Below it, a steady voice's harmonics form a ripple.
RIPPLE_BINS = slice(40, -16)
TREBLE_BINS = slice(round(4500 / BIN_HZ), round(7500 / BIN_HZ))


class ConditionMeasures(NamedTuple):
    """The fields of `Quality` with the same names."""

    flux_db: float
    loud_fraction: float
    ripple_db: float
    treble_db: float
    pitch_hz: float


def measure_conditions(
    frames: FrameMeasures,
    active_mask: Array,
    loud_mask: Array,
    loud_spectra: Array,
    bandwidth_hz: float,
) -> ConditionMeasures:
    """Return the measures of a recording's speech.

    Parameters
    ----------
    frames
        All frames of the recording.
    active_mask, loud_mask : (n_frames,)
        The frames of speech, and those of them that are within 20 dB of its loud ones.
    loud_spectra : (n_sampled_frames, n_bins)
        The magnitude spectra of some loud frames, in order of time.
    bandwidth_hz
        The frequency at which the spectrum ends.
    """
    return ConditionMeasures(
        flux_db=_measure_flux_db(frames.energies[:, 1:], loud_mask),
        loud_fraction=float(loud_mask.sum() / active_mask.sum()),
        ripple_db=_measure_ripple_db(loud_spectra),
        treble_db=_measure_treble_db(loud_spectra, bandwidth_hz),
        pitch_hz=float(np.exp(np.median(frames.log_pitch[loud_mask]))),
    )


def measure_kurtosis(samples: Samples, rate: float, frame_mask: Array) -> float:
    """Return the geometric mean of the kurtosis of the frames in `frame_mask`.

    The frames are HOP_SECONDS apart. A sine has 1.5, speech about 3, and a square wave 1.
    """
    hop = max(2, round(rate * HOP_SECONDS))
    log_sum = 0.0
    frame_count = 0
    start = 0
    for chunk in iter_chunks(samples):
        frames = split_into_frames(np.ascontiguousarray(chunk), hop, hop)
        centres = (start + hop * (np.arange(len(frames)) + 0.5)) / (rate * HOP_SECONDS)
        frames = frames[frame_mask.take(centres.astype(int), mode="clip")].astype(float)
        squares = np.square(frames - frames.mean(axis=1, keepdims=True))
        squares = squares[squares.any(axis=1)]
        log_sum += np.log(hop * np.vecdot(squares, squares) / squares.sum(axis=1) ** 2).sum()
        frame_count += len(squares)
        start += len(chunk)
    return float(np.exp(log_sum / max(frame_count, 1)))


def _measure_flux_db(band_energies: Array, loud_mask: Array) -> float:
    """Return the mean absolute change of a band's level from a loud frame to the next frame."""
    frame_indices = np.flatnonzero(loud_mask[:-1])
    if not len(frame_indices):
        return 0.0
    floor = ENERGY_FLOOR * band_energies.mean() + 1e-30
    ratios = (band_energies[frame_indices + 1] + floor) / (band_energies[frame_indices] + floor)
    return float(10 * np.abs(np.log10(ratios)).mean())


def _measure_treble_db(spectra: Array, bandwidth_hz: float) -> float:
    """Return the median frame's power in TREBLE_BINS relative to SPEECH_BINS, or NaN if absent."""
    if bandwidth_hz <= TREBLE_BINS.start * BIN_HZ:
        return nan
    treble_power = np.square(spectra[:, TREBLE_BINS]).sum(axis=1) + 1e-30
    speech_power = np.square(spectra[:, SPEECH_BINS]).sum(axis=1) + 1e-20
    return float(10 * np.log10(np.median(treble_power / speech_power)))


def _measure_ripple_db(spectra: Array) -> float:
    """Return the RMS of the long-term spectrum's fine structure that both halves of it share.

    The covariance of the halves has no bias from a short duration, unlike the whole's variance.
    """
    if len(spectra) < 2:
        return 0.0
    ripples = []
    for half in np.array_split(spectra[:, SPEECH_BINS], 2):
        levels_db = 20 * np.log10(half + 1e-15).mean(axis=0)
        ripples.append((levels_db - compute_moving_average(levels_db, ENVELOPE_BINS))[RIPPLE_BINS])
    return float(np.sqrt(max(0.0, np.mean(ripples[0] * ripples[1]))))
