"""Planning the vectors of one embedding, for one value of `split_by`."""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ivecta import storage
from ivecta.arrays import Array
from ivecta.config.schema import Config
from ivecta.embedders import Embedder
from ivecta.frontend import Augmentation
from ivecta.frontend.augment import SOUND_SETTINGS
from ivecta.planning.dataset import Dataset
from ivecta.planning.keys import make_key
from ivecta.planning.plan import Manifest, Plan
from ivecta.planning.records.embeddings import AudioJob, EmbedAudio, ImportVectors, PrepareAudio
from ivecta.planning.records.systems import EmbedderSource
from ivecta.planning.resources import ResourceEstimate
from ivecta.planning.shards import DIGEST_BYTES, Shard

# The wildcard {augment} of a shard that is not augmented.
NO_AUGMENTATION = "plain"
# Seconds of audio that a network embeds in one second on one core.
NETWORK_SPEED = 30


class VectorPlanner(ABC):
    """Plans the jobs that compute an embedding's vectors, each shard when it is first needed.

    Attributes
    ----------
    directory
        The wildcard {embedding}.
    dim
        The length of a vector.
    summary
        The resolved sizes, for the report.
    source
        Where `calibrate_system` finds the embedder.
    needs_gpu
        Whether the embedder runs on a GPU.
    reads_audio
        False for imported vectors and features, of which no degraded copies can be made.
    """

    directory: str
    dim: int
    summary: dict[str, object]
    source: EmbedderSource
    needs_gpu = False
    reads_audio = True

    def __init__(
        self, plan: Plan, dataset: Dataset, shards: list[Shard], augmentation: Augmentation | None
    ) -> None:
        self.plan = plan
        self.dataset = dataset
        self.augmentation = augmentation
        self._shards = shards
        self._outputs: dict[Shard, Path] = {}
        self._shard_of_row = np.zeros(len(dataset.table), np.int32)
        for index, shard in enumerate(shards):
            self._shard_of_row[shard.rows] = index

    @property
    def copy_count(self) -> int:
        """The number of training segments for each piece of a recording."""
        return self.augmentation.segments_per_crop if self.augmentation else 1

    def get_augmentation(self, shard: Shard) -> Augmentation | None:
        """Return the augmentation of a shard, or None if it holds only whole utterances."""
        return self.augmentation if shard.set in self.dataset.augmented_sets else None

    def plan_shards(self, shards: list[Shard]) -> list[Path]:
        """Return the vector file of each shard."""
        for shard in shards:
            if shard not in self._outputs:
                self._outputs[shard] = self._plan_vectors(shard)
        return [self._outputs[shard] for shard in shards]

    def get_shards(self, rows: Array) -> list[Shard]:
        """Return the shards that hold these rows of the utterance table."""
        return [self._shards[index] for index in np.unique(self._shard_of_row[rows])]

    def plan_rows(self, rows: Array) -> list[Path]:
        """Return the vector files that hold these rows of the utterance table."""
        return self.plan_shards(self.get_shards(rows))

    def plan_all_shards(self) -> list[Path]:
        """Return the vector files of every used utterance in the group."""
        return self.plan_shards(self._shards)

    @abstractmethod
    def _plan_vectors(self, shard: Shard) -> Path:
        """Add the jobs of one shard, and return its vector file."""


class ImportPlanner(VectorPlanner):
    """Plans imported vectors. Each job reads all the user's files, so a set is one shard."""

    reads_audio = False

    def __init__(self, plan: Plan, dataset: Dataset, shards: list[Shard], name: str) -> None:
        shards_by_set = defaultdict(list)
        for shard in shards:
            shards_by_set[shard.set].append(shard)
        whole_sets = [
            replace(parts[0], rows=np.concatenate([part.rows for part in parts]))
            for parts in shards_by_set.values()
        ]
        super().__init__(plan, dataset, whole_sets, None)
        self._imported = dataset.imported[name]
        files = self._imported.source
        self.directory = make_key("imported", "import_vectors", files.identity)
        self._files = plan.add_manifest(
            Manifest(self.directory, lambda: files, is_relocatable=True)
        )
        self.dim = self._imported.dim
        self.summary = {"dimension": self.dim}
        self.source = EmbedderSource(self.dim)

    def _plan_vectors(self, shard: Shard) -> Path:
        vector_ids = self._imported.vector_ids[shard.rows]
        has_vector = vector_ids != ""
        ids = shard.get_column("utterance")
        content = {
            "utterance": ids[has_vector],
            "vector": vector_ids[has_vector],
            "quality": self.dataset.stated_quality[shard.rows[has_vector]],
        }
        manifest = Manifest.from_content(shard.label, content)
        record = ImportVectors(manifest=self.plan.add_manifest(manifest), source=self._files)
        resources = ResourceEstimate(
            seconds=1 + self._imported.byte_count / 1e8,
            memory=3 * self._imported.byte_count + 400 * len(shard.table),
            disk=8 * self.dim * len(shard.rows),
        )
        return self.plan.add_job(record, resources, imported=self.directory, shard=manifest.key)


