"""Planning the jobs that select trials, and measure and calibrate the systems."""

from collections import defaultdict
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from ivecta.config.components import ComponentSpec
from ivecta.config.grid import RECOMMENDED, SystemSpec
from ivecta.errors import InputError
from ivecta.planning.backends import BackEndPlanner, CohortFiles
from ivecta.planning.embeddings import VectorPlanner
from ivecta.planning.external_scores import ExternalSystem
from ivecta.planning.keys import make_key
from ivecta.planning.pools import PoolSelector
from ivecta.planning.records.recommendation import CalibrateScores
from ivecta.planning.records.systems import (
    CalibrateSystem,
    EmbeddingSource,
    GroupSource,
    MeasureSystems,
    ScoringJob,
    SelectTrials,
    SubsystemScores,
    SubsystemSource,
)
from ivecta.planning.resources import ResourceEstimate
from ivecta.planning.systems import SystemPlanner
from ivecta.planning.voices import VoicePlanner
from ivecta.scoring import PLDA
from ivecta.scoring.norms import ADAPTIVE_NORMS
from ivecta.utils.paths import get_display_name


class EvaluationPlanner:
    """Plans the evaluation of one config, which may be a point of a sweep.

    Attributes
    ----------
    selection
        The output of `select_trials`.
    external
        The external systems, by name.
    resources
        The estimate for a job that handles one system's scores.
    """

    def __init__(self, systems: SystemPlanner, external: dict[str, ExternalSystem]) -> None:
        self.external = external
        self.systems = systems
        self.plan = systems.plan
        self.config = systems.config
        self.grid = systems.grid
        self.dataset = systems.dataset
        self.layout = systems.dataset.layout
        self.plan_subsystems = cache(self._plan_subsystems)
        self.plan_calibration = cache(self._plan_calibration)
        self._plan_cohorts = cache(self._plan_group_cohorts)
        self._plan_voices = cache(self._plan_group_voices)
        self._trial_count = len(self.layout.trials.model)
        self.resources = ResourceEstimate(
            seconds=1 + self._trial_count / 1e5, memory=2e8 + 300 * self._trial_count
        )
        self._skips_bad_audio = self.config.data.on_bad_audio == "skip"
        self.selection = self._plan_selection()

    def plan_scoring(
        self, subsystems: list[SubsystemScores], use_labels: bool = True
    ) -> ScoringJob:
        """Return the fields that a job needs to compute the final scores of these subsystems."""
        labels = self.dataset.development_labels if use_labels else None
        return ScoringJob(
            order=self.plan.add_manifest(self.layout.order),
            development_labels=self.plan.add_optional_manifest(labels),
            selection=self.selection if self._skips_bad_audio else None,
            scores=[path for subsystem in subsystems for path in subsystem.scores],
            moments=[path for subsystem in subsystems for path in subsystem.moments],
            voices=subsystems[0].voices if subsystems else [],
            prior=self.config.calibration_prior,
            select_subsystems=self.grid.selects_on_dev and use_labels,
        )

    @cached_property
    def measures(self) -> list[Path]:
        """The metrics files. Systems that differ only in their norm share raw scores and a job."""
        if self.dataset.labels is None:
            return []
        batches: dict[str, dict[str, list[SubsystemScores]]] = defaultdict(dict)
        for name in sorted(self.grid.systems):
            batches[name.rpartition(".")[0]][name] = self.plan_subsystems(name)
        for name in self.grid.external:
            batches[name][name] = self.plan_subsystems(name)
        outputs = []
        for label, batch in batches.items():
            scoring = self.plan_scoring([item for system in batch.values() for item in system])
            record = MeasureSystems(
                **vars(scoring),
                labels=self.plan.add_manifest(self.dataset.labels),
                systems=batch,
                seed=self.config.seed,
                custom_costs=self.config.get_custom_costs(),
            )
            resources = replace(self.resources, seconds=self.resources.seconds * len(batch))
            key = make_key(label, "measure_systems", record)
            outputs.append(self.plan.add_job(record, resources, measure=key))
        return outputs

    def get_external_weights(self, name: str) -> dict[str, float]:
        """Return the fusion weight of each of a system's external subsystems, by name."""
        if name == RECOMMENDED:
            return self.grid.recommended_external
        return {name: 1.0} if name in self.external else {}

    def can_calibrate(self, name: str) -> bool:
        """Return False if an external subsystem lacks scores for the development trials."""
        if not self.config.data.dev_trials:
            return True
        sources = self.config.external_scores
        return all(sources[item].dev_scores for item in self.get_external_weights(name))

    def _plan_selection(self) -> Path:
        planners = [planner for group in self.systems.embeddings.values() for planner in group]
        record = SelectTrials(
            order=self.plan.add_manifest(self.layout.order),
            training_ids=self.plan.add_manifest(self.dataset.training_ids),
            vectors=[path for planner in planners for path in planner.plan_all_shards()],
            skip_bad_audio=self._skips_bad_audio,
            missing_vectors=self.dataset.skipped_vectors,
            separate_development=not self.config.data.allow_speaker_overlap,
        )
        key = make_key("selection", "select_trials", record)
        resources = ResourceEstimate(memory=40 * self._trial_count)
        return self.plan.add_job(record, resources, selection=key)

    def _plan_subsystems(self, name: str) -> list[SubsystemScores]:
        """Plan the raw scores and the cohorts of a system's subsystems."""
        external = [
            SubsystemScores.from_file(
                self.plan.add_manifest(self.external[item].manifest),
                weight,
                is_uncalibrated=not self.can_calibrate(item),
            )
            for item, weight in self.get_external_weights(name).items()
        ]
        specs = [] if name in self.external else self.systems.get_subsystems(name)
        if not specs:
            return external
        is_fusion = len(specs) + len(external) > 1
        embedding_names = self._get_embedding_names(name)
        voices = self._plan_voices(embedding_names)
        subsystems = []
        for spec in specs:
            norm = spec.norm
            if len(specs) > 1 and norm == "none" and "cohort" in self.dataset.roles:
                norm = "overall"  # Puts unnormalised scores on the cohort's scale, for fusion.
            backends = self.systems.backends[spec]
            subsystem = SubsystemScores(
                norm=norm,
                weight=self.grid.recommended[spec] if is_fusion else 1.0,
                scores=[
                    path
                    for backend, group_voices in zip(backends, voices)
                    for path in backend.plan_scores(group_voices)
                ],
                moments=[
                    files.moments for files in self._plan_cohorts(spec, norm, embedding_names)
                ],
                voices=[path for planner in voices if planner for path in planner.outputs],
            )
            subsystems.append(subsystem)
        return subsystems + external

    def _get_embedding_names(self, name: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(spec.embedding for spec in self.systems.get_subsystems(name)))

    def _plan_group_voices(self, embedding_names: tuple[str, ...]) -> list[VoicePlanner | None]:
        """Plan each group's diarisation by these embeddings. It is None if tests stay whole."""
        if not self.dataset.has_multi_speaker_tests:
            return [None] * len(self.layout.groups)
        voices: list[VoicePlanner | None] = []
        for index, group in enumerate(self.layout.groups):
            planners = [self.systems.embeddings[name][index] for name in embedding_names]
            pools = next(iter(self.systems.backends.values()))[index].pools
            pldas = [self._plan_plda(planner, pools) for planner in planners]
            voices.append(VoicePlanner(planners, pldas, self.layout.get_test_rows(group)))
        return voices

    def _plan_group_cohorts(
        self, spec: SystemSpec, norm: str, embedding_names: tuple[str, ...]
    ) -> list[CohortFiles]:
        if norm == "none":
            return []
        is_adaptive = norm in ADAPTIVE_NORMS
        return [
            backend.plan_cohort(is_adaptive, voices)
            for backend, voices in zip(
                self.systems.backends[spec], self._plan_voices(embedding_names)
            )
        ]

    def _plan_calibration(self, name: str) -> Path:
        """Plan the assembly and calibration of a system, and return its file."""
        if self.get_external_weights(name):
            return self._plan_score_calibration(name)
        subsystems = self.plan_subsystems(name)
        groups = [self._plan_group(name, index) for index in range(len(self.layout.groups))]
        embeddings = [embedding for group in groups for embedding in group.embeddings]
        embedders = [embedding.embedder for embedding in embeddings]
        sources = [source for group in groups for source in group.subsystems]
        manifests = [item.manifest for item in embedders] + [group.simulated for group in groups]
        backends = [item.plda for item in embeddings] + [source.backend for source in sources]
        record = CalibrateSystem(
            **vars(self.plan_scoring(subsystems)),
            labels=self.plan.add_optional_manifest(self.dataset.labels),
            manifests=[path for path in manifests if path] + [groups[0].training_ids],
            vectors=[path for item in embeddings for path in item.vectors + item.training_vectors],
            ivector_models=[
                path for item in embedders for path in (item.ubm, item.extractor) if path
            ],
            backends=[path for path in backends if path],
            cohorts=[source.cohort for source in sources if source.cohort],
            subsystems=subsystems,
            groups=groups,
            split_by=self.dataset.split_by,
            top=self.config.pools.top,
            seed=self.config.seed,
            custom_costs=self.config.get_custom_costs(),
        )
        resources = ResourceEstimate(
            seconds=8 + 2 * self.resources.seconds,
            memory=self.resources.memory + 8e8,
            threaded=bool(record.cohorts),
        )
        key = make_key(name, "calibrate_system", record)
        return self.plan.add_job(record, resources, calibrated=key)

    def _plan_score_calibration(self, name: str) -> Path:
        subsystems = self.plan_subsystems(name)
        record = CalibrateScores(
            **vars(self.plan_scoring(subsystems)),
            labels=self.plan.add_optional_manifest(self.dataset.labels),
            subsystems=subsystems,
            seed=self.config.seed,
            custom_costs=self.config.get_custom_costs(),
        )
        key = make_key(name, "measure_systems", record)
        return self.plan.add_job(record, self.resources, calibrated=key)

    def _plan_group(self, name: str, group_index: int) -> GroupSource:
        group = self.layout.groups[group_index]
        specs = self.systems.get_subsystems(name)
        embedding_names = self._get_embedding_names(name)
        subsystems = []
        for spec, scores in zip(specs, self.plan_subsystems(name)):
            cohorts = self._plan_cohorts(spec, scores.norm, embedding_names)
            source = SubsystemSource(
                embedding=spec.embedding,
                backend=self.systems.backends[spec][group_index].output,
                cohort=cohorts[group_index].cohort if cohorts else None,
            )
            subsystems.append(source)

        voices = self._plan_voices(embedding_names)[group_index]
        has_audio = all(self.config.embeddings[item].reads_audio for item in embedding_names)
        simulates = self.config.simulate_conditions and has_audio
        simulated, copy_shards = self.dataset.get_simulation(group) if simulates else (None, [])
        pools = self.systems.backends[specs[0]][group_index].pools
        trial_rows = self.dataset.get_trial_rows(group)
        training_rows = self.dataset.get_training_rows(group)
        embeddings = []
        for embedding_name in embedding_names:
            planner = self.systems.embeddings[embedding_name][group_index]
            part = self.grid.pretrained_embedders.get(embedding_name)
            network = part.settings.get("network", "") if part else ""
            embedding = EmbeddingSource(
                name=embedding_name,
                embedder=planner.source,
                vectors=planner.plan_rows(trial_rows) + planner.plan_shards(copy_shards),
                training_vectors=planner.plan_rows(training_rows),
                plda=self._plan_plda(planner, pools) if simulates or voices else None,
                network_name=get_display_name(network) if network else "",
                voices=voices.outputs if voices else [],
                embedding_index=voices.get_embedding_index(planner) if voices else 0,
            )
            embeddings.append(embedding)
        return GroupSource(
            group,
            embeddings,
            subsystems,
            simulated=self.plan.add_optional_manifest(simulated),
            training_ids=self.plan.add_manifest(self.dataset.training_ids),
        )

    def _plan_plda(self, embedding: VectorPlanner, pools: PoolSelector) -> Path | None:
        """Plan a PLDA with default settings, if the training set allows one.

        The default recipe's systems use the same back end, so it adds no job there.
        """
        if "backend" not in self.dataset.roles:
            return None
        transforms = [ComponentSpec("length_norm", "length_norm", {})]
        scorer = ComponentSpec("plda", "plda", vars(PLDA()))
        try:
            return BackEndPlanner(self.config, embedding, pools, transforms, scorer).output
        except InputError:
            return None
