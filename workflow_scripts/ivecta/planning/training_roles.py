"""Which keys of `train_on` a config's systems need, and the rows of each."""

import pandas as pd

from ivecta.arrays import Array
from ivecta.config.grid import Grid
from ivecta.config.schema import Config
from ivecta.errors import ErrorCollector, format_suggestion


def list_required_roles(grid: Grid) -> set[str | None]:
    """Return the keys of `train_on` that the systems need; None stands for an untrained scorer."""
    roles: set[str | None] = set()
    if set(grid.embeddings) & set(grid.ivector_names):
        roles |= {"ubm", "extractor"}
    for system in grid.systems.values():
        roles.add(grid.get_training_role(system.scorer))
        if system.steps:
            roles.add("backend")
        if system.norm != "none":
            roles.add("cohort")
        if grid.needs_adaptation_data(system):
            roles.add("adapt")
    return roles


def list_optional_roles(
    config: Config, grid: Grid, table: pd.DataFrame, needs_audio: bool, trainable_sets: set[str]
) -> set[str]:
    """Return the keys of `train_on` that are used only if their sets exist."""
    roles = set()
    # A cohort scales the scores of a fusion's subsystems.
    cohort_sets = set(config.train_on.cohort)
    if len(grid.recommended) > 1 and cohort_sets and cohort_sets <= trainable_sets:
        roles.add("cohort")
    # A PLDA on the raw vectors gives calibration its measure of out-of-domain recordings,
    # and diarisation its distance.
    backend_sets = config.train_on.backend
    needs_plda = config.simulate_conditions or config.data.multi_speaker == "tests"
    if needs_audio and needs_plda and set(backend_sets) <= trainable_sets:
        if (table["speaker"][table["set"].isin(backend_sets)] != "").all():
            roles.add("backend")
    return roles


def build_role_masks(
    config: Config,
    table: pd.DataFrame,
    role_names: set[str | None],
    location: str,
    errors: ErrorCollector,
) -> dict[str, Array]:
    """Return the mask of each role's rows, and report the sets that do not exist."""
    if "adapt" in role_names and not config.train_on.adapt:
        errors.add(
            f"{location}: a system adapts, but train_on.adapt names no set. Name one that holds "
            "speech like the trials'. It needs no speaker labels."
        )
    if "cohort" in role_names and not config.train_on.cohort:
        errors.add(
            f"{location}: a system has a norm, but train_on.cohort names no set. Name one, such "
            "as train."
        )
    existing_sets = [name for name in table["set"].unique() if name]
    masks = {}
    role_by_missing_set: dict[str, str] = {}
    for role, set_names in config.train_on:
        if role in role_names:
            masks[role] = table["set"].isin(set_names).to_numpy()
            role_by_missing_set |= {name: role for name in set_names if name not in existing_sets}
    for name, role in role_by_missing_set.items():
        errors.add(
            f"{location}: train_on.{role} needs the set {name!r}, but the sets are: "
            f"{', '.join(existing_sets)}.{format_suggestion(name, existing_sets)} Add its "
            "utterances, or "
            "name another set. Only cosine scoring with no transform and no norm needs no training."
        )
    return masks
