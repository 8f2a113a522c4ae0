"""Planning an i-vector embedding on Kaldi's features."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ivecta.arrays import Array
from ivecta.config.schema import Config
from ivecta.corpus.kaldi_features import FeatureManifest
from ivecta.frontend import FrontEnd
from ivecta.planning.dataset import Dataset
from ivecta.planning.imported_features import ImportedFeatures
from ivecta.planning.ivector_sizes import IvectorSizes
from ivecta.planning.ivectors import IvectorPlanner
from ivecta.planning.keys import make_key
from ivecta.planning.plan import Manifest, Plan
from ivecta.planning.records.ivectors import ImportFeatures
from ivecta.planning.records.systems import EmbedderSource
from ivecta.planning.resources import ResourceEstimate
from ivecta.planning.shards import Shard, build_relocatable_manifest
from ivecta.quality import get_quality_column


@dataclass(eq=False, kw_only=True)
class FeatureShard(Shard):
    """A shard whose manifest and durations are those of its imported features."""

    features: ImportedFeatures
    dataset: Dataset

    @cached_property
    def manifest(self) -> Manifest:
        """The shard's matrices. Moving or regrouping their archives preserves the key."""
        quality = self.dataset.stated_quality[self.rows]
        get_quality_column(quality, "seconds")[:] = self.seconds
        content = FeatureManifest(
            utterance=self.get_column("utterance"),
            matrices=self.features.index[self.rows],
            error_messages=self.features.error_messages[self.rows],
            quality=quality,
        )
        digests = np.where(content.error_messages == "", content.matrices.digests, 0)
        return build_relocatable_manifest(
            self.label, content, vars(content) | {"matrices": digests}
        )

    @cached_property
    def seconds(self) -> Array:
        """The duration of each utterance's speech frames in seconds, shape (n_rows,)."""
        return self.features.speech_seconds[self.rows]


class FeatureSizes(IvectorSizes):
    """The sizes of an i-vector embedding whose front end only processes imported frames."""

    def __init__(self, config: Config, dataset: Dataset, name: str, shards: list[Shard]) -> None:
        self._dim = dataset.imported_features[name].dim
        super().__init__(config, dataset, name, shards)

    def describe(self) -> dict[str, object]:
        """Return the resolved sizes by the names that the report shows."""
        summary = super().describe()
        del summary["sample rate"], summary["bands"]
        return {"imported features": self._dim} | summary

    def _resolve_front_end(self, dataset: Dataset) -> FrontEnd:
        assert self.settings.feats is not None
        # No filter bank is computed, but the base class describes one, which must be valid.
        front_end = self.settings.feats.build_front_end(self._dim)
        return replace(front_end, sample_rate=16000, window_ms=front_end.hop_ms)


class FeatureIvectorPlanner(IvectorPlanner):
    """Plans the same training as its base. The exported system takes vectors, and no audio."""

    reads_audio = False

    def __init__(
        self, plan: Plan, config: Config, dataset: Dataset, shards: list[Shard], name: str
    ) -> None:
        features = dataset.imported_features[name]
        is_included = dataset.is_required | (features.error_messages == "")
        feature_shards: list[Shard] = [
            FeatureShard(
                shard.label,
                shard.table,
                shard.set,
                shard.group,
                shard.rows[is_included[shard.rows]],
                features=features,
                dataset=dataset,
            )
            for shard in shards
            if is_included[shard.rows].any()
        ]
        sizes = FeatureSizes(config, dataset, name, feature_shards)
        super().__init__(plan, config, dataset, feature_shards, sizes)
        self.source = EmbedderSource(self.dim)

    def _plan_front_end(self) -> tuple[str, Path | None]:
        return make_key("feats", "extract_features", self._sizes.front_end), None

    def _plan_shard_features(self, shard: Shard) -> Path:
        record = ImportFeatures(
            manifest=self.plan.add_manifest(shard.manifest),
            front_end=self._sizes.front_end,
            skip_bad_audio=self._config.data.on_bad_audio == "skip",
        )
        value_count = self._sizes.count_frames(shard) * self._sizes.front_end.dim
        resources = ResourceEstimate(
            seconds=1 + len(shard.rows) * 3e-4 + value_count * 2e-8,
            memory=2e8 + shard.seconds.max() * 3000 * self._sizes.front_end.dim,
            disk=4 * value_count,
        )
        return self._add_shard_job(record, resources, shard)
