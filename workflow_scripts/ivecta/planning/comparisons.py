"""Planning the file that `ivecta diff` reads."""

from pathlib import Path

from ivecta.planning.evaluation import EvaluationPlanner
from ivecta.planning.plan import MANIFEST_PATTERN
from ivecta.planning.records.comparisons import SystemScoring, WriteComparison


def plan_comparison(evaluation: EvaluationPlanner, calibrated: Path) -> None:
    """Plan comparison.h5 if any trial has a label. `calibrated` is the recommended system."""
    labels = evaluation.dataset.labels
    if labels is None:
        return
    plan = evaluation.plan
    layout = evaluation.layout
    systems = {}
    for name in (*evaluation.grid.systems, *evaluation.grid.external):
        subsystems = evaluation.plan_subsystems(name)
        systems[name] = SystemScoring(evaluation.plan_scoring(subsystems), subsystems)
    inputs = [
        Path(path)
        for system in systems.values()
        for paths in system.scoring.get_inputs().values()
        for path in paths
    ]
    manifest_directory = Path(MANIFEST_PATTERN).parent
    record = WriteComparison(
        order=plan.add_manifest(layout.order),
        labels=plan.add_manifest(labels),
        names=[
            plan.add_manifest(layout.build_names_manifest(span)) for span in layout.trials.lists
        ],
        manifests=[path for path in inputs if path.parent == manifest_directory],
        scores=[path for path in inputs if path.parent != manifest_directory],
        calibrated=calibrated,
        systems=systems,
        costs=evaluation.config.get_costs(),
        seed=evaluation.config.seed,
    )
    plan.add_result(record, [record.output_pattern])
