"""The utterance table of each kind of source that `data.utterances` can name."""

from pathlib import Path

import pandas as pd

from ivecta.corpus.layouts.directories import (
    merge_recording_versions,
    read_audio_directory,
    read_speaker_tree,
)
from ivecta.corpus.layouts.kaldi import is_kaldi_directory, read_kaldi
from ivecta.corpus.layouts.lhotse import read_lhotse
from ivecta.corpus.layouts.lhotse_files import is_lhotse_source, list_manifests
from ivecta.corpus.settings import DataSettings
from ivecta.corpus.tables.utterance_table import read_table
from ivecta.corpus.utterances import get_row_location, report_rows
from ivecta.errors import ErrorCollector, InputError

KALDI_FILE_NAMES = ("wav.scp", "segments", "utt2spk", "spk2gender", "utt2dur")


def read_sources(
    data: DataSettings,
    errors: ErrorCollector,
    fatal_errors: ErrorCollector,
    allow_unlabelled_directory: bool,
) -> list[pd.DataFrame]:
    """Return the tables of all sources. `fatal_errors` receives those that cannot be read."""
    tables = []
    speaker_directories = []
    for set_name, paths in data.utterances.items():
        # Supervisions refer to the recordings of another manifest, so they are read together.
        manifests = list(filter(_has_lhotse_manifests, paths))
        if manifests:
            with fatal_errors.collect():
                table = read_lhotse(manifests, data.allow_commands)
                tables.append(_select_set(table, set_name, manifests[0]))
        for path in (path for path in paths if path not in manifests):
            with fatal_errors.collect():
                tables.append(read_source(path, set_name, data, errors, allow_unlabelled_directory))
                if path.is_dir() and not is_kaldi_directory(path):
                    speaker_directories.append((path, tables[-1]))
    merge_recording_versions(speaker_directories)
    return tables


def list_source_files(data: DataSettings) -> list[Path]:
    """Return the paths, which need not exist, of the files that list the utterances."""
    sources = [path for paths in data.utterances.values() for path in paths]
    manifests = map(list_manifests, filter(_has_lhotse_manifests, sources))
    return [
        *sources,
        *(path for paths in manifests for path in paths),
        *(source / name for source in sources for name in KALDI_FILE_NAMES),
    ]


def read_source(
    path: Path,
    set_name: str,
    data: DataSettings,
    errors: ErrorCollector,
    allow_unlabelled_directory: bool,
) -> pd.DataFrame:
    """Return the utterances of one table, manifest, Kaldi directory or directory of speakers.

    A non-empty `set_name` selects that set's rows if there are several sets, and otherwise
    becomes the set of every row.
    """
    if _has_lhotse_manifests(path):
        table = read_lhotse([path], data.allow_commands)
    elif not path.is_dir():
        table = read_table(path, errors)
    elif is_kaldi_directory(path):
        table = read_kaldi(path, data.allow_commands, errors)
    elif allow_unlabelled_directory:
        table = read_audio_directory(path)
    else:
        table = read_speaker_tree(path, data.folder_layout)
    return _select_set(table, set_name, path)


def _has_lhotse_manifests(path: Path) -> bool:
    return not is_kaldi_directory(path) and is_lhotse_source(path)


def _select_set(table: pd.DataFrame, set_name: str, path: Path) -> pd.DataFrame:
    if not set_name:
        return table
    if table["set"].nunique() > 1:
        table = table[table["set"] == set_name].reset_index(drop=True)
        if table.empty:
            raise InputError(
                f"{path}: its `set` column has no {set_name}. Rename the set in the config."
            )
    table["set"] = pd.Series(set_name, table.index, dtype=object)
    return table


def drop_duplicate_ids(table: pd.DataFrame, errors: ErrorCollector) -> pd.DataFrame:
    """Report empty and duplicate ids, and return the table with the first row of each id."""
    ids = table["utterance"]
    report_rows(errors, table, (ids == "").to_numpy(), lambda row: "the id is empty. Give one.")
    report_rows(
        errors,
        table,
        (ids.duplicated() & (ids != "")).to_numpy(),
        lambda row: (
            f"the id {row.utterance} is a duplicate of the one at "
            f"{get_row_location(table, int((ids == row.utterance).argmax()))}. Make the ids unique."
        ),
    )
    return table if ids.is_unique else table[~ids.duplicated()].reset_index(drop=True)
