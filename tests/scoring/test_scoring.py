import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.stats import multivariate_normal
from sklearn.svm import SVC

from helpers import make_speaker_vectors
from ivecta.arrays import Ragged
from ivecta.errors import InputError
from ivecta.scoring import KERNELS, PLDA, Cohort, Cosine, Scorer, make_scorer, normalise

TRAINING, SPEAKERS = make_speaker_vectors(40, 5, 6)
ENROLMENT = Ragged.from_counts(make_speaker_vectors(7, 1, 6, seed=1)[0], [1, 3, 1, 2])
TESTS = make_speaker_vectors(70, 1, 6, seed=2)[0]


def compute_reference_spline(x, y):
    x = (x / np.linalg.norm(x, axis=1, keepdims=True))[:, None]
    y = (y / np.linalg.norm(y, axis=1, keepdims=True))[None]
    low = np.minimum(x, y)
    return (1 + x * y + x * y * low - (x + y) * low**2 / 2 + low**3 / 3).sum(axis=2)


REFERENCE_KERNELS = {
    "linear": ({"c": 2}, lambda x, y: x @ y.T + 2),
    "cosine": ({}, lambda x, y: 1 - cdist(x, y, "cosine")),
    "polynomial": ({"alpha": 0.5, "c": 2, "p": 3}, lambda x, y: (0.5 * x @ y.T + 2) ** 3),
    "gaussian": ({"sigma": 0.7}, lambda x, y: np.exp(-(cdist(x, y) ** 2) / (2 * 0.7**2))),
    "multiquadric": ({"c": 2}, lambda x, y: -np.sqrt(cdist(x, y) ** 2 + 4)),
    "wave": ({"theta": 2}, lambda x, y: np.sinc(cdist(x, y) / 2 / np.pi)),
    "log": ({"p": 1.5}, lambda x, y: -np.log(cdist(x, y) ** 1.5 + 1)),
    "spline": ({}, compute_reference_spline),
    "cauchy": ({"sigma": 2}, lambda x, y: 1 / (1 + cdist(x, y) ** 2 / 2)),
    "tstudent": ({"p": 1}, lambda x, y: 1 / (1 + cdist(x, y))),
}


@pytest.mark.parametrize("name", REFERENCE_KERNELS)
def test_svm_matches_scikit_learn(name):
    settings, reference_kernel = REFERENCE_KERNELS[name]
    kernel = KERNELS[name](**settings)
    np.testing.assert_allclose(kernel(TESTS, TESTS), reference_kernel(TESTS, TESTS), atol=1e-6)
    svm = make_scorer(f"svm_{name}", settings | {"C": 3, "tolerance": 1e-5}).fit(TRAINING)
    actual = svm.score(svm.enrol(ENROLMENT), TESTS)
    unit = np.median(pdist(TRAINING))
    for model_index in range(len(ENROLMENT)):
        vectors = np.vstack([TRAINING, ENROLMENT[model_index]]) / unit
        labels = np.arange(len(vectors)) >= len(TRAINING)
        reference = SVC(kernel=reference_kernel, C=3, tol=1e-5).fit(vectors, labels)
        expected = reference.decision_function(TESTS / unit)
        np.testing.assert_allclose(actual[model_index], expected, atol=2e-3)


@pytest.mark.parametrize(("name", "cost"), [("tstudent", 10), ("linear", 0.01), ("log", 1000)])
def test_svm_finds_support_vectors_outside_the_first_working_set(monkeypatch, name, cost):
    monkeypatch.setattr("ivecta.scoring.smo.CANDIDATE_COUNT", 4)
    vectors, _ = make_speaker_vectors(110, 3, 30)
    svm = make_scorer(f"svm_{name}", {"C": cost, "tolerance": 1e-7}).fit(vectors[:300])
    models = svm.enrol(Ragged.of([vectors[300:303]]))
    scaled = vectors / svm.unit_
    reference = SVC(kernel=svm.kernel, C=cost, tol=1e-7).fit(scaled[:303], np.arange(303) >= 300)
    expected = reference.decision_function(scaled[303:])
    np.testing.assert_allclose(svm.score(models, vectors[303:])[0], expected, atol=1e-4)


