"""Planning one system's transforms, scorer, models and scores, for one value of `split_by`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ivecta.config.components import ComponentSpec
from ivecta.config.schema import Config
from ivecta.errors import InputError
from ivecta.planning import sizes
from ivecta.planning.embeddings import VectorPlanner
from ivecta.planning.keys import make_key
from ivecta.planning.pools import PoolSelector, SelectedPool
from ivecta.planning.records.backends import (
    EnrolCohort,
    EnrolModels,
    FitScorer,
    FitTransform,
    ScoreCohort,
    ScoreTrials,
)
from ivecta.planning.resources import ResourceEstimate
from ivecta.planning.trial_layout import ModelShard
from ivecta.planning.voices import VoicePlanner
from ivecta.scoring import get_scorer_kinds
from ivecta.transforms import TRANSFORMS
from ivecta.utils.plugins import hash_plugins
from ivecta.utils.registration import get_source_hashes, is_builtin

# The wildcard {chain} of a system without transforms.
NO_CHAIN = "none"


def identify_code(classes: Sequence[Any], config: Config) -> list[object]:
    """Return, for a key, the classes' revisions and the hashes of plugins that may define them."""
    revisions = [getattr(cls, "revision", 1) for cls in classes]
    if all(map(is_builtin, classes)):
        return revisions
    return [*revisions, *get_source_hashes(*classes), *hash_plugins(config.plugins)]


@dataclass(frozen=True)
class CohortFiles:
    """An enrolled cohort, and the moments of its scores against every model and test."""

    cohort: Path
    moments: Path


