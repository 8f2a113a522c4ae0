"""A system's final scores: its subsystems' raw scores, normalised and fused."""

from dataclasses import dataclass

import numpy as np

from ivecta import storage
from ivecta.arrays import Array
from ivecta.calibration.fusion import fit_fusion_weights, select_fusion_weights
from ivecta.corpus.trial_labels import ListSpan
from ivecta.errors import InputError
from ivecta.jobs.voice_trials import VoiceTrials
from ivecta.metrics import require_both_classes
from ivecta.planning.manifests import TrialOrder
from ivecta.planning.records.systems import ScoringJob, SubsystemScores
from ivecta.scoring import normalise
from ivecta.scoring.backend import fuse_scores
from ivecta.scoring.norms import join_moments


@dataclass(frozen=True)
class FinalScores:
    """A system's scores, which are NaN for a skipped trial and for a list that it lacks.

    Attributes
    ----------
    scores : (n_trials,)
        The highest of each trial's `voice_scores`.
    voice_scores : (n_voice_trials,)
    weights : (n_subsystems,)
        The fusion weights.
    """

    scores: Array
    voice_scores: Array
    weights: Array


class ScoreReader:
    """Computes final scores from the files of a job.

    Attributes
    ----------
    order
        All trials.
    voices
        The same trials, repeated for each voice of a diarised test.
    is_selected : (n_trials,)
        False for a trial with skipped audio.
    """

    def __init__(self, job: ScoringJob) -> None:
        self._job = job
        self.order = storage.read(job.order, TrialOrder)
        self.voices = VoiceTrials(self.order, job.voices)
        if job.selection is None:
            self.is_selected = np.ones(len(self.order.model), bool)
        else:
            self.is_selected = storage.load(job.selection, "is_selected")["is_selected"]

    def get_selected_trials(self, span: ListSpan) -> Array:
        """Return the indices, among all trials, of one list's selected trials."""
        return span.start + np.flatnonzero(self.is_selected[span.rows])

    def compute_scores(self, subsystems: list[SubsystemScores]) -> FinalScores:
        """Return a system's scores. Weights are fitted to development trials, if there are any."""
        weights = self._find_weights(subsystems)
        weights = weights / np.abs(weights).sum()
        used = np.flatnonzero(weights)
        is_scored = self.is_selected.copy()
        last_list = self.order.lists[-1]
        if last_list.development and any(item.is_uncalibrated for item in subsystems):
            is_scored[last_list.rows] = False
        trials = self.voices.get_indices(np.flatnonzero(is_scored))
        scores = np.full(len(self.voices.order.model), np.nan)
        scores[trials] = fuse_scores(
            weights[used], (self._load_normalised(subsystems[index], trials) for index in used)
        )
        return FinalScores(self.voices.select_best_scores(scores), scores, weights)

    def _find_weights(self, subsystems: list[SubsystemScores]) -> Array:
        initial_weights = np.array([subsystem.weight for subsystem in subsystems])
        if len(subsystems) == 1 or self._job.development_labels is None:
            return initial_weights
        span = self.order.lists[-1]
        trials = self.get_selected_trials(span)
        targets = storage.load(self._job.development_labels)["targets"][trials - span.start]
        require_both_classes(targets, "data.dev_trials, less skipped audio")
        voice_trials = self.voices.get_indices(trials)
        scores = np.column_stack([self._load_normalised(item, voice_trials) for item in subsystems])
        scores = scores[self.voices.find_best_voices(scores @ initial_weights, trials)]
        fit_weights = select_fusion_weights if self._job.select_subsystems else fit_fusion_weights
        return fit_weights(scores, targets, self._job.prior)

    def _load_normalised(self, subsystem: SubsystemScores, trials: Array) -> Array:
        """Return the normalised scores of these voice trials."""
        if subsystem.is_precomputed:
            scores = storage.load(subsystem.scores[0], "scores")["scores"]
            return self.voices.repeat_values(scores)[trials]
        order = self.voices.order
        scores = np.concatenate([storage.load(path)["scores"] for path in subsystem.scores])
        scores = scores[order.score_index[trials]]
        if subsystem.moments:
            groups = [storage.load(path) for path in subsystem.moments]
            scores = normalise(
                subsystem.norm,
                scores,
                join_moments([group["models"] for group in groups]),
                join_moments([group["tests"] for group in groups]),
                order.model[trials],
                order.test[trials],
            )
        invalid_count = int((~np.isfinite(scores)).sum())
        if invalid_count:
            raise InputError(
                f"{invalid_count:,} scores are NaN or infinite. If an earlier run skipped audio, "
                "set data.on_bad_audio: skip again, or fix the audio. Otherwise check the scorers' "
                "settings."
            )
        return scores
