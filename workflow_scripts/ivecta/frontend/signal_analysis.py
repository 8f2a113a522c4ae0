"""The analysis of a recording that all embedders share: its tones, quality and fingerprint."""

from dataclasses import dataclass, replace

import numpy as np

from ivecta.arrays import Array, compute_moving_average
from ivecta.frontend import fingerprints
from ivecta.frontend.condition_measures import measure_conditions, measure_kurtosis
from ivecta.frontend.frame_measures import (
    BIN_HZ,
    HOP_SECONDS,
    SPEECH_BINS,
    FrameMeasures,
    get_analysis_rate,
)
from ivecta.frontend.samples import Samples, Spool, cut_blocks, iter_chunks
from ivecta.frontend.speech_classifier import is_speech
from ivecta.frontend.vad import detect_speech_by_energy, dilate_mask
from ivecta.quality import Quality

# Above a band limit, the pre-emphasised spectrum is this far below that of the speech band.
STOPBAND_DB = 25
MAX_SNR_DB = 50
# In 99 of 100 speech clips, even degraded ones, at least this fraction of loud frames is voiced.
MIN_VOICED_FRACTION = 0.2
VOICING_THRESHOLD = 0.06
# The SNR and the speech classifier use high percentiles of all frames. With less speech than this,
# those fall in the background, so the speech is measured again with only this much around it.
SPARSE_SPEECH_FRACTION = 0.1
CONTEXT_SECONDS = 0.3


@dataclass(frozen=True)
class SignalAnalysis:
    """The result of analysing a recording in frames that are HOP_SECONDS apart.

    Attributes
    ----------
    tonal : (n_frames,)
        Whether each frame holds a steady tone or music.
    quality
        The measures of the whole recording.
    fingerprint : (n_frames,)
        The bits by which a copy of the recording is recognised.
    """

    tonal: Array
    quality: Quality
    fingerprint: Array

    def is_tonal_at(self, seconds: Array) -> Array:
        """Return whether the frame nearest to each time in `seconds` is tonal."""
        frame_indices = (seconds / HOP_SECONDS + 0.5).astype(int)
        return self.tonal.take(frame_indices, mode="clip")


EMPTY_ANALYSIS = SignalAnalysis(
    tonal=np.zeros(0, bool),
    quality=Quality._make(np.nan for _ in Quality._fields),
    fingerprint=np.zeros(0, np.uint32),
)


def analyse_signal(samples: Samples, rate: float) -> SignalAnalysis:
    """Return the analysis of mono `samples` at `rate` hertz."""
    analysis, active_mask = _analyse_frames(samples, rate)
    if active_mask.sum() >= SPARSE_SPEECH_FRACTION * (~analysis.tonal).sum():
        return analysis
    excerpt_mask = dilate_mask(active_mask, round(CONTEXT_SECONDS / HOP_SECONDS))
    excerpt = _select_samples(samples, rate, excerpt_mask)
    excerpt_analysis, _ = _analyse_frames(excerpt, rate)
    quality = excerpt_analysis.quality._replace(
        seconds=analysis.quality.seconds,
        tone_seconds=analysis.quality.tone_seconds,
        total_seconds=analysis.quality.total_seconds,
    )
    if _has_only_tones(quality.seconds, quality.tone_seconds):
        quality = quality._replace(is_speech=0.0)
    return replace(analysis, quality=quality)


def _select_samples(samples: Samples, rate: float, frame_mask: Array) -> Spool:
    """Return the samples whose nearest frame is in `frame_mask`."""
    edges = np.flatnonzero(np.diff(frame_mask, prepend=False, append=False)).reshape(-1, 2)
    bounds = np.where(edges < len(frame_mask), np.ceil((edges - 0.5) * rate * HOP_SECONDS), np.inf)
    return Spool(cut_blocks(iter_chunks(samples), bounds, 1, 0))


