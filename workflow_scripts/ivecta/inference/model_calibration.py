"""Calibration of a system's model, which the workflow and `System.calibrate` share."""

from dataclasses import dataclass, replace

import numpy as np

from ivecta.arrays import Array, Ragged
from ivecta.calibration import LogLikelihoodRatios, TrialFeatures
from ivecta.calibration.calibration_trials import LISTED, CalibrationTrials
from ivecta.calibration.fitting import CalibratorFitter
from ivecta.corpus.manifests import SimulatedTrials
from ivecta.corpus.trial_labels import TrialLabels
from ivecta.inference.system_model import (
    EmbeddedTrials,
    EmbeddingsByEmbedder,
    GroupModel,
    SystemModel,
)
from ivecta.metrics import ROC, TrialSpeakers, cllr
from ivecta.quality import get_quality_column
from ivecta.reporting.evaluation_results import (
    CalibrationSummary,
    ConditionMetrics,
    compute_llr_quantiles,
)

NOT_FITTED_MESSAGE = (
    "This system could not be calibrated: its target trials scored no higher than its non-target "
    "trials, too few trials held speech, or the two classes share no pair of recording conditions. "
    "Check their labels and audio."
)


@dataclass(frozen=True)
class ScoredSimulation:
    """Scored trials between degraded copies of recordings.

    Attributes
    ----------
    features : TrialFeatures
    model_speakers, test_speakers : (n_trials,)
        The speaker index of each side.
    origins : (n_trials,)
        Each trial's kind of condition, as `calibration_trials` numbers them.
    condition_indices : (n_trials,)
        Each trial's index in `condition_names`, or -1 if its condition is not reported.
    condition_names : list of str
    """

    features: TrialFeatures
    model_speakers: Array
    test_speakers: Array
    origins: Array
    condition_indices: Array
    condition_names: list[str]

    @classmethod
    def from_embeddings(
        cls,
        group: GroupModel,
        weights: Array,
        manifest: SimulatedTrials,
        embeddings: EmbeddingsByEmbedder,
    ) -> ScoredSimulation:
        """Score the trials of `manifest`, except those with a copy that `embeddings` lacks.

        A copy has no embedding if its degradation left no speech.
        """
        row_by_id = {copy_id: row for row, copy_id in enumerate(embeddings[0].ids)}
        copy_rows = np.array([row_by_id.get(copy_id, -1) for copy_id in manifest.copy_ids])
        valid_mask = (copy_rows[manifest.model] >= 0) & (copy_rows[manifest.test] >= 0)
        model_copies = manifest.model[valid_mask]
        test_copies = manifest.test[valid_mask]
        trials = EmbeddedTrials(
            embeddings=embeddings,
            enrolment_rows=Ragged.singles(np.arange(len(embeddings[0]))),
            model_indices=copy_rows[model_copies],
            test_rows=copy_rows[test_copies],
        )
        scores = group.score_trials(weights, trials)
        return cls(
            features=group.compute_trial_features(trials, scores),
            model_speakers=manifest.speaker[model_copies],
            test_speakers=manifest.speaker[test_copies],
            origins=manifest.origin[valid_mask],
            condition_indices=manifest.row[valid_mask],
            condition_names=manifest.row_names,
        )


def calibrate_model(
    model: SystemModel,
    features: TrialFeatures,
    labels: TrialLabels,
    simulated: list[ScoredSimulation],
    prior: float,
    source: str,
    has_margin: bool = True,
) -> tuple[SystemModel, LogLikelihoodRatios | None]:
    """Fit a calibrator to listed and simulated trials, and cross-validate it by speaker.

    Parameters
    ----------
    model : SystemModel
    features : TrialFeatures
        Of the listed trials.
    labels : TrialLabels
        Of the listed trials, which must all be targets or non-targets.
    simulated : list of ScoredSimulation
        At most one for each group.
    prior : float
        The target prior at which the fit is weighted.
    source : str
        The listed trials' name in reports.
    has_margin : bool
        Whether to allow for a population that is unlike the trials'.

    Returns
    -------
    model : SystemModel
        A copy with the calibrator, or with the reason why none could be fitted.
    llrs : LogLikelihoodRatios or None
        The listed trials' cross-validated ratios, or None if there are too few speakers.
    """
    trials = _join_trials(features, labels, simulated)
    fitter = CalibratorFitter(trials, model.inherent_limits, prior, has_margin)
    model = replace(
        model,
        groups=[replace(group, needs_distances=False) for group in model.groups],
        quality_calibrator=fitter.fit(),
        conservative_calibrator=None,
    )
    if model.calibrator is None:
        return replace(
            model, calibration_summary=None, uncalibrated_reason=NOT_FITTED_MESSAGE
        ), None

    llrs = fitter.cross_validate()
    listed_llrs = None
    listed_row = None
    condition_rows = []
    if llrs is not None:
        listed_llrs = llrs[: len(features)]
        listed_row = _measure_condition("The listed trials", listed_llrs, labels.targets)
        condition_rows = _measure_simulated_conditions(trials, llrs, simulated)
    speech_seconds = get_quality_column(features.quality, "seconds")[
        features.list_recording_indices()
    ]
    summary = CalibrationSummary(
        source,
        speaker_count=len(labels.speakers.find_target_speakers(labels.targets)),
        median_seconds=float(np.median(speech_seconds)),
        original_trials=listed_row,
        conditions=condition_rows,
    )
    return replace(model, calibration_summary=summary), listed_llrs


def _join_trials(
    features: TrialFeatures, labels: TrialLabels, simulated: list[ScoredSimulation]
) -> CalibrationTrials:
    """Return the listed trials, followed by the simulated ones."""
    model_speakers = [labels.speakers.model]
    test_speakers = [labels.speakers.test]
    targets = [labels.targets]
    origins = [np.full(len(features), LISTED)]
    for part in simulated:
        model_speakers.append(part.model_speakers)
        test_speakers.append(part.test_speakers)
        targets.append(part.model_speakers == part.test_speakers)
        origins.append(part.origins)
    return CalibrationTrials(
        TrialFeatures.join([features, *(part.features for part in simulated)]),
        np.concatenate(targets),
        TrialSpeakers.from_indices(np.concatenate(model_speakers), np.concatenate(test_speakers)),
        np.concatenate(origins),
    )


def _measure_simulated_conditions(
    trials: CalibrationTrials, llrs: LogLikelihoodRatios, simulated: list[ScoredSimulation]
) -> list[ConditionMetrics]:
    """Return the metrics of each named condition that has targets and non-targets."""
    if not simulated:
        return []
    condition_indices = np.concatenate([part.condition_indices for part in simulated])
    listed_count = len(trials.targets) - len(condition_indices)
    rows = []
    for condition_index, name in enumerate(simulated[0].condition_names):
        trial_indices = listed_count + np.flatnonzero(condition_indices == condition_index)
        targets = trials.targets[trial_indices]
        if 0 < targets.sum() < len(targets):
            rows.append(_measure_condition(name, llrs[trial_indices], targets))
    return rows


def _measure_condition(name: str, llrs: LogLikelihoodRatios, targets: Array) -> ConditionMetrics:
    return ConditionMetrics(
        name,
        targets=int(targets.sum()),
        nontargets=int((~targets).sum()),
        answered_fraction=float(1 - llrs.withheld.mean()),
        eer=ROC.of(llrs.values, targets).eer(),
        cllr=cllr(llrs.values, targets),
        quantiles=compute_llr_quantiles(llrs.values, targets),
    )