class BackEndPlanner:
    """Plans the fitting of a back end when created, and its scoring when asked.

    Attributes
    ----------
    dims
        The dimension of the embedding, and then after each transform.
    trains_models
        Whether each model is trained against impostors, as an SVM is.
    output
        The fitted back end's file.
    """

    def __init__(
        self,
        config: Config,
        embedding: VectorPlanner,
        pools: PoolSelector,
        transforms: list[ComponentSpec],
        scorer: ComponentSpec,
    ) -> None:
        self.pools = pools
        self.dims = [embedding.dim]
        self._config = config
        self._embedding = embedding
        self._plan = embedding.plan
        self._wildcards = {"embedding": embedding.directory, "chain": NO_CHAIN}
        self._chain: Path | None = None
        self._chain_labels: list[str] = []
        for transform in transforms:
            self._plan_transform(transform)
        self.trains_models = get_scorer_kinds()[scorer.kind][0].trains_on == "impostors"
        self._gram_bytes = 0
        self.output = self._plan_scorer(scorer)

    def plan_scores(self, voices: VoicePlanner | None) -> list[Path]:
        """Plan the scoring of the group's trials, and return a file for each shard of models."""
        return [self._plan_shard_scores(shard, voices) for shard in self._model_shards]

    def plan_cohort(self, is_adaptive: bool, voices: VoicePlanner | None) -> CohortFiles:
        """Plan score normalisation. The cohort of an adaptive norm also holds degraded copies."""
        limits = self._config.pools
        pool = self.pools.select("cohort", self.trains_models)
        vectors = self._embedding.plan_rows(pool.rows)
        copies = None
        cohort_size = limits.cohort
        if is_adaptive and limits.degraded and self._embedding.reads_audio:
            copies, shards = self.pools.select_degraded_cohort(self.trains_models)
            vectors += self._embedding.plan_shards(shards)
            cohort_size += limits.degraded
        record = EnrolCohort(
            pool=self._plan.add_manifest(pool.manifest),
            copies=self._plan.add_optional_manifest(copies),
            vectors=vectors,
            backend=self.output,
            max_vectors=limits.cohort,
        )
        key = make_key("cohort", "enrol_cohort", record)
        resources = self._estimate_scoring(cohort_size, cohort_size, cohort_size**2, enrols=True)
        cohort = self._plan.add_job(record, resources, **self._wildcards, cohort=key)
        return CohortFiles(cohort, self._plan_moments(cohort, key, cohort_size, voices))

    def _plan_transform(self, transform: ComponentSpec) -> None:
        method = TRANSFORMS[transform.kind](**transform.settings)
        pool = self.pools.select("backend")
        augmentation = self._embedding.augmentation
        class_count = pool.speaker_count * (len(augmentation.speed_factors) if augmentation else 1)
        input_dim = self.dims[-1]
        try:
            output_dim = method.output_dim(input_dim, class_count)
        except InputError as error:
            raise InputError(f"transforms.{transform.name}.{error}") from None
        self.dims.append(output_dim)
        if method.needs_speakers:
            self._check_repeated_speaker(f"the transform {transform.name}")

        adaptation = self.pools.select("adapt") if method.adapts else None
        record = FitTransform(
            pool=self._plan.add_manifest(pool.manifest),
            adaptation=self._add_pool(adaptation),
            vectors=self._plan_pool_vectors(pool, adaptation),
            chain=self._chain,
            kind=transform.kind,
            settings=transform.settings,
        )
        suffix = "" if output_dim == input_dim else str(output_dim)
        self._chain_labels.append(transform.kind + suffix)
        code = identify_code([type(method)], self._config)
        label = "+".join(self._chain_labels)
        self._wildcards["chain"] = make_key(label, "fit_transform", record, code)

        vector_count = len(pool.rows) * self._embedding.copy_count
        search_cost = vector_count / 10 if transform.kind == "dne" else 0
        resources = ResourceEstimate(
            seconds=1 + vector_count * input_dim * (input_dim + search_cost) / 5e9,
            memory=2e8 + 40 * vector_count * self._embedding.dim,
            threaded=True,
        )
        self._chain = self._plan.add_job(record, resources, **self._wildcards)

    def _plan_scorer(self, scorer: ComponentSpec) -> Path:
        classes = get_scorer_kinds()[scorer.kind]
        role = classes[0].trains_on
        if role == "backend":
            self._check_repeated_speaker(f"the scorer {scorer.name}")
        pool = self.pools.select(role, self.trains_models) if role else None
        adaptation = self.pools.select("adapt") if classes[0].adapts else None
        record = FitScorer(
            pool=self._add_pool(pool),
            adaptation=self._add_pool(adaptation),
            vectors=self._plan_pool_vectors(pool, adaptation),
            chain=self._chain,
            kind=scorer.kind,
            settings=scorer.settings,
            max_vectors=self._config.pools.impostors if self.trains_models else None,
        )
        code = identify_code(classes, self._config)
        self._wildcards["scorer"] = make_key(
            scorer.kind, "fit_scorer", self._embedding.directory, record, code
        )

        vector_count = len(pool.rows) * self._embedding.copy_count if pool else 0
        if self.trains_models:
            vector_count = min(vector_count, self._config.pools.impostors)
            self._gram_bytes = 4 * vector_count**2
        resources = ResourceEstimate(
            seconds=1 + vector_count * self.dims[-1] ** 2 / 5e9 + self._gram_bytes / 1.5e7,
            memory=40 * vector_count * self._embedding.dim + 2 * self._gram_bytes,
            disk=self._gram_bytes,
        )
        return self._plan.add_job(record, resources, **self._wildcards)

    @cached_property
    def _model_shards(self) -> list[ModelShard]:
        layout = self._embedding.dataset.layout
        group = self.pools.group
        shard_count = self._config.shards
        if shard_count == "auto":
            shard_count = sizes.choose_model_shard_count(
                layout.count_models(group), layout.count_trials(group), self.trains_models
            )
        return layout.get_shards(group, shard_count)

    def _plan_shard_models(self, shard: ModelShard) -> tuple[Path, dict[str, str]]:
        """Return the file of a shard's enrolled models, and that file's wildcards."""
        record = EnrolModels(
            manifest=self._plan.add_manifest(shard.models),
            vectors=self._embedding.plan_rows(shard.enrolment_rows),
            backend=self.output,
        )
        key = make_key("enrolled", "enrol_models", record)
        wildcards = self._wildcards | {"models": shard.models.key, "enrolment": key}
        resources = self._estimate_scoring(
            shard.model_count, len(shard.enrolment_rows), 0, enrols=True
        )
        return self._plan.add_job(record, resources, **wildcards), wildcards

    def _plan_shard_scores(self, shard: ModelShard, voices: VoicePlanner | None) -> Path:
        models, wildcards = self._plan_shard_models(shard)
        record = ScoreTrials(
            manifest=self._plan.add_manifest(shard.trials),
            vectors=self._embedding.plan_rows(shard.test_rows),
            backend=self.output,
            models=models,
            voices=voices.get_files(shard.test_rows) if voices else [],
            embedding_index=voices.get_embedding_index(self._embedding) if voices else 0,
        )
        resources = self._estimate_scoring(
            shard.model_count, len(shard.test_rows), 20 * shard.trial_count
        )
        resources = replace(
            resources, memory=resources.memory + 60 * shard.trial_count, disk=8 * shard.trial_count
        )
        key = make_key("scored", "score_trials", record)
        return self._plan.add_job(
            record, resources, **wildcards, trials=shard.trials.key, scoring=key
        )

    def _plan_moments(
        self, cohort: Path, cohort_key: str, cohort_size: int, voices: VoicePlanner | None
    ) -> Path:
        layout = self._embedding.dataset.layout
        group = self.pools.group
        test_rows = layout.get_test_rows(group)
        model_count = layout.count_models(group)
        record = ScoreCohort(
            tests=self._plan.add_manifest(layout.get_test_manifest(group)),
            vectors=self._embedding.plan_rows(test_rows),
            backend=self.output,
            cohort=cohort,
            models=[self._plan_shard_models(shard)[0] for shard in self._model_shards],
            top=self._config.pools.top,
            voices=voices.outputs if voices else [],
            embedding_index=voices.get_embedding_index(self._embedding) if voices else 0,
        )
        pair_count = cohort_size * (model_count + len(test_rows))
        resources = self._estimate_scoring(model_count, len(test_rows), pair_count)
        # With an SVM, each thread would hold a kernel matrix of the impostors and the cohort.
        resources = replace(resources, threaded=not self.trains_models)
        key = make_key("moments", "score_cohort", record)
        return self._plan.add_job(
            record, resources, **self._wildcards, cohort=cohort_key, moments=key
        )

    def _add_pool(self, pool: SelectedPool | None) -> Path | None:
        return None if pool is None else self._plan.add_manifest(pool.manifest)

    def _plan_pool_vectors(self, *pools: SelectedPool | None) -> list[Path]:
        return [path for pool in pools if pool for path in self._embedding.plan_rows(pool.rows)]

    def _estimate_scoring(
        self, model_count: int, vector_count: int, pair_count: float, enrols: bool = False
    ) -> ResourceEstimate:
        seconds = 1 + pair_count * (1e-6 if self.trains_models else 5e-8)
        memory = 2e8 + (6 * model_count + 3 * vector_count) * 8 * self._embedding.dim
        if not enrols:
            return ResourceEstimate(seconds, memory)
        if self.trains_models:
            seconds += 1 + model_count / 200
        disk = 16 * self.dims[-1] * model_count
        return ResourceEstimate(seconds, memory + 3 * self._gram_bytes, disk)

    def _check_repeated_speaker(self, component: str) -> None:
        pool = self.pools.select("backend")
        if pool.speaker_count == len(pool.rows) and self._embedding.augmentation is None:
            raise InputError(
                f"train_on.backend: no speaker has two utterances, which {component} needs. Add "
                "recordings, or cut them into several with `augment: auto`."
            )
