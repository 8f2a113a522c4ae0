"""Replacing a system's normalisation cohorts with the user's reference population."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ivecta.arrays import Array
from ivecta.config.schema import PoolLimits
from ivecta.corpus.degraded_copies import plan_cohort_copies
from ivecta.corpus.sources import read_source
from ivecta.embeddings import Embeddings
from ivecta.errors import ErrorCollector, InputError
from ivecta.inference.case_conditions import CaseConditions
from ivecta.inference.degraded_embeddings import embed_degraded_copies
from ivecta.inference.duplicates import find_distinct_rows
from ivecta.inference.recordings import EmbeddedInputs, ListOptions, PathArgument, embed_recordings
from ivecta.inference.system_model import EmbeddingsByEmbedder, GroupModel, SystemModel
from ivecta.inference.trial_lists import build_data_config, check_used_audio, list_sources
from ivecta.inference.used_recordings import RecordingSignatures
from ivecta.scoring.backend import BackEnd, Subsystem
from ivecta.scoring.norms import ADAPTIVE_NORMS
from ivecta.transforms import Projection
from ivecta.utils.seeds import compute_stable_hashes

MIN_REFERENCE_RECORDINGS = 50


def replace_cohorts(
    model: SystemModel,
    reference: PathArgument,
    trial_table: pd.DataFrame,
    conditions: CaseConditions,
    options: ListOptions,
) -> SystemModel:
    """Return a copy of `model` whose cohorts are drawn from a reference population.

    Parameters
    ----------
    model : SystemModel
    reference : path
        The population's table or directory.
    trial_table : DataFrame
        The calibration trials' utterances. Their speakers and recordings are left out of the
        cohorts, as those of a real case would be.
    conditions : CaseConditions
        The cohorts hold each recording once under each side's condition.
    options : ListOptions
    """
    table = _read_reference_table(reference, trial_table[trial_table["USED"]], options)
    groups = []
    used_recordings = model.used_recordings
    for group in model.groups:
        rows, embedded = _embed_reference(group, model.split_by, reference, table, options)
        originals = embedded.recordings.embeddings
        signatures = RecordingSignatures.from_vectors(embedded.checksums, originals[0].vectors)
        used_recordings = used_recordings.with_reference(signatures)
        rows, embeddings = _apply_conditions(conditions, group, table, rows, originals, options)
        _check_recording_count(reference, len(np.unique(rows)))
        groups.append(_replace_group_cohorts(group, table, rows, embeddings, options))
    return replace(model.with_groups(groups), used_recordings=used_recordings)


def _check_recording_count(reference: PathArgument, count: int) -> None:
    if count < MIN_REFERENCE_RECORDINGS:
        raise InputError(
            f"{reference}: a reference population needs {MIN_REFERENCE_RECORDINGS} distinct, "
            f"usable recordings of speakers who are not in the trials, got {count}. Add "
            "recordings, or leave out --reference."
        )


def _read_reference_table(
    reference: PathArgument, trial_utterances: pd.DataFrame, options: ListOptions
) -> pd.DataFrame:
    """Return a stable sample of the reference's readable recordings, at most a cohort's size."""
    problems = ErrorCollector()
    data = build_data_config(reference, options)
    table = read_source(Path(reference), "", data, problems, allow_unlabelled_directory=True)
    trial_speakers = set(trial_utterances["speaker"]) - {""}
    table = table[~table["speaker"].isin(trial_speakers)]
    # The sample leaves room for copies of the trials' recordings, which only headers reveal.
    cohort_size = PoolLimits().cohort
    order = np.argsort(compute_stable_hashes(table["utterance"].tolist()))
    table = table.iloc[order[: cohort_size + len(trial_utterances)]]
    table = table.reset_index(drop=True).assign(USED=True)
    if len(table):
        check_used_audio(table, data, problems)
        is_in_trials = table["IDENTITY"].isin(trial_utterances["IDENTITY"])
        table = table[~is_in_trials & (table["FAULT"] == "")]
    _check_recording_count(reference, len(table))
    return table[:cohort_size].reset_index(drop=True)


def _embed_reference(
    group: GroupModel,
    split_by: str | None,
    reference: PathArgument,
    table: pd.DataFrame,
    options: ListOptions,
) -> tuple[Array, EmbeddedInputs]:
    """Return the table rows of a group's cohort, and their embeddings.

    The cohort has the group's own recordings if enough are usable, and otherwise all of them.
    """
    candidates = [np.arange(len(table))]
    if split_by in table:
        group_rows = np.flatnonzero(table[split_by] == group.name)
        if MIN_REFERENCE_RECORDINGS <= len(group_rows) < len(table):
            candidates.insert(0, group_rows)
    for rows in candidates:
        embedded = embed_recordings(
            group.embedders,
            list_sources(table, rows),
            skip_bad=bool(options.get("skip_bad")),
            progress=options.get("progress"),
        )
        usable_count = len(find_distinct_rows(embedded.recordings))
        if usable_count >= MIN_REFERENCE_RECORDINGS:
            break
    _check_recording_count(reference, usable_count)
    if embedded.skip_messages and "warn" in options:
        options["warn"](list(embedded.skip_messages.values()))
    return rows[embedded.input_indices], embedded


def _apply_conditions(
    conditions: CaseConditions,
    group: GroupModel,
    table: pd.DataFrame,
    rows: Array,
    embeddings: EmbeddingsByEmbedder,
    options: ListOptions,
) -> tuple[Array, EmbeddingsByEmbedder]:
    """Return the table rows and the embeddings of copies under each distinct side's condition."""
    row_parts = []
    embedding_parts = []
    for side in dict.fromkeys([conditions.known, conditions.questioned]):
        indices, copies = side.embed_copies(group, table, rows, embeddings, options.get("progress"))
        row_parts.append(rows[indices])
        embedding_parts.append(copies)
    return np.concatenate(row_parts), [Embeddings.join(parts) for parts in zip(*embedding_parts)]


