"""Planning degraded copies: their recordings, their conditions, and the trials between them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ivecta.arrays import Array, Ragged
from ivecta.calibration.calibration_trials import MISMATCHED, NAMED, SEEN, UNSEEN
from ivecta.corpus.manifests import RecordingManifest, SimulatedTrials
from ivecta.corpus.trial_labels import TrialLabels
from ivecta.corpus.utterances import build_recording_manifest
from ivecta.frontend.conditions.family import AS_RECORDED, NAMED_CONDITIONS
from ivecta.utils.seeds import compute_stable_hashes, draw_stable_uniforms

COPIES_PER_COHORT_UTTERANCE = 2
COHORT_EXCERPT_SECONDS = 10.0

# Limits on the recordings that calibration copies are made from.
MAX_SPEAKERS = 40
MAX_RECORDINGS = 160
MAX_RECORDINGS_PER_SPEAKER = 8
# Each named condition is applied to this many recordings.
NAMED_RECORDINGS = 80
NAMED_EXCERPT_SECONDS = 6.0
# One random condition is drawn for this many recordings, and is applied to a few speakers.
RECORDINGS_PER_DRAW = 2
MAX_DRAWS = 60
SPEAKERS_PER_DRAW = 4
RECORDINGS_PER_DRAWN_SPEAKER = 4
# The draws cycle through these: a family of conditions, and the range of excerpts in seconds.
DRAW_CYCLE = [
    ("usual", 2, 12),
    ("strange", 2, 12),
    ("usual", 2, 12),
    ("strange", 2, 12),
    (AS_RECORDED, 0.6, 4),
]
MISMATCHED_ROW = "Telephone test, known speech as recorded"
NOT_REPORTED = -1


class _ConditionBatch(NamedTuple):
    """Copies under one condition. `members` are indices into the selected recordings."""

    condition: str
    members: Array
    excerpt_seconds: float
    origin: int


def plan_cohort_copies(
    table: pd.DataFrame, rows: Array, max_count: int, seed: int
) -> tuple[RecordingManifest, Array]:
    """Plan up to `max_count` copies of the table's `rows`, each under a random condition.

    Returns
    -------
    manifest
        The copies.
    source_rows : (n_copies,)
        The row of `table` that each copy is made from.
    """
    source_rows = np.repeat(rows, COPIES_PER_COHORT_UTTERANCE)
    source_ids = table["utterance"].to_numpy()[source_rows]
    copy_ids = np.array(
        [
            f"{source_id} copy {index % COPIES_PER_COHORT_UTTERANCE}"
            for index, source_id in enumerate(source_ids)
        ],
        object,
    )
    # Ranking by source keeps its copies together, since decoding costs as much as degrading.
    ranking = np.argsort(compute_stable_hashes(source_ids, f"copies {seed}"), kind="stable")
    selected = np.sort(ranking[:max_count])
    conditions = [f"usual {number}" for number in compute_stable_hashes(copy_ids[selected], seed)]
    excerpt_seconds = np.full(len(selected), COHORT_EXCERPT_SECONDS)
    source_rows = source_rows[selected]
    manifest = _build_manifest(table, source_rows, copy_ids[selected], conditions, excerpt_seconds)
    return manifest, source_rows


def plan_case_copies(
    table: pd.DataFrame, rows: Array, condition: str, seconds: float
) -> RecordingManifest:
    """Return one copy of each of the table's `rows` under `condition`.

    A copy holds up to `seconds` of speech. If that is infinite, it is the whole recording.
    """
    copy_ids = table["utterance"].to_numpy()[rows]
    conditions = [condition] * len(rows)
    manifest = _build_manifest(table, rows, copy_ids, conditions, np.full(len(rows), seconds))
    return manifest if np.isfinite(seconds) else replace(manifest, position=None)


def plan_calibration_copies(
    table: pd.DataFrame, model_rows: Array, test_rows: Array, labels: TrialLabels, seed: int
) -> tuple[RecordingManifest, Array, SimulatedTrials] | None:
    """Plan copies of some recordings of labelled trials, and trials between those copies.

    Parameters
    ----------
    table
        The utterances.
    model_rows, test_rows : (n_trials,)
        Each trial's enrolment and test row in `table`.
    labels
        The trials' ground truth.
    seed
        Seed of the selection and the random conditions.

    Returns
    -------
    tuple or None
        The copies' manifest, the row of `table` that each is made from, and their trials.
        None if the recordings allow no target or no non-target trial.
    """
    rows, speakers, target_mask = _select_recordings(table, model_rows, test_rows, labels, seed)
    # A non-target pairs the known side of one target with the questioned side of another, so
    # that both classes have the same design, such as wideband against telephone speech.
    nontarget_mask = np.outer(target_mask.any(axis=1), target_mask.any(axis=0))
    nontarget_mask &= _find_nontarget_pairs(table, rows, speakers, labels)
    target_mask |= target_mask.T
    nontarget_mask |= nontarget_mask.T
    if not target_mask.any() or not nontarget_mask.any():
        return None
    batches = _draw_batches(speakers, nontarget_mask, seed)
    members = np.concatenate([batch.members for batch in batches])
    batch_indices = np.repeat(np.arange(len(batches)), [len(batch.members) for batch in batches])
    source_ids = table["utterance"].to_numpy()[rows[members]]
    copy_ids = np.array(
        [f"{source_id} condition {index}" for source_id, index in zip(source_ids, batch_indices)],
        object,
    )
    trials = _build_trials(batches, target_mask | nontarget_mask, copy_ids, speakers[members])

    # The copies of one recording are consecutive in the manifest, so it is decoded once.
    order = np.argsort(members, kind="stable")
    source_rows = rows[members[order]]
    conditions = [batches[index].condition for index in batch_indices[order]]
    excerpt_seconds = np.array([batches[index].excerpt_seconds for index in batch_indices[order]])
    manifest = _build_manifest(table, source_rows, copy_ids[order], conditions, excerpt_seconds)
    return manifest, source_rows, trials


def _build_manifest(
    table: pd.DataFrame, rows: Array, copy_ids: Array, conditions: list[str], excerpt_seconds: Array
) -> RecordingManifest:
    sources = build_recording_manifest(table, rows)
    return replace(
        sources,
        utterance=copy_ids,
        condition=np.array(conditions, object),
        excerpt_seconds=excerpt_seconds,
        position=draw_stable_uniforms(sources.utterance, "stretch"),
    )


def _build_trials(
    batches: list[_ConditionBatch], pair_mask: Array, copy_ids: Array, copy_speakers: Array
) -> SimulatedTrials:
    """Return the trials within each batch, and those of the first batch against the others.

    The first batch holds every recording as recorded, so a recording's index is also that of its
    undegraded copy. `pair_mask` marks the pairs of recordings that may form a trial.
    """
    row_names = [AS_RECORDED, *NAMED_CONDITIONS, MISMATCHED_ROW]
    parts = []

    def add_trials(models: Array, tests: Array, origin: int, report_row: int) -> None:
        parts.append(np.array(np.broadcast_arrays(models, tests, origin, report_row), np.int32))

    offset = 0
    for index, batch in enumerate(batches):
        batch_mask = pair_mask[:, batch.members]
        models, tests = np.nonzero(np.triu(batch_mask[batch.members]))
        report_row = index if batch.origin == NAMED else NOT_REPORTED
        add_trials(offset + models, offset + tests, batch.origin, report_row)
        if index > 0 and batch.origin != UNSEEN:
            models, tests = np.nonzero(batch_mask)
            report_row = len(row_names) - 1 if batch.condition == "Telephone" else NOT_REPORTED
            add_trials(models, offset + tests, MISMATCHED, report_row)
        offset += len(batch.members)
    models, tests, origins, report_rows = np.concatenate(parts, axis=1)
    return SimulatedTrials(
        copy_ids=copy_ids,
        speaker=copy_speakers,
        model=models,
        test=tests,
        origin=origins,
        row=report_rows,
        row_names=row_names,
    )


def _select_recordings(
    table: pd.DataFrame, model_rows: Array, test_rows: Array, labels: TrialLabels, seed: int
) -> tuple[Array, Array, Array]:
    """Return n rows of the table, their speakers, and the (n, n) mask of listed target pairs.

    The mask's first index is the known recording, and its second is the questioned one.
    """
    is_usable = labels.targets & (model_rows != test_rows)
    if not is_usable.any():
        return np.empty(0, int), np.empty(0, int), np.zeros((0, 0), bool)
    edges = np.column_stack([model_rows[is_usable], test_rows[is_usable]])
    edge_speakers = labels.speakers.model[is_usable]
    speakers = np.unique(edge_speakers)
    edges_by_speaker = Ragged.from_labels(edges, edge_speakers)
    selected = np.argsort(compute_stable_hashes(map(str, speakers), seed))[:MAX_SPEAKERS]
    count = min(MAX_RECORDINGS_PER_SPEAKER, MAX_RECORDINGS // len(selected))
    utterance_ids = table["utterance"].to_numpy()
    rows_by_speaker = [
        _select_connected_rows(edges_by_speaker[index], utterance_ids, count, seed)
        for index in selected
    ]
    rows = np.concatenate(rows_by_speaker)
    target_mask = np.zeros((len(rows), len(rows)), bool)
    row_index = pd.Index(rows)
    # A row repeats only if the labels assign it to two speakers. No pair is trusted then.
    if row_index.is_unique:
        first, second = map(row_index.get_indexer, edges[np.isin(edges, rows).all(axis=1)].T)
        target_mask[first, second] = True
    return rows, np.repeat(speakers[selected], list(map(len, rows_by_speaker))), target_mask


def _select_connected_rows(edges: Array, utterance_ids: Array, count: int, seed: int) -> Array:
    """Return up to `count` rows of one speaker, greedily maximising the `edges` between them."""
    rows, endpoints = np.unique(edges, return_inverse=True)
    endpoints = endpoints.reshape(-1, 2)
    tie_breakers = draw_stable_uniforms(utterance_ids[rows], f"linked {seed}")
    edge_counts = np.zeros(len(rows))
    selected = []
    for _ in range(min(count, len(rows))):
        best = int(np.argmax(edge_counts + tie_breakers))
        selected.append(best)
        neighbours = endpoints[:, ::-1][endpoints == best]
        edge_counts += np.bincount(neighbours, minlength=len(rows))
        edge_counts[best] = -np.inf
    return rows[selected]


def _find_nontarget_pairs(
    table: pd.DataFrame, rows: Array, speakers: Array, labels: TrialLabels
) -> Array:
    """Return the (n, n) mask of pairs of `rows` that may form a non-target trial.

    Their speakers meet in a listed non-target trial, or are named and of the same known gender.
    """
    stride = np.int64(labels.speakers.count)
    is_nontarget = labels.bona_fide & ~labels.targets
    listed_pairs = labels.speakers.model[is_nontarget] * stride + labels.speakers.test[is_nontarget]
    is_listed = np.isin(speakers[:, None] * stride + speakers, listed_pairs)
    genders = table["gender"].to_numpy()[rows]
    is_known = (table["speaker"].to_numpy()[rows] != "") & (genders != "")
    is_same_gender = (genders[:, None] == genders) & is_known & is_known[:, None]
    return (is_listed | is_listed.T | is_same_gender) & (speakers[:, None] != speakers)


def _draw_batches(speakers: Array, nontarget_mask: Array, seed: int) -> list[_ConditionBatch]:
    """Return the batches as recorded, under each named condition, and under random conditions."""
    recordings = np.arange(len(speakers))
    batches = [_ConditionBatch(AS_RECORDED, recordings, NAMED_EXCERPT_SECONDS, NAMED)]
    batches += [
        _ConditionBatch(name, recordings[:NAMED_RECORDINGS], NAMED_EXCERPT_SECONDS, NAMED)
        for name in NAMED_CONDITIONS
    ]
    rng = np.random.default_rng(seed)
    for index in range(min(len(speakers) // RECORDINGS_PER_DRAW, MAX_DRAWS)):
        family, min_seconds, max_seconds = DRAW_CYCLE[index % len(DRAW_CYCLE)]
        anchor = rng.integers(len(speakers))
        nontarget_speakers = rng.permutation(np.unique(speakers[nontarget_mask[anchor]]))
        drawn_speakers = [speakers[anchor], *nontarget_speakers][:SPEAKERS_PER_DRAW]
        members = [
            np.flatnonzero(speakers == speaker)[:RECORDINGS_PER_DRAWN_SPEAKER]
            for speaker in drawn_speakers
        ]
        seconds = round(min_seconds * (max_seconds / min_seconds) ** rng.random(), 1)
        condition = family if family == AS_RECORDED else f"{family} {rng.integers(2**62)}"
        origin = UNSEEN if family == "strange" else SEEN
        batches.append(_ConditionBatch(condition, np.concatenate(members), seconds, origin))
    return batches
