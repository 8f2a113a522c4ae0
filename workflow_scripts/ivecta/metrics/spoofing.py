"""Metrics of spoof trials, which are neither targets nor non-targets."""

import numpy as np

from ivecta.arrays import Array
from ivecta.metrics.detection import ROC, compute_error_rates, find_eer_threshold

SPOOF_COLUMNS = ("spoofs", "spoof_eer", "spoofs_accepted", "min_a_dcf")
# Each error's cost times its class's prior, as ASVspoof 5's evaluation package sets them for
# track 2. The defaults of its module a_dcf.py differ, and the challenge overrides those.
MISS_WEIGHT = 1 * 0.9405
NONTARGET_WEIGHT = 10 * 0.0095
SPOOF_WEIGHT = 10 * 0.05


def compute_spoof_metrics(scores: Array, targets: Array, spoofs: Array) -> dict[str, float]:
    """Compute the spoof metrics.

    Parameters
    ----------
    scores : (n_trials,)
    targets, spoofs : (n_trials,)
        Masks of the target and the spoof trials.

    Returns
    -------
    dict
        `spoofs` is their count, `spoof_eer` the EER of targets against spoofs, and
        `spoofs_accepted` their acceptance rate at the bona fide EER threshold. Both rates are in
        percent. `min_a_dcf` is from `compute_min_a_dcf`. All but the count are NaN without spoofs.
    """
    if not spoofs.any():
        return dict.fromkeys(SPOOF_COLUMNS, np.nan) | {"spoofs": 0}
    is_target_or_spoof = targets | spoofs
    spoof_eer = ROC.of(scores[is_target_or_spoof], targets[is_target_or_spoof]).eer()
    threshold = find_eer_threshold(scores[~spoofs], targets[~spoofs])
    return {
        "spoofs": int(spoofs.sum()),
        "spoof_eer": 100 * spoof_eer,
        "spoofs_accepted": 100 * float(np.mean(scores[spoofs] >= threshold)),
        "min_a_dcf": compute_min_a_dcf(scores, targets, spoofs),
    }


def compute_min_a_dcf(scores: Array, targets: Array, spoofs: Array) -> float:
    """Return the minimum over one threshold of ASVspoof 5's architecture-agnostic DCF (a-DCF).

    It is divided by the cost of the better fixed decision. The parameters are those of
    `compute_spoof_metrics`, and all three classes must occur.
    """
    # Only a rejected target raises the cost, so it is lowest at a target's score or above them all.
    target_scores = np.sort(scores[targets])
    misses, false_alarms = compute_error_rates(
        target_scores, np.sort(scores[~targets & ~spoofs]), target_scores
    )
    _, spoof_alarms = compute_error_rates(target_scores, np.sort(scores[spoofs]), target_scores)
    costs = MISS_WEIGHT * misses + NONTARGET_WEIGHT * false_alarms + SPOOF_WEIGHT * spoof_alarms
    return min(float(costs.min()), MISS_WEIGHT) / min(MISS_WEIGHT, NONTARGET_WEIGHT + SPOOF_WEIGHT)
