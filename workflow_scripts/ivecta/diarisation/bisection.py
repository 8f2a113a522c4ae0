"""The best cut of window vectors into two clusters.

`vectors` and `weights` are those of `EmbeddedWindows`.
"""

from operator import itemgetter

import numpy as np

from ivecta.arrays import Array

MIN_VOICE_WINDOWS = 2
# Fewer windows give no usable estimate of the variance within a voice.
MIN_WINDOW_COUNT = 6
CANDIDATE_AXIS_COUNT = 2
REFINEMENT_COUNT = 10


def find_bisection(vectors: Array, weights: Array, min_weight: float) -> Array | None:
    """Return the mask of one part of the best cut, starting from the leading principal axes.

    The best cut leaves the least variance within the parts. Each part must have MIN_VOICE_WINDOWS
    and `min_weight`. Return None if there is no such cut.
    """
    if len(vectors) < MIN_WINDOW_COUNT:
        return None
    centred = vectors - np.average(vectors, 0, weights)
    axes = np.linalg.svd(centred * np.sqrt(weights)[:, None], full_matrices=False).Vh
    cuts = [_cut_along(axis, centred, weights, min_weight) for axis in axes[:CANDIDATE_AXIS_COUNT]]
    gain, mask = max(cuts, key=itemgetter(0))
    if gain <= 0:
        return None
    # Among many speakers, a principal axis cuts through one. The axis between the parts does not.
    for _ in range(REFINEMENT_COUNT):
        axis = weights[mask] @ centred[mask]
        refined_gain, refined_mask = _cut_along(axis, centred, weights, min_weight)
        if refined_gain <= gain:
            break
        gain = refined_gain
        mask = refined_mask
    return mask


def _cut_along(
    axis: Array, centred: Array, weights: Array, min_weight: float
) -> tuple[float, Array]:
    """Return the between-part variance of the best cut along `axis`, or 0, and one part's mask."""
    order = np.argsort(centred @ axis)
    # Entry i of each array describes the cut after the first MIN_VOICE_WINDOWS + i windows.
    candidates = slice(MIN_VOICE_WINDOWS - 1, len(order) - MIN_VOICE_WINDOWS)
    left_weights = np.cumsum(weights[order])[candidates]
    right_weights = weights.sum() - left_weights
    left_sums = np.cumsum(centred[order] * weights[order, None], axis=0)[candidates]
    gains = np.vecdot(left_sums, left_sums) / (left_weights * right_weights)
    gains[np.minimum(left_weights, right_weights) < min_weight] = 0
    return float(gains.max()), np.argsort(order) < gains.argmax() + MIN_VOICE_WINDOWS
