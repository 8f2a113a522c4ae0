"""The data of a report, and its conclusions as sentences."""

from dataclasses import dataclass, field
from math import isnan
from typing import NamedTuple

from ivecta.metrics.summary import MIN_RELIABLE_SPEAKERS
from ivecta.reporting.error_analysis import ErrorAnalysis
from ivecta.reporting.evaluation_results import (
    RECOMMENDED,
    ExportedSystemResults,
    ResultSet,
    TrialSubset,
)
from ivecta.reporting.records import DataOverview, Provenance, SkippedTrials

SYNTHETIC_SPEECH_NOTE = "The speech is synthetic: these figures say nothing about real voices."
TOO_FEW_TRIALS = "too few trials"
MAX_INFORMATIVE_CLLR = 0.8
MIN_ANSWERED_FRACTION = 0.8
MAX_CALIBRATION_LOSS = 0.1


class Timing(NamedTuple):
    """The wall time, CPU time and peak memory of one job."""

    seconds: float
    cpu_seconds: float
    peak_mb: float


@dataclass(frozen=True)
class ReportData:
    """Everything that a report shows.

    Attributes
    ----------
    results
        The evaluation results of every system.
    exported_system
        The fusion and calibration of the exported system.
    threshold
        The natural-log ratio from which a trial is accepted.
    overview, skipped_trials, provenance
        The summary of the data, the skipped trials, and the inputs.
    errors
        The error analysis, if there are labelled evaluation trials.
    sweep
        The swept settings' values and the results at each point.
    objectives
        For each embedding, the UBM's and T's log-likelihood at each EM iteration.
    timings
        The jobs' resource use, by stage.
    suggests_calibration
        Whether `ivecta calibrate` is a fix for poorly calibrated ratios. It is not for a system
        that it made, or for one that was just calibrated on the trials of the same run.
    """

    results: ResultSet
    exported_system: ExportedSystemResults
    threshold: float
    overview: DataOverview
    skipped_trials: SkippedTrials
    provenance: Provenance
    errors: ErrorAnalysis | None = None
    sweep: list[tuple[dict[str, str], ResultSet]] = field(default_factory=list)
    objectives: dict[str, list[list[float]]] = field(default_factory=dict)
    timings: dict[str, list[Timing]] = field(default_factory=dict)
    suggests_calibration: bool = False

    @property
    def candidate_names(self) -> list[str]:
        """The systems that the recommended system's fusion weights are of."""
        choice = self.exported_system.sweep_choice
        return choice.subsystem_names if choice else self.results.settings.recommended

    def list_subsystems(self) -> list[tuple[str, float]]:
        """Return the name and fusion weight of each subsystem of the recommended system."""
        candidates = zip(self.candidate_names, self.exported_system.weights.tolist())
        return [(name, weight) for name, weight in candidates if weight]

    def describe_sweep_choice(self) -> list[str]:
        """Return sentences on the sweep point that `best_on_dev` selected, if it had a choice."""
        choice = self.exported_system.sweep_choice
        if choice is None:
            return []
        values = ", ".join(f"{path} = {value}" for path, value in choice.swept_values.items())
        origin = f"the sweep point {values}" if values else "the config without its sweep"
        sentences = [
            f"The recommended system is that of {origin}, which has the lowest development EER of "
            f"{choice.candidate_count} candidates. The tables' other rows ignore the sweep."
        ]
        if choice.incomplete_count:
            sentences.append(
                "Sweep points that were not considered, because they skip recordings that the "
                f"config itself scores: {choice.incomplete_count}."
            )
        return sentences

    def list_warnings(self, overall: bool = False) -> list[str]:
        """Return the warnings on data and metrics. `overall` omits those on single conditions."""
        warnings = list(self.overview.warnings)
        if self.exported_system.uncalibrated_reason:
            warnings.append(self.exported_system.uncalibrated_reason)
        if self.skipped_trials.skipped:
            warnings.append(
                f"{len(self.skipped_trials.skipped):,} utterances were skipped, which lost "
                f"{self.skipped_trials.skipped_trial_count:,} of "
                f"{self.skipped_trials.trial_count:,} trials. Every system is scored on the rest."
            )
        return warnings + self.results.list_warnings(whole_lists_only=overall)

    def format_conclusion(self) -> list[str]:
        """Return the sentences that summarise the results on the first trial list."""
        if not self.results.trial_lists:
            return [
                "The trials have no labels, so there are scores but no error rates, and the "
                "system is uncalibrated."
            ]
        subset = self.results.trial_lists[0]
        return [
            _describe_eer(self.results, subset),
            *self.describe_sweep_choice(),
            *_compare_with_baseline(self.results, subset),
            *_describe_ratios(self.results, subset, self.suggests_calibration),
            self._describe_limitations(subset),
        ]

    def _describe_limitations(self, subset: TrialSubset) -> str:
        if self.overview.is_synthetic:
            return SYNTHETIC_SPEECH_NOTE
        clauses = ["These figures hold only for speakers and recordings like those of the trials"]
        speaker_count = self.results.get_metrics(RECOMMENDED, subset)["speakers"]
        if speaker_count < MIN_RELIABLE_SPEAKERS:
            clauses.append(f"only {speaker_count} speakers have target trials")
        conditions = (
            self.exported_system.calibration_summary.conditions
            if self.exported_system.calibration_summary
            else []
        )
        weak_conditions = [
            condition.name[0].lower() + condition.name[1:]
            for condition in conditions
            if condition.cllr > MAX_INFORMATIVE_CLLR
            or condition.answered_fraction < MIN_ANSWERED_FRACTION
        ]
        if weak_conditions:
            names = "; ".join(weak_conditions)
            clauses.append(f"its ratios say little under these conditions: {names}")
        return ", and ".join(clauses) + "."


