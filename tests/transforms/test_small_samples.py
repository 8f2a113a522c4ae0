"""Every transform and scorer stays useful with no more training vectors than dimensions."""

from functools import cache

import numpy as np
import pytest
from scipy.linalg import eigh, subspace_angles

from ivecta.arrays import Ragged
from ivecta.metrics import ROC
from ivecta.scoring import get_scorer_kinds, make_scorer
from ivecta.transforms import TRANSFORMS, Method
from ivecta.transforms.graphs import reconstruction_scatter

DIM = 96
VECTORS_PER_SPEAKER = 4


class RandomProjection(Method):
    def directions(self, vectors, speakers):
        return np.random.default_rng(0).normal(size=(DIM, speakers.max()))


@cache
def draw_vectors(count, seed):
    """Return vectors and speakers of one population, whose covariances have decaying spectra."""
    scales = np.arange(1, DIM + 1)[:, None] ** -0.4
    between, within = np.random.default_rng(0).normal(size=(2, DIM, DIM)) * scales
    rng = np.random.default_rng(seed)
    speakers = np.arange(count) // VECTORS_PER_SPEAKER
    means = rng.normal(size=(speakers[-1] + 1, DIM)) @ between
    return means[speakers] + 1.2 * rng.normal(size=(count, DIM)) @ within, speakers


def compute_eer(training_count, methods=(), scorer_kind="cosine"):
    training, speakers = draw_vectors(training_count, seed=1)
    adaptation, _ = draw_vectors(training_count, seed=2)
    tests, test_speakers = draw_vectors(400, seed=3)
    for method in methods:
        if method.adapts:
            step = method.align(training, adaptation)
        else:
            step = method.fit_projection(training, speakers)
        training = (step.out_of_domain or step)(training)
        adaptation, tests = step(adaptation), step(tests)
    scorer = make_scorer(scorer_kind, {}).fit(training, speakers).adapt(adaptation)
    is_enrolment = np.arange(len(tests)) % VECTORS_PER_SPEAKER == 0
    scores = scorer.score(scorer.enrol(Ragged.singles(tests[is_enrolment])), tests[~is_enrolment])
    labels = test_speakers[is_enrolment, None] == test_speakers[~is_enrolment]
    return ROC.of(scores.ravel(), labels.ravel()).eer()


@pytest.mark.parametrize("training_count", [24, 80, DIM])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [*((kind, {}) for kind in TRANSFORMS), ("dne", {"eigenproblem": "generalised"})],
)
def test_transform_does_not_collapse(kind, settings, training_count):
    # Only an SVM or PLDA sees what CORAL does to the training vectors.
    scorer_kind = "plda" if kind == "coral" else "cosine"
    eer = compute_eer(training_count, [TRANSFORMS[kind](**settings)], scorer_kind)
    if kind == "lda":
        # LDA keeps fewer dimensions than there are speakers, so the baseline keeps as few.
        assert eer < compute_eer(training_count, [RandomProjection()])
    else:
        assert eer < 1.4 * compute_eer(training_count)


@pytest.mark.parametrize("training_count", [24, DIM])
@pytest.mark.parametrize("kind", list(get_scorer_kinds()))
def test_scorer_does_not_collapse(kind, training_count):
    assert compute_eer(training_count, scorer_kind=kind) < 1.2 * compute_eer(training_count)


@pytest.mark.parametrize("training_count", [48, DIM])
@pytest.mark.parametrize("later_kinds", [[], ["lda"], ["wccn"], ["lda", "wccn"]], ids="+".join)
def test_npe_does_not_collapse_beside_dne_in_the_papers_chains(later_kinds, training_count):
    npe_eer, dne_eer = (
        compute_eer(training_count, [TRANSFORMS[k]() for k in [kind, *later_kinds]], "svm_cosine")
        for kind in ("npe", "dne")
    )
    assert npe_eer < 1.5 * dne_eer


@pytest.mark.parametrize("kind", ["npe", "whiten"])
def test_shrinkage_prevents_the_collapse(kind):
    unregularised_eer = compute_eer(DIM, [TRANSFORMS[kind](shrinkage=0)])
    assert compute_eer(DIM, [TRANSFORMS[kind]()]) < unregularised_eer / 2


@pytest.mark.parametrize("kind", ["npe", "dne", "whiten"])
def test_many_vectors_are_not_shrunk(kind):
    vectors, speakers = draw_vectors(4 * DIM, seed=1)
    actual = TRANSFORMS[kind]().fit_projection(vectors, speakers)
    expected = TRANSFORMS[kind](shrinkage=0).fit_projection(vectors, speakers)
    np.testing.assert_array_equal(actual.directions, expected.directions)


def test_shrunk_npe_solves_the_generalised_eigenproblem():
    vectors, speakers = draw_vectors(48, seed=1)
    centred = vectors - vectors.mean(axis=0)
    scatters = reconstruction_scatter(centred, speakers, 10, 1e-3), centred.T @ centred
    _, expected = eigh(*(0.7 * s + 0.3 * np.trace(s) / DIM * np.eye(DIM) for s in scatters))
    actual = TRANSFORMS["npe"](dim=8, shrinkage=0.3).fit_projection(vectors, speakers).directions
    assert subspace_angles(actual, expected[:, :8]).max() < 1e-3


@pytest.mark.parametrize("kind", ["npe", "dne"])
def test_rounding_does_not_choose_among_unobserved_directions(kind):
    vectors, speakers = draw_vectors(20, seed=1)
    method = TRANSFORMS[kind]()
    expected = method.fit_projection(vectors, speakers).directions
    actual = method.fit_projection(vectors[::-1], speakers[::-1]).directions
    np.testing.assert_allclose(actual, expected, atol=1e-4)
