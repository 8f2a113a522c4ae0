"""Records of the jobs in rules/systems.smk."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ivecta.metrics import Cost
from ivecta.planning.records.base import JobRecord


@dataclass(frozen=True)
class SelectTrials(JobRecord):
    """Find the trials whose utterances every embedding has, and check for leaked audio.

    Attributes
    ----------
    order, training_ids
        Manifests of the trials and of the training utterances.
    missing_vectors
        The id, the path and the reason for each utterance that has no imported vector.
    separate_development
        Whether development and evaluation trials must share no audio.
    """

    output_pattern = "work/selections/{selection}.h5"

    order: Path
    training_ids: Path
    vectors: list[Path]
    skip_bad_audio: bool
    missing_vectors: list[list[str]]
    separate_development: bool


@dataclass(frozen=True)
class SubsystemScores:
    """One subsystem of a fusion: raw scores by shard of models, and cohort moments by group.

    Attributes
    ----------
    voices
        The files of the diarised tests that the scores are of.
    is_precomputed
        Whether `scores` is instead one file, with a final score for each trial in list order.
    is_uncalibrated
        True for external scores without `dev_scores`. They have no development trials, and get
        no ratios.
    """

    norm: str
    weight: float
    scores: list[Path]
    moments: list[Path]
    voices: list[Path]
    is_precomputed: bool = False
    is_uncalibrated: bool = False

    @classmethod
    def from_file(cls, path: Path, weight: float = 1.0, is_uncalibrated: bool = False) -> Self:
        """Return the subsystem whose final scores are the entry `scores` of a work file."""
        return cls(
            "none", weight, [path], [], [], is_precomputed=True, is_uncalibrated=is_uncalibrated
        )


@dataclass(frozen=True)
class ScoringJob(JobRecord):
    """The fields of every job that normalises and fuses raw scores.

    Attributes
    ----------
    order
        The manifest of all trials.
    development_labels
        If given, fusion weights are fitted to these labels.
    selection
        The output of `select_trials`. It is None unless bad audio is skipped, so that scores
        depend on no other embedding's files.
    voices
        The voices of the diarised tests, which all the job's subsystems share.
    prior
        The target prior of calibration and fusion.
    select_subsystems
        Whether the development trials choose among the subsystems (`best_on_dev`).
    """

    order: Path
    development_labels: Path | None
    selection: Path | None
    scores: list[Path]
    moments: list[Path]
    voices: list[Path]
    prior: float
    select_subsystems: bool


@dataclass(frozen=True)
class MeasureSystems(ScoringJob):
    """Compute the metrics of some systems, by name."""

    output_pattern = "work/measures/{measure}.h5"

    labels: Path
    systems: dict[str, list[SubsystemScores]]
    seed: int
    custom_costs: dict[str, Cost]


@dataclass(frozen=True)
class EmbedderSource:
    """Where an embedder is stored.

    An i-vector embedder has the manifest of its front end, a UBM and an extractor. One that needs
    no training has only a manifest. Imported vectors have only `dim`.
    """

    dim: int
    manifest: Path | None = None
    ubm: Path | None = None
    extractor: Path | None = None


@dataclass(frozen=True)
class EmbeddingSource:
    """One embedding's files. `plda` is a PLDA back end on its raw vectors, for calibration.

    `voices` are the files of diarised tests, whose vectors are those at `embedding_index`.
    """

    name: str
    embedder: EmbedderSource
    vectors: list[Path]
    training_vectors: list[Path]
    plda: Path | None
    network_name: str = ""
    voices: list[Path] = field(default_factory=list)
    embedding_index: int = 0


@dataclass(frozen=True)
class SubsystemSource:
    """One subsystem's files, and the name of its embedding."""

    embedding: str
    backend: Path
    cohort: Path | None


@dataclass(frozen=True)
class GroupSource:
    """The files of one value of `split_by`. `simulated` lists trials between degraded copies."""

    name: str
    embeddings: list[EmbeddingSource]
    subsystems: list[SubsystemSource]
    simulated: Path | None
    training_ids: Path


@dataclass(frozen=True)
class CalibrateSystem(ScoringJob):
    """Assemble a system from the files of `groups`, and calibrate it if there are `labels`."""

    output_pattern = "work/systems/{calibrated}.h5"

    labels: Path | None
    manifests: list[Path]
    vectors: list[Path]
    ivector_models: list[Path]
    backends: list[Path]
    cohorts: list[Path]
    subsystems: list[SubsystemScores]
    groups: list[GroupSource]
    split_by: str | None
    top: int
    seed: int
    custom_costs: dict[str, Cost]


@dataclass(frozen=True)
class AnalyseErrors(JobRecord):
    """Analyse a calibrated system's errors.

    Attributes
    ----------
    vectors_by_candidate
        For each sweep point that `calibrated` may be, and each of its groups, each embedding's
        shards. A system with external scores has no groups.
    """

    output_pattern = "work/errors/{errors}.h5"

    order: Path
    labels: Path
    details: Path
    calibrated: Path
    vectors: list[Path]
    vectors_by_candidate: list[list[dict[str, list[Path]]]]
