"""The contents of the files of features, statistics and vectors, and streaming the first two."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Self

import numpy as np

from ivecta import storage
from ivecta.arrays import Array, Ragged

FRAMES_PER_READ = 1 << 17
SEGMENTS_PER_BATCH = 64
STATISTICS = ("zeroth", "first")


@dataclass(frozen=True)
class Segments:
    """The rows of a shard's file. Only augmentation gives an utterance more than one.

    Attributes
    ----------
    utterance, speed : (n_segments,)
        The utterance's id, and the speed factor.
    variation : (n_segments,)
        True for a filtered excerpt or a corrupted copy, which trains only the back end.
    quality : (n_segments, n_quality_measures)
    checksum : (n_segments,)
        Of the recording's samples, or of the imported vector.
    """

    utterance: Array
    speed: Array
    variation: Array
    quality: Array
    checksum: Array

    @classmethod
    def from_imported(cls, utterances: Array, quality: Array, checksums: Array) -> Self:
        """Return one unaugmented segment for each utterance."""
        count = len(utterances)
        return cls(utterances, np.ones(count), np.zeros(count, bool), quality, checksums)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class ShardIndex:
    """A file's segments, and the id, the path and the reason for each skipped utterance."""

    segments: Segments
    skipped: list[list[str]]


@dataclass(frozen=True)
class VectorShard(ShardIndex):
    """A file of vectors, shape (n_segments, dim)."""

    vectors: Array


def iter_features(path: Path, mask: Array) -> Iterator[Array]:
    """Yield the features (n_frames, dim) of each segment in `mask`, reading many at a time."""
    with storage.RowReader(path) as reader:
        lengths = reader.read_dataset("lengths")
        offsets = Ragged.from_counts(lengths, lengths).offsets
        read_ahead = 0 if mask.sum() < len(mask) / 4 else FRAMES_PER_READ
        buffer = np.empty(0)
        buffer_start = 0
        for index in np.flatnonzero(mask):
            start, stop = offsets[index : index + 2]
            if stop > buffer_start + len(buffer):
                buffer_start = start
                buffer = reader.read_rows("features", slice(start, max(stop, start + read_ahead)))
            yield buffer[start - buffer_start : stop - buffer_start]


def iter_feature_batches(path: Path, mask: Array) -> Iterator[list[Array]]:
    """Yield the same features in lists that occupy several threads and take little memory."""
    batch = []
    frame_count = 0
    for features in iter_features(path, mask):
        batch.append(features)
        frame_count += len(features)
        if len(batch) == SEGMENTS_PER_BATCH or frame_count > FRAMES_PER_READ:
            yield batch
            batch = []
            frame_count = 0
    yield batch


def select_originals(segments: Segments) -> Array:
    """Return the mask of the segments that train T."""
    return ~segments.variation


def iter_statistics(
    paths: Sequence[Path], batch_size: int, select: Callable[[Segments], Array] = select_originals
) -> Iterator[tuple[Array, Array]]:
    """Yield zeroth-order (batch_size, C) and first-order (batch_size, C, D) statistics.

    Batches continue across shards, so that sharding cannot change a sum. Each batch overwrites the
    one before, and the last may be shorter.
    """
    buffers: list[Array] = []
    filled = 0
    for path in paths:
        mask = select(storage.read(path, ShardIndex).segments)
        runs = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
        with storage.RowReader(path) as reader:
            if len(runs) and not buffers:
                shapes = (reader.read_rows(name, slice(1)).shape[1:] for name in STATISTICS)
                buffers = [np.empty((batch_size, *shape), np.float32) for shape in shapes]
            for start, stop in runs.tolist():
                while start < stop:
                    count = min(batch_size - filled, stop - start)
                    rows = slice(start, start + count)
                    for name, buffer in zip(STATISTICS, buffers):
                        reader.read_into(name, rows, buffer[filled : filled + count])
                    filled += count
                    start += count
                    if filled == batch_size:
                        yield buffers[0], buffers[1]
                        filled = 0
    if filled:
        yield buffers[0][:filled], buffers[1][:filled]


def sum_entry(paths: Iterable[Path], name: str) -> Array:
    """Return the sum of one entry over several files."""
    return reduce(np.add, (storage.load(path, name)[name] for path in paths))