def _analyse_frames(samples: Samples, rate: float) -> tuple[SignalAnalysis, Array]:
    """Return the analysis of all frames, and the mask of those that count as speech."""
    frames = FrameMeasures.from_samples(samples, rate)
    tonal_mask = frames.tonal_mask
    power = frames.energies[:, 0]
    band_energies = frames.energies[:, 1:]
    active_mask = _detect_active_frames(power, tonal_mask)
    peak_power = _compute_quantile(power[active_mask], 0.95)
    loud_mask = active_mask & (power >= peak_power / 100)
    sampled_loud_mask = loud_mask[:: frames.stride]
    spectra = frames.spectra[sampled_loud_mask] if sampled_loud_mask.any() else frames.spectra

    loud_tone_mask = tonal_mask & (power >= _compute_quantile(power[loud_mask], 0.5) / 10)
    tone_seconds = loud_tone_mask.sum() * HOP_SECONDS
    loud_seconds = loud_mask.sum() * HOP_SECONDS
    has_only_tones = tonal_mask.all() or _has_only_tones(loud_seconds, tone_seconds)
    is_voiced = (frames.voicing[loud_mask] > VOICING_THRESHOLD).mean() >= MIN_VOICED_FRACTION

    bandwidth_hz = _measure_bandwidth_hz(spectra)
    if bandwidth_hz > 0.49 * get_analysis_rate(rate):
        bandwidth_hz = rate / 2
    background_mask = ~tonal_mask & (power > 1e-9 * power.max())
    quality = Quality(
        seconds=float(active_mask.sum() * HOP_SECONDS),
        bandwidth_hz=bandwidth_hz,
        bass_db=_measure_bass_db(spectra),
        snr_db=_measure_snr_db(band_energies[active_mask | background_mask]),
        tone_seconds=float(tone_seconds),
        offset=_measure_offset(spectra),
        is_speech=float(is_voiced and not has_only_tones and is_speech(*frames.window_features)),
        total_seconds=len(tonal_mask) * HOP_SECONDS,
        kurtosis=measure_kurtosis(samples, rate, active_mask & (power >= peak_power / 10)),
        **measure_conditions(frames, active_mask, loud_mask, spectra, bandwidth_hz)._asdict(),
    )
    fingerprint = fingerprints.compute_fingerprint(band_energies, loud_mask)
    return SignalAnalysis(tonal_mask, quality, fingerprint), active_mask


def _has_only_tones(other_seconds: float, tone_seconds: float) -> bool:
    """Return whether the sound that is not tonal is as short as the gaps between a tune's notes."""
    return other_seconds < min(2, 0.2 * tone_seconds)


def _detect_active_frames(power: Array, tonal_mask: Array) -> Array:
    """Return the frames to measure: the speech, or else the non-tonal frames, or else all."""
    speech_mask = np.zeros(len(tonal_mask), bool)
    if (~tonal_mask).sum() > 2:
        speech_mask[~tonal_mask] = detect_speech_by_energy(power[~tonal_mask], 1 / HOP_SECONDS)
    if speech_mask.any():
        return speech_mask
    return ~tonal_mask | tonal_mask.all()


def _compute_quantile(values: Array, fraction: float) -> float:
    """Return the nearest-rank quantile. `np.quantile` would take a third of a short clip's time."""
    return float(np.sort(values)[round(fraction * (len(values) - 1))])


def _measure_bandwidth_hz(spectra: Array) -> float:
    """Return the highest frequency that the magnitude `spectra` hold."""
    emphasised = np.square(spectra).mean(axis=0) * (np.arange(spectra.shape[1]) + 20) ** 2
    levels_db = compute_moving_average(10 * np.log10(emphasised + 1e-30), 5)
    threshold_db = _compute_quantile(levels_db[SPEECH_BINS], 0.5) - STOPBAND_DB
    return float(np.flatnonzero(levels_db >= threshold_db)[-1] * BIN_HZ)


def _measure_bass_db(spectra: Array) -> float:
    """Return the level below 200 Hz relative to 300 to 1,000 Hz, averaged over frames in dB."""
    powers = np.square(spectra[:, 3:64]) + 1e-20
    bass_power = powers[:, :10].mean(axis=1)
    formant_power = powers[:, 17:].mean(axis=1)
    return float(10 * np.log10(bass_power / formant_power).mean())


def _measure_snr_db(band_energies: Array) -> float:
    """Return the ratio of the 90th to the 10th percentile of energy, averaged over the bands."""
    frame_count = len(band_energies)
    sorted_energies = np.sort(band_energies, axis=0)
    noise = sorted_energies[frame_count // 10] + 1e-20
    signal = sorted_energies[-1 - frame_count // 10] + 1e-20
    return float(np.minimum(10 * np.log10(signal / noise), MAX_SNR_DB).mean())


def _measure_offset(spectra: Array) -> float:
    """Return the median DC magnitude relative to the mean amplitude of the other bins."""
    amplitude = np.linalg.norm(spectra[:, 2:], axis=1).mean()
    return float(_compute_quantile(spectra[:, 0], 0.5) / (amplitude + 1e-20))
