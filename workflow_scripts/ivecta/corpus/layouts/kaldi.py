"""Kaldi data directories."""

import os
import shlex
from collections.abc import Iterable
from dataclasses import fields
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ivecta.corpus.audio.pipes import Decoding, get_channel_name, parse_pipe
from ivecta.corpus.tables.text import iter_numbered_lines, raise_for_lines
from ivecta.corpus.utterances import make_paths_absolute, make_table, normalise_gender
from ivecta.errors import ErrorCollector, InputError

# How many relative paths are tried when looking for the directory that Kaldi ran in.
MAX_PROBED_PATHS = 20


class AudioEntry(NamedTuple):
    """A line of wav.scp or segments. If `is_command`, `decoding.path` is a shell command."""

    line_number: int
    decoding: Decoding
    is_command: bool = False


def is_kaldi_directory(directory: Path) -> bool:
    """Return whether the directory has a wav.scp or an utt2spk."""
    return any((directory / name).is_file() for name in ("wav.scp", "utt2spk"))


def read_entries(path: Path, errors: ErrorCollector) -> dict[str, tuple[int, str]]:
    """Return the line number and the value of each key in a Kaldi table; none if it is absent."""
    if not path.exists():
        return {}
    entries: dict[str, tuple[int, str]] = {}
    line_errors = {}
    for line_number, line in iter_numbered_lines(path):
        key, *values = line.split(None, 1)
        if not values:
            line_errors[line_number] = (
                f"{key} has no value. Each line needs a key, a space and a value."
            )
        elif key in entries:
            line_errors[line_number] = f"{key} is already on line {entries[key][0]}. Remove one."
        else:
            entries[key] = (line_number, values[0])
    with errors.collect():
        _raise_line_errors(path, line_errors)
    return entries


def find_root(directory: Path, paths: Iterable[str]) -> Path | None:
    """Return the directory that Kaldi ran in, from which the relative `paths` resolve.

    The candidates are the working directory, `directory` and its ancestors. Return None if none
    of them holds the paths, and raise InputError if several hold different files.
    """
    relative_paths = sorted(path for path in paths if not os.path.isabs(path))
    candidates = [Path.cwd(), directory.resolve(), *directory.resolve().parents]
    for path in relative_paths[:MAX_PROBED_PATHS]:
        roots = [root for root in candidates if (root / path).exists()]
        if len({(root / path).resolve() for root in roots}) > 1:
            raise InputError(
                f"{directory}: the relative path {path} exists under both {roots[0]} and "
                f"{roots[-1]}. Make the paths absolute."
            )
        if roots:
            return roots[0]
    return None


def read_kaldi(directory: Path, allow_commands: bool, errors: ErrorCollector) -> pd.DataFrame:
    """Return the utterance table of a Kaldi data directory.

    Parameters
    ----------
    directory
        The data directory. Without a wav.scp, the utterances have no audio.
    allow_commands
        Whether to accept pipes that must run in a shell.
    errors
        Collects the errors that do not prevent reading the other lines.
    """
    speaker_by_utterance = _read_speakers(directory, errors)
    gender_by_speaker = _read_values(directory / "spk2gender", errors)
    # lhotse exports genders by utterance.
    gender_by_utterance = _read_values(directory / "utt2gender", errors)
    durations = _read_values(directory / "utt2dur", errors)
    if (directory / "wav.scp").exists():
        list_path = directory / "wav.scp"
        entries = _read_wav_scp(list_path, allow_commands, errors)
        if (directory / "segments").exists():
            list_path = directory / "segments"
            entries = _read_segments(list_path, entries, errors)
    else:
        list_path = directory
        entries = dict.fromkeys(speaker_by_utterance, AudioEntry(0, Decoding(path="")))
    missing_ids = [utterance for utterance in speaker_by_utterance if utterance not in entries]
    if missing_ids:
        errors.add(
            f"{directory / 'utt2spk'}: {len(missing_ids):,} utterances, such as {missing_ids[0]}, "
            f"are not in {list_path.name}. Add them there, or remove them here."
        )

    utterances = list(entries)
    speakers = [speaker_by_utterance.get(utterance, "") for utterance in utterances]
    genders = [
        normalise_gender(gender_by_speaker.get(speaker) or gender_by_utterance.get(utterance, ""))
        for utterance, speaker in zip(utterances, speakers)
    ]
    return make_table(
        {
            **build_audio_columns(directory, list(entries.values())),
            **({"duration": [durations.get(name, "") for name in utterances]} if durations else {}),
            "utterance": utterances,
            # Kaldi lists each utterance as a separate speaker if the speakers are unknown.
            "speaker": "" if speakers == utterances else speakers,
            "gender": genders,
            "file": str(list_path),
        }
    )


