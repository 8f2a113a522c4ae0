"""Segmentation of a recording's speech into short windows that each hold one voice."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import pairwise
from math import ceil, inf, isclose

import numpy as np

from ivecta.arrays import Array, compute_moving_average
from ivecta.diarisation.windows import FRAMES_PER_SECOND, WINDOW_FIELDS, Windows
from ivecta.frontend.cepstra import BandAnalyser
from ivecta.frontend.clip import Clip
from ivecta.frontend.filter_matrices import compute_closed_form_matrices, get_analyser
from ivecta.frontend.frame_measures import HOP_SECONDS, FrameMeasures
from ivecta.frontend.frame_selection import detect_speech
from ivecta.frontend.front_end import FrontEnd
from ivecta.frontend.network_vad import DYNAMIC_RANGE_DB, LOUD_QUANTILE
from ivecta.frontend.samples import iter_chunks, resample_chunks, split_rows
from ivecta.frontend.speech_classifier import is_speech

MAX_BLOCK_SECONDS = 300
# A longer pause always ends a window.
MAX_PAUSE_FRAMES = 25
# Continuous speech is cut at its quietest point, where a change of speaker is likeliest.
MIN_CUT_FRAMES = 100
MAX_WINDOW_FRAMES = 220
CUT_SMOOTHING_FRAMES = 15
MIN_WINDOW_FRAMES = 30
# Breaths, clicks, line noise and echo pass an energy VAD, and would cluster as a voice. So a window
# counts by its frames that are clearly voiced and within this range of the loud ones.
MIN_VOICING = 0.1
VOICED_RANGE_DB = 30
MIN_VOICED_SECONDS = 0.05
# Audio is a loop if the changes of its level, over this many frames, recur with this correlation.
LEVEL_CHANGE_FRAMES = 5
MIN_LOOP_CORRELATION = 0.8
# The classifier takes a few seconds of some music for speech. So a recording that is mostly music
# has speech only if that reaches this fraction or this duration.
MIN_SPEECH_FRACTION_IN_MUSIC = 0.3
MIN_SPEECH_SECONDS_IN_MUSIC = 10
# Only each frame's power is needed, so the smallest filter bank suffices.
_BANK = FrontEnd(8000, n_mfcc=1, bands=2).get_filter_bank(8000)


def segment_speech(clip: Clip, report_seconds: Callable[[float], None] | None = None) -> Windows:
    """Return the speech of `clip` in short windows, without music or noise.

    A long recording is analysed in blocks, so that memory does not grow with its duration.
    `report_seconds` is called after each block with the time reached.
    """
    clip.check_samples()
    block_count = ceil(clip.seconds / MAX_BLOCK_SECONDS)
    if block_count == 1:
        return _segment_block(clip, inf)[0]
    block_seconds = int(clip.seconds / block_count)
    parts = []
    speech_mask = np.zeros(ceil(clip.seconds * FRAMES_PER_SECOND), bool)
    period = inf
    blocks = split_rows(iter_chunks(clip.samples), block_seconds * clip.rate, block_count)
    for index, samples in enumerate(blocks):
        start = index * block_seconds
        part, period = _segment_block(Clip(samples, clip.rate), period)
        speech_mask[start * FRAMES_PER_SECOND :][: len(part.speech_mask)] = part.speech_mask
        parts.append(replace(part, spans=part.spans + start))
        if report_seconds:
            report_seconds(start + block_seconds)
    windows = Windows(
        **{name: np.concatenate([getattr(part, name) for part in parts]) for name in WINDOW_FIELDS},
        speech_mask=speech_mask,
        music_seconds=sum(part.music_seconds for part in parts),
        quiet_seconds=sum(part.quiet_seconds for part in parts),
        analysis=max(parts, key=len).analysis,
    )
    # A block without speech takes its faintest sounds for loud ones.
    return windows[windows.levels_db > windows.loud_level_db - VOICED_RANGE_DB]


def _segment_block(clip: Clip, previous_period: float) -> tuple[Windows, float]:
    """Return the windows of `clip`, and the period in seconds of its loop, or else infinity."""
    chunks = resample_chunks(iter_chunks(clip.samples), clip.rate, _BANK.rate)
    _, power = _build_analyser().compute_energies(chunks)
    speech_mask = _detect_speech_frames(clip, power)
    bounds = _cut_windows(power, speech_mask)
    frame_counts = np.array([speech_mask[start:stop].sum() for start, stop in bounds], np.int64)
    period = _measure_loop_seconds(power, speech_mask) if len(bounds) else inf
    continues_loop = period < inf and isclose(period, previous_period, rel_tol=0.05)
    windows = Windows(
        spans=bounds / FRAMES_PER_SECOND,
        speech_seconds=frame_counts / FRAMES_PER_SECOND,
        voiced_seconds=np.zeros(len(bounds)),
        levels_db=np.zeros(len(bounds)),
        is_repeat=(bounds[:, 0] / FRAMES_PER_SECOND >= period) | continues_loop,
        speech_mask=speech_mask,
        music_seconds=0.0,
        quiet_seconds=0.0,
        analysis=clip.analysis,
    )[frame_counts >= MIN_WINDOW_FRAMES]
    return _select_voiced_speech(clip, windows) if len(windows) else windows, period


def _select_voiced_speech(clip: Clip, windows: Windows) -> Windows:
    """Return the `windows` that are not music or noise, with their voiced durations and levels."""
    frames = FrameMeasures.from_samples(clip.samples, clip.rate)
    frame_bounds = np.rint(windows.spans / HOP_SECONDS).astype(int).clip(max=len(frames.voicing))
    is_music = _detect_music(frames, frame_bounds)
    is_voiced = _detect_voiced_frames(frames, frame_bounds[~is_music])
    frame_slices = [slice(*bounds) for bounds in frame_bounds]
    # The offset gives equal weights to the frames of a window that has no voiced one.
    mean_powers = np.array(
        [
            np.average(frames.energies[rows, 0], weights=is_voiced[rows] + 1e-9)
            for rows in frame_slices
        ]
    )
    windows = replace(
        windows,
        voiced_seconds=HOP_SECONDS * np.array([is_voiced[rows].sum() for rows in frame_slices]),
        levels_db=10 * np.log10(mean_powers + 1e-30),
        music_seconds=float(windows.speech_seconds[is_music].sum()),
    )
    windows = replace(windows, quiet_seconds=float(windows.speech_seconds @ windows.is_quiet))
    windows = windows[~is_music & (windows.voiced_seconds >= MIN_VOICED_SECONDS)]

    quality = clip.analysis.quality
    sound_seconds = quality.seconds + quality.tone_seconds
    min_seconds = min(MIN_SPEECH_FRACTION_IN_MUSIC * sound_seconds, MIN_SPEECH_SECONDS_IN_MUSIC)
    if not quality.is_speech and windows.speech_seconds.sum() < min_seconds:
        return windows[:0]
    return windows


def _cut_windows(power: Array, speech_mask: Array) -> Array:
    """Return the frame indices that bound windows of all the speech, shape (n_windows, 2)."""
    bounds: list[tuple[int, int]] = []
    if speech_mask.any():
        cut_costs = compute_moving_average(power, CUT_SMOOTHING_FRAMES)
        speech_frames = np.flatnonzero(speech_mask)
        break_indices = np.flatnonzero(np.diff(speech_frames) > MAX_PAUSE_FRAMES + 1) + 1
        for segment in np.split(speech_frames, break_indices):
            bounds += pairwise(_choose_cuts(cut_costs, int(segment[0]), int(segment[-1]) + 1))
    return np.array(bounds, int).reshape(-1, 2)


def _detect_speech_frames(clip: Clip, power: Array) -> Array:
    """Return the frames that the front end's VAD keeps, less the near silence in its margins."""
    if len(power) < MIN_WINDOW_FRAMES:
        return np.zeros(len(power), bool)
    speech_mask = detect_speech("speech", clip.samples, clip.rate, power, _BANK, clip.analysis)
    if not speech_mask.any():
        return speech_mask
    min_power = np.quantile(power[speech_mask], LOUD_QUANTILE) * 10 ** (-DYNAMIC_RANGE_DB / 10)
    return speech_mask & (compute_moving_average(power, 3) > min_power)


