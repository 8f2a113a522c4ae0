"""Clustering of a recording's windows into voices."""

from itertools import combinations

import numpy as np

from ivecta.arrays import Array, squared_distances
from ivecta.diarisation.bisection import MIN_VOICE_WINDOWS, find_bisection
from ivecta.diarisation.separation import EmbeddedWindows, measure_separation

# A voice needs this much voiced speech, which is about twice as much speech.
MIN_VOICE_SECONDS = 1.2
# In hours of speech, laughter or overlap would otherwise add up to a voice of its own.
MIN_VOICE_FRACTION = 0.01
KMEANS_START_COUNT = 10


def measure_best_split(windows: EmbeddedWindows) -> float:
    """Return the separation of the windows' best bisection, or 0 if they are too few."""
    mask = find_bisection(windows.vectors, windows.weights, _get_min_weight(windows.weights))
    return 0.0 if mask is None else measure_separation(windows, mask)


def cluster_windows(windows: EmbeddedWindows, speaker_count: int | None = None) -> Array:
    """Return each window's cluster, numbered from 0, shape (n_windows,).

    Without `speaker_count`, clusters are bisected for as long as their parts are separate voices.
    Then k-means refines them, and any that are no longer separate are merged.
    """
    if speaker_count is not None:
        cluster_count = min(speaker_count, len(np.unique(windows.vectors, axis=0)))
        return _run_kmeans(windows, cluster_count)
    labels = _bisect_recursively(windows)
    while labels.any():
        centroids = compute_centroids(windows, labels)
        labels = _run_kmeans(windows, len(centroids), centroids)
        pair = _find_inseparable_pair(windows, labels)
        if pair is None:
            break
        _, labels = np.unique(np.where(labels == pair[0], pair[1], labels), return_inverse=True)
    return labels


def compute_centroids(windows: EmbeddedWindows, labels: Array) -> Array:
    """Return the weighted mean of each cluster, shape (n_clusters, dim)."""
    masks = [labels == label for label in range(labels.max() + 1)]
    return np.array([np.average(windows.vectors[mask], 0, windows.weights[mask]) for mask in masks])


def assign_windows(vectors: Array, centroids: Array) -> tuple[Array, Array]:
    """Return each window's nearest centroid, and its margin, both of shape (n_windows,).

    The margin is 0 midway to the second nearest centroid, and 1 level with the nearest.
    """
    if len(centroids) == 1:
        return np.zeros(len(vectors), int), np.ones(len(vectors))
    distances = squared_distances(vectors, centroids)
    nearest, second = np.argsort(distances, axis=1)[:, :2].T
    rows = np.arange(len(vectors))
    gaps = squared_distances(centroids, centroids)[nearest, second]
    return nearest, (distances[rows, second] - distances[rows, nearest]) / gaps


def _get_min_weight(weights: Array) -> float:
    return max(MIN_VOICE_SECONDS, MIN_VOICE_FRACTION * weights.sum())


def _bisect_recursively(windows: EmbeddedWindows) -> Array:
    min_weight = _get_min_weight(windows.weights)
    labels = np.zeros(len(windows), int)
    pending = [np.arange(len(windows))]
    while pending:
        rows = pending.pop()
        cluster = windows[rows]
        mask = find_bisection(cluster.vectors, cluster.weights, min_weight)
        if mask is not None and measure_separation(cluster, mask) >= 1:
            labels[rows[mask]] = labels.max() + 1
            pending += [rows[mask], rows[~mask]]
    return labels


def _run_kmeans(
    windows: EmbeddedWindows, cluster_count: int, centroids: Array | None = None
) -> Array:
    if cluster_count <= 1:
        return np.zeros(len(windows), int)
    # The import takes a second, which a recording of one voice does not pay.
    from sklearn.cluster import KMeans

    kmeans = KMeans(cluster_count, n_init=KMEANS_START_COUNT, random_state=0)
    if centroids is not None:
        kmeans.set_params(init=centroids, n_init=1)
    return kmeans.fit_predict(windows.vectors, sample_weight=windows.weights)


def _find_inseparable_pair(windows: EmbeddedWindows, labels: Array) -> tuple[int, int] | None:
    """Return the least separated pair of clusters, or None if every pair is two voices."""
    is_too_small = np.bincount(labels) < MIN_VOICE_WINDOWS
    is_too_small |= np.bincount(labels, windows.weights) < _get_min_weight(windows.weights)
    if is_too_small.any():
        label = int(is_too_small.argmax())
        centroids = compute_centroids(windows, labels)
        distances = squared_distances(centroids[[label]], centroids)[0]
        distances[label] = np.inf
        return label, int(distances.argmin())
    separations = {}
    for pair in combinations(range(labels.max() + 1), 2):
        rows = np.isin(labels, pair)
        separations[pair] = measure_separation(windows[rows], labels[rows] == pair[0])
    weakest_pair = min(separations, key=separations.__getitem__)
    return weakest_pair if separations[weakest_pair] < 1 else None
