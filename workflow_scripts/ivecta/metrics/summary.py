"""All metrics of one set of scores, under the column names of metrics.tsv."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xxhash import xxh3_64_hexdigest

from ivecta.arrays import Array
from ivecta.metrics import intervals
from ivecta.metrics.bootstrap import SpeakerBootstrap
from ivecta.metrics.detection import COSTS, ROC, Cost, cllr, interpolate_eer
from ivecta.metrics.intervals import MIN_ERRORS_FOR_BOOTSTRAP, Interval

# With fewer speakers, the metrics come with a warning.
MIN_RELIABLE_SPEAKERS = 30
MIN_SPEAKERS_FOR_INTERVALS = 4


@dataclass(frozen=True)
class Summary:
    """The metrics of one system on one set of trials.

    Attributes
    ----------
    figures
        Metrics by column name of metrics.tsv; NaN where undefined.
    resampled
        Bootstrap values of the EER (in percent) and of each minDCF, by column name.
    warnings
        Reasons why the metrics are imprecise.
    score_digest
        Hash of the scores, which identifies one system under two names.
    """

    metrics: dict[str, float]
    resampled: dict[str, Array]
    warnings: list[str]
    score_digest: str


def summarise(
    scores: Array,
    log_ratios: Array | None,
    bootstrap: SpeakerBootstrap,
    costs: Sequence[str] | Mapping[str, Cost],
) -> Summary:
    """Compute the discrimination and calibration metrics, with 95% intervals.

    Parameters
    ----------
    scores : (n_trials,)
    log_ratios : (n_trials,) or None
        Natural-log likelihood ratios. Without them, Cllr and actual DCF are NaN.
    bootstrap
        The labels and speakers of the trials.
    costs
        Keys of `COSTS`, or any costs by name.

    Returns
    -------
    Summary
    """
    if not isinstance(costs, Mapping):
        costs = {name: COSTS[name] for name in costs}
    targets = bootstrap.targets
    target_count = int(targets.sum())
    nontarget_count = len(targets) - target_count
    speaker_count = len(bootstrap.speakers.find_target_speakers(targets))
    roc = ROC.of(scores, targets)
    eer = roc.eer()

    estimates = {"eer": 100 * eer}
    estimates |= {f"min_dcf_{name}": roc.min_dcf(cost) for name, cost in costs.items()}
    if speaker_count < MIN_SPEAKERS_FOR_INTERVALS:
        resampled = {column: np.full(1, np.nan) for column in estimates}
        bounds = dict.fromkeys(estimates, (np.nan, np.nan))
    else:
        resampled, bounds = _compute_intervals(scores, roc, bootstrap, costs, speaker_count)

    metrics = {"targets": target_count, "nontargets": nontarget_count, **estimates}
    for column, (low, high) in bounds.items():
        metrics[f"{column}_low"] = low
        metrics[f"{column}_high"] = high
    metrics["rocch_eer"] = 100 * roc.hull_eer()
    metrics["cllr"] = np.nan if log_ratios is None else cllr(log_ratios, targets)
    metrics["min_cllr"] = roc.min_cllr()
    for name, cost in costs.items():
        actual_dcf = np.nan if log_ratios is None else cost.compute_actual_dcf(log_ratios, targets)
        metrics[f"act_dcf_{name}"] = actual_dcf
        metrics[f"unnormalised_min_dcf_{name}"] = roc.min_dcf(cost, normalised=False)
    metrics["speakers"] = speaker_count

    error_count = eer * min(target_count, nontarget_count)
    return Summary(
        metrics=metrics,
        resampled=resampled,
        warnings=_list_warnings(speaker_count, error_count),
        score_digest=xxh3_64_hexdigest(np.ascontiguousarray(scores, float).data),
    )


def _compute_intervals(
    scores: Array,
    roc: ROC,
    bootstrap: SpeakerBootstrap,
    costs: Mapping[str, Cost],
    speaker_count: int,
) -> tuple[dict[str, Array], dict[str, Interval]]:
    """Return the bootstrap values and the intervals of the EER (in percent) and each minDCF."""
    target_count = int(bootstrap.targets.sum())
    nontarget_count = len(scores) - target_count
    misses, false_alarms = bootstrap.resample_error_rates(scores, roc, costs.values())
    eer = roc.eer()
    exact_weight = intervals.compute_exact_weight(eer, target_count, nontarget_count)

    resampled_eers = interpolate_eer(misses, false_alarms)
    low, high = intervals.compute_bootstrap_interval(eer, resampled_eers, speaker_count)
    if exact_weight:
        sample_size = min(speaker_count, bootstrap.nontarget_pair_count)
        exact_interval = intervals.compute_exact_interval(eer, sample_size)
        low, high = intervals.widen_interval((low, high), exact_interval, exact_weight)
    resampled = {"eer": 100 * resampled_eers}
    bounds = {"eer": (100 * low, 100 * high)}

    for name, cost in costs.items():
        column = f"min_dcf_{name}"
        min_dcf = roc.min_dcf(cost)
        resampled[column] = cost.compute_min_dcf(misses, false_alarms)
        interval = intervals.compute_bootstrap_interval(min_dcf, resampled[column], speaker_count)
        interval = intervals.add_false_alarm_margin(interval, roc, cost, nontarget_count)
        if exact_weight:
            exact_interval = intervals.compute_exact_dcf_interval(
                min_dcf, cost, speaker_count, bootstrap.nontarget_pair_count
            )
            interval = intervals.widen_interval(interval, exact_interval, exact_weight)
        bounds[column] = interval
    return resampled, bounds


def _list_warnings(speaker_count: int, error_count: float) -> list[str]:
    warnings = []
    if speaker_count < MIN_RELIABLE_SPEAKERS:
        subject = f"{speaker_count} speakers have" if speaker_count > 1 else "one speaker has"
        warnings.append(f"only {subject} target trials: too few to conclude much")
    if error_count < MIN_ERRORS_FOR_BOOTSTRAP:
        warnings.append(
            f"fewer than {MIN_ERRORS_FOR_BOOTSTRAP} errors of one kind at the EER: too few to "
            "measure it well"
        )
    return warnings


def compute_paired_difference(
    summary: Summary, baseline: Summary, column: str
) -> tuple[float, float, float]:
    """Compare two systems that were evaluated with the same SpeakerBootstrap.

    Parameters
    ----------
    summary, baseline
        Results of `summarise` on the same trials.
    column
        `eer`, or `min_dcf_` and a cost name.

    Returns
    -------
    difference, low, high
        The metric of `summary` minus that of `baseline`, and its 95% interval.
    """
    difference = summary.metrics[column] - baseline.metrics[column]
    margin = intervals.compute_bootstrap_margin(
        summary.resampled[column] - baseline.resampled[column], int(summary.metrics["speakers"])
    )
    if summary.score_digest == baseline.score_digest:
        return difference, difference - margin, difference + margin
    # Resampling cannot pair unobserved errors, so their margins add in quadrature.
    summary_below, summary_above = _compute_exact_margins(summary, column)
    baseline_below, baseline_above = _compute_exact_margins(baseline, column)
    lower_margin = max(margin, float(np.hypot(summary_below, baseline_above)))
    upper_margin = max(margin, float(np.hypot(summary_above, baseline_below)))
    return difference, difference - lower_margin, difference + upper_margin


def _compute_exact_margins(summary: Summary, column: str) -> tuple[float, float]:
    """Return the distances to both ends of a metric's interval, scaled to 0 with enough errors."""
    metrics = summary.metrics
    weight = intervals.compute_exact_weight(
        metrics["eer"] / 100, metrics["targets"], metrics["nontargets"]
    )
    below = metrics[column] - metrics[f"{column}_low"]
    above = metrics[f"{column}_high"] - metrics[column]
    return weight * below, weight * above


def list_metric_columns(costs: Sequence[str]) -> list[str]:
    """Return the metric columns of metrics.tsv for these cost names, in order."""
    interval_columns = ["eer", *(f"min_dcf_{cost}" for cost in costs)]
    return [
        "targets",
        "nontargets",
        *interval_columns,
        *(f"{column}_{end}" for column in interval_columns for end in ("low", "high")),
        "rocch_eer",
        "cllr",
        "min_cllr",
        *(f"act_dcf_{cost}" for cost in costs),
        *(f"unnormalised_min_dcf_{cost}" for cost in costs),
        "speakers",
    ]
