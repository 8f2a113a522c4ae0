"""Utterance tables in CSV, TSV and similar formats."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ivecta.arrays import Array
from ivecta.corpus.audio.spans import format_spans, parse_spans
from ivecta.corpus.tables.rows import map_cells, parse_numbers, read_rows
from ivecta.corpus.tables.text import TextLayout, detect_layout, raise_for_lines
from ivecta.corpus.utterances import (
    COLUMNS,
    MAX_UTTERANCES,
    make_paths_absolute,
    make_table,
    normalise_gender,
)
from ivecta.errors import ErrorCollector, InputError, format_suggestion

# The header names that each standard column accepts.
COLUMN_ALIASES = {
    "utterance": ("utterance", "utterance_id", "utt", "utt_id"),
    "path": ("path",),
    "speaker": ("speaker", "speaker_id", "spk"),
    "set": ("set",),
    "gender": ("gender", "sex"),
    "session": ("session",),
    "channel": ("channel", "side"),
    "start": ("start",),
    "end": ("end",),
    "spans": ("spans",),
}
HEADER_WORDS = {alias for aliases in COLUMN_ALIASES.values() for alias in aliases}
# Ignoring one of these columns would silently select other audio or other sets.
REJECTED_NAMES = {
    "start": ("start_time", "start_s", "start_sec", "begin", "onset"),
    "end": ("end_time", "end_s", "end_sec", "stop"),
    "set": ("sets", "split", "subset", "partition"),
}
CHANNELS = {"": "", "left": "a", "right": "b", "mix": "mix"} | {name: name for name in "abcdefgh"}
INVALID_CELL = "?"
SPANS_EXAMPLE = format_spans([(1.5, 4.0), (9.0, 12.5)])


def read_table(path: Path, errors: ErrorCollector) -> pd.DataFrame:
    """Return the utterance table of a file. Invalid columns and cells are added to `errors`."""
    layout = detect_layout(path, HEADER_WORDS)
    column_indices = _find_columns(layout, errors)
    # These values are mostly unique, so categories would save no memory.
    dtypes = {
        index: object for name, index in column_indices.items() if name in ("utterance", "path")
    }
    rows = read_rows(layout, MAX_UTTERANCES, dtypes)
    cells = {name: rows[index] for name, index in column_indices.items()}
    columns: dict[str, Any] = cells | {"file": str(path), "line": rows.index}
    if "path" in cells:
        columns["path"] = make_paths_absolute(cells["path"].tolist(), path.parent)
    if "set" in cells:
        columns["set"] = map_cells(cells["set"], str.casefold)
    if "gender" in cells:
        columns["gender"] = map_cells(cells["gender"], normalise_gender)
    parsers = {
        "start": _parse_seconds,
        "end": _parse_seconds,
        "channel": _parse_channels,
        "spans": _parse_spans,
    }
    for name, parse in parsers.items():
        if name in cells:
            # An invalid column keeps its default value, so that the other checks can run.
            del columns[name]
            with errors.collect():
                columns[name] = parse(path, name, cells[name])
    return make_table(columns)


def _find_columns(layout: TextLayout, errors: ErrorCollector) -> dict[str, int]:
    """Return the index of each user-defined column and each standard column, by name."""
    standard_indices = {
        name: index
        for name, aliases in COLUMN_ALIASES.items()
        if (index := layout.find_column(aliases)) is not None
    }
    if "utterance" not in standard_indices:
        hint = format_suggestion("utterance", layout.header or layout.sample[0])
        raise InputError(
            f"{layout.path}: no header names a column `utterance`.{hint} "
            "Start the table with a line such as: utterance,path,speaker,set"
        )
    for name, aliases in REJECTED_NAMES.items():
        if name not in standard_indices and (index := layout.find_column(aliases)) is not None:
            errors.add(
                f"{layout.path}, line {layout.skipped_lines}: the column {layout.header[index]} "
                f"would be ignored. Rename it to {name}, or remove it."
            )
    user_indices = {
        name: index
        for index, name in enumerate(layout.header)
        if name and name not in HEADER_WORDS and name not in COLUMNS
    }
    return user_indices | standard_indices


def _parse_seconds(path: Path, name: str, cells: pd.Series) -> Array:
    seconds = np.where(cells == "", COLUMNS[name], parse_numbers(cells))
    if name == "end":
        seconds[seconds == -1] = np.inf  # Kaldi's notation for the end of the file.
    raise_for_lines(
        path,
        cells.index[~(seconds >= 0)],
        lambda line: f"{name} is {cells[line]!r}. Give it in seconds, such as 12.5.",
    )
    return seconds


def _parse_channels(path: Path, name: str, cells: pd.Series) -> pd.Series:
    channels = map_cells(cells, lambda cell: CHANNELS.get(cell.casefold(), INVALID_CELL))
    raise_for_lines(
        path,
        cells.index[channels == INVALID_CELL],
        lambda line: (
            f"{name} is {cells[line]!r}. Write a, b or mix: numbers are ambiguous, since "
            "some tools count from 0 and others from 1."
        ),
    )
    return channels


def _parse_spans(path: Path, name: str, cells: pd.Series) -> pd.Series:
    def normalise_spans(cell: str) -> str:
        try:
            return format_spans(parse_spans(cell))
        except ValueError:
            return INVALID_CELL

    spans = map_cells(cells, normalise_spans)
    raise_for_lines(
        path,
        cells.index[spans == INVALID_CELL],
        lambda line: f"{name} is {cells[line]!r}. Write pairs of seconds, such as {SPANS_EXAMPLE}.",
    )
    return spans
