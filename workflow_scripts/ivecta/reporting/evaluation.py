"""Evaluation of a system's scores on one trial list: metrics by condition, and plot data."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ivecta.arrays import Array
from ivecta.corpus.trial_labels import SPOOF, ListSpan, TrialLabels
from ivecta.metrics import (
    COSTS,
    ROC,
    Cost,
    SpeakerBootstrap,
    Summary,
    require_both_classes,
    summarise,
)
from ivecta.metrics.spoofing import compute_spoof_metrics
from ivecta.reporting.det_curves import sample_det_curve
from ivecta.reporting.evaluation_results import (
    ALL_TRIALS,
    Curves,
    EvaluationResult,
    compute_llr_quantiles,
)
from ivecta.reporting.group_errors import count_errors_by_group
from ivecta.reporting.reliability import compute_reliability

SCORE_BIN_COUNT = 80


class TrialListEvaluator:
    """An evaluator for one trial list.

    Every system gets the same bootstrap samples, so differences between systems are paired.

    Attributes
    ----------
    span, labels
        The list, and the labels of its scored trials.
    bona_fide_mask
        A mask of the target and non-target trials, shape (n_trials,).
    target_mask
        A mask of the targets among those, shape (n_bona_fide_trials,).
    """

    def __init__(
        self,
        span: ListSpan,
        labels: TrialLabels,
        seed: int,
        custom_costs: Mapping[str, Cost] | None = None,
    ) -> None:
        self._costs = {**COSTS, **(custom_costs or {})}
        self.span = span
        self.labels = labels
        self.bona_fide_mask = labels.bona_fide
        self._spoof_mask = labels.kinds == SPOOF
        self.target_mask = labels.targets[self.bona_fide_mask]
        require_both_classes(self.target_mask, f"{span.name or 'The'} trials, less skipped audio")
        self._condition_masks = labels.build_condition_masks()
        self._bootstraps = {}
        for condition, condition_mask in self._condition_masks.items():
            mask = condition_mask & self.bona_fide_mask
            self._bootstraps[condition] = SpeakerBootstrap(
                labels.speakers.select_trials(mask), labels.targets[mask], seed
            )

    def evaluate(
        self,
        system: str,
        scores: Array,
        llrs: Array | None,
        calibration: str,
        withheld_mask: Array | None = None,
        threshold: float | None = None,
    ) -> EvaluationResult:
        """Return the metrics and plot data of one system.

        Every cost preset is evaluated, so that selecting others reruns only the tables.

        Parameters
        ----------
        system
            The system's name.
        scores
            Uncalibrated scores, shape (n_trials,).
        llrs
            Natural-log likelihood ratios, shape (n_trials,), or None if uncalibrated.
        calibration
            A description of the source of `llrs`.
        withheld_mask
            A mask of the trials whose ratio is withheld, shape (n_trials,).
        threshold
            The natural-log ratio from which a trial is accepted.
        """
        summaries = {
            condition: self._summarise_condition(condition, scores, llrs, withheld_mask)
            for condition in self._condition_masks
        }
        llrs = None if llrs is None else llrs[self.bona_fide_mask]
        acceptance_rates = None
        if threshold is not None and llrs is not None:
            accepted_mask = llrs >= threshold
            acceptance_rates = (
                float(accepted_mask[self.target_mask].mean()),
                float(accepted_mask[~self.target_mask].mean()),
            )
        return EvaluationResult(
            system=system,
            trials=self.span.name,
            development=self.span.development,
            conditions=summaries,
            curves=self._compute_curves(scores[self.bona_fide_mask], llrs),
            calibration=None if llrs is None else calibration,
            acceptance_rates=acceptance_rates,
            errors_by_group=count_errors_by_group(scores, self.labels),
        )

    def _summarise_condition(
        self, condition: str, scores: Array, llrs: Array | None, withheld_mask: Array | None
    ) -> Summary:
        condition_mask = self._condition_masks[condition]
        mask = condition_mask & self.bona_fide_mask
        condition_llrs = None if llrs is None else llrs[mask]
        summary = summarise(scores[mask], condition_llrs, self._bootstraps[condition], self._costs)
        if condition_llrs is not None and condition == ALL_TRIALS:
            ratio_roc = ROC.of(condition_llrs, self.labels.targets[mask])
            summary.metrics["ratio_eer"] = 100 * ratio_roc.eer()
        if withheld_mask is not None and llrs is not None:
            summary.metrics["withheld"] = 100 * float(withheld_mask[mask].mean())
        if self._spoof_mask.any():
            spoof_metrics = compute_spoof_metrics(
                scores[condition_mask],
                self.labels.targets[condition_mask],
                self._spoof_mask[condition_mask],
            )
            summary.metrics.update(spoof_metrics)
        samples = {name: values.astype(np.float32) for name, values in summary.resampled.items()}
        return replace(summary, resampled=samples)

    def _compute_curves(self, scores: Array, llrs: Array | None) -> Curves:
        target_mask = self.target_mask
        edges = np.histogram_bin_edges(scores, SCORE_BIN_COUNT)
        return Curves(
            det=sample_det_curve(ROC.of(scores, target_mask), self._costs.values()),
            edges=edges,
            counts=_count_by_class(scores, target_mask, edges),
            quantiles=None if llrs is None else compute_llr_quantiles(llrs, target_mask),
            reliability=None if llrs is None else compute_reliability(llrs, target_mask),
        )


def _count_by_class(values: Array, target_mask: Array, edges: Array) -> Array:
    """Return the histograms of the targets and the non-targets, shape (2, n_bins)."""
    return np.array([np.histogram(values[mask], edges)[0] for mask in (target_mask, ~target_mask)])
