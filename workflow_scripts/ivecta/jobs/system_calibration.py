"""Calibrating a system on the workflow's trials, and measuring it as it will be exported."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ivecta import storage
from ivecta.arrays import Array
from ivecta.calibration import LogLikelihoodRatios
from ivecta.corpus.manifests import SimulatedTrials
from ivecta.corpus.trial_labels import TrialLabels
from ivecta.inference.model_calibration import ScoredSimulation, calibrate_model
from ivecta.inference.system_model import (
    EmbeddedTrials,
    GroupModel,
    ScoredTrials,
    SystemModel,
    assemble_trial_features,
)
from ivecta.jobs.final_scores import ScoreReader
from ivecta.jobs.measurement import BY_CROSS_VALIDATION, BY_DEVELOPMENT, build_measurers
from ivecta.jobs.system_assembly import load_group, select_subsystems
from ivecta.jobs.system_files import TrialResults
from ivecta.jobs.used_recordings import collect_used_recordings
from ivecta.jobs.vector_loading import load_embeddings
from ivecta.jobs.voice_files import load_voice_embeddings
from ivecta.planning.records.systems import CalibrateSystem, GroupSource
from ivecta.reporting.evaluation_results import RECOMMENDED, ExportedSystemResults

TOO_FEW_SPEAKERS = "There are too few speakers to calibrate this trial without its own."


def build_calibrated_system(
    job: CalibrateSystem,
) -> tuple[SystemModel, ExportedSystemResults, TrialResults]:
    """Return the system, its metrics, and each trial's score and ratio."""
    reader = ScoreReader(job)
    final = reader.compute_scores(job.subsystems)
    # With `best_on_dev`, most candidates have no weight.
    used = np.flatnonzero(final.weights)
    sources = [select_subsystems(source, used) for source in job.groups]
    norms = [job.subsystems[index].norm for index in used]
    groups = [load_group(source, norms, job.top) for source in sources]
    model = SystemModel.from_groups(groups, job.split_by, final.weights[used], 0.0)
    if job.labels is None:
        used_recordings = collect_used_recordings(sources, reader.order, np.zeros(0, int), False)
        return (
            replace(model, used_recordings=used_recordings),
            ExportedSystemResults([], final.weights, None, None, None),
            TrialResults(final.scores, None),
        )

    labels = storage.read(job.labels, TrialLabels)
    measurers = build_measurers(reader, labels, job.seed, job.custom_costs)
    # The calibrator is of single voices, so a trial with a diarised test counts once for each.
    voices = reader.voices
    scored_trials = _iter_scored_trials(reader, final.voice_scores, sources, groups)
    features = assemble_trial_features(scored_trials)
    simulated = [
        _score_copies(source.simulated, source, group, model.weights)
        for source, group in zip(sources, groups)
        if source.simulated
    ]
    last_list = reader.order.lists[-1]
    training = np.flatnonzero(labels.bona_fide & reader.is_selected)
    if last_list.development:
        training = training[training >= last_list.start]
    training_labels = voices.label_voices(labels, final.voice_scores, training)
    voice_training = voices.get_indices(training)
    description = "development trials" if last_list.development else "evaluation trials"
    model, held_out = calibrate_model(
        model, features[voice_training], training_labels, simulated, job.prior, description
    )
    is_fused = last_list.development and len(job.subsystems) > 1
    used_recordings = collect_used_recordings(sources, reader.order, training, is_fused)
    model = replace(model, used_recordings=used_recordings)
    llrs = model.compute_llrs(features)
    is_calibrated = model.calibrator is not None
    if is_calibrated:
        _replace_training_llrs(llrs, voice_training, held_out)
    llrs = voices.average_llrs(llrs)

    metrics = []
    for trials, measurer in measurers:
        by_development = last_list.development and not measurer.span.development
        has_llrs = held_out is not None or (by_development and is_calibrated)
        result = measurer.evaluate(
            RECOMMENDED,
            final.scores[trials],
            llrs.values[trials] if has_llrs else None,
            BY_DEVELOPMENT if by_development else BY_CROSS_VALIDATION,
            llrs.withheld[trials],
        )
        metrics.append(result)
    bounds = model.calibrator.bounds if model.calibrator else None
    reason = None if is_calibrated else model.uncalibrated_reason
    outcome = ExportedSystemResults(
        metrics, final.weights, model.calibration_summary, bounds, reason
    )
    return model, outcome, TrialResults(final.scores, llrs)


def _replace_training_llrs(
    llrs: LogLikelihoodRatios, training: Array, held_out: LogLikelihoodRatios | None
) -> None:
    """Ensure that no trial's ratio comes from a calibration that was fitted to its label."""
    if held_out is not None:
        llrs.assign(training, held_out)
        return
    llrs.values[training] = 0
    llrs.reason_indices[training] = len(llrs.reasons)
    llrs.reasons.append(TOO_FEW_SPEAKERS)


def _iter_scored_trials(
    reader: ScoreReader, scores: Array, sources: list[GroupSource], groups: list[GroupModel]
) -> Iterator[ScoredTrials]:
    """Yield each group's voice trials. A skipped one is included, with meaningless features."""
    order = reader.voices.order
    is_selected = reader.voices.repeat_values(reader.is_selected)
    all_ids = np.concatenate([order.enrolment.values, order.tests])
    ids, rows = np.unique(all_ids, return_inverse=True)
    enrolment_rows, test_rows = np.split(rows, [len(order.enrolment.values)])
    trial_groups = order.group[order.model]
    for group_index, (source, group) in enumerate(zip(sources, groups)):
        trials = np.flatnonzero(trial_groups == group_index)
        embedded = EmbeddedTrials(
            [
                load_voice_embeddings(item.vectors, item.voices, item.embedding_index, ids)[0]
                for item in source.embeddings
            ],
            enrolment_rows=order.enrolment.with_values(enrolment_rows),
            model_indices=order.model[trials],
            test_rows=test_rows[order.test[trials]],
        )
        group_scores = np.where(is_selected[trials], scores[trials], 0)
        yield ScoredTrials(group, embedded, scores=group_scores, trial_indices=trials)


def _score_copies(
    manifest: Path, source: GroupSource, group: GroupModel, weights: Array
) -> ScoredSimulation:
    trials = storage.read(manifest, SimulatedTrials)
    loaded = [
        load_embeddings(embedding.vectors, trials.copy_ids) for embedding in source.embeddings
    ]
    is_present = np.logical_and.reduce([mask for _, mask in loaded])
    return ScoredSimulation.from_embeddings(
        group, weights, trials, [vectors[is_present] for vectors, _ in loaded]
    )
