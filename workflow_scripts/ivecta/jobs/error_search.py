"""The recommended system's errors, and the recordings whose speaker labels look wrong."""

from pathlib import Path

import numpy as np

from ivecta import storage
from ivecta.arrays import Array, iter_blocks, unit_length
from ivecta.calibration import PldaDistance
from ivecta.corpus.trial_labels import TrialLabels
from ivecta.jobs.system_files import TrialResults, load_system_model
from ivecta.jobs.vector_loading import load_embeddings
from ivecta.planning.manifests import TrialOrder
from ivecta.planning.records.systems import AnalyseErrors
from ivecta.reporting.error_analysis import (
    ErrorAnalysis,
    ListErrors,
    SuspectLabel,
    analyse_trial_list,
    find_suspect_labels,
    rank_suspect_labels,
)
from ivecta.reporting.evaluation_results import ExportedSystemResults
from ivecta.reporting.records import UtteranceDetails
from ivecta.scoring.backend import ROWS_PER_BLOCK

# With more utterances than this, only those of the trials are searched for wrong labels.
MAX_SEARCHED_UTTERANCES = 200_000


def find_errors(job: AnalyseErrors) -> ErrorAnalysis:
    """Return the errors of each evaluation list, and the suspect speaker labels."""
    details = storage.read(job.details, UtteranceDetails)
    return ErrorAnalysis(
        _analyse_lists(job, details), rank_suspect_labels(_find_suspect_labels(job, details))
    )


def _analyse_lists(job: AnalyseErrors, details: UtteranceDetails) -> list[ListErrors]:
    order = storage.read(job.order, TrialOrder)
    labels = storage.read(job.labels, TrialLabels)
    results = storage.read(job.calibrated, TrialResults)
    row_of_id = {utterance: row for row, utterance in enumerate(details.utterance)}
    first_enrolment_ids = order.enrolment.values[order.enrolment.offsets[:-1]]
    model_rows = np.array([row_of_id[utterance] for utterance in first_enrolment_ids])
    test_rows = np.array([row_of_id[utterance] for utterance in order.tests])
    llrs = np.full(len(results.scores), np.nan)
    if results.llrs:
        llrs = np.where(results.llrs.withheld, np.nan, results.llrs.values)

    is_usable = labels.bona_fide & ~np.isnan(results.scores)
    lists = []
    for span in order.lists:
        trials = span.start + np.flatnonzero(is_usable[span.rows])
        if span.development or not len(trials):
            continue
        sides = model_rows[order.model[trials]], test_rows[order.test[trials]]
        scores = results.scores[trials]
        lists.append(
            analyse_trial_list(span.name, scores, llrs[trials], labels[trials], sides, details)
        )
    return lists


def _find_suspect_labels(job: AnalyseErrors, details: UtteranceDetails) -> list[SuspectLabel]:
    is_searched = details.speaker != ""
    if len(details.utterance) > MAX_SEARCHED_UTTERANCES:
        is_searched &= ~details.training
    rows = np.flatnonzero(is_searched)
    choice = storage.read(job.calibrated, ExportedSystemResults).sweep_choice
    vectors_by_group = job.vectors_by_candidate[choice.index if choice else 0]
    if not (len(rows) and vectors_by_group):
        return []
    suspect_labels = []
    for group, vectors in zip(load_system_model(job.calibrated).groups, vectors_by_group):
        parts = [
            _project_on_speaker_axes(vectors[embedder.name], details.utterance[rows], distance)
            for embedder, distance in zip(group.embedders, group.distances)
        ]
        matrices, masks = zip(*parts)
        is_present = np.logical_and.reduce(masks)
        if is_present.any():
            # These conditions avoid copies of a large matrix.
            embeddings = np.hstack(matrices) if len(matrices) > 1 else matrices[0]
            embeddings = embeddings if is_present.all() else embeddings[is_present]
            suspect_labels += find_suspect_labels(embeddings, rows[is_present], details)
    return suspect_labels


def _project_on_speaker_axes(
    paths: list[Path], ids: Array, distance: PldaDistance
) -> tuple[Array, Array]:
    """Return centred unit-length projections (n_ids, dim), and a mask of the ids that have one."""
    embeddings, is_present = load_embeddings(paths, ids)
    vectors = embeddings.vectors.astype(np.float32, copy=False)
    mean = vectors.mean(axis=0, dtype=float, where=is_present[:, None]).astype(np.float32)
    axes = (distance.axes * np.sqrt(distance.between_speaker_fractions)).astype(np.float32)
    projected = np.empty((len(vectors), axes.shape[1]), np.float32)
    for rows in iter_blocks(len(vectors), ROWS_PER_BLOCK):
        projected[rows] = unit_length((vectors[rows] - mean) @ axes)
    return projected, is_present
