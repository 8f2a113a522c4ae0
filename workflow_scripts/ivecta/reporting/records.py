"""Records that describe the data and the config to a report."""

from dataclasses import dataclass, field

from ivecta.arrays import Array
from ivecta.metrics import Cost


@dataclass(frozen=True)
class UtteranceDetails:
    """Columns of the utterance table that error analysis needs, each of shape (n_utterances,).

    `seconds` is NaN where the duration is unknown. `training` marks the back end's training data.
    """

    utterance: Array
    path: Array
    speaker: Array
    seconds: Array
    training: Array


@dataclass(frozen=True)
class DataOverview:
    """A summary of the data. `sets`, `trials` and `sizes` are tables with a header row."""

    sets: list[list[str]]
    trials: list[list[str]]
    sizes: list[list[str]]
    notes: list[str]
    warnings: list[str]
    is_synthetic: bool


@dataclass(frozen=True)
class Provenance:
    """The config or command that reproduces a report, and (input, hash) rows."""

    config: str
    hashes: list[list[str]]


@dataclass(frozen=True)
class ReportSettings:
    """The settings that select and format a report's results.

    Attributes
    ----------
    systems
        The embedding, transform, scorer and norm of each system, by name.
    recommended
        The names of the candidates for the recommended system.
    tables
        The system names in each table, the baseline first.
    costs
        The names of the detection costs to report.
    is_selected_on_development
        Whether the recommended system was selected on development trials.
    unnormalised
        Whether tables show minDCF without normalisation.
    split_by
        The column by which separate systems were trained.
    is_synthetic
        Whether the speech is synthetic.
    custom_costs
        The costs that are not presets, by name.
    external
        The names of the systems whose scores come from the user's files.
    """

    systems: dict[str, list[str]]
    recommended: list[str]
    tables: dict[str, list[str]]
    costs: list[str]
    is_selected_on_development: bool = False
    unnormalised: bool = False
    split_by: str | None = None
    is_synthetic: bool = False
    custom_costs: dict[str, Cost] = field(default_factory=dict)
    external: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SkippedTrials:
    """The skipped utterances, and the evaluation trials that were dropped with them.

    Attributes
    ----------
    skipped
        The utterance, the path and the reason of each skipped recording.
    skipped_trial_count
        The number of trials that have a skipped utterance.
    trial_count
        The number of trials in the lists.
    """

    skipped: list[list[str]]
    skipped_trial_count: int
    trial_count: int
