"""Kaldi's feats.scp and vad.scp: an index of their matrices, and reading one utterance's frames."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

import numpy as np
from xxhash import xxh3_64_intdigest

from ivecta import storage
from ivecta.arrays import Array
from ivecta.corpus import caches
from ivecta.corpus.file_digests import stat_files
from ivecta.corpus.vectors.arks import build_relocation_error, parse_scp
from ivecta.corpus.vectors.kaldi_objects import decode_object, get_object_shape, read_object_bytes
from ivecta.errors import InputError
from ivecta.utils.paths import make_project_relative

FEATS_FILE_NAME = "feats.scp"
VAD_FILE_NAME = "vad.scp"
# Increment it whenever unchanged files would get a different index.
INDEX_VERSION = 1
RANGE = re.compile(r"(\d+):(\d+)|:")
# Kaldi lets a range of rows end this many frames after the matrix.
ROW_TOLERANCE = 3
# The `speech_counts` of an utterance that vad.scp lacks.
NO_VAD_ENTRY = -1
MAX_OPEN_FILES = 200


@dataclass(frozen=True)
class FeatureIndex:
    """Where some utterances' features are. Each array has shape (n_utterances,).

    Attributes
    ----------
    ids
        As the scp file spells them.
    archives, offsets, ranges
        The matrix, and the scp's ranges of its rows and columns or empty text.
    vad_archives, vad_offsets
        The vector of speech decisions. The archive is empty if there is none.
    digests
        Of the matrix, the ranges and the decisions, and not of their location.
    frame_counts, speech_counts, dims
        The numbers of all frames, of the speech frames, and of the features in a frame.
    """

    ids: Array
    archives: Array
    offsets: Array
    ranges: Array
    vad_archives: Array
    vad_offsets: Array
    digests: Array
    frame_counts: Array
    speech_counts: Array
    dims: Array

    @classmethod
    def join(cls, parts: Sequence[FeatureIndex]) -> Self:
        """Return the concatenation of `parts`."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts))))

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def iter_frames(self) -> Iterator[tuple[Array, Array | None]]:
        """Yield each utterance's float32 frames (n_frames, dim), and its speech mask or None."""
        with ExitStack() as stack:
            files: dict[str, BinaryIO] = {}

            def read_object(archive: str, offset: int) -> bytes:
                """Return an object's bytes, or none if it is absent, which its digest detects."""
                if len(files) == MAX_OPEN_FILES:
                    stack.close()
                    files.clear()
                with suppress(FileNotFoundError, ValueError):
                    if archive not in files:
                        files[archive] = stack.enter_context(open(archive, "rb"))
                    return read_object_bytes(files[archive], offset)
                return b""

            for row, (archive, ranges, vad_archive) in enumerate(
                zip(self.archives, self.ranges, self.vad_archives)
            ):
                content = read_object(archive, int(self.offsets[row]))
                vad_content = b""
                if vad_archive:
                    vad_content = read_object(vad_archive, int(self.vad_offsets[row]))
                digest = _combine_digests(
                    xxh3_64_intdigest(content), ranges, xxh3_64_intdigest(vad_content)
                )
                if digest != self.digests[row]:
                    raise InputError(
                        f"{archive} or its VAD changed or moved after the run began. Run again."
                    )
                frames, _ = decode_object(content)
                if ranges:
                    frames = frames[_parse_ranges(ranges, frames.shape)]
                speech_mask = _decode_speech_mask(vad_content) if vad_content else None
                yield frames.astype(np.float32, copy=False), speech_mask


@dataclass(frozen=True)
class FeatureManifest:
    """One shard's imported features, with an entry for each utterance.

    `error_messages` says why an utterance is skipped, or is empty. `quality` has a column for each
    field of `Quality`.
    """

    utterance: Array
    matrices: FeatureIndex
    error_messages: Array
    quality: Array


class _Entry(NamedTuple):
    """A line of an scp file, with its object's digest. For a VAD, `sizes` counts the speech."""

    archive: str
    offset: int
    ranges: str
    digest: int
    sizes: tuple[int, int]


NO_VAD = _Entry("", 0, "", xxh3_64_intdigest(b""), (0, NO_VAD_ENTRY))


def load_feature_index(location: Path, use_vad: bool) -> FeatureIndex:
    """Return the index of an scp file or a Kaldi directory, reading the archives if they changed.

    With `use_vad`, a vad.scp beside the scp file selects the speech frames.
    """
    scp_path = location / FEATS_FILE_NAME if location.is_dir() else location
    if not scp_path.is_file():
        raise InputError(f"{scp_path}: there is no such file. Correct `feats`.")
    vad_path = scp_path.with_name(VAD_FILE_NAME)
    scp_paths = [str(scp_path), *([str(vad_path)] if use_vad and vad_path.exists() else [])]
    cache_name = f"features-{storage.compute_digest([INDEX_VERSION, scp_paths], 8)}"
    cache = caches.load_cache(cache_name)
    if cache and np.array_equal(stat_files(cache["paths"]).stamps, cache["stamps"]):
        return FeatureIndex(**cache["matrices"])
    index = _build_index(*map(Path, scp_paths))
    paths = [*scp_paths, *sorted({*index.archives, *index.vad_archives} - {""})]
    content = {"paths": paths, "stamps": stat_files(paths).stamps, "matrices": vars(index)}
    caches.update_cache(cache_name, content)
    return index


