"""Planning the recommended system, which `best_on_dev` selects among the points of a sweep too."""

from pathlib import Path

from ivecta.config.grid import RECOMMENDED
from ivecta.planning.evaluation import EvaluationPlanner
from ivecta.planning.keys import make_key
from ivecta.planning.records.recommendation import SelectSweepPoint, SweepCandidate
from ivecta.planning.records.systems import AnalyseErrors, SubsystemScores

# The keys of `data` that define the trials. Only points that agree in them can be compared.
TRIAL_KEYS = {"trials", "dev_trials", "enrolment", "nist"}

type SweepPoint = tuple[dict[str, str], EvaluationPlanner]


class RecommendationPlanner:
    """Plans the jobs that depend on which sweep point is recommended.

    Attributes
    ----------
    calibrated
        The file with the recommended system's scores, ratios, metrics and any model.
    external_names
        The external systems that it may include. With any, it has no model to export.
    warnings
        On the points that are not candidates.
    """

    def __init__(self, evaluation: EvaluationPlanner, sweep_points: list[SweepPoint]) -> None:
        self._evaluation = evaluation
        self._candidates: list[SweepPoint] = [({}, evaluation)]
        self.warnings: list[str] = []
        if evaluation.grid.selects_on_dev:
            self._add_candidates(sweep_points)
        names = [name for _, item in self._candidates for name in item.grid.recommended_external]
        self.external_names = list(dict.fromkeys(names))
        self.calibrated = evaluation.plan_calibration(RECOMMENDED)
        if len(self._candidates) > 1:
            self.calibrated = self._plan_selection()

    def plan_subsystems(self) -> list[SubsystemScores]:
        """Return the subsystems whose fused scores are the recommended system's."""
        if len(self._candidates) > 1:
            return [SubsystemScores.from_file(self.calibrated)]
        return self._evaluation.plan_subsystems(RECOMMENDED)

    def plan_error_analysis(self) -> Path | None:
        """Plan the analysis of the recommended system's errors, if the trials have labels."""
        plan = self._evaluation.plan
        dataset = self._evaluation.dataset
        if dataset.labels is None or not dataset.evaluation_is_labelled:
            return None
        vectors_by_candidate = [_plan_vectors(planner) for _, planner in self._candidates]
        groups = [group for candidate in vectors_by_candidate for group in candidate]
        record = AnalyseErrors(
            order=plan.add_manifest(dataset.layout.order),
            labels=plan.add_manifest(dataset.labels),
            details=plan.add_manifest(dataset.details),
            calibrated=self.calibrated,
            vectors=[path for group in groups for paths in group.values() for path in paths],
            vectors_by_candidate=vectors_by_candidate,
        )
        key = make_key("errors", "analyse_errors", record)
        return plan.add_job(record, self._evaluation.resources, errors=key)

    def _add_candidates(self, sweep_points: list[SweepPoint]) -> None:
        evaluation = self._evaluation
        trial_settings = evaluation.config.data.model_dump(include=TRIAL_KEYS)
        excluded_count = 0
        for values, point in sweep_points:
            if repr(point.config.data.model_dump(include=TRIAL_KEYS)) != repr(trial_settings):
                excluded_count += 1
            elif point.plan_calibration(RECOMMENDED) == evaluation.plan_calibration(RECOMMENDED):
                self._candidates[0] = (values, point)
            else:
                self._candidates.append((values, point))
        if excluded_count:
            self.warnings.append(
                "Sweep points that best_on_dev does not consider, because their trials differ "
                f"from the config's own: {excluded_count}."
            )

    def _plan_selection(self) -> Path:
        evaluation = self._evaluation
        assert evaluation.dataset.labels is not None
        candidates = [
            SweepCandidate(
                point.plan_calibration(RECOMMENDED), values, point.grid.recommended_names
            )
            for values, point in self._candidates
        ]
        record = SelectSweepPoint(
            **vars(evaluation.plan_scoring([], use_labels=False)),
            labels=evaluation.plan.add_manifest(evaluation.dataset.labels),
            calibrated=[candidate.calibrated for candidate in candidates],
            candidates=candidates,
            seed=evaluation.config.seed,
            custom_costs=evaluation.config.get_custom_costs(),
        )
        key = make_key(RECOMMENDED, "measure_systems", record)
        return evaluation.plan.add_job(record, evaluation.resources, calibrated=key)


def _plan_vectors(evaluation: EvaluationPlanner) -> list[dict[str, list[Path]]]:
    """Return for each group the shards of the recommended system's embeddings, by name."""
    if evaluation.grid.recommended_external:
        return []
    names = dict.fromkeys(spec.embedding for spec in evaluation.grid.recommended)
    return [
        {name: evaluation.systems.embeddings[name][index].plan_all_shards() for name in names}
        for index in range(len(evaluation.layout.groups))
    ]
