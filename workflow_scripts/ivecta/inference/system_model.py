"""The trained models in a system file, and the scoring of embedded trials with them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ivecta import storage
from ivecta.arrays import Array, Ragged
from ivecta.calibration import (
    Calibrator,
    LogLikelihoodRatios,
    PldaDistance,
    QualityCalibrator,
    RecordingLimits,
    TrialFeatures,
)
from ivecta.embedders import Embedder
from ivecta.embeddings import Embeddings
from ivecta.inference.migrations.conservative_calibrator import ConservativeCalibrator
from ivecta.inference.migrations.distances import compute_trial_distances
from ivecta.inference.used_recordings import UsedRecordings
from ivecta.reporting.evaluation_results import CalibrationSummary
from ivecta.scoring.backend import EnrolledModels, Subsystem, fuse_scores
from ivecta.utils.stored_names import stored_as

# The same recordings, embedded by each of a group's embedders in turn.
EmbeddingsByEmbedder = list[Embeddings]
DIGEST_BYTES = 16
UNCALIBRATED_MESSAGE = (
    "This system is uncalibrated, so it has only a score. For ratios, give `ivecta calibrate` "
    "labelled trials like the case at hand."
)


@dataclass(frozen=True)
class EmbeddedTrials:
    """Trials between embedded recordings.

    Attributes
    ----------
    embeddings : list of Embeddings
        The recordings, once for each of a group's embedders.
    enrolment_rows : Ragged
        Each model's rows in `embeddings`.
    model_indices : (n_trials,)
        Each trial's index in `enrolment_rows`.
    test_rows : (n_trials,)
        Each trial's test recording, as a row of `embeddings`.
    """

    embeddings: EmbeddingsByEmbedder
    enrolment_rows: Ragged
    model_indices: Array
    test_rows: Array

    def select(self, trial_indices: Array) -> EmbeddedTrials:
        """Return some of the trials, over the same recordings and models."""
        return replace(
            self,
            model_indices=self.model_indices[trial_indices],
            test_rows=self.test_rows[trial_indices],
        )


@dataclass(frozen=True)
class NamedEmbedder:
    """An embedder, its name in the config, and the distance that calibration measures it by.

    `network_name` is a network's file name, preset or hub address, for case records.
    """

    name: str
    embedder: Embedder
    distance: PldaDistance | None = field(default=None, metadata=stored_as("yardstick"))
    network_name: str = ""


@dataclass(frozen=True)
class GroupModel:
    """The models for one value of `split_by`. Without it, a system has one group, named "".

    `needs_distances` is set while the system has the calibrator of format version 2.
    """

    name: str
    embedders: list[NamedEmbedder]
    subsystems: list[Subsystem] = field(metadata=stored_as("members"))
    needs_distances: bool = False

    @cached_property
    def distances(self) -> list[PldaDistance]:
        """The distance of each embedder: its own, or else the Euclidean one."""
        return [
            named.distance or PldaDistance.make_euclidean(named.embedder.dim)
            for named in self.embedders
        ]

    def compute_log_lengths(self, vectors: list[Array]) -> Array:
        """Return the vectors' log lengths, shape (n_recordings, n_embedders)."""
        columns = [
            distance.compute_log_lengths(matrix)
            for distance, matrix in zip(self.distances, vectors)
        ]
        return np.column_stack(columns)

    def select_embeddings(
        self, subsystem: Subsystem, embeddings: EmbeddingsByEmbedder
    ) -> Embeddings:
        """Return the element of `embeddings` that `subsystem` scores."""
        names = [named.name for named in self.embedders]
        return embeddings[names.index(subsystem.embedding)]

    def enrol_models(
        self, embeddings: EmbeddingsByEmbedder, enrolment_rows: Ragged
    ) -> list[EnrolledModels]:
        """Return, for each subsystem, a model for each group of `enrolment_rows`."""
        return [
            subsystem.enrol(self.select_embeddings(subsystem, embeddings), enrolment_rows)
            for subsystem in self.subsystems
        ]

    def score_trials(
        self, weights: Array, trials: EmbeddedTrials, enrolled: list[EnrolledModels] | None = None
    ) -> Array:
        """Score trials with every subsystem, then normalise and fuse the scores.

        Parameters
        ----------
        weights : (n_subsystems,)
            The fusion weights.
        trials : EmbeddedTrials
        enrolled : list of EnrolledModels, optional
            The result of `enrol_models` for these trials, if it is already known.

        Returns
        -------
        (n_trials,)
        """
        if not len(trials.test_rows):
            return np.zeros(0)
        if enrolled is None:
            enrolled = self.enrol_models(trials.embeddings, trials.enrolment_rows)
        test_rows, test_indices = np.unique(trials.test_rows, return_inverse=True)
        subsystem_scores = []
        for subsystem, models in zip(self.subsystems, enrolled):
            tests = self.select_embeddings(subsystem, trials.embeddings)[test_rows]
            scores = subsystem.score_trials(models, tests, trials.model_indices, test_indices)
            subsystem_scores.append(scores)
        return fuse_scores(weights, subsystem_scores)

    def compute_trial_features(self, trials: EmbeddedTrials, scores: Array) -> TrialFeatures:
        """Return the calibrator's inputs for `trials`, whose fused scores are `scores`."""
        spaces = list(zip(self.distances, trials.embeddings))
        features = TrialFeatures.from_scores(
            scores, spaces, trials.enrolment_rows, trials.model_indices, trials.test_rows
        )
        if self.needs_distances:
            return replace(features, distances=compute_trial_distances(spaces, features))
        return features