def _build_index(scp_path: Path, vad_path: Path | None = None) -> FeatureIndex:
    entries = dict(_scan_archives(scp_path, is_vad=False))
    if not entries:
        raise InputError(f"{scp_path}: there are no lines. Add them, or correct `feats`.")
    vad_entries = dict(_scan_archives(vad_path, is_vad=True)) if vad_path else {}
    rows = []
    for key, (archive, offset, ranges, digest, (frame_count, dim)) in entries.items():
        vad = vad_entries.get(key, NO_VAD)
        decision_count, speech_count = vad.sizes if vad_path else (0, frame_count)
        if vad.archive and decision_count != frame_count:
            raise InputError(
                f"{vad_path}: {key} has {decision_count:,} decisions, and {frame_count:,} frames "
                f"in {scp_path.name}. Compute the VAD again, or set feats.vad: false."
            )
        digest = _combine_digests(digest, ranges, vad.digest)
        location = (archive, offset, ranges, vad.archive, vad.offset)
        rows.append((key, *location, digest, frame_count, speech_count, dim))
    dtypes = (object, object, int, object, object, int, np.uint64, int, int, int)
    return FeatureIndex(*map(np.array, zip(*rows), dtypes))


def _scan_archives(scp_path: Path, is_vad: bool) -> Iterator[tuple[str, _Entry]]:
    """Yield the key and the entry of each line, in the order of the archives' bytes."""
    entries, locations = parse_scp(scp_path, allow_ranges=not is_vad)
    entries.sort(key=lambda entry: (entry.archive, entry.offset))
    for archive, archive_entries in groupby(entries, lambda entry: entry.archive):
        location = locations[archive]
        (stored_path,) = make_project_relative([os.path.abspath(location.path)])
        with location.path.open("rb") as file:
            for entry in archive_entries:
                # A subsegment has another key than the matrix that it is a range of.
                checks_key = location.is_relocated and not entry.ranges
                if checks_key and not _has_key(file, entry.key, entry.offset):
                    raise build_relocation_error(scp_path, entry, location)
                try:
                    content = read_object_bytes(file, entry.offset)
                    sizes = (
                        _measure_vad(content) if is_vad else _measure_matrix(content, entry.ranges)
                    )
                except ValueError as error:
                    raise InputError(
                        f"{scp_path}, line {entry.line_number}: cannot read {entry.key} at byte "
                        f"{entry.offset:,} of {location.path} ({error}). Correct the line, or copy "
                        "the archive again."
                    ) from None
                digest = xxh3_64_intdigest(content)
                yield entry.key, _Entry(stored_path, entry.offset, entry.ranges, digest, sizes)


def _has_key(file: BinaryIO, key: str, offset: int) -> bool:
    prefix = f"{key} ".encode()
    file.seek(max(0, offset - len(prefix)))
    return file.read(len(prefix)) == prefix


def _measure_matrix(content: bytes, ranges: str) -> tuple[int, int]:
    """Return the shape of a matrix within `ranges`."""
    shape = get_object_shape(content)
    if len(shape) != 2:
        raise ValueError("expected a matrix of frames, got a vector; those belong in `vectors`")
    rows, columns = _parse_ranges(ranges, shape)
    return (rows.stop - rows.start, columns.stop - columns.start) if shape[1] else (0, 0)


def _measure_vad(content: bytes) -> tuple[int, int]:
    """Return the numbers of decisions and of speech frames."""
    speech_mask = _decode_speech_mask(content)
    return len(speech_mask), int(np.count_nonzero(speech_mask))


def _decode_speech_mask(content: bytes) -> Array:
    decisions = decode_object(content)[0].ravel()
    speech_mask = decisions == 1
    if np.count_nonzero(decisions) != np.count_nonzero(speech_mask):
        raise ValueError("expected decisions of 0 and 1")
    return speech_mask


def _parse_ranges(text: str, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Return the slices of text such as "0:99" or ":,0:12", whose ends are inclusive."""
    slices = [slice(0, size) for size in shape]
    parts = text.replace(" ", "").split(",") if text else []
    for axis, part in enumerate(parts):
        match = RANGE.fullmatch(part)
        if match is None or axis > 1:
            raise ValueError(f"expected a range such as [0:99] or [0:99,0:12], got [{text}]")
        if match[1]:
            first, last = map(int, match.groups())
            size = shape[axis]
            if not (first <= last < size + ROW_TOLERANCE * (axis == 0) and first < size):
                raise ValueError(f"the range [{text}] is outside a matrix of shape {shape}")
            slices[axis] = slice(first, min(last + 1, size))
    return slices[0], slices[1]


def _combine_digests(matrix_digest: int, ranges: str, vad_digest: int) -> int:
    return xxh3_64_intdigest(f"{matrix_digest} {ranges} {vad_digest}".encode())
