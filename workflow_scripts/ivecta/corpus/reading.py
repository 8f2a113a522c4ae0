"""Reading the utterance tables and trial lists that the `data` settings name."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from ivecta.corpus.audio.metadata import read_audio_metadata
from ivecta.corpus.layouts.nist import read_nist
from ivecta.corpus.protocol import choose_evaluation_speakers, draw_trials
from ivecta.corpus.resolved_trials import NamedTrialList, Trials, fill_genders, resolve_trials
from ivecta.corpus.settings import CONFIG_WORDING, DataSettings, FixWording
from ivecta.corpus.sources import drop_duplicate_ids, list_source_files, read_sources
from ivecta.corpus.tables.enrolment import Enrolment, read_enrolment
from ivecta.corpus.tables.trials import TrialList, read_trials
from ivecta.corpus.turns.index import list_turn_files
from ivecta.corpus.utterances import (
    MAX_UTTERANCES,
    get_row_location,
    join_tables,
    make_table,
    report_rows,
)
from ivecta.errors import ErrorCollector, InputError

DRAWN_TRIALS_PATH = Path("results/corpus/trials.txt")
MIN_EVALUATION_UTTERANCES = 3
FEATS_HINT = " To train on its feats.scp, configure `embeddings: {NAME: {feats: DIRECTORY}}`."


def read_corpus(
    data: DataSettings,
    seed: int,
    location: str,
    errors: ErrorCollector,
    allow_unlabelled_directory: bool = False,
    require_both_labels: bool = True,
    *,
    wording: FixWording = CONFIG_WORDING,
) -> tuple[pd.DataFrame, Trials | None, bool]:
    """Read the utterances and trials, drawing a split and trials where there are none.

    Parameters
    ----------
    data
        Where the tables and lists are.
    seed
        Seed of a drawn split and drawn trials.
    location
        Where `data` was defined, for error messages.
    errors
        Receives the errors after which checking can continue. The others are raised.
    any_folder
        Whether to accept a directory whose speakers cannot be inferred.
    needs_both
        Whether a labelled list must have both target and non-target trials.
    wording
        How error messages name the settings.

    Returns
    -------
    table
        The utterances, each with its set.
    trials
        None if an id cannot be resolved, which `errors` then reports.
    is_drawn
        Whether the trials were drawn.
    """
    table, lists = _read_files(data, location, errors, allow_unlabelled_directory)
    if table is None:
        if not lists:
            raise InputError(
                f"{location}: data.utterances is missing. Name a table or a directory."
            )
        table = _make_table_from_lists(lists)
    table = drop_duplicate_ids(table, errors)
    is_drawn = all(named_list.development for named_list in lists)
    has_sets = bool((table["set"] != "").any())
    if is_drawn and lists:
        raise InputError(f"{location}: data.dev_trials needs data.trials too. Give it, or neither.")
    if is_drawn:
        lists = [NamedTrialList("", _draw_split_and_trials(table, has_sets, seed, location), None)]
    trials = resolve_trials(table, lists, errors, require_both_labels, wording)
    if trials is not None:
        fill_genders(table, trials)
    if not has_sets and not is_drawn:
        _assign_sets_from_trials(table, trials)
    report_rows(
        errors,
        table,
        (table["set"] == "").to_numpy(),
        lambda row: f"{row.utterance} has no set. Write train, eval or another name.",
    )
    return table, trials, is_drawn


def add_audio_metadata(
    table: pd.DataFrame,
    data: DataSettings,
    errors: ErrorCollector,
    *,
    wording: FixWording = CONFIG_WORDING,
    compute_digests: bool = False,
) -> None:
    """Apply `read_audio_metadata` to the rows marked USED. Other rows get 0 or empty text."""
    lacks_path = (table["USED"] & (table["path"] == "")).to_numpy()
    report_rows(
        errors,
        table,
        lacks_path,
        lambda row: (
            f"{row.utterance} has no audio file. Give it in a column named `path`."
            + (FEATS_HINT if os.path.isfile(os.path.join(row.file, "feats.scp")) else "")
        ),
    )
    mask = table["USED"].to_numpy() & ~lacks_path
    subset = table if mask.all() else table[mask].copy()
    skip_bad = data.on_bad_audio == "skip"
    read_audio_metadata(
        subset, data.channel, skip_bad, errors, wording=wording, compute_digests=compute_digests
    )
    if subset is table:
        return
    for name in [*subset.columns.difference(table.columns), "channel"]:
        dtype = subset[name].dtype
        column = np.full(len(table), "" if dtype == object else 0, dtype)  # noqa: E721
        column[mask] = subset[name]
        table[name] = pd.Series(column, dtype=dtype)


def list_input_files(data: DataSettings) -> list[Path]:
    """Return the existing text files that define the data, for the report's hashes."""
    candidates: list[object] = [
        *list_source_files(data),
        *data.trials.values(),
        data.dev_trials,
        *data.enrolment.values(),
        *list_turn_files(data.turns),
    ]
    if data.nist:
        for value in vars(data.nist).values():
            candidates += value if isinstance(value, list) else [value]
    paths = (path for path in candidates if isinstance(path, Path) and os.path.isfile(path))
    return list(dict.fromkeys(paths))


