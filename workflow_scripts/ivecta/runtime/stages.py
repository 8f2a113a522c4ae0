"""The targets that are named for the stages of the workflow."""

from typing import NamedTuple

from ivecta.errors import InputError
from ivecta.planning.records.results import WriteScores
from ivecta.runtime.run_plan import RunPlan


class Stage(NamedTuple):
    """The rules whose outputs a target requests, and why a config may have none of their jobs."""

    rule_names: tuple[str, ...]
    requirement: str


STAGES = {
    "features": Stage(("extract_features", "import_features"), "an i-vector embedding"),
    "statistics": Stage(("collect_statistics",), "an i-vector embedding"),
    "vectors": Stage(("extract_ivectors", "embed_audio", "import_vectors"), "an embedding"),
    "scores": Stage(("write_scores",), "a system"),
}


def list_stage_files(plan: RunPlan, stage_name: str) -> list[str]:
    """Return the files of a stage. For `scores`, this adds every system's score file to `plan`."""
    stage = STAGES[stage_name]
    if WriteScores.get_rule_name() in stage.rule_names:
        plan.request_results(WriteScores)
    names = plan.list_outputs(stage.rule_names)
    if not names:
        raise InputError(
            f"{stage_name}: this target needs {stage.requirement}, and the config uses none. "
            "Choose a later stage, or give no target."
        )
    return [plan.results[name].files[0] if name in plan.results else name for name in names]
