"""Average-linkage clustering of whole recordings, from a symmetric matrix of their scores."""

import numpy as np

from ivecta.arrays import Array
from ivecta.errors import InputError

MAX_CANDIDATE_COUNTS = 60
# Below this mean silhouette, recordings of one speaker cannot be told from recordings that are all
# of different speakers.
MIN_SILHOUETTE = 0.15


def link_by_threshold(scores: Array, min_score: float) -> Array:
    """Return cluster labels, merging clusters while their mean score exceeds `min_score`."""
    distances, max_score = _convert_to_distances(scores)
    merges, heights = _build_tree(distances)
    return _cut_tree(merges, len(scores) - int((heights < max_score - min_score).sum()))


def link_by_count(scores: Array, cluster_count: int | None) -> Array:
    """Return labels of `cluster_count` clusters.

    The default is the highest count whose mean silhouette is within one standard error of the
    best. The best itself often joins similar voices, such as children's, into one cluster.
    """
    from sklearn.metrics import silhouette_samples

    distances, _ = _convert_to_distances(scores)
    merges, _ = _build_tree(distances)
    if cluster_count:
        return _cut_tree(merges, cluster_count)
    counts = np.unique(np.geomspace(2, len(scores), MAX_CANDIDATE_COUNTS).round().astype(int))
    candidates = [_cut_tree(merges, count) for count in counts[:-1].tolist()]
    silhouettes = [
        silhouette_samples(distances, labels, metric="precomputed") for labels in candidates
    ]
    means = np.array([values.mean() for values in silhouettes])
    if means.max(initial=0) < MIN_SILHOUETTE:
        raise InputError(
            "These recordings form no clear clusters, and an uncalibrated system cannot tell one "
            "voice from as many as there are recordings. Give their number with --speakers, or use "
            "a calibrated system."
        )
    standard_error = silhouettes[means.argmax()].std() / np.sqrt(len(scores))
    return candidates[np.flatnonzero(means >= means.max() - standard_error)[-1]]


def _convert_to_distances(scores: Array) -> tuple[Array, float]:
    """Return each score's shortfall from the highest, and that highest score."""
    max_score = float(scores.max())
    distances = max_score - scores
    np.fill_diagonal(distances, 0)
    return distances, max_score


def _build_tree(distances: Array) -> tuple[Array, Array]:
    """Return the two nodes of each merge, shape (n - 1, 2), and the merges' ascending distances."""
    from sklearn.cluster import AgglomerativeClustering

    tree = AgglomerativeClustering(
        1, metric="precomputed", linkage="average", compute_distances=True
    ).fit(distances)
    return tree.children_, tree.distances_


def _cut_tree(merges: Array, cluster_count: int) -> Array:
    """Return each leaf's root after all but the last `cluster_count - 1` merges."""
    leaf_count = len(merges) + 1
    roots = np.arange(2 * leaf_count - 1)
    for index in reversed(range(leaf_count - cluster_count)):
        roots[merges[index]] = roots[leaf_count + index]
    return roots[:leaf_count]
