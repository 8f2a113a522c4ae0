"""Evaluating a score file of any tool."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ivecta.arrays import Array
from ivecta.corpus.tables.log_bases import convert_to_natural_log
from ivecta.corpus.tables.scores import read_scores
from ivecta.corpus.tables.trials import TrialList, check_self_trials, read_trials
from ivecta.metrics import (
    COSTS,
    ROC,
    Cost,
    SpeakerBootstrap,
    TrialSpeakers,
    require_both_classes,
    summarise,
)
from ivecta.metrics.spoofing import compute_spoof_metrics
from ivecta.metrics.summary import list_metric_columns

# Replaces an infinite score in the metrics that depend only on rank.
MAX_FINITE_SCORE = 1e308
UNKNOWN_BASE_WARNING = (
    "the file states no log base, so cllr and act_dcf read the scores as natural-log likelihood "
    "ratios. For base-10 ratios, pass --log-base 10"
)


def evaluate_file(
    scores_path: Path,
    trials_path: Path | None,
    log_base: str | None = None,
    custom_costs: Mapping[str, Cost] | None = None,
) -> tuple[dict[str, float], list[str]]:
    """Compute every metric of a score file. Speakers are inferred from the target trials.

    Parameters
    ----------
    scores_path
    trials_path
        A labelled trial list. If None, the score file must have labels.
    log_base
        "10" or "e", for a file that does not state the base of its likelihood ratios.
    custom_costs
        Costs to report after the presets, by name.

    Returns
    -------
    metrics
        By column name of metrics.tsv; NaN where undefined.
    warnings
    """
    trials = read_trials(trials_path) if trials_path else None
    labelled = read_scores(scores_path, trials, log_base)
    bona_fide = slice(None) if labelled.spoofs is None else ~labelled.spoofs
    finite_scores = labelled.scores.clip(-MAX_FINITE_SCORE, MAX_FINITE_SCORE)
    scores = finite_scores[bona_fide]
    llrs = convert_to_natural_log(scores_path, labelled.scores[bona_fide], labelled.log_base)
    targets = labelled.targets[bona_fide]
    require_both_classes(targets, str(trials_path or scores_path))

    warnings = list(labelled.warnings)
    if labelled.trials is None:
        single_speaker = np.zeros(len(targets), np.int32)
        speakers = TrialSpeakers.from_indices(single_speaker, single_speaker)
    else:
        warnings += check_self_trials(labelled.trials)
        speakers = _infer_speakers(labelled.trials.drop_spoofs(), targets)
    costs = {**COSTS, **(custom_costs or {})}
    with np.errstate(over="ignore"):
        summary = summarise(scores, llrs, SpeakerBootstrap(speakers, targets), costs)
    metrics = {column: summary.metrics[column] for column in list_metric_columns(list(costs))}
    if labelled.spoofs is not None:
        metrics |= compute_spoof_metrics(finite_scores, labelled.targets, labelled.spoofs)

    if metrics["eer"] > 50:
        warnings.append(
            "non-targets score higher than targets, so the scores look like distances, or the "
            "labels are swapped. A higher score must mean the same speaker. With the scores "
            f"negated, the EER would be {100 * ROC.of(-scores, targets).eer():.4g}%"
        )
    if np.isinf(metrics["cllr"]):
        warnings.append("Cllr is infinite, because an infinite ratio favours the wrong answer")
    if labelled.trials is None:
        metrics["speakers"] = np.nan
        warnings.append("the scores have no ids (enrol and test), so there are no intervals")
    else:
        warnings += summary.warnings
    if labelled.log_base is None:
        warnings.append(UNKNOWN_BASE_WARNING)
    return metrics, warnings


def _infer_speakers(trials: TrialList, targets: Array) -> TrialSpeakers:
    ids = trials.enrol.categories.union(trials.test.categories)
    model = ids.get_indexer(trials.enrol.categories).astype(np.int32)[trials.enrol.codes]
    test = ids.get_indexer(trials.test.categories).astype(np.int32)[trials.test.codes]
    return TrialSpeakers.from_target_trials(model, test, targets)