def _measure_loop_seconds(power: Array, speech_mask: Array) -> float:
    """Return the period of a recording that repeats one stretch of audio, or else infinity."""
    levels = np.log(power + 0.01 * power[speech_mask].mean(dtype=float))
    changes = levels[LEVEL_CHANGE_FRAMES:] - levels[:-LEVEL_CHANGE_FRAMES]
    changes *= speech_mask[LEVEL_CHANGE_FRAMES:]
    fft_size = 1 << (2 * len(changes)).bit_length()
    products = np.fft.irfft(np.square(np.abs(np.fft.rfft(changes, fft_size))))
    lags = np.arange(MIN_CUT_FRAMES, len(changes) // 2 + LEVEL_CHANGE_FRAMES)
    energies = np.cumsum(np.square(changes))
    mean_energies = (energies[-1 - lags] + energies[-1] - energies[lags - 1]) / 2
    periods = lags[products[lags] > MIN_LOOP_CORRELATION * mean_energies + 1e-6]
    return float(periods[0]) / FRAMES_PER_SECOND if len(periods) else inf


def _choose_cuts(cut_costs: Array, start: int, stop: int) -> list[int]:
    """Return the frame indices that bound the windows of one segment, including both its ends."""
    cuts = [start]
    while stop - cuts[-1] > MAX_WINDOW_FRAMES:
        earliest = cuts[-1] + MIN_CUT_FRAMES
        latest = min(cuts[-1] + MAX_WINDOW_FRAMES, stop - MIN_CUT_FRAMES)
        cuts.append(earliest + int(cut_costs[earliest:latest].argmin()))
    return [*cuts, stop]


def _detect_music(frames: FrameMeasures, frame_bounds: Array) -> Array:
    """Return whether the speech classifier rejects each window, alone or with its surroundings."""
    features, weights = frames.window_features
    centres = frame_bounds.mean(axis=1) * len(weights) / len(frames.voicing)
    is_music = []
    for index in centres.astype(int).clip(max=len(weights) - 1).tolist():
        contexts = (slice(index, index + 1), slice(max(index - 1, 0), index + 2))
        is_music.append(not all(is_speech(features[rows], weights[rows]) for rows in contexts))
    return np.array(is_music)


def _detect_voiced_frames(frames: FrameMeasures, frame_bounds: Array) -> Array:
    """Return the mask of the loud, voiced frames within `frame_bounds`, shape (n_frames,)."""
    is_voiced = np.zeros(len(frames.voicing), bool)
    for start, stop in frame_bounds:
        is_voiced[start:stop] = True
    is_voiced &= (frames.voicing > MIN_VOICING) & ~frames.tonal_mask
    if is_voiced.any():
        power = frames.energies[:, 0]
        loud_power = np.quantile(power[is_voiced], LOUD_QUANTILE)
        is_voiced &= power > loud_power * 10 ** (-VOICED_RANGE_DB / 10)
    return is_voiced


@cache
def _build_analyser() -> BandAnalyser:
    return get_analyser(compute_closed_form_matrices(_BANK, 1), _BANK, 1, (1.0,))
