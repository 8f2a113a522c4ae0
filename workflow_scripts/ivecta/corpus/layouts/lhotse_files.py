"""Finding and parsing lhotse's manifests: JSON lines or a JSON list, perhaps compressed."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec

from ivecta.corpus.tables.text import MAX_LINE_BYTES
from ivecta.corpus.utterances import MAX_UTTERANCES
from ivecta.errors import InputError

MANIFEST_SUFFIX = re.compile(r"\.jsonl?(\.gz)?$", re.IGNORECASE)
# The word by which lhotse's recipes name each kind of manifest.
KIND_WORD = re.compile(r"recordings|supervisions|cuts", re.IGNORECASE)
GZIP_MAGIC = b"\x1f\x8b"
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
MAX_LIST_BYTES = 1_000_000_000
CUT_TYPES = ("MonoCut", "MultiCut", "Cut")

type Channels = int | list[int]
type Duration = Annotated[float, msgspec.Meta(gt=0)]


class AudioSource(msgspec.Struct, gc=False):
    """A file or a command. `channels` has the recording's id for each of its channels."""

    type: str
    channels: list[int]
    source: str


class Recording(msgspec.Struct, gc=False):
    """An item of a manifest of recordings."""

    id: str
    sources: list[AudioSource]
    duration: float
    transforms: list[dict[str, Any]] | None = None


class Supervision(msgspec.Struct, gc=False):
    """A speaker's segment. `start` is in seconds of the recording, or of the cut that holds it."""

    id: str
    recording_id: str
    start: float
    duration: Duration
    channel: Channels = 0
    speaker: str | int | None = None
    gender: str | None = None
    language: str | None = None
    custom: dict[str, Any] | None = None


class Cut(msgspec.Struct, gc=False):
    """A span of a recording, with the supervisions that overlap it."""

    id: str
    start: float
    duration: Duration
    channel: Channels
    supervisions: list[Supervision] = []
    recording: Recording | None = None
    custom: dict[str, Any] | None = None


type Item = Recording | Supervision | Cut


def is_lhotse_source(path: Path) -> bool:
    """Return whether `path` is named like a manifest, or is a directory that holds one."""
    return bool(_list_directory(path) if path.is_dir() else MANIFEST_SUFFIX.search(path.name))


def list_manifests(path: Path) -> list[Path]:
    """Return the manifests that a file or a directory stands for.

    Recordings and supervisions include each other, if their names differ only in that word. A
    directory's cuts count only if it has no supervisions, since they repeat those.
    """
    if path.is_dir():
        paths = _list_directory(path)
        cuts = [item for item in paths if "cuts" in item.name.casefold()]
        others = [item for item in paths if item not in cuts]
        has_supervisions = any("supervisions" in item.name.casefold() for item in others)
        return others if has_supervisions else cuts or others
    for word, other_word in (("recordings", "supervisions"), ("supervisions", "recordings")):
        if word in path.name:
            stem = MANIFEST_SUFFIX.sub("", path.name).replace(word, other_word)
            suffixes = ("".join(path.suffixes[-2:]), ".jsonl.gz", ".jsonl", ".json.gz", ".json")
            siblings = (path.with_name(stem + suffix) for suffix in suffixes)
            return [path, *list(filter(Path.is_file, siblings))[:1]]
    return [path]


def iter_items(path: Path) -> Iterator[tuple[int, Item]]:
    """Yield each item of a manifest with its line number, which is 0 in a JSON list."""
    try:
        with _open_binary(path) as file:
            for count, (line_number, text) in enumerate(_iter_texts(path, file)):
                if count == MAX_UTTERANCES:
                    raise InputError(f"{path}: the limit is {MAX_UTTERANCES:,} items. Use fewer.")
                try:
                    yield line_number, _parse_item(text)
                except (ValueError, RecursionError) as error:
                    location = f"line {line_number}" if line_number else f"item {count + 1}"
                    raise InputError(
                        f"{path}, {location}: expected a lhotse recording, supervision or cut "
                        f"({error}). Correct it."
                    ) from None
    except (OSError, EOFError, zlib.error, msgspec.DecodeError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"{path}: cannot be read ({cause}). Correct the path, or copy the file again."
        ) from None


def _list_directory(directory: Path) -> list[Path]:
    return sorted(
        path
        for path in directory.glob("[!.]*.[jJ][sS][oO][nN]*")
        if MANIFEST_SUFFIX.search(path.name) and KIND_WORD.search(path.name)
    )


def _open_binary(path: Path) -> IO[bytes] | gzip.GzipFile:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: this is a pipe or a device. Save the manifest to a file first.")
    with path.open("rb") as file:
        is_compressed = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
    return gzip.open(path) if is_compressed else path.open("rb")


def _iter_texts(
    path: Path, file: IO[bytes] | gzip.GzipFile
) -> Iterator[tuple[int, bytes | msgspec.Raw]]:
    """Yield the line number and the JSON of each item."""
    prefix = file.read(4096)
    if b"\0" in prefix:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.")
    file.seek(len(BYTE_ORDER_MARK) if prefix.startswith(BYTE_ORDER_MARK) else 0)
    if prefix.removeprefix(BYTE_ORDER_MARK).lstrip().startswith(b"["):
        content = _check_size(path, file.read(MAX_LIST_BYTES + 1), MAX_LIST_BYTES)
        yield from ((0, text) for text in msgspec.json.decode(content, type=list[msgspec.Raw]))
        return
    for line_number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
        if not _check_size(path, line, MAX_LINE_BYTES).isspace():
            yield line_number, line


def _check_size(path: Path, text: bytes, max_bytes: int) -> bytes:
    if len(text) > max_bytes:
        raise InputError(
            f"{path}: a JSON value exceeds the limit of {max_bytes // 10**6:,} MB. Save the "
            "manifest as .jsonl, with one item on each line."
        )
    return text


def _parse_item(text: bytes | msgspec.Raw) -> Item:
    """Return the item, whose kind follows from its keys as in lhotse's `deserialize_item`."""
    try:
        fields = msgspec.json.decode(text, type=dict)
    except msgspec.DecodeError:
        # lhotse writes with Python's encoder, which also emits NaN and Infinity.
        fields = msgspec.convert(json.loads(bytes(text)), dict)
    if "sources" in fields:
        return msgspec.convert(fields, Recording)
    if "type" not in fields:
        return msgspec.convert(fields, Supervision)
    if fields["type"] not in CUT_TYPES:
        raise ValueError(f"the type is {fields['type']}, and only MonoCut and MultiCut are read")
    return msgspec.convert(fields, Cut)
