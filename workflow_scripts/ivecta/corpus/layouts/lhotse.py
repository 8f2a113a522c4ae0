"""lhotse's recordings, supervisions and cuts, as rows of an utterance table."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ivecta.corpus.audio.pipes import CHANNEL_NAMES, Decoding, parse_pipe
from ivecta.corpus.audio.spans import Span, format_spans, intersect_spans, merge_spans
from ivecta.corpus.layouts.kaldi import AudioEntry, build_audio_columns
from ivecta.corpus.layouts.lhotse_files import (
    Channels,
    Cut,
    Item,
    Recording,
    Supervision,
    iter_items,
    list_manifests,
)
from ivecta.corpus.tables.text import normalise_column_name
from ivecta.corpus.utterances import COLUMNS, join_tables, make_table, normalise_gender
from ivecta.errors import ErrorCollector, InputError

# lhotse reads a recording to its end if the requested duration is this close to the whole.
DURATION_TOLERANCE_SECONDS = 0.001
MAX_CUSTOM_COLUMNS = 50


class _Utterance(NamedTuple):
    """Some spans of a recording, in seconds. The last two fields supply its labels."""

    id: str
    recording: Recording | None
    channels: Channels
    spans: list[Span]
    supervision: Supervision | None = None
    custom: dict[str, Any] | None = None


def read_lhotse(sources: Sequence[Path], allow_commands: bool) -> pd.DataFrame:
    """Return the utterance table of some manifests, or directories of them.

    Each supervision is an utterance, as is each speaker of a cut. Recordings are utterances only
    if no supervision refers to their manifest.
    """
    paths = {os.path.realpath(path): path for item in sources for path in list_manifests(item)}
    items_by_path = {path: list(iter_items(path)) for path in paths.values()}
    recordings = _index_recordings(items_by_path)
    supervised_paths = {
        recordings[item.recording_id][0]
        for items in items_by_path.values()
        for _, item in items
        if isinstance(item, Supervision) and item.recording_id in recordings
    }
    tables = []
    for path, items in items_by_path.items():
        if path in supervised_paths:
            items = [entry for entry in items if not isinstance(entry[1], Recording)]
        if items:
            tables.append(_build_table(path, items, recordings, allow_commands))
    if not tables:
        raise InputError(f"{sources[0]}: there are no items. Add them, or correct the path.")
    return join_tables(tables)


def _index_recordings(
    items_by_path: dict[Path, list[tuple[int, Item]]],
) -> dict[str, tuple[Path, Recording]]:
    recordings: dict[str, tuple[Path, Recording]] = {}
    for path, items in items_by_path.items():
        for _, item in items:
            if isinstance(item, Recording):
                first_path, first_item = recordings.setdefault(item.id, (path, item))
                if first_item != item:
                    raise InputError(
                        f"{path}: the recording {item.id} is also in {first_path}, with other "
                        "audio. Make the ids unique."
                    )
    return recordings


def _build_table(
    path: Path,
    items: list[tuple[int, Item]],
    recordings: dict[str, tuple[Path, Recording]],
    allow_commands: bool,
) -> pd.DataFrame:
    utterances = []
    entries = []
    messages = []
    for line_number, item in items:
        try:
            for utterance in _iter_utterances(item, recordings):
                entries.append(AudioEntry(line_number, *_locate_audio(utterance, allow_commands)))
                utterances.append(utterance)
        except ValueError as error:
            location = f"{path}, line {line_number}" if line_number else path
            messages.append(f"{location}: {item.id}: {error}")
    errors = ErrorCollector()
    errors.add_truncated(messages, len(messages))
    errors.raise_if_any()
    return make_table(
        {
            **_build_label_columns(utterances),
            **build_audio_columns(path.parent, entries),
            "utterance": [utterance.id for utterance in utterances],
            "spans": [format_spans(item.spans) if item.spans[1:] else "" for item in utterances],
            "duration": [
                f"{sum(end - start for start, end in item.spans):.8g}" for item in utterances
            ],
            "file": str(path),
        }
    )


def _iter_utterances(
    item: Item, recordings: dict[str, tuple[Path, Recording]]
) -> Iterator[_Utterance]:
    if isinstance(item, Recording):
        channels = [channel for source in item.sources for channel in source.channels]
        yield _Utterance(item.id, item, channels, [(0.0, item.duration)])
    elif isinstance(item, Supervision):
        if item.recording_id not in recordings:
            raise ValueError(
                f"its recording {item.recording_id} is in no manifest. List the manifest of "
                "recordings too, or name it like this one with `recordings` for `supervisions`."
            )
        _, recording = recordings[item.recording_id]
        spans = [(item.start, item.start + item.duration)]
        yield _Utterance(item.id, recording, item.channel, spans, item)
    else:
        yield from _iter_cut_speakers(item)


def _iter_cut_speakers(cut: Cut) -> Iterator[_Utterance]:
    """Yield the turns of each speaker within a cut, or the whole cut if it has no supervision."""
    window = [(cut.start, cut.start + cut.duration)]
    cut_channels = set(_list_channels(cut.channel))
    # `trim_to_supervisions` names a cut after one supervision, and keeps those that overlap it.
    supervisions = [item for item in cut.supervisions if item.id == cut.id] or cut.supervisions
    supervisions_by_speaker = defaultdict(list)
    for item in supervisions:
        overlaps_cut = -item.duration < item.start < cut.duration
        if overlaps_cut and cut_channels.intersection(_list_channels(item.channel)):
            supervisions_by_speaker[item.speaker].append(item)
    if not supervisions_by_speaker:
        yield _Utterance(cut.id, cut.recording, cut.channel, window, None, cut.custom)
    for speaker, items in supervisions_by_speaker.items():
        starts = (cut.start + item.start for item in items)
        turns = merge_spans(
            (max(0, start), start + item.duration) for start, item in zip(starts, items)
        )
        channels = {channel for item in items for channel in _list_channels(item.channel)}
        yield _Utterance(
            id=cut.id if len(supervisions_by_speaker) == 1 else f"{cut.id}-{speaker}",
            recording=cut.recording,
            channels=sorted(channels & cut_channels),
            spans=intersect_spans(turns, window),
            supervision=items[0],
            custom=cut.custom,
        )


def _locate_audio(utterance: _Utterance, allow_commands: bool) -> tuple[Decoding, bool]:
    """Return how to decode an utterance, and whether its path is a shell command."""
    recording = utterance.recording
    if recording is None:
        return Decoding(path=""), False
    channels = _list_channels(utterance.channels)
    source = next((item for item in recording.sources if {*channels} <= {*item.channels}), None)
    if source is None or len(channels) not in (1, len(source.channels)):
        raise ValueError(
            f"expected one channel of the recording, or all channels of one of its files, got "
            f"{channels}. Select one, as lhotse's `to_mono` does."
        )
    decoding, is_command = _parse_source(source.type, source.source, allow_commands)
    if len(channels) < len(source.channels):
        channel_index = source.channels.index(channels[0])
        if channel_index >= len(CHANNEL_NAMES):
            raise ValueError(f"only the first {len(CHANNEL_NAMES)} channels of a file are read.")
        decoding = decoding.select_channel(CHANNEL_NAMES[channel_index])
    for transform in recording.transforms or []:
        if transform.get("name") != "Resample":
            raise ValueError(
                f"the transform {transform.get('name')} cannot be applied. Remove such "
                "recordings, or write them out with lhotse's `save_audios`."
            )
        decoding = decoding.limit_rate(str(transform.get("kwargs", {}).get("target_sampling_rate")))
    start = utterance.spans[0][0]
    end = utterance.spans[-1][1]
    if len(utterance.spans) > 1 and decoding.start:
        raise ValueError("several turns cannot be cut from a command that trims its audio.")
    reaches_end = abs(end - recording.duration) <= DURATION_TOLERANCE_SECONDS
    if start or not reaches_end:
        decoding = decoding.trim(start, inf if reaches_end else end)
    return decoding, is_command


# The segments of one recording are usually consecutive.
@lru_cache(maxsize=16)
def _parse_source(source_type: str, source: str, allow_commands: bool) -> tuple[Decoding, bool]:
    if source_type == "file":
        return Decoding(source), False
    if source_type != "command":
        raise ValueError(
            f"its audio has the type {source_type!r}, and only file and command are read. Write it "
            "out with lhotse's `save_audios`."
        )
    if decoding := parse_pipe(f"{source} |"):
        return decoding, False
    if not allow_commands:
        raise ValueError(
            f"`{source}` would have to run in a shell. If you trust this file, set "
            "data.allow_commands: true."
        )
    return Decoding(source), True


def _build_label_columns(utterances: list[_Utterance]) -> dict[str, list[str]]:
    """Return the speakers, genders and languages, and the custom fields that hold one value."""
    columns: dict[str, list[str]] = {}
    name_by_key: dict[str, str | None] = {}

    def set_cell(name: str | None, row: int, value: object) -> None:
        if name and isinstance(value, str | int | float):
            if name not in columns:
                columns[name] = [""] * len(utterances)
            columns[name][row] = str(value)

    for row, (*_, supervision, custom) in enumerate(utterances):
        if supervision:
            custom = (custom or {}) | (supervision.custom or {})
        for key, value in (custom or {}).items():
            if key not in name_by_key and len(name_by_key) < MAX_CUSTOM_COLUMNS:
                name = normalise_column_name(key)
                name_by_key[key] = name if name == "session" or name not in COLUMNS else None
            set_cell(name_by_key.get(key), row, value)
        if supervision:
            set_cell("speaker", row, supervision.speaker)
            set_cell("gender", row, normalise_gender(supervision.gender or ""))
            set_cell("language", row, supervision.language)
    return columns


def _list_channels(channels: Channels) -> list[int]:
    return [channels] if isinstance(channels, int) else channels
