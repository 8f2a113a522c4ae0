"""Planning an i-vector embedding: features, the UBM, statistics, T and extraction."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ivecta.config.schema import Config
from ivecta.ivector.extractor import choose_batch_size
from ivecta.ivector.gmm_training import choose_training_frame_count
from ivecta.planning.dataset import Dataset
from ivecta.planning.embeddings import AudioPlanner, estimate_decoding_seconds
from ivecta.planning.ivector_sizes import IvectorSizes
from ivecta.planning.keys import make_key
from ivecta.planning.manifests import FrontEndFile
from ivecta.planning.plan import Manifest, Plan
from ivecta.planning.records.base import JobRecord
from ivecta.planning.records.ivectors import (
    AccumulateExtractor,
    AccumulateUbm,
    CollectStatistics,
    ExtractFeatures,
    ExtractIvectors,
    TrainExtractor,
    TrainUbm,
    UpdateExtractor,
    UpdateUbm,
)
from ivecta.planning.records.systems import EmbedderSource
from ivecta.planning.resources import ResourceEstimate
from ivecta.planning.shards import Shard

# Float32 operations per second on one core, on the low side.
FLOPS = 1e11


class IvectorPlanner(AudioPlanner):
    """Plans the training of the UBM and T when created.

    Each is trained by one job, or on a large corpus by one job that initialises it and then a
    round of jobs for each EM iteration.

    Attributes
    ----------
    plan_features
        Returns the feature file of a shard.
    ubm
        The trained UBM's file.
    """

    def __init__(
        self, plan: Plan, config: Config, dataset: Dataset, shards: list[Shard], sizes: IvectorSizes
    ) -> None:
        super().__init__(plan, config, dataset, shards, sizes.augmentation)
        self._sizes = sizes
        self.plan_features = cache(self._plan_shard_features)
        self._plan_statistics = cache(self._plan_shard_statistics)
        front_end_key, self._front_end = self._plan_front_end()

        # The keys of the directories, from the outermost.
        self._keys = {"front_end": front_end_key}
        self.ubm = self._plan_ubm()
        needs_second_order = sizes.settings.extractor.update_variances
        self._second_order_shards = set(sizes.extractor_shards if needs_second_order else [])
        shard_keys = sorted(shard.manifest.key for shard in self._second_order_shards)
        self._keys["statistics"] = make_key(
            "statistics", "collect_statistics", self.ubm, shard_keys
        )
        self._extractor = self._plan_extractor()

        self.directory = "/".join(self._keys.values())
        self.dim = sizes.rank
        self.summary = self._describe_sounds(sizes.describe())
        self.source = EmbedderSource(self.dim, self._front_end, self.ubm, self._extractor)

    def _plan_front_end(self) -> tuple[str, Path | None]:
        """Return the front end's key, and a manifest of its filters so no job loads librosa."""
        front_end = self._sizes.front_end
        label = f"{front_end.scale}{front_end.n_mfcc}.{front_end.get_filter_bank(0).rate // 1000}k"
        speeds = self.augmentation.speed_factors if self.augmentation else (1.0,)
        key = make_key("filters", "extract_features", front_end, speeds)
        manifest = Manifest(key, lambda: FrontEndFile(front_end, front_end.build_matrices(speeds)))
        return make_key(label, "extract_features", front_end), self.plan.add_manifest(manifest)

    def _plan_shard_features(self, shard: Shard) -> Path:
        assert self._front_end is not None
        record = ExtractFeatures(**vars(self._plan_audio(shard)), front_end=self._front_end)
        frame_count = self._sizes.count_frames(shard)
        corrupted_count = record.augmentation.corrupted_count if record.augmentation else 0
        dim = self._sizes.front_end.dim
        resources = ResourceEstimate(
            seconds=estimate_decoding_seconds(shard) * (1 + 3 * corrupted_count)
            + frame_count * 2e-6,
            memory=2e8 + shard.seconds.max() * (64_000 + 1200 * dim),
            disk=2 * dim * frame_count,
        )
        return self._add_shard_job(record, resources, shard)

    def _plan_shard_statistics(self, shard: Shard) -> Path:
        record = CollectStatistics(
            features=self.plan_features(shard),
            ubm=self.ubm,
            needs_second_order=shard in self._second_order_shards,
        )
        dim = self._sizes.front_end.dim
        segment_count = self._sizes.count_segments(shard, include_variations=True)
        resources = ResourceEstimate(
            seconds=self._estimate_alignment_seconds(self._sizes.count_frames(shard)),
            memory=1e8 + shard.seconds.max() * 400 * dim,
            disk=4 * segment_count * self._sizes.components * (dim + 1),
            threaded=True,
        )
        return self._add_shard_job(record, resources, shard)

    def _plan_vectors(self, shard: Shard) -> Path:
        record = ExtractIvectors(statistics=self._plan_statistics(shard), extractor=self._extractor)
        segment_count = self._sizes.count_segments(shard, include_variations=True)
        disk = 4 * self._sizes.rank * segment_count
        return self._add_shard_job(
            record, self._estimate_posteriors(segment_count / 2, 0, disk), shard
        )

    def _add_shard_job(self, record: JobRecord, resources: ResourceEstimate, shard: Shard) -> Path:
        wildcards = self._keys | self._get_shard_wildcards(shard)
        return self.plan.add_job(record, resources, **wildcards)

    def _plan_ubm(self) -> Path:
        sizes = self._sizes
        features = [self.plan_features(shard) for shard in sizes.ubm_shards]
        job_count, iterations, rounds = self._split_em(features, sizes.settings.ubm.iterations)
        label = f"ubm{sizes.components}"
        start = TrainUbm(
            features=features,
            components=sizes.components,
            iterations=iterations,
            use_shortlists=sizes.use_shortlists,
            seed=self._config.seed,
        )
        ubm = self._add_model("ubm", label, start, self._estimate_ubm(1 + iterations))
        for number in rounds:
            parts = [AccumulateUbm(ubm, features[index::job_count]) for index in range(job_count)]
            sums = self._add_parts("ubm", parts, self._estimate_ubm(1 / job_count))
            update = UpdateUbm(previous=ubm, sums=sums, use_shortlists=sizes.use_shortlists)
            resources = self._estimate_ubm(0.1 / job_count)
            ubm = self._add_model("ubm", f"{label}.round{number}", update, resources)
        return ubm

    def _plan_extractor(self) -> Path:
        sizes = self._sizes
        trainer = sizes.settings.extractor.trainer
        statistics = [self._plan_statistics(shard) for shard in sizes.extractor_shards]
        job_count, iterations, rounds = self._split_em(
            statistics, sizes.settings.extractor.iterations
        )
        label = f"rank{sizes.rank}"
        start = TrainExtractor(
            statistics=statistics,
            rank=sizes.rank,
            iterations=iterations,
            schedule=sizes.schedule,
            trainer=trainer,
            seed=self._config.seed,
        )
        resources = self._estimate_extractor(1 + iterations)
        extractor = self._add_model("extractor", label, start, resources)
        for number in rounds:
            parts = [
                AccumulateExtractor(extractor, statistics[index::job_count], trainer)
                for index in range(job_count)
            ]
            sums = self._add_parts("extractor", parts, self._estimate_extractor(1 / job_count))
            update = UpdateExtractor(previous=extractor, sums=sums, trainer=trainer)
            resources = self._estimate_extractor(0.1 / job_count)
            extractor = self._add_model("extractor", f"{label}.round{number}", update, resources)
        return extractor

    def _split_em(self, shards: list[Path], iterations: int) -> tuple[int, int, range]:
        """Return the jobs per round, the first job's iterations, and the numbers of the rounds."""
        job_count = min(self._sizes.em_job_count, len(shards))
        if job_count == 1:
            return 1, iterations, range(0)
        return job_count, 0, range(1, iterations + 1)

    def _add_model(
        self, model: str, label: str, record: JobRecord, resources: ResourceEstimate
    ) -> Path:
        """Add a job that writes the `ubm` or the `extractor`, and make its key the current one."""
        self._keys[model] = make_key(label, f"train_{model}", record)
        return self.plan.add_job(record, resources, **self._keys)

    def _add_parts(
        self, model: str, records: Sequence[JobRecord], resources: ResourceEstimate
    ) -> list[Path]:
        """Add the E-step jobs of one round, and return their outputs."""
        outputs = []
        for index, record in enumerate(records):
            key = make_key(f"part{index}", f"train_{model}", record)
            outputs.append(self.plan.add_job(record, resources, **self._keys, part=key))
        return outputs

    def _estimate_alignment_seconds(self, frame_count: float) -> float:
        operations_per_frame = self._sizes.components * (8 * self._sizes.front_end.dim + 100)
        return 1 + frame_count * operations_per_frame / FLOPS

    def _estimate_ubm(self, passes: float) -> ResourceEstimate:
        frame_count = choose_training_frame_count(self._sizes.components)
        return ResourceEstimate(
            seconds=self._estimate_alignment_seconds(passes * frame_count),
            memory=16 * frame_count * self._sizes.front_end.dim,
            threaded=True,
        )

    def _estimate_extractor(self, passes: float) -> ResourceEstimate:
        sizes = self._sizes
        # The M-step solves a system for each component, which costs about as much as a segment.
        posterior_count = passes * (sizes.segment_count + sizes.components)
        accumulator_count = 2 if sizes.em_job_count > 1 else 1
        disk = 4 * sizes.supervector_dim * sizes.rank
        return self._estimate_posteriors(posterior_count, accumulator_count, disk)

    def _estimate_posteriors(
        self, posterior_count: float, accumulator_count: int, disk: float
    ) -> ResourceEstimate:
        """Return the cost of i-vector posteriors, with some sets of E-step sums in memory."""
        components = self._sizes.components
        rank = self._sizes.rank
        supervector_dim = self._sizes.supervector_dim
        operations = 2 * components * rank**2 + 4 * supervector_dim * rank + 3 * rank**3
        packed_bytes = 2.1 * rank**2 * (accumulator_count * components + choose_batch_size(rank))
        loadings_copies = 6 if accumulator_count else 2
        dense_bytes = 4 * supervector_dim * (loadings_copies * rank + choose_batch_size(rank))
        return ResourceEstimate(
            seconds=1 + posterior_count * operations / FLOPS,
            memory=packed_bytes + dense_bytes + 1e8,
            disk=disk,
            threaded=True,
        )
