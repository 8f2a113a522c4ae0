"""The metrics of the tables' systems."""

from collections.abc import Mapping

import numpy as np

from ivecta import storage
from ivecta.arrays import Array
from ivecta.corpus.trial_labels import TrialLabels
from ivecta.jobs.final_scores import FinalScores, ScoreReader
from ivecta.metrics import (
    Calibration,
    Cost,
    TrialSpeakers,
    cross_validated,
    fit_bounded_calibration,
)
from ivecta.planning.records.systems import MeasureSystems
from ivecta.reporting.evaluation import TrialListEvaluator
from ivecta.reporting.evaluation_results import EvaluationResult, EvaluationResults

# Where a list's likelihood ratios come from, in the report's words.
BY_DEVELOPMENT = "the development trials"
BY_CROSS_VALIDATION = "cross-validation over speakers"


def build_measurers(
    reader: ScoreReader,
    labels: TrialLabels,
    seed: int,
    custom_costs: Mapping[str, Cost],
) -> list[tuple[Array, TrialListEvaluator]]:
    """Return, for each labelled list, the indices of its selected trials and their measurer."""
    measurers = []
    for span in reader.order.lists:
        if labels.bona_fide[span.rows].any():
            trials = reader.get_selected_trials(span)
            measurers.append((trials, TrialListEvaluator(span, labels[trials], seed, custom_costs)))
    return measurers


def compute_metrics(job: MeasureSystems) -> EvaluationResults:
    """Return the metrics of each system on each labelled list."""
    reader = ScoreReader(job)
    labels = storage.read(job.labels, TrialLabels)
    measurers = build_measurers(reader, labels, job.seed, job.custom_costs)
    results = []
    for system, subsystems in job.systems.items():
        final = reader.compute_scores(subsystems)
        is_uncalibrated = any(subsystem.is_uncalibrated for subsystem in subsystems)
        llrs = None if is_uncalibrated else calibrate_lists(reader, labels, final, job.prior)
        results += measure_lists(system, measurers, final.scores, llrs)
    return EvaluationResults(results)


def measure_lists(
    system: str,
    measurers: list[tuple[Array, TrialListEvaluator]],
    scores: Array,
    llrs: Array | None,
    withheld_mask: Array | None = None,
) -> list[EvaluationResult]:
    """Return a system's metrics on each labelled list for which it has scores.

    The arrays have shape (n_trials,). A list with NaN in `scores` is omitted, and one with NaN in
    `llrs` has no ratios.
    """
    has_development = any(measurer.span.development for _, measurer in measurers)
    results = []
    for trials, measurer in measurers:
        if np.isnan(scores[trials]).any():
            continue
        has_llrs = llrs is not None and not np.isnan(llrs[trials]).any()
        by_development = has_development and not measurer.span.development
        result = measurer.evaluate(
            system,
            scores[trials],
            llrs[trials] if llrs is not None and has_llrs else None,
            BY_DEVELOPMENT if by_development else BY_CROSS_VALIDATION,
            None if withheld_mask is None else withheld_mask[trials],
        )
        results.append(result)
    return results


def calibrate_lists(
    reader: ScoreReader, labels: TrialLabels, final: FinalScores, prior: float
) -> Array:
    """Return natural-log ratios, shape (n_trials,), which are NaN where there are none.

    The development trials calibrate the other lists. Their own ratios, and those of every labelled
    list if there are no such trials, are cross-validated over speakers.
    """
    voices = reader.voices
    llrs = np.full(len(final.scores), np.nan)
    calibrate = None
    for span in reversed(reader.order.lists):  # The development trials come last.
        trials = reader.get_selected_trials(span)
        voice_trials = voices.get_indices(trials)
        scores = final.voice_scores[voice_trials]
        if calibrate is not None:
            llrs[trials] = voices.average_llr_values(calibrate(scores), trials)
            continue
        bona_fide_trials = trials[labels.bona_fide[trials]]
        if not len(bona_fide_trials):
            continue
        is_bona_fide = voices.repeat_values(labels.bona_fide)[voice_trials]
        voice_labels = voices.label_voices(labels, final.voice_scores, bona_fide_trials)
        speakers = TrialSpeakers.from_indices(
            voice_labels.speakers.model, voice_labels.speakers.test
        )
        training = (scores[is_bona_fide], voice_labels.targets, speakers, prior)
        held_out_llrs = cross_validated(*training)
        if held_out_llrs is not None:
            voice_llrs = np.zeros(len(scores))
            voice_llrs[is_bona_fide] = held_out_llrs
            llrs[trials] = voices.average_llr_values(voice_llrs, trials)
        if span.development:
            # A warm start reaches the same optimum without importing scikit-learn.
            calibrate = fit_bounded_calibration(*training, Calibration(np.zeros(1), 0.0))
    return llrs
