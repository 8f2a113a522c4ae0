"""The points of detection error trade-off (DET) curves, and those at which minDCF is reached."""

from collections.abc import Iterable

import numpy as np

from ivecta.arrays import Array
from ivecta.metrics import ROC, Cost
from ivecta.reporting.evaluation_results import CURVE_POINT_COUNT

MAX_LOG_ERROR_RATIO = 18


def sample_det_curve(roc: ROC, costs: Iterable[Cost]) -> Array:
    """Return false alarm and miss rates, shape (2, n_points), including each cost's minimum."""
    # Equal steps in the log of the ratio of the two rates are about equal on probit axes.
    log_misses, log_false_alarms = np.log(np.maximum([roc.misses, roc.false_alarms], 1e-300))
    log_ratios = np.clip(log_misses - log_false_alarms, -MAX_LOG_ERROR_RATIO, MAX_LOG_ERROR_RATIO)
    grid = np.linspace(-MAX_LOG_ERROR_RATIO, MAX_LOG_ERROR_RATIO, 2 * CURVE_POINT_COUNT)
    points = np.array([roc.false_alarms, roc.misses])
    minima = [index for cost in costs for index in find_min_dcf_indices(points, cost)]
    # The grid has no points near a rate of 0, so add the segments that reach each axis.
    first_miss = np.argmax(roc.misses > 0)
    last_false_alarm = np.argmax(roc.false_alarms == 0) - 1
    ends = [first_miss - 1, first_miss, last_false_alarm, last_false_alarm + 1]
    return points[:, np.union1d(np.searchsorted(log_ratios, grid), minima + ends)]


def find_min_dcf_indices(points: Array, cost: Cost) -> list[int]:
    """Return, for each prior of `cost`, the column of `points` (2, n_points) that costs least."""
    false_alarms, misses = points
    return [
        int(np.argmin(misses + np.exp(cost.compute_threshold(prior)) * false_alarms))
        for prior in cost.priors
    ]
