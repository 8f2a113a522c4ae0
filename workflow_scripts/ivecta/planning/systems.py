"""Planning the embeddings and back ends of every system in a config."""

from ivecta.config.grid import RECOMMENDED, Grid, SystemSpec
from ivecta.config.schema import Config
from ivecta.embedders import EMBEDDERS
from ivecta.errors import ErrorCollector, InputError
from ivecta.planning.backends import BackEndPlanner, identify_code
from ivecta.planning.dataset import Dataset
from ivecta.planning.embeddings import EmbedderPlanner, ImportPlanner, VectorPlanner
from ivecta.planning.feature_ivectors import FeatureIvectorPlanner
from ivecta.planning.ivector_sizes import IvectorSizes, resolve_augmentation
from ivecta.planning.ivectors import IvectorPlanner
from ivecta.planning.plan import Plan
from ivecta.planning.pools import PoolSelector
from ivecta.planning.shards import Shard, shard_sets


class SystemPlanner:
    """Plans the training of one config's systems, and adds every problem to `errors`.

    Attributes
    ----------
    embeddings, backends
        For each embedding and each system, a planner for each value of `split_by`, in order.
    """

    def __init__(
        self,
        plan: Plan,
        config: Config,
        grid: Grid,
        dataset: Dataset,
        error_location: str,
        errors: ErrorCollector,
    ) -> None:
        self.plan = plan
        self.config = config
        self.grid = grid
        self.dataset = dataset
        self.embeddings: dict[str, list[VectorPlanner]] = {name: [] for name in grid.embeddings}
        self.backends: dict[SystemSpec, list[BackEndPlanner]] = {
            spec: [] for spec in grid.systems.values()
        }
        if not all(mask.any() for mask in dataset.roles.values()):
            return  # The missing set is already reported, and size errors would only repeat it.
        shards = shard_sets(dataset.table, config.shards)
        # With invalid trials nothing can run, but the sizes can still be checked.
        groups = dataset.layout.groups if dataset.trials else sorted({s.group for s in shards})
        for group in groups:
            group_errors = ErrorCollector()
            self._plan_group(group, [s for s in shards if s.group == group], group_errors)
            suffix = f" (This is for {dataset.split_by}={group}.)" if group else ""
            for message in group_errors.messages:
                errors.add(f"{error_location}: {message}{suffix}")

    def get_subsystems(self, name: str) -> list[SystemSpec]:
        """Return the systems that are fused under a name: several only for `recommended`."""
        return list(self.grid.recommended) if name == RECOMMENDED else [self.grid.systems[name]]

    def _plan_group(self, group: str, shards: list[Shard], errors: ErrorCollector) -> None:
        pools = PoolSelector(self.config, self.dataset, group)
        embeddings = {}
        for name in self.grid.embeddings:
            is_loaded = name in self.dataset.imported or name in self.dataset.imported_features
            if not (self.config.embeddings[name].reads_audio or is_loaded):
                continue  # Its files could not be read, which is already reported.
            try:
                embeddings[name] = self._plan_embedding(name, shards)
            except InputError as error:
                # An embedder's message starts with its file, and the others with a setting.
                separator = ": " if name in self.grid.pretrained_embedders else "."
                for message in error.messages:
                    errors.add(f"embeddings.{name}{separator}{message}")
            else:
                self.embeddings[name].append(embeddings[name])
        for spec in self.grid.systems.values():
            if spec.embedding in embeddings:
                with errors.collect():
                    self._plan_backend(spec, embeddings[spec.embedding], pools)

    def _plan_backend(
        self, spec: SystemSpec, embedding: VectorPlanner, pools: PoolSelector
    ) -> None:
        transforms = [self.grid.transforms[step] for step in spec.steps]
        scorer = self.grid.scorers[spec.scorer]
        backend = BackEndPlanner(self.config, embedding, pools, transforms, scorer)
        self.backends[spec].append(backend)
        if spec.norm != "none":
            pools.select("cohort", backend.trains_models)  # Raises if it has too few speakers.

    def _plan_embedding(self, name: str, shards: list[Shard]) -> VectorPlanner:
        config = self.config
        dataset = self.dataset
        if name in dataset.imported:
            return ImportPlanner(self.plan, dataset, shards, name)
        if name in dataset.imported_features:
            return FeatureIvectorPlanner(self.plan, config, dataset, shards, name)
        if name not in self.grid.pretrained_embedders:
            sizes = IvectorSizes(config, dataset, name, shards)
            return IvectorPlanner(self.plan, config, dataset, shards, sizes)
        part = self.grid.pretrained_embedders[name]
        embedder = EMBEDDERS[part.kind](**part.settings).prepare()
        training_sets = dataset.augmented_sets.intersection(config.train_on.backend)
        training_shards = [shard for shard in shards if shard.set in training_sets]
        augmentation = resolve_augmentation(config.embeddings[name], training_shards)
        code = identify_code([type(embedder)], config)
        return EmbedderPlanner(self.plan, config, dataset, shards, augmentation, embedder, code)