class AudioPlanner(VectorPlanner):
    """The base of the embeddings that read recordings."""

    def __init__(
        self,
        plan: Plan,
        config: Config,
        dataset: Dataset,
        shards: list[Shard],
        augmentation: Augmentation | None,
    ) -> None:
        self._config = config
        self._sounds = None
        if augmentation and augmentation.has_sounds:
            self._sounds = dataset.get_sounds(augmentation)
            # Jobs and keys get the sounds' content, so that the directories may move.
            augmentation = replace(augmentation, noises=(), impulse_responses=())
        super().__init__(plan, dataset, shards, augmentation)

    def _describe_sounds(self, summary: dict[str, object]) -> dict[str, object]:
        """Return `summary` with the numbers of sounds in place of their directories."""
        summary = {name: value for name, value in summary.items() if name not in SOUND_SETTINGS}
        if self._sounds is None or self.augmentation is None:
            return summary
        library = vars(self._sounds.build_content())
        counts = {name: len(files.paths) for name, files in library.items()}
        return (
            summary | {name: getattr(self.augmentation, name) for name in SOUND_SETTINGS} | counts
        )

    def _get_shard_wildcards(self, shard: Shard) -> dict[str, str]:
        augment = NO_AUGMENTATION
        if augmentation := self.get_augmentation(shard):
            label = f"copies{augmentation.segments_per_crop}"
            sounds_key = self._sounds and self._sounds.key
            augment = make_key(label, "prepare_audio", augmentation, self._config.seed, sounds_key)
        return {"shard": shard.manifest.key, "augment": augment}

    def _plan_audio(self, shard: Shard) -> AudioJob:
        """Plan the shared decoding of a shard, and return the fields of a job that reads it."""
        manifest = self.plan.add_manifest(shard.manifest)
        resources = ResourceEstimate(estimate_decoding_seconds(shard), memory=3e8)
        self.plan.add_job(PrepareAudio(manifest), resources, shard=shard.manifest.key)
        augmentation = self.get_augmentation(shard)
        return AudioJob(
            manifest=manifest,
            audio=None,
            sounds=self.plan.add_optional_manifest(self._sounds if augmentation else None),
            augmentation=augmentation,
            seed=self._config.seed,
            skip_bad_audio=self._config.data.on_bad_audio == "skip",
        )


class EmbedderPlanner(AudioPlanner):
    """Plans an embedder that needs no training. `code` identifies any plugin that defines it."""

    def __init__(
        self,
        plan: Plan,
        config: Config,
        dataset: Dataset,
        shards: list[Shard],
        augmentation: Augmentation | None,
        embedder: Embedder,
        code: object,
    ) -> None:
        super().__init__(plan, config, dataset, shards, augmentation)
        digest = storage.compute_digest(embedder, DIGEST_BYTES)
        self.directory = make_key(embedder.kind, "embed_audio", digest, code)
        self._embedder = plan.add_manifest(Manifest(self.directory, lambda: {"embedder": embedder}))
        self.needs_gpu = getattr(embedder, "device", "cpu") == "gpu"
        self.dim = embedder.dim
        self.summary = self._describe_sounds(
            {"dimension": self.dim} | (vars(augmentation) if augmentation else {})
        )
        self.source = EmbedderSource(self.dim, manifest=self._embedder)

    def _plan_vectors(self, shard: Shard) -> Path:
        record = EmbedAudio(**vars(self._plan_audio(shard)), embedder=self._embedder)
        copy_count = record.augmentation.segments_per_crop if record.augmentation else 1
        resources = ResourceEstimate(
            seconds=2 + copy_count * shard.seconds.sum() / NETWORK_SPEED,
            memory=1e9,
            disk=4 * self.dim * len(shard.rows) * copy_count,
            threaded=True,
            gpu=self.needs_gpu,
        )
        wildcards = self._get_shard_wildcards(shard)
        return self.plan.add_job(record, resources, embedder=self.directory, **wildcards)


def estimate_decoding_seconds(shard: Shard) -> float:
    """Return the CPU seconds to read a shard. Degrading a copy costs about two more decodings."""
    return 1 + shard.seconds.sum() / (300 if shard.copies else 1000)
