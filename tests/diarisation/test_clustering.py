"""The clustering of windows and of recordings, on simulated vectors."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist, squareform
from scipy.stats import ortho_group
from sklearn.metrics import adjusted_rand_score, cohen_kappa_score, silhouette_score

from ivecta.arrays import unit_length
from ivecta.diarisation.clustering import assign_windows, cluster_windows
from ivecta.diarisation.linking import link_by_count, link_by_threshold
from ivecta.diarisation.separation import (
    LEVEL_WEIGHT,
    SUFFICIENT_D_PRIME,
    EmbeddedWindows,
    measure_continuity,
    measure_separation,
)
from ivecta.errors import InputError


def draw_windows(speaker_count, window_count, dim=60, spread=1.0, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(speaker_count), window_count)
    means = spread * rng.normal(size=(speaker_count, dim))
    return means[labels] + rng.normal(size=(len(labels), dim)), labels


def build_windows(vectors, pause_seconds=1):
    """Return `vectors` as windows of one second, with a pause after each."""
    starts = np.arange(len(vectors)) * (1.0 + pause_seconds)
    spans = np.column_stack([starts, starts + 1])
    return EmbeddedWindows(
        unit_length(vectors), np.ones(len(vectors)), spans, np.zeros(len(vectors))
    )


@pytest.mark.parametrize("speaker_count", [1, 2, 3, 5, 12])
def test_the_number_of_voices_is_estimated(speaker_count):
    vectors, labels = draw_windows(speaker_count, 12)
    assert adjusted_rand_score(labels, cluster_windows(build_windows(vectors))) == 1


@pytest.mark.parametrize("dim", [3, 10, 200])
@pytest.mark.parametrize("window_count", [20, 300])
def test_one_gaussian_is_one_voice_at_any_dimension_and_duration(dim, window_count):
    split_count = 0
    for seed in range(20):
        vectors = np.random.default_rng(seed).normal(size=(window_count, dim))
        vectors /= np.arange(dim, 0, -1)
        vectors[:, 0] += 3
        split_count += cluster_windows(build_windows(vectors, pause_seconds=0)).any()
    assert split_count <= (0 if window_count > 100 else 3)


@pytest.mark.parametrize("window_count", [15, 500])
def test_two_close_styles_of_one_voice_are_not_split_at_any_duration(window_count):
    vectors, labels = draw_windows(2, window_count, dim=400, spread=0.35)
    vectors += np.random.default_rng(1).normal(size=400)
    assert not cluster_windows(build_windows(vectors, pause_seconds=0)).any()
    assert adjusted_rand_score(labels, cluster_windows(build_windows(vectors), 2)) == 1


def test_voices_with_a_large_common_offset_are_split():
    vectors, labels = draw_windows(2, 12)
    assert adjusted_rand_score(labels, cluster_windows(build_windows(vectors + 100))) == 1


def test_separation_of_close_means_is_their_shrunk_d_prime():
    vectors, labels = draw_windows(2, 4000, dim=3, spread=0)
    vectors[labels == 0, 0] += 5
    vectors[:, 2] += 1000
    separation = measure_separation(build_windows(vectors), labels == 0)
    assert separation * SUFFICIENT_D_PRIME == pytest.approx(5 * np.sqrt(6 / 8), rel=0.03)


def test_continuity_approaches_cohens_kappa():
    mask = np.random.default_rng(0).random(2000).repeat(4) < 0.3
    vectors = np.ones((len(mask), 1))
    continuity = measure_continuity(build_windows(vectors, pause_seconds=0).spans, mask)
    assert continuity == pytest.approx(cohen_kappa_score(mask[1:], mask[:-1]), abs=0.002)
    assert measure_continuity(build_windows(vectors).spans, mask) == 0


@given(st.integers(0, 1000))
def test_separation_is_invariant_to_rotation_and_to_the_order_of_the_parts(seed):
    vectors, labels = draw_windows(2, 6, dim=8, seed=seed)
    weights = np.random.default_rng(seed).uniform(0.3, 2, 12)
    windows = replace(build_windows(vectors, pause_seconds=0), weights=weights)
    rotated = replace(windows, vectors=windows.vectors @ ortho_group.rvs(8, random_state=seed))
    expected = measure_separation(windows, labels == 0)
    assert measure_separation(rotated, labels == 1) == pytest.approx(expected, rel=1e-5)


def test_a_stated_count_is_obeyed_up_to_the_number_of_windows():
    windows = build_windows(draw_windows(1, 6)[0])
    assert len(set(cluster_windows(windows, 3))) == 3
    assert len(set(cluster_windows(windows, 9))) == 6


def test_a_window_between_two_voices_has_no_margin():
    labels, margins = assign_windows(np.array([[0.0], [1.9], [4.0]]), np.array([[0.0], [4.0]]))
    assert labels.tolist() == [0, 0, 1]
    np.testing.assert_allclose(margins, [1, 0.05, 1])


@given(st.integers(0, 1000))
def test_linking_equals_scipy(seed):
    distances = pdist(draw_windows(4, 3, dim=4, seed=seed)[0])
    tree = linkage(distances, "average")
    scores = 3 - squareform(distances)
    assert adjusted_rand_score(fcluster(tree, 5, "maxclust"), link_by_count(scores, 5)) == 1
    assert adjusted_rand_score(fcluster(tree, 2.5, "distance"), link_by_threshold(scores, 0.5)) == 1


def test_linking_estimates_the_count_only_from_clear_clusters():
    vectors, labels = draw_windows(7, 4)
    assert adjusted_rand_score(labels, link_by_count(-squareform(pdist(vectors)), None)) == 1
    with pytest.raises(InputError, match="--speakers"):
        link_by_count(-squareform(pdist(vectors[::4])), None)


def test_linking_prefers_more_clusters_if_their_silhouette_is_nearly_the_best():
    rng = np.random.default_rng(0)
    labels = np.arange(8).repeat(4)
    means = rng.normal(size=(8, 60))
    means[4:] = means[4] + 0.72 * rng.normal(size=(4, 60))
    vectors = means[labels] + rng.uniform(0.4, 1.2, (32, 1)) * rng.normal(size=(32, 60))
    distances = squareform(pdist(vectors, "cosine"))
    measure_silhouette = partial(silhouette_score, distances, metric="precomputed")
    assert measure_silhouette(labels.clip(max=4)) > measure_silhouette(labels)
    assert adjusted_rand_score(labels, link_by_count(-distances, None)) == 1


@pytest.mark.parametrize(("difference_db", "fraction"), [(4, 0), (6.5, 0.5), (-20, 1)])
def test_a_quieter_part_is_evidence_of_a_second_voice(difference_db, fraction):
    vectors, labels = draw_windows(2, 12, spread=0.8)
    windows = build_windows(vectors + 1)
    mask = labels == 0
    quieter = replace(windows, levels_db=difference_db * mask)
    gain = measure_separation(quieter, mask) - measure_separation(windows, mask)
    assert gain == pytest.approx(fraction * LEVEL_WEIGHT / SUFFICIENT_D_PRIME)