def test_svm_scores_are_invariant_to_the_scale_of_the_vectors():
    def compute_scores(scale):
        svm = make_scorer("svm_gaussian", {}).fit(scale * TRAINING)
        models = svm.enrol(ENROLMENT.with_values(scale * ENROLMENT.values))
        return svm.score(models, scale * TESTS)

    np.testing.assert_allclose(compute_scores(1000), compute_scores(1), atol=1e-3)


def test_svm_with_many_positives_matches_scikit_learn_without_their_kernel_matrix():
    positive_count = 3000
    positives = 4 + np.random.default_rng(0).normal(size=(positive_count, 6))
    svm = make_scorer("svm_gaussian", {"tolerance": 1e-6}).fit(TRAINING)
    svm.enrol(ENROLMENT)  # Compile the solver before measuring.
    tracemalloc.start()
    try:
        models = svm.enrol(Ragged.of([positives]))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # The positives' kernel matrix would take 4 bytes for each pair.
    assert peak_bytes < positive_count**2

    vectors = np.vstack([TRAINING, positives]) / svm.unit_
    labels = np.arange(len(vectors)) >= len(TRAINING)
    expected = (
        SVC(gamma=0.5, C=10, tol=1e-6).fit(vectors, labels).decision_function(TESTS / svm.unit_)
    )
    np.testing.assert_allclose(svm.score(models, TESTS)[0], expected, atol=1e-3)


@pytest.mark.parametrize(("name", "cost"), [("tstudent", 10), ("linear", 0.1), ("spline", 100)])
def test_svm_finds_support_vectors_outside_the_first_positives(monkeypatch, name, cost):
    monkeypatch.setattr("ivecta.scoring.svm.INITIAL_POSITIVE_COUNT", 3)
    # The positives overlap the impostors, so that many are support vectors.
    positives = TRAINING.mean(axis=0) + np.random.default_rng(0).normal(1, 1, size=(60, 6))
    groups = Ragged.of([positives, positives[:2]])
    svm = make_scorer(f"svm_{name}", {"C": cost, "tolerance": 1e-6}).fit(TRAINING)
    actual = svm.score(svm.enrol(groups), TESTS)
    for index in range(len(groups)):
        vectors = np.vstack([TRAINING, groups[index]]) / svm.unit_
        labels = np.arange(len(vectors)) >= len(TRAINING)
        reference = SVC(kernel=svm.kernel, C=cost, tol=1e-6).fit(vectors, labels)
        expected = reference.decision_function(TESTS / svm.unit_)
        np.testing.assert_allclose(actual[index], expected, atol=2e-3)


def test_svm_rejects_a_kernel_that_overflows():
    with pytest.raises(InputError, match=r"Polynomial\(alpha=1000000000.0.*overflows"):
        make_scorer("svm_polynomial", {"alpha": 1e9, "p": 10}).fit(TRAINING)


def test_scorer_without_score_cannot_be_instantiated():
    @dataclass
    class IncompleteScorer(Scorer):
        def enrol(self, groups):
            return {}

    with pytest.raises(TypeError, match="score"):
        IncompleteScorer()


def test_cosine_matches_scipy():
    scorer = Cosine()
    actual = scorer.score(scorer.enrol(Ragged.singles(ENROLMENT.values)), TESTS)
    np.testing.assert_allclose(actual, 1 - cdist(ENROLMENT.values, TESTS, "cosine"), atol=1e-12)


def compute_covariances(plda):
    inverse_axes = np.linalg.inv(plda.axes_)
    between = inverse_axes.T @ np.diag(plda.between_) @ inverse_axes
    within = inverse_axes.T @ inverse_axes
    return between, within


def compute_log_density(plda, vectors):
    between, within = compute_covariances(plda)
    count = len(vectors)
    joint = np.kron(np.ones((count, count)), between) + np.kron(np.eye(count), within)
    return multivariate_normal(np.tile(plda.mean_, count), joint).logpdf(vectors.ravel())


