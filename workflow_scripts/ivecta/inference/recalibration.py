"""Calibration of a trained system on the user's own labelled trials."""

from dataclasses import replace
from pathlib import Path

from ivecta.corpus.degraded_copies import plan_calibration_copies
from ivecta.corpus.trial_labels import TrialLabels
from ivecta.errors import InputError
from ivecta.inference.case_conditions import ConditionOptions, read_case_conditions
from ivecta.inference.degraded_embeddings import embed_degraded_copies
from ivecta.inference.model_calibration import ScoredSimulation, calibrate_model
from ivecta.inference.recordings import PathArgument, ProgressCallback
from ivecta.inference.reference_population import replace_cohorts
from ivecta.inference.system_model import SystemModel
from ivecta.inference.trial_lists import (
    EmbeddedTrialList,
    ResolvedTrialList,
    embed_trial_list,
    read_trial_list,
)
from ivecta.inference.used_recordings import RecordingSignatures
from ivecta.metrics import require_both_classes

MIN_SPEAKERS = 10
TARGET_PRIOR = 0.5


class CalibrationOptions(ConditionOptions, total=False):
    """The keyword options of `System.calibrate`, which describes them."""

    degraded_copies: bool
    population_margin: bool


def recalibrate_model(
    model: SystemModel,
    trials_path: PathArgument,
    audio: PathArgument,
    reference: PathArgument | None,
    options: CalibrationOptions,
) -> SystemModel:
    """Return a copy of `model` with a new calibrator, as `System.calibrate` describes."""
    conditions = read_case_conditions(options)
    uses_copies = options.get("degraded_copies", False)
    if conditions.changes_audio and uses_copies:
        raise InputError(
            "A codec or a duration fits the conditions of one case, whereas --degraded-copies fits "
            "many. Leave one of them out."
        )
    progress = options.get("progress")
    trial_list = read_trial_list(trials_path, audio, options, require_labels=True)
    all_labels = trial_list.build_labels()
    _check_trial_counts(all_labels, str(trials_path))
    if reference:
        model = replace_cohorts(model, reference, trial_list.table, conditions, options)

    embedded = embed_trial_list(model, trial_list, options, mixed_recordings="skip")
    features, trial_indices = conditions.compute_features(model, trial_list, embedded, progress)
    bona_fide = all_labels.bona_fide[trial_indices]
    features = features[bona_fide]
    labels = all_labels[trial_indices[bona_fide]]
    _check_trial_counts(labels, f"{trials_path}, less skipped audio")

    simulated = []
    if uses_copies:
        simulated = _simulate_trials(model, trial_list, embedded, all_labels, progress)
    source = f"trials of {Path(trials_path).name}"
    if conditions.changes_audio:
        source += f" ({conditions.describe()})"
    has_margin = options.get("population_margin", True)
    model, _ = calibrate_model(model, features, labels, simulated, TARGET_PRIOR, source, has_margin)
    if model.calibrator is None:
        raise InputError(f"{trials_path}: {model.uncalibrated_reason}")
    # The fit ignores a trial whose ratio is withheld, such as one of noise or of a repeated file.
    fitted_labels = labels[~model.compute_llrs(features).withheld]
    _check_trial_counts(fitted_labels, f"{trials_path}, less trials whose ratios are withheld")
    signatures = RecordingSignatures.merge([part.signatures for part in embedded.groups])
    return replace(model, used_recordings=model.used_recordings.with_calibration(signatures))


def _check_trial_counts(labels: TrialLabels, location: str) -> None:
    """Raise an error unless the trials have both classes, and targets of enough speakers."""
    speaker_count = len(labels.speakers.find_target_speakers(labels.targets))
    if speaker_count < MIN_SPEAKERS:
        raise InputError(
            f"{location}: {speaker_count} speakers have target trials, too few to calibrate on. "
            f"{MIN_SPEAKERS} will do, and 40 or more allow far stronger ratios. Add speakers with "
            "usable recordings."
        )
    require_both_classes(labels.targets[labels.bona_fide], location)


def _simulate_trials(
    model: SystemModel,
    trial_list: ResolvedTrialList,
    embedded: EmbeddedTrialList,
    all_labels: TrialLabels,
    progress: ProgressCallback | None,
) -> list[ScoredSimulation]:
    """Return, for each group, scored trials between degraded copies of its recordings."""
    simulated = []
    for part in embedded.groups:
        model_rows, test_rows = trial_list.get_table_rows(part.trial_indices)
        labels = all_labels[part.trial_indices]
        simulation = plan_calibration_copies(trial_list.table, model_rows, test_rows, labels, 0)
        if simulation:
            audio_manifest, _, trial_manifest = simulation
            group = model.groups[part.group_index]
            embeddings = embed_degraded_copies(group, audio_manifest, progress)
            simulated.append(
                ScoredSimulation.from_embeddings(group, model.weights, trial_manifest, embeddings)
            )
    return simulated