def _replace_group_cohorts(
    group: GroupModel,
    table: pd.DataFrame,
    rows: Array,
    embeddings: EmbeddingsByEmbedder,
    options: ListOptions,
) -> GroupModel:
    """Return a copy of `group` with cohorts of `embeddings`, which are of these table rows."""
    subsystems = group.subsystems
    if not any(subsystem.cohort for subsystem in subsystems):
        subsystems = [
            _enable_normalisation(subsystem, group.select_embeddings(subsystem, embeddings))
            for subsystem in subsystems
        ]

    # An adaptive norm selects a cohort for each recording, so its pool also has degraded copies.
    adaptive_rows = rows
    adaptive_embeddings = embeddings
    if any(subsystem.norm in ADAPTIVE_NORMS for subsystem in subsystems):
        manifest, source_rows = plan_cohort_copies(table, np.unique(rows), PoolLimits().degraded, 0)
        degraded = embed_degraded_copies(group, manifest, options.get("progress"))
        manifest_rows = pd.Index(manifest.utterance).get_indexer(degraded[0].ids)
        adaptive_rows = np.concatenate([rows, source_rows[manifest_rows]])
        adaptive_embeddings = [Embeddings.join(pair) for pair in zip(embeddings, degraded)]

    # A recording without a speaker label counts as a speaker of its own.
    speakers = table["speaker"].where(table["speaker"] != "", table["utterance"]).to_numpy()

    def replace_cohort(subsystem: Subsystem) -> Subsystem:
        if subsystem.norm == "none":
            return subsystem
        is_adaptive = subsystem.norm in ADAPTIVE_NORMS
        cohort = subsystem.backend.enrol_cohort(
            group.select_embeddings(subsystem, adaptive_embeddings if is_adaptive else embeddings),
            speakers[adaptive_rows if is_adaptive else rows],
            adaptive_only=is_adaptive,
        )
        return replace(subsystem, cohort=cohort)

    return replace(group, subsystems=[replace_cohort(subsystem) for subsystem in subsystems])


def _enable_normalisation(subsystem: Subsystem, reference: Embeddings) -> Subsystem:
    """Return `subsystem` with the norm `am`. An untrained back end is centred on `reference`."""
    backend = subsystem.backend
    if not backend.steps and backend.scorer.trains_on is None:
        centring = Projection(reference.vectors.mean(axis=0, dtype=float), None)
        backend = BackEnd([centring], backend.scorer)
    return replace(subsystem, backend=backend, norm="am")
