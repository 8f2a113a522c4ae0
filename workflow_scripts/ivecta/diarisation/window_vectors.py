"""Embeddings of a recording's windows."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched

import numpy as np

from ivecta.arrays import Array, unit_length
from ivecta.calibration import PldaDistance
from ivecta.diarisation.windows import FRAMES_PER_SECOND, Windows
from ivecta.embedders import Embedder
from ivecta.embedders.ivectors import IvectorEmbedder
from ivecta.embedders.network import Network
from ivecta.errors import BadAudioError
from ivecta.frontend.clip import Clip
from ivecta.frontend.samples import iter_chunks

WINDOWS_PER_BLOCK = 64


def embed_windows(
    embedders: Sequence[Embedder],
    distances: Sequence[PldaDistance | None],
    clip: Clip,
    windows: Windows,
    report_seconds: Callable[[float], None] | None = None,
) -> Array:
    """Return all embedders' vectors for `windows`, joined at unit length, shape (n_windows, dim).

    A window that an embedder rejects has NaN in its row. `report_seconds` is called after each
    block with the time reached.
    """
    vectors = np.empty((len(windows), sum(embedder.dim for embedder in embedders)), np.float32)
    done_count = 0
    for block in batched(_iter_window_samples(clip, windows), WINDOWS_PER_BLOCK, strict=False):
        # Front ends without a VAD read only the bandwidth from the analysis.
        joined = Clip(np.concatenate(block), clip.rate, windows.analysis)
        bounds = np.cumsum([0, *map(len, block)]) / clip.rate
        spans = np.column_stack([bounds[:-1], bounds[1:]])
        parts = []
        for embedder, distance in zip(embedders, distances):
            if isinstance(embedder, IvectorEmbedder | Network):
                matrix = embedder.embed_windows(joined, spans)
            else:
                matrix = np.vstack([_embed_samples(embedder, item, clip.rate) for item in block])
            # A network is trained for the cosine. In PLDA's space it splits more single voices.
            if distance is not None and not isinstance(embedder, Network):
                scales = np.sqrt(distance.between_speaker_fractions)
                matrix = (matrix - distance.mean) @ distance.axes * scales
            parts.append(unit_length(matrix))
        vectors[done_count:][: len(block)] = np.hstack(parts) / np.sqrt(len(parts))
        done_count += len(block)
        if report_seconds:
            report_seconds(windows.spans[done_count - 1, 1])
    return vectors


def _iter_window_samples(clip: Clip, windows: Windows) -> Iterator[Array]:
    """Yield the samples of each window's speech frames, reading `clip` once."""
    chunks = iter(iter_chunks(clip.samples))
    buffer = np.empty(0, np.float32)
    buffer_start = 0
    for start_seconds, end_seconds in windows.spans.tolist():
        start = round(start_seconds * clip.rate)
        stop = min(round(end_seconds * clip.rate), len(clip.samples))
        while buffer_start + len(buffer) < stop:
            skipped_count = min(start - buffer_start, len(buffer))
            buffer = np.concatenate([buffer[skipped_count:], next(chunks)])
            buffer_start += skipped_count
        frame_indices = np.arange(start, stop) * FRAMES_PER_SECOND // clip.rate
        samples = buffer[start - buffer_start : stop - buffer_start]
        yield samples[windows.speech_mask.take(frame_indices, mode="clip")]


def _embed_samples(embedder: Embedder, samples: Array, rate: int) -> Array:
    """Return a plugin's vector for one window, shape (1, dim), or NaN if it finds no speech."""
    try:
        return embedder.compute_vectors([embedder.summarise(Clip(samples, rate))])
    except BadAudioError:
        return np.full((1, embedder.dim), np.nan, np.float32)