def get_interval(metrics: dict[str, float], name: str) -> tuple[float, float] | None:
    """Return the 95% interval of metric `name`, or None if it is unknown or spans its range."""
    low = metrics[f"{name}_low"]
    high = metrics[f"{name}_high"]
    max_value = 100 if name == "eer" else 1
    if isnan(low) or (low < 0.005 * max_value and high > 0.995 * max_value):
        return None
    return low, high


def format_interval(metrics: dict[str, float], name: str, decimals: int) -> str:
    """Return the 95% interval of metric `name` as "LOW to HIGH", or else "too few trials"."""
    interval = get_interval(metrics, name)
    if interval is None:
        return TOO_FEW_TRIALS
    low, high = interval
    return f"{low:.{decimals}f} to {high:.{decimals}f}"


def _describe_trials(subset: TrialSubset) -> str:
    if subset.development:
        return "the development trials, as the others have no labels"
    return f"the trials {subset.trials!r}" if subset.trials else "the evaluation trials"


def _format_eer(metrics: dict[str, float]) -> str:
    if get_interval(metrics, "eer") is None:
        return f"{metrics['eer']:.2f}% ({TOO_FEW_TRIALS})"
    return f"{metrics['eer']:.2f}% (95% interval {format_interval(metrics, 'eer', 2)})"


def _describe_eer(results: ResultSet, subset: TrialSubset) -> str:
    trials = _describe_trials(subset)
    recommended_eer = _format_eer(results.get_metrics(RECOMMENDED, subset))
    other_systems = [name for name in results.systems if name != RECOMMENDED]
    if not other_systems:
        return f"On {trials}, the system's scores have an equal error rate of {recommended_eer}."
    # The recommended system is first, so that it wins a tie.
    best_system = min(
        [RECOMMENDED, *other_systems],
        key=lambda name: round(results.get_metrics(name, subset)["eer"], 6),
    )
    if best_system == RECOMMENDED:
        return (
            f"On {trials}, the recommended system is the best, with an equal error rate of "
            f"{recommended_eer}."
        )
    best_eer = _format_eer(results.get_metrics(best_system, subset))
    return (
        f"On {trials}, {best_system} has the lowest equal error rate, {best_eer}, and the "
        f"recommended system has {recommended_eer}."
    )


def _compare_with_baseline(results: ResultSet, subset: TrialSubset) -> list[str]:
    """Return a sentence on the best system and the first table row, if there is a choice."""
    table_systems = (name for names in results.settings.tables.values() for name in names)
    baseline = next(table_systems, RECOMMENDED)
    if baseline == RECOMMENDED or len(results.systems) <= 2:
        return []
    best_system = min(
        reversed(results.systems), key=lambda name: results.get_metrics(name, subset)["eer"]
    )
    difference, low, high = results.compute_difference(best_system, baseline, subset, "eer")
    if not difference:
        return [f"No system beats the baseline, {baseline}."]
    if isnan(low):
        return [
            "There are too few speakers to tell whether the best really beats the baseline, "
            f"{baseline}."
        ]
    if high < 0:
        significance = "more than the choice of speakers explains"
    else:
        significance = "which the choice of speakers could explain"
    return [
        f"The best is {-difference:.2f} points below the baseline, {baseline} "
        f"({-high:.2f} to {-low:.2f}), {significance}."
    ]


def _describe_ratios(
    results: ResultSet, subset: TrialSubset, suggests_calibration: bool
) -> list[str]:
    """Return sentences on the recommended system's likelihood ratios, if it has any."""
    metrics = results.get_metrics(RECOMMENDED, subset)
    cllr = metrics["cllr"]
    if isnan(cllr):
        return []
    if cllr > 1:
        assessment = "mislead more than they inform"
    elif cllr > MAX_INFORMATIVE_CLLR:
        assessment = "say little"
    else:
        assessment = "are informative"
    withheld_percent = results.get_summary(RECOMMENDED, subset).metrics.get("withheld")
    withholding = ""
    if withheld_percent is not None:
        withholding = f", and it withholds {withheld_percent:.1f}% of them"
    sentences = [
        f"The system's likelihood ratios {assessment} (Cllr {cllr:.2f}, where 1 is no "
        f"information){withholding}."
    ]
    acceptance_rates = results.get_result(RECOMMENDED, subset).acceptance_rates
    if acceptance_rates is None:
        return sentences
    target_rate, nontarget_rate = acceptance_rates
    sentences.append(
        f"It accepts {target_rate:.0%} of target trials and {nontarget_rate:.1%} of non-target "
        "trials."
    )
    if cllr - metrics["min_cllr"] > MAX_CALIBRATION_LOSS:
        advice = "which is optimistic for new ones"
        if suggests_calibration:
            advice = "so `ivecta calibrate` on other trials like them should help"
        sentences.append(
            f"The best mapping of its scores for these trials has a Cllr of "
            f"{metrics['min_cllr']:.2f}, {advice}."
        )
    return sentences
