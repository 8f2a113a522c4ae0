"""A project's config and the points of its sweep, and their plan."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ivecta.config.grid import Grid, build_grid
from ivecta.config.loading import parse_config
from ivecta.config.schema import Config
from ivecta.config.sweeps import expand_sweep
from ivecta.corpus.trial_conditions import check_grouping
from ivecta.errors import ErrorCollector, InputError
from ivecta.planning.dataset import Dataset, load_dataset
from ivecta.planning.evaluation import EvaluationPlanner
from ivecta.planning.external_scores import ExternalSystem, check_score_paths, load_external_system
from ivecta.planning.plan import Plan
from ivecta.planning.records.corpora import DownloadLibrispeech, SynthesiseDemo
from ivecta.planning.results import ResultPlanner
from ivecta.planning.systems import SystemPlanner
from ivecta.planning.training_roles import list_required_roles

# The keys of the config that determine the dataset.
DATASET_KEYS = {"data", "train_on", "split_by", "report_by", "seed", "simulate_conditions"}


@dataclass(frozen=True)
class _LoadedInputs:
    """What the points of a sweep share, by the settings that determine it."""

    datasets: dict[str, Dataset] = field(default_factory=dict)
    external: dict[str, ExternalSystem] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    """A validated config.

    Attributes
    ----------
    raw_config
        As the user wrote it.
    error_location
        Names the config in messages.
    sweep_points
        For each point of the sweep, the swept values as text, and its study.
    """

    raw_config: Mapping[str, Any]
    config: Config
    grid: Grid
    error_location: str
    sweep_points: list[tuple[dict[str, str], Study]]

    @classmethod
    def from_raw_config(cls, raw_config: Mapping[str, Any], error_location: str) -> Study:
        """Validate a config and every point of its sweep. No data is read."""
        config = parse_config(raw_config, error_location)
        grid = build_grid(config, error_location)
        points = []
        for values, point in expand_sweep(raw_config, config, grid, error_location):
            description = ", ".join(f"{path} = {value}" for path, value in values.items())
            location = f"{error_location}, sweep at {description}"
            points.append((values, cls.from_raw_config(point, location)))
        return cls(raw_config, config, grid, error_location, points)

    def build_corpus_records(self) -> list[SynthesiseDemo | DownloadLibrispeech]:
        """Return the records of the jobs that can create a corpus."""
        seed = self.config.seed
        librispeech = self.config.librispeech
        checksums = {str(name): checksum for name, checksum in librispeech.sha256.items()}
        return [SynthesiseDemo(seed), DownloadLibrispeech(seed, librispeech.url, checksums)]

    def find_pending_corpus_rules(self) -> list[str]:
        """Return the rules that must create a corpus before anything else can be planned."""
        sources = self.config.data.utterances.values()
        tables = {os.path.relpath(path) for paths in sources for path in paths}
        return [
            record.get_rule_name()
            for record in self.build_corpus_records()
            if record.output_pattern in tables and not os.path.exists(record.output_pattern)
        ]

    def plan(self) -> ResultPlanner:
        """Read the data and plan every job. Raise one `InputError` that lists all problems."""
        plan = Plan(self.config.results_directory)
        inputs = _LoadedInputs()
        evaluation = self._plan_evaluation(plan, inputs)
        if self.sweep_points and not evaluation.dataset.labels:
            raise InputError(
                f"{self.error_location}: a sweep needs labelled trials. Add labels, or remove it."
            )
        points = [
            (values, point._plan_evaluation(plan, inputs)) for values, point in self.sweep_points
        ]
        return ResultPlanner(evaluation, points, self.raw_config)

    def _plan_evaluation(self, plan: Plan, inputs: _LoadedInputs) -> EvaluationPlanner:
        """Plan this config, and add what it reads to `inputs`."""
        errors = ErrorCollector()
        key = self._identify_dataset()
        if key not in inputs.datasets:
            inputs.datasets[key] = self._load_dataset(errors)
        dataset = inputs.datasets[key]
        external = self._load_external_systems(dataset, inputs, errors)
        systems = SystemPlanner(plan, self.config, self.grid, dataset, self.error_location, errors)
        errors.raise_if_any()
        return EvaluationPlanner(systems, external)

    def _load_dataset(self, errors: ErrorCollector) -> Dataset:
        try:
            dataset = load_dataset(self.config, self.grid, self.error_location, errors)
        except InputError as error:
            raise InputError(*errors.messages, *error.messages) from None
        if dataset.trials is not None:
            for grouping in self.config.report_by or []:
                with errors.collect():
                    check_grouping(dataset.table, dataset.trials, grouping)
        return dataset

    def _load_external_systems(
        self, dataset: Dataset, inputs: _LoadedInputs, errors: ErrorCollector
    ) -> dict[str, ExternalSystem]:
        check_score_paths(self.config, self.error_location, errors)
        if dataset.trials is None:
            return {}
        # The seed determines only drawn trials.
        keys = {"data", "seed"} if dataset.has_drawn_trials else {"data"}
        systems = {}
        for name in self.grid.external:
            source = self.config.external_scores[name]
            key = repr([self.config.model_dump(include=keys), source])
            with errors.collect():
                if key not in inputs.external:
                    location = f"{self.error_location}: external_scores.{name}"
                    inputs.external[key] = load_external_system(source, dataset.trials, location)
                systems[name] = inputs.external[key]
        return systems

    def _identify_dataset(self) -> str:
        embeddings = {name: self.config.embeddings[name] for name in self.grid.embeddings}
        sources = [(name, item.vectors, item.ids, item.feats) for name, item in embeddings.items()]
        roles = sorted(map(str, list_required_roles(self.grid)))
        is_fusion = len(self.grid.recommended) > 1
        return repr([self.config.model_dump(include=DATASET_KEYS), sources, roles, is_fusion])
