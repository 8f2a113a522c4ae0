"""Records of the jobs in rules/embeddings.smk."""

from dataclasses import dataclass
from pathlib import Path

from ivecta.frontend import Augmentation
from ivecta.planning.records.base import JobRecord
from ivecta.planning.records.systems import EmbeddingSource


@dataclass(frozen=True)
class PrepareAudio(JobRecord):
    """Decode and analyse the recordings of one shard's manifest."""

    output_pattern = "work/audio/{shard}.h5"

    manifest: Path


@dataclass(frozen=True)
class AudioJob(JobRecord):
    """The fields of every job that reads one shard's recordings.

    Attributes
    ----------
    manifest
        The shard's recordings.
    audio
        The output of `prepare_audio`. The planner leaves it None, and the rule supplies it when
        several pending jobs read the shard.
    sounds
        The manifest of the augmentation's noises and impulse responses, if it has any.
    skip_bad_audio
        Whether a bad recording is skipped, or fails the job. It cannot change a finished output,
        so it is part of no key.
    """

    manifest: Path
    audio: Path | None
    sounds: Path | None
    augmentation: Augmentation | None
    seed: int
    skip_bad_audio: bool


@dataclass(frozen=True)
class EmbedAudio(AudioJob):
    """Embed one shard with an embedder that needs no training."""

    output_pattern = "work/{embedder}/vectors/{shard}.{augment}.h5"

    embedder: Path


@dataclass(frozen=True)
class ImportVectors(JobRecord):
    """Copy the vectors that `manifest` names out of the files that `source` lists."""

    output_pattern = "work/{imported}/vectors/{shard}.plain.h5"

    manifest: Path
    source: Path


@dataclass(frozen=True)
class DiariseTests(JobRecord):
    """Find the voices in one shard's test recordings, and embed each with all of `embeddings`.

    Attributes
    ----------
    manifest
        The recordings.
    embedders, ivector_models, backends
        The files that `embeddings` names.
    """

    output_pattern = "work/voices/{diariser}/{shard}.h5"

    manifest: Path
    embedders: list[Path]
    ivector_models: list[Path]
    backends: list[Path]
    embeddings: list[EmbeddingSource]
