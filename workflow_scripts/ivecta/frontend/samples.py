"""Samples in chunks, so that hours of audio are never in memory at once."""

import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import soxr

from ivecta.arrays import Array, iter_blocks

SAMPLES_PER_CHUNK = 1 << 18
MAX_SAMPLES_IN_MEMORY = 1 << 24
BYTES_PER_SAMPLE = 4


class Spool:
    """Chunks of float32 samples: the first in memory, and the rest in a temporary file."""

    def __init__(self, chunks: Iterable[Array] = ()) -> None:
        self._memory_chunks: list[Array] = []
        self._file: IO[bytes] | None = None
        self._length = 0
        for chunk in chunks:
            self.append(chunk)

    def __len__(self) -> int:
        return self._length

    def append(self, chunk: Array) -> None:
        """Add samples at the end."""
        chunk = np.ascontiguousarray(chunk, np.float32)
        self._length += len(chunk)
        if self._length <= MAX_SAMPLES_IN_MEMORY:
            self._memory_chunks.append(chunk)
            return
        if self._file is None:
            self._file = TemporaryFile()  # noqa: SIM115  (It lives as long as the spool.)
            weakref.finalize(self, self._file.close)
        self._file.write(chunk.data)

    def __iter__(self) -> Iterator[Array]:
        yield from self._memory_chunks
        if self._file is not None:
            file_size = self._file.seek(0, os.SEEK_END)
            for span in iter_blocks(file_size, BYTES_PER_SAMPLE * SAMPLES_PER_CHUNK):
                self._file.seek(span.start)
                yield np.frombuffer(self._file.read(span.stop - span.start), np.float32)


Samples = Array | Spool


def iter_chunks(samples: Samples) -> Iterable[Array]:
    """Return `samples` as consecutive float32 chunks."""
    if isinstance(samples, Spool):
        return samples
    array = np.asarray(samples, np.float32)
    return (array[span] for span in iter_blocks(len(array), SAMPLES_PER_CHUNK))


def split_rows(parts: Iterable[Array], row_count: int, segment_count: int) -> Iterator[Array]:
    """Regroup `parts` into segments of `row_count` rows. The last one takes all remaining rows."""
    pending: list[Array] = []
    for part in parts:
        pending.append(part)
        while segment_count > 1 and sum(map(len, pending)) >= row_count:
            rows = np.concatenate(pending)
            yield rows[:row_count]
            pending = [rows[row_count:]]
            segment_count -= 1
    yield np.concatenate(pending)


def split_into_frames(samples: Array, window: int, hop: int) -> Array:
    """Return a view of every complete frame of contiguous `samples`, shape (n_frames, window).

    `sliding_window_view` gives the same view, but takes far longer to set it up.
    """
    frame_count = max(0, 1 + (len(samples) - window) // hop)
    strides = (samples.itemsize * hop, samples.itemsize)
    return np.ndarray((frame_count, window), samples.dtype, samples, strides=strides)


def resample_chunks(
    chunks: Iterable[Array], source_rate: float, target_rate: float
) -> Iterator[Array]:
    """Yield the float32 `chunks` resampled from `source_rate` to `target_rate`, in hertz."""
    if source_rate == target_rate:
        yield from chunks
        return
    stream = soxr.ResampleStream(source_rate, target_rate, 1)
    # The stream must be told which chunk is the last, so it runs one chunk behind.
    pending = np.zeros(0, np.float32)
    for chunk in chunks:
        if len(pending):
            yield stream.resample_chunk(pending)
        pending = np.ascontiguousarray(chunk)
    yield stream.resample_chunk(pending, last=True)


def cut_blocks(
    blocks: Iterable[Array], spans: Sequence[Sequence[float]] | Array, rate: int, first_frame: int
) -> Iterator[Array]:
    """Yield the frames of consecutive `blocks` that lie in `spans`, as non-empty blocks.

    Parameters
    ----------
    blocks
        Each of shape (n_frames, ...).
    spans
        Sorted and disjoint. Each time is rounded to the nearest frame.
    rate
        Frames per second.
    first_frame
        The index in the file of the first block's first frame.
    """
    starts, stops = np.rint(np.reshape(spans, (-1, 2)).T * rate)
    position = first_frame
    for block in blocks:
        in_block = slice(
            np.searchsorted(stops, position, side="right"),
            np.searchsorted(starts, position + len(block)),
        )
        bounds = np.clip([starts[in_block] - position, stops[in_block] - position], 0, len(block))
        pieces = [block[start:stop] for start, stop in bounds.astype(int).T if start < stop]
        if pieces:
            yield np.concatenate(pieces)
        position += len(block)
