"""The config's sections that say which systems are compared, and by which costs."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from ivecta.config.sections import ListName, Name, OneOrMore, Section, UserPath, wrap_in_mapping
from ivecta.corpus.trial_conditions import Grouping
from ivecta.metrics import COSTS, Cost
from ivecta.utils.setting_types import Positive

CostName = Literal["sre08", "sre10", "sre16", "sre21", "voxceleb", "voxsrc"]
ErrorCost = Annotated[float, Field(ge=1e-9, le=1e9)]


class Row(Section):
    """One or more systems. Lists expand to every combination.

    Parameters
    ----------
    embedding
        Names under `embeddings`. By default each in turn.
    transform
        `none`, or names of transforms joined by `+`.
    scorer
        Names of scorers.
    norm
        `none`, `z`, `t`, `zt`, `s`, `as` or `am`.
    external
        Names under `external_scores`, in place of the four keys above.
    """

    embedding: OneOrMore[str] | None = None
    transform: OneOrMore[str] = ["none"]
    scorer: OneOrMore[str] = []
    norm: OneOrMore[str] = ["none"]
    external: OneOrMore[str] = []

    @model_validator(mode="after")
    def _check_single_source(self) -> Row:
        if not (self.scorer or self.external):
            raise ValueError("scorer is missing. Name one, or a score file under `external`")
        other_keys = sorted(self.model_fields_set - {"external", "weight"})
        if self.external and other_keys:
            raise ValueError(
                f"external scores have no use for {other_keys[0]}: give each system its own row"
            )
        return self

    @model_serializer(mode="wrap")
    def _omit_unused_keys(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Return only the keys of this kind of row, so that the result is a valid row."""
        unused_keys = (
            ("embedding", "transform", "scorer", "norm") if self.external else ("external",)
        )
        return {key: value for key, value in serialise(self).items() if key not in unused_keys}


class FusedRow(Row):
    """One or more subsystems of the system to export.

    Parameters
    ----------
    weight
        Its weight in the fusion. With `dev_trials`, the weights are fitted instead.
    """

    weight: Positive = 1.0


class ExternalScores(Section):
    """The score files of a system from another toolkit, in any form that `ivecta evaluate` reads.

    Parameters
    ----------
    scores
        The scores of `data.trials`: one file for all lists, or one for each list by name.
    dev_scores
        The scores of `data.dev_trials`. They calibrate the system and fit its fusion weight.
    """

    scores: Annotated[dict[ListName, UserPath], BeforeValidator(wrap_in_mapping)]
    dev_scores: UserPath | None = None


class CustomCost(Section):
    """A detection cost that is not a preset.

    Parameters
    ----------
    name
        Its name in the columns of the results.
    miss
        The cost of rejecting a target trial.
    false_alarm
        The cost of accepting a non-target trial.
    prior
        The prior probability of a target trial.
    """

    name: Name
    miss: ErrorCost
    false_alarm: ErrorCost
    prior: Annotated[float, Field(ge=1e-9, lt=1)]


def build_custom_costs(entries: Sequence[CostName | CustomCost]) -> dict[str, Cost]:
    """Return the costs that are not presets, by name. Raise ValueError if names conflict."""
    costs: dict[str, Cost] = {}
    for entry in entries:
        if isinstance(entry, str):
            continue
        if entry.name in COSTS | costs:
            raise ValueError(f"another cost has the name {entry.name}. Choose a new name")
        costs[entry.name] = Cost(entry.miss, entry.false_alarm, (entry.prior,))
    for name in costs:
        stem, _, suffix = name.rpartition("_")
        if suffix in ("low", "high") and stem in COSTS | costs:
            raise ValueError(
                f"the column min_dcf_{name} holds the interval of {stem}. Choose a new name"
            )
    return costs


def _check_cost_names(entries: list[CostName | CustomCost]) -> list[CostName | CustomCost]:
    build_custom_costs(entries)
    return entries


def _parse_grouping(value: Any) -> Any:
    return value if isinstance(value, dict) else {"column": value}


Costs = Annotated[OneOrMore[CostName | CustomCost], AfterValidator(_check_cost_names)]
ReportColumn = Annotated[Grouping, BeforeValidator(_parse_grouping)]