def build_audio_columns(directory: Path, entries: list[AudioEntry]) -> dict[str, list[Any]]:
    """Return the table's columns that locate the audio, and `line`, for a list in `directory`."""
    decoding_columns = {
        field.name: [getattr(entry.decoding, field.name) for entry in entries]
        for field in fields(Decoding)
    }
    return decoding_columns | {
        "path": _resolve_paths(directory, entries),
        "command": [entry.is_command for entry in entries],
        "line": [entry.line_number for entry in entries],
    }


def _raise_line_errors(path: Path, line_errors: dict[int, str]) -> None:
    raise_for_lines(path, list(line_errors), line_errors.__getitem__)


def _read_values(path: Path, errors: ErrorCollector) -> dict[str, str]:
    return {key: value for key, (_, value) in read_entries(path, errors).items()}


def _read_speakers(directory: Path, errors: ErrorCollector) -> dict[str, str]:
    """Return each utterance's speaker, from utt2spk or else from spk2utt."""
    speaker_by_utterance = _read_values(directory / "utt2spk", errors)
    if not speaker_by_utterance:
        for speaker, utterances in _read_values(directory / "spk2utt", errors).items():
            speaker_by_utterance |= dict.fromkeys(utterances.split(), speaker)
    return speaker_by_utterance


def _read_wav_scp(
    path: Path, allow_commands: bool, errors: ErrorCollector
) -> dict[str, AudioEntry]:
    recordings = {}
    line_errors = {}
    for key, (line_number, value) in read_entries(path, errors).items():
        decoding = parse_pipe(value) if value.endswith("|") else Decoding(value)
        if decoding is not None:
            recordings[key] = AudioEntry(line_number, decoding)
        elif allow_commands:
            command = value.removesuffix("|").strip()
            recordings[key] = AudioEntry(line_number, Decoding(command), is_command=True)
        else:
            line_errors[line_number] = (
                f"`{value}` would have to run in a shell. If you trust this file, set "
                "data.allow_commands: true."
            )
    # Raised rather than collected, so that no later check runs these commands.
    _raise_line_errors(path, line_errors)
    return recordings


def _read_segments(
    path: Path, recordings: dict[str, AudioEntry], errors: ErrorCollector
) -> dict[str, AudioEntry]:
    segments = {}
    line_errors = {}
    for key, (line_number, value) in read_entries(path, errors).items():
        try:
            recording_id, start, end, *channels = value.split()
            recording = recordings[recording_id]
            decoding = recording.decoding.trim(
                float(start), inf if float(end) == -1 else float(end)
            )
            if channels:
                (channel,) = channels
                decoding = decoding.select_channel(get_channel_name(channel, first_number=0))
        except KeyError:
            line_errors[line_number] = (
                f"the recording {recording_id} is not in wav.scp. Add it there."
            )
        except ValueError:
            line_errors[line_number] = (
                "expected `utterance recording start end [channel]`, with start < end and a "
                f"channel from 0 to 7; got `{key} {value}`."
            )
        else:
            segments[key] = AudioEntry(line_number, decoding, recording.is_command)
    _raise_line_errors(path, line_errors)
    return segments


def _resolve_paths(directory: Path, entries: list[AudioEntry]) -> list[str]:
    """Return each entry's absolute path, or its command prefixed with a change of directory."""
    paths = [entry.decoding.path for entry in entries]
    file_paths = [path for path, entry in zip(paths, entries) if path and not entry.is_command]
    root = find_root(directory, file_paths) or Path.cwd()
    return [
        f"cd {shlex.quote(str(root))} && {path}" if entry.is_command else absolute_path
        for entry, path, absolute_path in zip(entries, paths, make_paths_absolute(paths, root))
    ]
