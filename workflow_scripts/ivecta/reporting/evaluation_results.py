"""Evaluation results as jobs store them, and a lookup of them for reports."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ivecta.arrays import Array
from ivecta.metrics import COSTS, Cost, Summary
from ivecta.metrics.spoofing import SPOOF_COLUMNS
from ivecta.metrics.summary import compute_paired_difference, list_metric_columns
from ivecta.reporting.group_errors import ErrorsByGroup
from ivecta.reporting.records import ReportSettings
from ivecta.utils.stored_names import stored_as

AXES = ("embedding", "transform", "scorer", "norm")
RECOMMENDED = "recommended"
ALL_TRIALS = "all"
CURVE_POINT_COUNT = 300
_COUNT_COLUMNS = {"targets", "nontargets", "speakers", "spoofs"}


def compute_llr_quantiles(llrs: Array, target_mask: Array) -> Array:
    """Return quantiles of the target and of the non-target LLRs, shape (2, CURVE_POINT_COUNT)."""
    probabilities = np.linspace(0, 1, CURVE_POINT_COUNT)
    masks = (target_mask, ~target_mask)
    return np.array([np.quantile(llrs[mask], probabilities) for mask in masks])


@dataclass(frozen=True)
class ConditionMetrics:
    """A calibrator's metrics under one recording condition. A withheld ratio counts as 1.

    Attributes
    ----------
    name
        The condition.
    targets, nontargets
        The trial counts.
    answered_fraction
        The fraction of trials whose ratio is not withheld.
    eer, cllr
        The equal error rate of the ratios as a fraction, and Cllr in bits.
    quantiles
        Quantiles of the target and non-target natural-log ratios, shape (2, n_points).
    """

    name: str
    targets: int
    nontargets: int
    answered_fraction: float = field(metadata=stored_as("answered"))
    eer: float
    cllr: float
    quantiles: Array

    def compute_acceptance_rates(self, threshold: float) -> tuple[float, float]:
        """Return the fractions of targets and non-targets at or above a natural-log ratio."""
        fractions = np.linspace(1, 0, self.quantiles.shape[1])
        target_fraction = np.interp(threshold, self.quantiles[0], fractions)
        nontarget_fraction = np.interp(threshold, self.quantiles[1], fractions)
        return float(target_fraction), float(nontarget_fraction)


@dataclass(frozen=True)
class CalibrationSummary:
    """The trials that a system was calibrated on, with metrics cross-validated by speaker.

    Attributes
    ----------
    source
        A description of the trials, such as "development trials".
    speaker_count
        The number of speakers with target trials.
    median_seconds
        The median speech duration.
    original_trials
        The metrics of the original trials, or None if they cannot be cross-validated.
    conditions
        The metrics of each simulated condition.
    """

    source: str
    speaker_count: int = field(metadata=stored_as("speakers"))
    median_seconds: float
    original_trials: ConditionMetrics | None = field(metadata=stored_as("listed"))
    conditions: list[ConditionMetrics]

    @property
    def is_from_run(self) -> bool:
        """Whether the workflow made the calibration, rather than `ivecta calibrate`."""
        return self.source in ("development trials", "evaluation trials")

    def list_conditions(self) -> list[ConditionMetrics]:
        """Return the metrics of the original trials, if any, and of each simulated condition."""
        return (
            [self.original_trials, *self.conditions]
            if self.original_trials
            else list(self.conditions)
        )


@dataclass(frozen=True)
class Curves:
    """The data of one system's plots.

    Attributes
    ----------
    det
        False alarm rates and miss rates, shape (2, n_points).
    edges, counts
        The score histogram's bin edges, and its target and non-target counts, shape (2, n_bins).
    quantiles
        Quantiles of the target and non-target LLRs, shape (2, n_points). None without ratios.
    reliability
        The result of `compute_reliability`, shape (4, n_bins). None without ratios.
    """

    det: Array
    edges: Array
    counts: Array
    quantiles: Array | None
    reliability: Array | None


@dataclass(frozen=True)
class EvaluationResult:
    """The evaluation of one system on one trial list.

    Attributes
    ----------
    system, trials
        The names of the system and of the list.
    development
        Whether the list holds development trials.
    conditions
        The metrics of each subset of the list, by condition name.
    curves
        The plot data of the whole list.
    calibration
        A description of the source of the ratios, or None without ratios.
    acceptance_rates
        The fractions of targets and non-targets accepted at the exported system's threshold.
    errors_by_group
        The errors of each group of trials at a shared threshold, or None without groups.
    """

    system: str
    trials: str
    development: bool
    conditions: dict[str, Summary]
    curves: Curves
    calibration: str | None
    acceptance_rates: tuple[float, float] | None = None
    errors_by_group: ErrorsByGroup | None = None


@dataclass(frozen=True)
class EvaluationResults:
    """The evaluation results in one work file."""

    results: list[EvaluationResult]


@dataclass(frozen=True)
class SweepChoice:
    """The sweep point that the development trials selected.

    Attributes
    ----------
    index
        Its index among the candidates, of which the config itself is the first.
    swept_values
        Its settings as text. They are empty for the config itself, unless that is a point too.
    subsystem_names
        The systems that its fusion weights are of.
    candidate_count, incomplete_count
        The number of points that were compared, and of those that skipped too many trials for that.
    """

    index: int
    swept_values: dict[str, str]
    subsystem_names: list[str]
    candidate_count: int
    incomplete_count: int


@dataclass(frozen=True)
class ExportedSystemResults:
    """The evaluation, fusion and calibration of the exported system.

    `weights` has shape (n_candidates,). `bounds` are the lowest and highest natural-log ratios.
    """

    results: list[EvaluationResult]
    weights: Array
    calibration_summary: CalibrationSummary | None
    bounds: tuple[float, float] | None
    uncalibrated_reason: str | None
    sweep_choice: SweepChoice | None = None


@dataclass(frozen=True)
class TrialSubset:
    """The trials of one list that meet one condition."""

    trials: str
    development: bool
    condition: str = ALL_TRIALS

    @property
    def is_whole_list(self) -> bool:
        """Whether the condition is the one that selects every trial."""
        return self.condition == ALL_TRIALS

    @property
    def title(self) -> str:
        """The names of the list and the condition, or "all" if neither has one."""
        parts = [self.trials] if self.is_whole_list else [self.trials, self.condition]
        return ", ".join(filter(None, parts)) or ALL_TRIALS


class ResultSet:
    """Evaluation results, indexed by system and trial subset.

    Parameters
    ----------
    settings
        The report settings.
    results
        The evaluation of each system on each trial list.
    extra_columns
        The names of metrics to report in addition to the standard columns.
    """

    def __init__(
        self,
        settings: ReportSettings,
        results: Iterable[EvaluationResult],
        extra_columns: tuple[str, ...] = (),
    ) -> None:
        self.settings = settings
        self.costs = settings.costs
        self._extra_columns = extra_columns
        self._results = {
            (result.system, result.trials, result.development): result for result in results
        }
        evaluated_systems = {result.system for result in self._results.values()}
        names = (*settings.systems, *settings.external, RECOMMENDED)
        self.systems = [name for name in names if name in evaluated_systems]

    def get_cost(self, name: str) -> Cost:
        """Return a preset or a custom cost."""
        return (COSTS | self.settings.custom_costs)[name]

    def has_result(self, system: str, subset: TrialSubset) -> bool:
        """Return whether `system` has scores on the list, which an external one may lack."""
        return (system, subset.trials, subset.development) in self._results

    def get_result(self, system: str, subset: TrialSubset) -> EvaluationResult:
        """Return the evaluation of `system` on the list that contains `subset`."""
        return self._results[system, subset.trials, subset.development]

    def get_summary(self, system: str, subset: TrialSubset) -> Summary:
        """Return all metrics of `system` on `subset`, with their bootstrap samples."""
        return self.get_result(system, subset).conditions[subset.condition]

    def list_subsets(self, development: bool) -> list[TrialSubset]:
        """Return every subset of the development lists, or of the evaluation lists."""
        return [
            TrialSubset(result.trials, development, condition)
            for result in self._results.values()
            if result.system == RECOMMENDED and result.development == development
            for condition in result.conditions
        ]

    @cached_property
    def reported_subsets(self) -> list[TrialSubset]:
        """The subsets of the evaluation lists or, if those have no labels, the development lists.

        A condition that selects all of a list's trials is omitted.
        """
        subsets = self.list_subsets(development=False) or self.list_subsets(development=True)
        return [
            subset for subset in subsets if subset.is_whole_list or self._is_proper_subset(subset)
        ]

    @property
    def trial_lists(self) -> list[TrialSubset]:
        """The reported subsets that are whole lists."""
        return [subset for subset in self.reported_subsets if subset.is_whole_list]

    @property
    def development_lists(self) -> list[TrialSubset]:
        """The whole development lists."""
        return [subset for subset in self.list_subsets(development=True) if subset.is_whole_list]

    @property
    def primary_metrics(self) -> list[str]:
        """The names of the metrics that have confidence intervals."""
        return ["eer", *(f"min_dcf_{cost}" for cost in self.costs)]

    def get_components(self, system: str) -> list[str]:
        """Return the embedding, transform, scorer and norm of `system`, or "-" for each."""
        return self.settings.systems.get(system, ["-"] * len(AXES))

    def get_metrics(self, system: str, subset: TrialSubset) -> dict[str, float]:
        """Return the columns of metrics.tsv for `system` on `subset`. A missing value is NaN."""
        all_metrics = self.get_summary(system, subset).metrics
        names = [*list_metric_columns(self.costs), *self._extra_columns]
        if self._has_spoofs:
            names += SPOOF_COLUMNS
        metrics = {name: all_metrics.get(name, np.nan) for name in names}
        return metrics | {name: int(metrics[name]) for name in _COUNT_COLUMNS & all_metrics.keys()}

    def compute_difference(
        self, system: str, baseline: str, subset: TrialSubset, metric: str
    ) -> tuple[float, float, float]:
        """Return the system's metric minus the baseline's, and its paired 95% interval."""
        return compute_paired_difference(
            self.get_summary(system, subset), self.get_summary(baseline, subset), metric
        )

    def list_spoof_notes(self) -> list[str]:
        """Return a note on each list that has spoofed trials."""
        notes = []
        for subset in self.trial_lists:
            metrics = self.get_metrics(RECOMMENDED, subset)
            if metrics.get("spoofs", 0) > 0:
                notes.append(
                    f"{metrics['spoofs']:,} spoofs are counted apart. The recommended system "
                    f"accepts {metrics['spoofs_accepted']:.2f}% of them at the threshold of its "
                    f"EER, and its EER against them is {metrics['spoof_eer']:.2f}%. Its minimum "
                    f"a-DCF, with the costs of ASVspoof 5, is {metrics['min_a_dcf']:.3f}."
                )
        return notes

    def list_warnings(self, whole_lists_only: bool) -> list[str]:
        """Return the warnings on the recommended system's metrics, each with its subsets."""
        titles_by_warning = defaultdict(list)
        for subset in self.trial_lists if whole_lists_only else self.reported_subsets:
            title = "Overall" if subset.title == ALL_TRIALS else subset.title
            for warning in self.get_summary(RECOMMENDED, subset).warnings:
                titles_by_warning[warning].append(title)
        return [f"{'; '.join(titles)}: {warning}." for warning, titles in titles_by_warning.items()]

    def _is_proper_subset(self, subset: TrialSubset) -> bool:
        subset_metrics = self.get_metrics(RECOMMENDED, subset)
        list_metrics = self.get_metrics(RECOMMENDED, TrialSubset(subset.trials, subset.development))
        return any(subset_metrics[name] != list_metrics[name] for name in ("targets", "nontargets"))

    @cached_property
    def _has_spoofs(self) -> bool:
        summaries = (result.conditions[ALL_TRIALS] for result in self._results.values())
        return any("spoofs" in summary.metrics for summary in summaries)