def _read_files(
    data: DataSettings, location: str, errors: ErrorCollector, allow_unlabelled_directory: bool
) -> tuple[pd.DataFrame | None, list[NamedTrialList]]:
    """Return the joined table, if any, and the trial lists. Raise for all unreadable files."""
    fatal_errors = ErrorCollector()
    tables = read_sources(data, errors, fatal_errors, allow_unlabelled_directory)
    enrolments = _read_enrolments(data, location, fatal_errors)
    lists = []
    for name, path in data.trials.items():
        with fatal_errors.collect():
            enrolment = enrolments.get(name, enrolments.get(""))
            lists.append(NamedTrialList(name, read_trials(path), enrolment))
    if data.nist and (data.trials or data.enrolment):
        fatal_errors.add(
            f"{location}: data.nist replaces data.trials and data.enrolment. Remove them."
        )
    elif data.nist:
        with fatal_errors.collect():
            nist_table, enrolments[""], nist_trials = read_nist(data.nist)
            tables.append(nist_table)
            lists.append(NamedTrialList("", nist_trials, enrolments[""]))
    if data.dev_trials:
        with fatal_errors.collect():
            # Calibration and fusion are trained on bona fide speech only.
            dev_trials = read_trials(data.dev_trials).drop_spoofs()
            enrolment = enrolments.get("dev", enrolments.get(""))
            lists.append(NamedTrialList("dev", dev_trials, enrolment, development=True))
    if (row_count := sum(map(len, tables))) > MAX_UTTERANCES:
        fatal_errors.add(
            f"{location}: data.utterances holds {row_count:,} rows, and the limit is "
            f"{MAX_UTTERANCES:,}. Use fewer."
        )
    fatal_errors.raise_if_any()
    return join_tables(tables) if tables else None, lists


def _read_enrolments(
    data: DataSettings, location: str, errors: ErrorCollector
) -> dict[str, Enrolment]:
    enrolments = {}
    for name, path in data.enrolment.items():
        if name not in ("", "dev", *data.trials):
            errors.add(
                f"{location}: data.enrolment.{name} is for no list. Name one of data.trials, or "
                "dev."
            )
            continue
        with errors.collect():
            enrolments[name] = read_enrolment(path)
    return enrolments


def _make_table_from_lists(lists: list[NamedTrialList]) -> pd.DataFrame:
    """Return a table of the ids in the trials, for imported vectors that need no training."""
    utterance_ids: dict[str, None] = {}
    for named_list in lists:
        enrolment_ids = named_list.trials.enrol.categories.tolist()
        if named_list.enrolment is not None:
            models = named_list.enrolment.models
            entries = [models[model] for model in enrolment_ids if model in models]
            enrolment_ids = [name for _, names in entries for name in names]
        utterance_ids |= dict.fromkeys([*enrolment_ids, *named_list.trials.test.categories])
    file = str(lists[0].trials.path)
    return make_table({"utterance": list(utterance_ids), "set": "eval", "file": file})


def _assign_sets_from_trials(table: pd.DataFrame, trials: Trials | None) -> None:
    """Put the named speakers that are in no trial in `train`, and all other rows in `eval`."""
    in_trials = (
        trials.get_utterance_mask(slice(None), len(table)) if trials else np.zeros(len(table), bool)
    )
    speakers = table["speaker"]
    is_held_out = in_trials | (speakers == "") | speakers.isin(speakers[in_trials])
    table["set"] = pd.Series(np.where(is_held_out, "eval", "train"), dtype=object)


def _draw_split_and_trials(
    table: pd.DataFrame, has_sets: bool, seed: int, location: str
) -> TrialList:
    """Return trials drawn from the set `eval`, after assigning sets if the table has none."""
    is_unnamed = table["speaker"] == ""
    if has_sets:
        is_unnamed &= table["set"] == "eval"
    if is_unnamed.any():
        raise InputError(
            f"{get_row_location(table, int(is_unnamed.argmax()))}: trials can be drawn only where "
            "every speaker is named. Name the speakers, or give data.trials."
        )
    if not has_sets:
        is_held_out = table["speaker"].isin(choose_evaluation_speakers(table, seed))
        table["set"] = pd.Series(np.where(is_held_out, "eval", "train"), dtype=object)
    evaluation_table = table[table["set"] == "eval"]
    if len(evaluation_table) < MIN_EVALUATION_UTTERANCES:
        raise InputError(
            f"{location}: there is no set `eval` to draw trials from: expected at least "
            f"{MIN_EVALUATION_UTTERANCES} utterances in it, got {len(evaluation_table)}. "
            "Give data.trials."
        )
    return draw_trials(evaluation_table, seed, DRAWN_TRIALS_PATH)
