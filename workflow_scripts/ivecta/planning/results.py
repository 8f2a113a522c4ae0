"""Planning the jobs that write results/."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ivecta.config.grid import RECOMMENDED
from ivecta.corpus.trial_labels import ListSpan
from ivecta.planning.audio_paths import build_path_manifest
from ivecta.planning.comparisons import plan_comparison
from ivecta.planning.evaluation import EvaluationPlanner
from ivecta.planning.external_scores import explain_missing_export, list_external_warnings
from ivecta.planning.overview import build_provenance, describe_data, format_drawn_lists
from ivecta.planning.plan import Manifest
from ivecta.planning.recommendation import RecommendationPlanner, SweepPoint
from ivecta.planning.records.results import (
    EvaluationFiles,
    ExportSystem,
    WriteLists,
    WriteRatios,
    WriteReport,
    WriteScores,
    WriteTables,
)
from ivecta.planning.result_files import list_result_files
from ivecta.reporting.records import ReportSettings
from ivecta.utils.paths import get_skipped_trials_path


class ResultPlanner:
    """Completes a plan with the jobs that write results/.

    Parameters
    ----------
    evaluation
        Of the config itself.
    sweep_points
        For each point of the sweep, the swept values as text, and its evaluation.
    raw_config
        The config as the user wrote it, for the report.

    Attributes
    ----------
    tables
        The record of `write_tables`, which also serves the summary in the terminal.
    system_planners
        Of the config, and of each point of the sweep.
    """

    def __init__(
        self,
        evaluation: EvaluationPlanner,
        sweep_points: list[SweepPoint],
        raw_config: Mapping[str, Any],
    ) -> None:
        self.plan = evaluation.plan
        self._evaluation = evaluation
        self.system_planners = [evaluation.systems, *(point.systems for _, point in sweep_points)]
        dataset = evaluation.dataset
        self._recommendation = RecommendationPlanner(evaluation, sweep_points)
        self.files = list_result_files(
            evaluation.config, evaluation.grid, dataset.evaluation_is_labelled
        )
        cost = next(iter(evaluation.config.get_costs().values()))
        self._threshold = cost.compute_threshold(cost.priors[0])

        self._plan_trial_files()
        self._plan_export()
        self.overview = describe_data(evaluation.systems, self._list_warnings())
        if dataset.has_drawn_trials:
            self._plan_drawn_lists()
        self.tables = self._build_tables_record(sweep_points)
        if dataset.labels:
            self.plan.add_result(self.tables, self.files.tables, self.files.optional_tables)
        plan_comparison(evaluation, self.tables.evaluation.calibrated)
        self._plan_report(raw_config)

    def _plan_export(self) -> None:
        evaluation = self._evaluation
        external_names = self._recommendation.external_names
        if external_names:
            reason = explain_missing_export(external_names, evaluation.grid.selects_on_dev)
            self.plan.unavailable[ExportSystem.output_pattern] = reason
            return
        export = ExportSystem(
            calibrated=self._recommendation.calibrated,
            selection=evaluation.selection,
            threshold=self._threshold,
        )
        self.plan.add_result(export, [export.output_pattern])

    def _list_warnings(self) -> list[str]:
        evaluation = self._evaluation
        warnings = [text for system in evaluation.external.values() for text in system.warnings]
        warnings += list_external_warnings(evaluation.config, evaluation.grid)
        warnings += self._recommendation.warnings
        if ExportSystem.output_pattern in self.plan.unavailable:
            warnings.append(self.plan.unavailable[ExportSystem.output_pattern])
        return list(dict.fromkeys(warnings))

    def _plan_trial_files(self) -> None:
        """Plan the recommended system's scores and ratios, and offer every other system's."""
        evaluation = self._evaluation
        planners = {WriteScores.output_pattern: self._plan_scores}
        if evaluation.dataset.labels:
            planners[WriteRatios.output_pattern] = self._plan_ratios
        spans = [span for span in evaluation.layout.trials.lists if not span.development]
        names = [*evaluation.grid.systems, *evaluation.grid.external, RECOMMENDED]
        for span, name, pattern in product(spans, names, planners):
            system = f"{span.name}/{name}" if span.name else name
            path = pattern.format(system=system)
            if pattern == WriteRatios.output_pattern and not evaluation.can_calibrate(name):
                self.plan.unavailable[path] = (
                    "with dev_trials, external scores have ratios only with dev_scores. Add them."
                )
                continue
            self.plan.on_request[path] = partial(planners[pattern], name, span, system)
            if name == RECOMMENDED:
                self.plan.get_result(path)

    def _plan_scores(self, name: str, span: ListSpan, system: str) -> None:
        if name == RECOMMENDED:
            subsystems = self._recommendation.plan_subsystems()
        else:
            subsystems = self._evaluation.plan_subsystems(name)
        # Only a fusion's scores depend on the development labels.
        scoring = self._evaluation.plan_scoring(subsystems, use_labels=len(subsystems) > 1)
        record = WriteScores(
            **vars(scoring), names=self._plan_names(span), subsystems=subsystems, span=span
        )
        self._add_trial_file(record, system)

    def _plan_ratios(self, name: str, span: ListSpan, system: str) -> None:
        if name == RECOMMENDED:
            calibrated = self._recommendation.calibrated
        else:
            calibrated = self._evaluation.plan_calibration(name)
        record = WriteRatios(names=self._plan_names(span), calibrated=calibrated, span=span)
        self._add_trial_file(record, system)

    def _add_trial_file(self, record: WriteScores | WriteRatios, system: str) -> None:
        path = record.output_pattern.format(system=system)
        self.plan.add_result(
            record, [path], [str(get_skipped_trials_path(Path(path)))], system=system
        )

    def _plan_names(self, span: ListSpan) -> Path:
        return self.plan.add_manifest(self._evaluation.layout.build_names_manifest(span))

    def _plan_drawn_lists(self) -> None:
        texts = format_drawn_lists(self._evaluation.dataset, self._evaluation.config)
        contents = [np.frombuffer(text.encode(), np.uint8) for text in texts.values()]
        manifest = Manifest.from_content("drawn", {"files": list(texts), "contents": contents})
        self.plan.add_result(WriteLists(self.plan.add_manifest(manifest)), list(texts))

    def _build_tables_record(self, sweep_points: list[SweepPoint]) -> WriteTables:
        config = self._evaluation.config
        grid = self._evaluation.grid
        grids = [grid, *(point.grid for _, point in sweep_points)]
        choices = ReportSettings(
            systems={name: list(spec) for item in grids for name, spec in item.systems.items()},
            recommended=grid.recommended_names,
            tables=grid.tables,
            costs=list(config.get_costs()),
            is_selected_on_development=grid.selects_on_dev,
            unnormalised=config.table_dcf == "unnormalised",
            split_by=self._evaluation.dataset.split_by,
            is_synthetic=self.overview.is_synthetic,
            custom_costs=config.get_custom_costs(),
            external=list(dict.fromkeys(name for item in grids for name in item.external)),
        )
        evaluation = replace(
            _plan_evaluation({}, self._evaluation), calibrated=self._recommendation.calibrated
        )
        sweep = [_plan_evaluation(values, point) for values, point in sweep_points]
        evaluations = [evaluation, *sweep]
        return WriteTables(
            measures=[path for files in evaluations for path in files.measures],
            calibrated=[files.calibrated for files in evaluations],
            selections=[files.selection for files in evaluations],
            errors=self._recommendation.plan_error_analysis(),
            evaluation=evaluation,
            sweep=sweep,
            choices=choices,
            threshold=self._threshold,
        )

    def _plan_report(self, raw_config: Mapping[str, Any]) -> None:
        evaluation = self._evaluation
        models = {}
        for name, planners in evaluation.systems.embeddings.items():
            for group, planner in zip(evaluation.layout.groups, planners):
                source = planner.source
                if source.ubm and source.extractor:
                    models[f"{name} {group}".strip()] = [source.ubm, source.extractor]
        keys = Manifest.from_content("keys", {"keys": np.array(sorted(self.plan.keys), object)})
        record = WriteReport(
            **vars(self.tables),
            plan_keys=self.plan.add_manifest(keys),
            audio_paths=self.plan.add_optional_manifest(build_path_manifest(evaluation)),
            ivector_models=[path for paths in models.values() for path in paths],
            models_by_embedding=models,
            overview=self.overview,
            provenance=build_provenance(raw_config, evaluation.config, self.plan),
        )
        files = [record.output_pattern, *self.files.figures]
        self.plan.add_result(record, files, self.files.optional)


def _plan_evaluation(swept_values: dict[str, str], planner: EvaluationPlanner) -> EvaluationFiles:
    return EvaluationFiles(
        measures=planner.measures,
        calibrated=planner.plan_calibration(RECOMMENDED),
        selection=planner.selection,
        swept_values=swept_values,
    )
