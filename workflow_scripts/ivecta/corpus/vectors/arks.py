"""Kaldi's ark and scp files of vectors. Commands in an scp file are never run."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ivecta.arrays import Array
from ivecta.corpus.vectors.kaldi_objects import decode_object
from ivecta.errors import ErrorCollector, InputError

ARK_PREFIX = re.compile(rb"\s*(\S+[ \t]+\0B|[^\s,;]+[ \t]+\[[^,\]]*(\]|$))")
ARK_KEY = re.compile(rb"\s*(\S+)[ \t]")
# `path.ark:offset`, and optionally ranges of rows and columns such as `[0:99]`.
SCP_VALUE = re.compile(r"(?P<archive>.+):(?P<offset>\d{1,15})(?:\[(?P<ranges>[\d:, ]*)\])?")


class ScpEntry(NamedTuple):
    """One line of an scp file. `archive` is the path as the line spells it."""

    key: str
    archive: str
    offset: int
    ranges: str
    line_number: int


class ArchiveLocation(NamedTuple):
    """Where an archive is. `is_relocated` means beside the scp file, not at its stated path."""

    path: Path
    is_relocated: bool


def is_ark(prefix: bytes) -> bool:
    """Return whether the first bytes of a file are those of a binary or text archive."""
    return ARK_PREFIX.match(prefix) is not None


def list_archives(scp_path: Path) -> list[Path]:
    """Return the archives that an scp file refers to."""
    _, locations = parse_scp(scp_path)
    return [location.path for location in locations.values()]


def read_ark(path: Path) -> tuple[list[str], list[Array]]:
    """Return the ids and the vectors of an archive."""
    content = path.read_bytes()
    ids = []
    vectors = []
    offset = 0
    while key := ARK_KEY.match(content, offset):
        vector, offset = _read_vector(content, key.end(), path)
        ids.append(key[1].decode("utf-8-sig"))
        vectors.append(vector)
    if content[offset:].strip():
        raise InputError(f"{path}: the file is cut short at byte {offset:,}. Copy it again.")
    return ids, vectors


def read_scp(path: Path) -> tuple[list[str], list[Array]]:
    """Return the ids of an scp file and the vectors that it refers to."""
    entries, locations = parse_scp(path)
    contents = {archive: location.path.read_bytes() for archive, location in locations.items()}
    vectors = []
    for entry in entries:
        location = locations[entry.archive]
        content = contents[entry.archive]
        if location.is_relocated and not content.endswith(
            f"{entry.key} ".encode(), 0, entry.offset
        ):
            raise build_relocation_error(path, entry, location)
        vector, _ = _read_vector(content, entry.offset, location.path)
        vectors.append(vector)
    return [entry.key for entry in entries], vectors


def build_relocation_error(path: Path, entry: ScpEntry, location: ArchiveLocation) -> InputError:
    """Return the error for an archive beside the scp file that is not the one `entry` means."""
    return InputError(
        f"{path}: {entry.archive} does not exist, and {location.path} does not hold {entry.key} at "
        f"byte {entry.offset:,}. Correct the path."
    )


def parse_scp(
    path: Path, allow_ranges: bool = False
) -> tuple[list[ScpEntry], dict[str, ArchiveLocation]]:
    """Return the lines of an scp file, and the location of each archive that they name."""
    from ivecta.corpus.layouts.kaldi import read_entries  # Loads pandas.

    errors = ErrorCollector()
    entries = []
    locations = {}
    for key, (line_number, value) in read_entries(path, errors).items():
        match = SCP_VALUE.fullmatch(value)
        if match is None:
            raise InputError(
                f"{path}, line {line_number}: expected `id path.ark:offset`. Commands are never "
                "run."
            )
        archive, offset, ranges = match.groups("")
        if ranges and not allow_ranges:
            raise InputError(
                f"{path}, line {line_number}: {key} has a range in brackets, and scp ranges are "
                "not read. Write the vectors out with Kaldi's copy-feats scp:IN ark:OUT."
            )
        if archive not in locations:
            locations[archive] = _locate_archive(archive, path, line_number)
        entries.append(ScpEntry(key, archive, int(offset), ranges, line_number))
    errors.raise_if_any()
    return entries, locations


def _locate_archive(archive: str, scp_path: Path, line_number: int) -> ArchiveLocation:
    from ivecta.corpus.layouts.kaldi import find_root  # Loads pandas.

    stated_path = (find_root(scp_path.parent, [archive]) or Path.cwd()) / archive
    if stated_path.is_file():
        return ArchiveLocation(stated_path, is_relocated=False)
    sibling_path = scp_path.parent / stated_path.name
    if sibling_path.is_file():
        return ArchiveLocation(sibling_path, is_relocated=True)
    raise InputError(
        f"{scp_path}, line {line_number}: {archive} is neither there nor beside the scp file. "
        "Correct the path."
    )


def _read_vector(content: bytes, offset: int, path: Path) -> tuple[Array, int]:
    """Return the vector that starts at `offset`, and the offset after it."""
    with suppress(ValueError):
        values, end_offset = decode_object(content, offset)
        if values.ndim == 1 or len(values) == 1:
            return values.ravel(), end_offset
    raise InputError(
        f"{path}, byte {offset:,}: expected a vector, or a matrix of one row. The file is cut "
        "short or holds something else. Write it again with Kaldi's copy-vector, or give frames "
        "of features as `feats`."
    )
