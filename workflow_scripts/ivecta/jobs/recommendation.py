"""The jobs of rules/recommendation.smk."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ivecta import storage
from ivecta.arrays import Array
from ivecta.calibration import LogLikelihoodRatios
from ivecta.corpus.trial_labels import TrialLabels
from ivecta.jobs.final_scores import ScoreReader
from ivecta.jobs.measurement import build_measurers, calibrate_lists, measure_lists
from ivecta.jobs.system_files import TrialResults
from ivecta.metrics import ROC
from ivecta.planning.records.recommendation import CalibrateScores, SelectSweepPoint
from ivecta.reporting.evaluation_results import RECOMMENDED, ExportedSystemResults, SweepChoice

UNCALIBRATED_REASON = "Its list has too few labelled speakers to calibrate on. Add dev_trials."


def calibrate_scores(job: CalibrateScores, output: Path) -> None:
    """Write the fusion weights and metrics of a system, and each trial's score and ratio."""
    reader = ScoreReader(job)
    final = reader.compute_scores(job.subsystems)
    results = []
    ratios = None
    if job.labels is not None:
        labels = storage.read(job.labels, TrialLabels)
        measurers = build_measurers(reader, labels, job.seed, job.custom_costs)
        llrs = None
        if not any(subsystem.is_uncalibrated for subsystem in job.subsystems):
            llrs = calibrate_lists(reader, labels, final, job.prior)
            ratios = LogLikelihoodRatios(llrs.copy(), np.zeros(len(llrs), np.uint8), [""])
            ratios.withhold(np.flatnonzero(np.isnan(llrs)), UNCALIBRATED_REASON)
        results = measure_lists(RECOMMENDED, measurers, final.scores, llrs)
    outcome = ExportedSystemResults(results, final.weights, None, None, None)
    trials = TrialResults(final.scores, ratios)
    storage.save(output, storage.get_stored_fields(outcome) | vars(trials))


def select_sweep_point(job: SelectSweepPoint, output: Path) -> None:
    """Write a copy of the candidate with the lowest development EER. The first wins a tie.

    It is measured again with the config's own trials, groups and bootstrap samples, so that its
    differences from the tables' other rows are paired.
    """
    reader = ScoreReader(job)
    labels = storage.read(job.labels, TrialLabels)
    eers = [
        _compute_development_eer(reader, labels, storage.load(item.calibrated, "scores")["scores"])
        for item in job.candidates
    ]
    index = int(np.argmin(eers))
    candidate = job.candidates[index]
    outcome = storage.read(candidate.calibrated, ExportedSystemResults)
    trials = storage.read(candidate.calibrated, TrialResults)
    assert trials.llrs is not None
    scores = np.where(reader.is_selected, trials.scores, np.nan)

    llrs = trials.llrs.values.copy()
    spans = {(span.name, span.development): span for span in reader.order.lists}
    for result in outcome.results:
        if result.calibration is None:
            llrs[spans[result.trials, result.development].rows] = np.nan
    measurers = build_measurers(reader, labels, job.seed, job.custom_costs)
    choice = SweepChoice(
        index=index,
        swept_values=candidate.swept_values,
        subsystem_names=candidate.subsystem_names,
        candidate_count=int(np.isfinite(eers).sum()),
        incomplete_count=int(np.isinf(eers).sum()),
    )
    results = measure_lists(RECOMMENDED, measurers, scores, llrs, trials.llrs.withheld)
    outcome = replace(outcome, results=results, sweep_choice=choice)
    content = storage.load(candidate.calibrated) | storage.get_stored_fields(outcome)
    storage.save(output, content | {"scores": scores})


def _compute_development_eer(reader: ScoreReader, labels: TrialLabels, scores: Array) -> float:
    """Return the EER as a fraction, or infinity if a trial that the config scores was skipped."""
    if np.isnan(scores[reader.is_selected]).any():
        return np.inf
    trials = reader.get_selected_trials(reader.order.lists[-1])
    return ROC.of(scores[trials], labels.targets[trials]).eer()
