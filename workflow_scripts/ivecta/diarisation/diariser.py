"""The diariser, and the voices that it finds in a recording."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from ivecta.arrays import Array
from ivecta.calibration import PldaDistance
from ivecta.diarisation.bisection import MIN_WINDOW_COUNT
from ivecta.diarisation.clustering import (
    assign_windows,
    cluster_windows,
    compute_centroids,
    measure_best_split,
)
from ivecta.diarisation.segmentation import segment_speech
from ivecta.diarisation.separation import MAX_TURN_PAUSE_SECONDS, EmbeddedWindows
from ivecta.diarisation.window_vectors import embed_windows
from ivecta.diarisation.windows import Windows
from ivecta.embedders import Embedder
from ivecta.frontend.clip import Clip
from ivecta.frontend.samples import Spool, cut_blocks, iter_chunks

# A window nearer than this to the boundary between two voices is overlapped or doubtful.
MIN_MARGIN = 0.3
MIN_MUSIC_SECONDS = 3
# This bounds the time and memory of clustering.
MAX_CLUSTERED_WINDOWS = 1000
# A long recording is one voice if a sample of its windows falls clearly short of two.
MIN_SAMPLE_WINDOWS = 20
SAMPLE_FRACTION = 0.3
MIN_SAMPLE_SEPARATION = 0.7


@dataclass(frozen=True)
class Voice:
    """One speaker of a recording. Spans are sorted starts and ends in seconds.

    Attributes
    ----------
    label : str
        "1", "2" and so on, in order of first appearance.
    turns : (n_turns, 2)
        All the speech that is attributed to this speaker.
    confident_spans : (n_spans, 2)
        The part of `turns` by which the voice is judged: without overlapped, doubtful or
        background speech.
    speech_seconds : float
        The duration of the speech in `turns`.
    """

    label: str
    turns: Array
    confident_spans: Array
    speech_seconds: float

    def extract_clip(self, clip: Clip) -> Clip:
        """Return the confident speech of this voice in `clip`, joined as one recording."""
        chunks = cut_blocks(iter_chunks(clip.samples), self.confident_spans, clip.rate, 0)
        return Clip(Spool(chunks), clip.rate)


@dataclass(frozen=True)
class Diariser:
    """Finds the voices in recordings. Several threads may use one diariser at once.

    Attributes
    ----------
    embedders
        The embedders of one group of a system.
    distances
        Each embedder's PLDA space, or None if it has none.
    """

    embedders: Sequence[Embedder]
    distances: Sequence[PldaDistance | None]

    def diarise(
        self,
        clip: Clip,
        speaker_count: int | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> list[Voice]:
        """Return the voices of `clip` in order of first appearance, or none if it has no speech.

        Without `speaker_count`, their number is estimated. `progress` is called now and then with
        the seconds of audio read and their total, which is twice the duration: `clip` is read once
        to find the speech and once to embed it.
        """
        duration = ceil(clip.seconds)

        def report_seconds(seconds: float) -> None:
            if progress:
                progress(int(seconds), 2 * duration)

        windows = segment_speech(clip, report_seconds)
        vectors = self._embed(clip, windows, lambda seconds: report_seconds(duration + seconds))
        report_seconds(2 * duration)
        return _find_voices(windows, vectors, speaker_count)

    def split_voices(self, clip: Clip, speaker_count: int | None = None) -> list[Voice]:
        """Return the voices to judge separately, or none if `clip` is to be judged whole.

        A single voice is returned only if there is music or background speech to leave out. This
        is faster than `diarise` for one voice, because a sample of the windows usually decides.
        """
        windows = segment_speech(clip)
        has_music = (
            windows.music_seconds >= MIN_MUSIC_SECONDS or not clip.analysis.quality.is_speech
        )
        vectors = None
        if speaker_count is None:
            vectors = self._embed_unless_one_voice(clip, windows)
        elif speaker_count > 1:
            vectors = self._embed(clip, windows)
        if vectors is None:
            vectors = np.zeros((len(windows), 1))
        voices = _find_voices(windows, vectors, speaker_count)
        has_background = speaker_count is None and windows.has_background
        return voices if len(voices) > 1 or has_music or has_background else []

    def _embed_unless_one_voice(self, clip: Clip, windows: Windows) -> Array | None:
        """Return the vectors of all `windows`, or None if a sample of them is clearly one voice."""
        core_rows = np.flatnonzero(windows.is_core)
        if len(core_rows) < MIN_WINDOW_COUNT:
            return None
        sample_size = max(MIN_SAMPLE_WINDOWS, round(SAMPLE_FRACTION * len(core_rows)))
        sample_rows = _sample_rows(core_rows, min(sample_size, MAX_CLUSTERED_WINDOWS))
        sample = self._embed(clip, windows[sample_rows])
        is_valid = np.isfinite(sample).all(axis=1)
        separation = measure_best_split(_attach_vectors(windows[sample_rows], sample)[is_valid])
        if separation < (MIN_SAMPLE_SEPARATION if len(sample_rows) < len(core_rows) else 1):
            return None
        other_rows = np.setdiff1d(np.arange(len(windows)), sample_rows)
        vectors = np.vstack([sample, self._embed(clip, windows[other_rows])])
        return vectors[np.argsort(np.concatenate([sample_rows, other_rows]))]

    def _embed(
        self, clip: Clip, windows: Windows, report_seconds: Callable[[float], None] | None = None
    ) -> Array:
        return embed_windows(self.embedders, self.distances, clip, windows, report_seconds)


def _sample_rows(rows: Array, count: int) -> Array:
    """Return about `count` of `rows`, in evenly spaced pairs, so that some are adjacent."""
    if len(rows) <= count:
        return rows
    starts = np.linspace(0, len(rows) - 2, count // 2).round().astype(int)
    return rows[np.unique([starts, starts + 1])]


def _attach_vectors(windows: Windows, vectors: Array) -> EmbeddedWindows:
    return EmbeddedWindows(
        vectors.astype(float), windows.voiced_seconds, windows.spans, windows.levels_db
    )


def _find_voices(windows: Windows, vectors: Array, speaker_count: int | None) -> list[Voice]:
    """Cluster the core windows, assign all windows to the clusters, and return these as voices."""
    is_valid = np.isfinite(vectors).all(axis=1)
    if not is_valid.any():
        return []
    if not is_valid.all():
        return _find_voices(windows[is_valid], vectors[is_valid], speaker_count)
    is_core = windows.is_core
    if is_core.sum() < (speaker_count or 1):
        is_core[:] = True
    core_rows = _sample_rows(np.flatnonzero(is_core), MAX_CLUSTERED_WINDOWS)
    core = _attach_vectors(windows[core_rows], vectors[core_rows])
    centroids = compute_centroids(core, cluster_windows(core, speaker_count))
    labels, margins = assign_windows(vectors, centroids.astype(vectors.dtype))
    if len(centroids) > 1:
        is_confident = windows.is_reliable & (margins >= MIN_MARGIN)
    else:
        is_confident = ~(windows.is_quiet & (windows.has_background and speaker_count is None))

    voices = []
    for number, label in enumerate(dict.fromkeys(labels.tolist()), 1):
        mask = labels == label
        confident_mask = mask & is_confident
        voice = Voice(
            label=str(number),
            turns=_merge_windows(windows.spans, mask),
            confident_spans=_merge_windows(
                windows.spans, confident_mask if confident_mask.any() else mask
            ),
            speech_seconds=float(windows.speech_seconds[mask].sum()),
        )
        voices.append(voice)
    return voices


def _merge_windows(spans: Array, mask: Array) -> Array:
    """Return the `spans` in `mask`, with neighbours joined across a short pause."""
    rows = np.flatnonzero(mask)
    starts, ends = spans[rows].T
    is_break = (np.diff(rows) > 1) | (starts[1:] - ends[:-1] > MAX_TURN_PAUSE_SECONDS)
    return np.column_stack([starts[np.r_[True, is_break]], ends[np.r_[is_break, True]]])