@dataclass(frozen=True)
class ScoredTrials:
    """One group's part of a trial list. `trial_indices` gives each trial's index in the list."""

    group: GroupModel
    trials: EmbeddedTrials
    scores: Array
    trial_indices: Array


def assemble_trial_features(parts: Iterable[ScoredTrials]) -> TrialFeatures:
    """Return the calibrator's inputs for the trials of all groups, in order of trial index.

    If `parts` is a generator, the groups' embeddings need not all be in memory at once.
    """
    features = []
    trial_indices = []
    for part in parts:
        features.append(part.group.compute_trial_features(part.trials, part.scores))
        trial_indices.append(part.trial_indices)
    all_indices = np.concatenate(trial_indices)
    if len(features) == 1 and (np.diff(all_indices) > 0).all():
        return features[0]  # Joining and sorting would copy millions of trials twice.
    return TrialFeatures.join(features)[np.argsort(all_indices)]


@dataclass(frozen=True)
class SystemModel:
    """Everything that a system file holds.

    Attributes
    ----------
    identity : str
        A digest of the embedders. A gallery's vectors are valid in every system that shares it.
    scoring_identity : str
        A digest of the subsystems. A gallery's cached models are valid only if this matches too.
    split_by : str or None
        The column whose values name the groups.
    groups : list of GroupModel
    weights : (n_subsystems,)
        The fusion weights, which all groups share.
    threshold : float
        The natural-log likelihood ratio from which a trial is accepted.
    quality_calibrator : QualityCalibrator or None
    conservative_calibrator : ConservativeCalibrator or None
        At most one of the two is set. The second is that of format versions 1 and 2.
    calibration_summary : CalibrationSummary or None
        The trials that the calibrator was fitted on, and its cross-validated metrics.
    uncalibrated_reason : str
        The message for users if `calibrator` is None.
    used_recordings : UsedRecordings
        Signatures of the recordings that the system was fitted to.
    """

    identity: str
    scoring_identity: str = field(metadata=stored_as("scoring"))
    split_by: str | None
    groups: list[GroupModel]
    weights: Array
    threshold: float
    quality_calibrator: QualityCalibrator | None = None
    conservative_calibrator: ConservativeCalibrator | None = field(
        default=None, metadata=stored_as("judge")
    )
    calibration_summary: CalibrationSummary | None = field(
        default=None, metadata=stored_as("basis")
    )
    uncalibrated_reason: str = field(
        default=UNCALIBRATED_MESSAGE, metadata=stored_as("why_uncalibrated")
    )
    used_recordings: UsedRecordings = field(default_factory=UsedRecordings)

    @classmethod
    def from_groups(
        cls, groups: list[GroupModel], split_by: str | None, weights: Array, threshold: float
    ) -> SystemModel:
        """Return an uncalibrated model, with both identities computed from `groups`."""
        embedders = [
            [group.name, *(named.embedder.get_identity_tree() for named in group.embedders)]
            for group in groups
        ]
        return cls(
            identity=storage.compute_digest(embedders, DIGEST_BYTES),
            scoring_identity=_digest_subsystems(groups),
            split_by=split_by,
            groups=groups,
            weights=weights,
            threshold=threshold,
        )

    def with_groups(self, groups: list[GroupModel]) -> SystemModel:
        """Return a copy with `groups`, which must have the same embedders as the present ones."""
        return replace(self, groups=groups, scoring_identity=_digest_subsystems(groups))

    @property
    def calibrator(self) -> Calibrator | None:
        """The system's calibrator of either kind, or None if it is uncalibrated."""
        return self.quality_calibrator or self.conservative_calibrator

    @property
    def inherent_limits(self) -> RecordingLimits:
        """The strictest of the embedders' limits on signal quality."""
        return RecordingLimits.from_strictest(
            [named.embedder.limits for named in self.groups[0].embedders]
        )

    def compute_llrs(self, features: TrialFeatures) -> LogLikelihoodRatios:
        """Return the trials' natural-log likelihood ratios. Uncalibrated, all are withheld."""
        if self.calibrator:
            return self.calibrator(features)
        reason_indices = np.ones(len(features), np.int32)
        return LogLikelihoodRatios(
            np.zeros(len(features)), reason_indices, ["", self.uncalibrated_reason]
        )


def _digest_subsystems(groups: Sequence[GroupModel]) -> str:
    return storage.compute_digest([group.subsystems for group in groups], DIGEST_BYTES)