def test_plda_llr_is_exact_for_several_enrolment_vectors():
    plda = PLDA().fit(TRAINING, SPEAKERS)
    scores = plda.score(plda.enrol(ENROLMENT), TESTS[:3])
    for (model_index, test_index), score in np.ndenumerate(scores):
        enrolment = ENROLMENT[model_index]
        test = TESTS[test_index : test_index + 1]
        target = compute_log_density(plda, np.vstack([enrolment, test]))
        nontarget = compute_log_density(plda, enrolment) + compute_log_density(plda, test)
        assert score == pytest.approx(target - nontarget)


def test_plda_em_increases_the_likelihood_and_recovers_the_covariances():
    rng = np.random.default_rng(0)
    speakers = np.repeat(np.arange(3000), rng.integers(1, 5, 3000))
    vectors = (rng.normal(size=(3000, 2)) * [2, 0.5])[speakers]
    vectors += rng.normal(size=vectors.shape) @ [[1, 0.5], [0, 1]]
    pldas = [PLDA(0, 0, iterations).fit(vectors, speakers) for iterations in (1, 3, 60)]
    between, within = compute_covariances(pldas[-1])
    np.testing.assert_allclose(between, [[4, 0], [0, 0.25]], atol=0.2)
    np.testing.assert_allclose(within, [[1, 0.5], [0.5, 1.25]], atol=0.06)
    groups = Ragged.from_labels(vectors, speakers)
    log_likelihoods = [
        sum(compute_log_density(plda, groups[speaker]) for speaker in range(3000)) for plda in pldas
    ]
    assert log_likelihoods == sorted(log_likelihoods)


def test_plda_scores_are_finite_for_singular_scatter():
    vectors, speakers = make_speaker_vectors(3, 2, 12)
    vectors[:, 0] = 1
    plda = PLDA(0, 0).fit(vectors, speakers)
    assert np.isfinite(plda.score(plda.enrol(Ragged.singles(vectors)), vectors)).all()


def standardise_scores(scores, reference, axis):
    return (scores - reference.mean(axis, keepdims=True)) / reference.std(axis, keepdims=True)


@pytest.mark.parametrize("kind", ["cosine", "plda", "svm_cauchy"])
def test_trial_scores_and_norms_match_dense_references(kind):
    scorer = make_scorer(kind, {}).fit(TRAINING, SPEAKERS)
    cohort_vectors, cohort_speakers = make_speaker_vectors(10, 3, 6, seed=3)
    models = scorer.enrol(ENROLMENT)
    cohort_models = scorer.enrol(Ragged.singles(cohort_vectors))
    raw = scorer.score(models, TESTS)
    z_cohort = scorer.score(models, cohort_vectors)
    t_cohort = scorer.score(cohort_models, TESTS)
    cohort_nontargets = np.ma.masked_array(
        scorer.score(cohort_models, cohort_vectors), cohort_speakers[:, None] == cohort_speakers
    )
    z_top = np.sort(z_cohort, 1)[:, -8:]
    t_top = np.sort(t_cohort, 0)[-8:]
    z_normalised = standardise_scores(raw, z_cohort, 1)
    t_normalised = standardise_scores(raw, t_cohort, 0)
    expected = {
        "none": raw,
        "z": z_normalised,
        "t": t_normalised,
        "zt": standardise_scores(
            z_normalised, standardise_scores(t_cohort, cohort_nontargets, 1), 0
        ),
        "s": (z_normalised + t_normalised) / 2,
        "as": (standardise_scores(raw, z_top, 1) + standardise_scores(raw, t_top, 0)) / 2,
        # A cohort of 10 speakers has weight 0.5.
        "am": raw - 0.5 * (z_top.mean(1)[:, None] + t_top.mean(0)) / 2,
    }

    rng = np.random.default_rng(0)
    model_index = rng.integers(4, size=150)
    test_index = rng.integers(70, size=150)
    scores = scorer.score_trials(models, TESTS, model_index, test_index)
    cohort = Cohort.enrol(scorer, cohort_vectors, cohort_speakers)
    model_moments = cohort.model_moments(scorer, models, 8)
    test_moments = cohort.test_moments(scorer, TESTS, 8)
    for norm, matrix in expected.items():
        actual = normalise(norm, scores, model_moments, test_moments, model_index, test_index)
        np.testing.assert_allclose(actual, matrix[model_index, test_index], atol=1e-8)
