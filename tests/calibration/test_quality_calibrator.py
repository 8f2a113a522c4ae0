"""The calibration model and its domain check, on simulated scores whose true ratios are known."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from ivecta import storage
from ivecta.arrays import Ragged
from ivecta.calibration import QualityCalibrator, RecordingLimits, TrialFeatures
from ivecta.calibration.calibration_trials import LISTED, MISMATCHED, NAMED, CalibrationTrials
from ivecta.calibration.domain import compute_ranges
from ivecta.calibration.fitting import CalibratorFitter
from ivecta.calibration.population_margin import fit_margin
from ivecta.calibration.regression import iter_pair_statistics
from ivecta.calibration.regression_fitting import COPY_SETTINGS, LISTED_SETTINGS
from ivecta.metrics import TrialSpeakers, cllr
from ivecta.quality import Quality, make_unknown_quality

WIDEBAND = Quality(10, 8000, 0, 35, 0, 0, 1, 12)._replace(
    flux_db=7.5, loud_fraction=0.6, ripple_db=0.8, treble_db=-35, kurtosis=3.2, pitch_hz=150
)
TELEPHONE = WIDEBAND._replace(bandwidth_hz=3600, bass_db=-25, treble_db=np.nan)
NOISY = WIDEBAND._replace(snr_db=15)
SPEAKER_COUNT = 40
# Scores have unit variance, so the true LLR is SEPARATION * (score - shift).
SEPARATION = 3.0


def simulate_trials(*designs, seed=0):
    """Return trials of designs (known quality, questioned quality, shift, targets, non-targets)."""
    rng = np.random.default_rng(seed)
    rows = [
        (known, questioned, shift, is_target)
        for known, questioned, shift, *counts in designs
        for is_target, count in zip((True, False), counts)
        for _ in range(count)
    ]
    known, questioned, shifts, targets = map(np.array, zip(*rows))
    count = len(rows)
    features = TrialFeatures(
        scores=rng.normal(shifts + SEPARATION * (targets - 0.5)),
        distances=np.zeros((count, 0)),
        identical=np.zeros(count, bool),
        model=np.arange(count),
        test=count + np.arange(count),
        models=Ragged.singles(np.arange(count)),
        quality=np.vstack([known, questioned]).astype(float),
        lengths=rng.uniform(-0.1, 0.1, (2 * count, 1)),
    )
    model_speakers = rng.integers(SPEAKER_COUNT, size=count)
    steps = np.where(targets, 0, rng.integers(1, SPEAKER_COUNT, count))
    speakers = TrialSpeakers.from_indices(model_speakers, (model_speakers + steps) % SPEAKER_COUNT)
    return CalibrationTrials(features, targets, speakers, np.full(count, LISTED))


def make_fitter(trials, has_margin=False):
    return CalibratorFitter(trials, RecordingLimits(), 0.5, has_margin)


def compute_llr(calibrator, known, questioned, score):
    features = simulate_trials((known, questioned, 0, 1, 0)).features
    return calibrator(replace(features, scores=np.array([score]), lengths=np.zeros((2, 1))))


@pytest.fixture(scope="module")
def trials():
    return simulate_trials((WIDEBAND, WIDEBAND, 0, 1000, 2000), (NOISY, NOISY, 1, 1000, 2000))


@pytest.fixture(scope="module")
def calibrator(trials):
    return make_fitter(trials).fit()


@pytest.mark.parametrize(("quality", "shift"), [(WIDEBAND, 0), (NOISY, 1)])
@pytest.mark.parametrize("score", [-0.5, 0, 1])
def test_ratio_is_near_the_true_one_under_each_condition(calibrator, quality, shift, score):
    ratios = compute_llr(calibrator, quality, quality, score + shift)
    assert ratios.values[0] == pytest.approx(SEPARATION * score, abs=0.45)


def test_weights_equal_those_of_two_scikit_learn_regressions(trials, calibrator):
    ((_, statistics),) = iter_pair_statistics(trials.features)
    inputs = calibrator.regressions[0].inputs.build(trials.features.scores, statistics)
    targets = trials.targets
    class_sizes = np.where(targets, targets.sum(), (~targets).sum())
    # Platt's smoothing adds each trial with the wrong label and a small weight.
    wrong_fractions = 1 / (class_sizes + 2)
    sample_weight = np.append((1 - wrong_fractions) / class_sizes, wrong_fractions / class_sizes)

    def compute_log_odds(matrix):
        regression = LogisticRegression(
            alpha=LISTED_SETTINGS.ridge / SPEAKER_COUNT, solver="newton-cholesky", tol=1e-10
        )
        regression.fit(np.vstack([matrix, matrix]), np.append(targets, ~targets), sample_weight / 2)
        return regression.decision_function(matrix)

    # Scaling the score up exempts it from the penalty.
    joint = compute_log_odds(np.column_stack([1e4 * inputs[:, 0], inputs[:, 1:]]))
    expected = (joint - compute_log_odds(inputs[:, 1:])) * SPEAKER_COUNT / (SPEAKER_COUNT + 1)
    np.testing.assert_allclose(calibrator.compute_score_llrs(trials.features), expected, atol=5e-3)


def test_ratio_rises_with_the_score_up_to_the_bounds(calibrator):
    llrs = [compute_llr(calibrator, NOISY, NOISY, score).values[0] for score in range(-9, 10)]
    assert (np.diff(llrs) >= 0).all()
    assert (llrs[0], llrs[-1]) == calibrator.bounds


def test_terms_add_up_to_the_ratio(trials, calibrator):
    ratios = calibrator(trials.features)
    for index in range(0, len(ratios.values), 500):
        calculation = calibrator.explain_trial(trials.features, index)
        assert calculation.llr == pytest.approx(ratios.values[index])
        assert calculation.terms[0].input == trials.features.scores[index]


def test_stored_calibrator_gives_the_same_ratios(tmp_path, trials, calibrator):
    storage.save(tmp_path / "calibrator.h5", calibrator)
    loaded = storage.read(tmp_path / "calibrator.h5", QualityCalibrator)
    np.testing.assert_array_equal(
        loaded(trials.features).values, calibrator(trials.features).values
    )


def test_cross_validated_cllr_is_near_that_of_the_true_ratios(trials):
    shifts = np.repeat([0, 1], 3000)
    expected = cllr(SEPARATION * (trials.features.scores - shifts), trials.targets)
    fitter = make_fitter(trials)
    fitter.fit()
    ratios = fitter.cross_validate()
    assert cllr(ratios.values, trials.targets) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("same_channel_nontarget_count", [0, 2000])
def test_cross_channel_calibration_withholds_same_channel_pairs(same_channel_nontarget_count):
    trials = simulate_trials(
        (WIDEBAND, TELEPHONE, 0, 500, 2000),
        (WIDEBAND, WIDEBAND, 2, 0, same_channel_nontarget_count),
    )
    calibrator = make_fitter(trials).fit()
    for quality in (WIDEBAND, TELEPHONE):
        ratios = compute_llr(calibrator, quality, quality, 3.0)
        assert ratios.values[0] == 0
        assert "this pair of conditions" in ratios.reasons[ratios.reason_indices[0]]
    for sides in [(WIDEBAND, TELEPHONE), (TELEPHONE, WIDEBAND)]:
        assert compute_llr(calibrator, *sides, 1.0).values[0] == pytest.approx(SEPARATION, abs=0.5)


def test_unseen_pair_of_seen_conditions_is_withheld(calibrator):
    ratios = compute_llr(calibrator, WIDEBAND, NOISY, 3.0)
    assert "differ more in background noise" in ratios.reasons[ratios.reason_indices[0]]


def test_two_atypical_vectors_are_withheld_and_one_is_not(calibrator):
    features = simulate_trials((WIDEBAND, WIDEBAND, 0, 1, 0)).features
    length = 3.2 * calibrator.limits.length_deviations[0]
    assert not calibrator(replace(features, lengths=np.array([[length], [0]]))).withheld[0]
    ratios = calibrator(replace(features, lengths=np.array([[length], [length]])))
    assert "Both sides are unlike" in ratios.reasons[ratios.reason_indices[0]]


def test_class_proportions_of_a_condition_are_no_evidence():
    trials = simulate_trials(
        (WIDEBAND, WIDEBAND, 0, 2000, 300), (WIDEBAND, TELEPHONE, 0, 300, 2000)
    )
    calibrator = make_fitter(trials).fit()
    for questioned in (WIDEBAND, TELEPHONE):
        assert compute_llr(calibrator, WIDEBAND, questioned, 0.0).values[0] == pytest.approx(
            0, abs=0.3
        )


def test_classes_without_a_common_design_are_not_calibrated():
    trials = simulate_trials((WIDEBAND, WIDEBAND, 0, 300, 0), (WIDEBAND, TELEPHONE, 0, 0, 300))
    assert make_fitter(trials).fit() is None


def test_swapped_labels_are_not_calibrated(trials):
    features = replace(trials.features, scores=-trials.features.scores)
    assert make_fitter(replace(trials, features=features)).fit() is None


def test_vectors_without_quality_are_calibrated_by_the_score_alone(trials):
    features = replace(trials.features, quality=make_unknown_quality(len(trials.features.quality)))
    calibrator = make_fitter(replace(trials, features=features)).fit()
    assert [term.name for term in calibrator.explain_trial(features, 0).terms] == [
        "Score",
        "Constant",
    ]
    assert not calibrator(features).withheld.any()


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"flux_db": 4.5}, "reverberation"),
        ({"loud_fraction": 0.9}, "compression"),
        ({"ripple_db": 3}, "spectral ripple"),
        ({"treble_db": -15}, "hiss"),
        ({"kurtosis": 1.6}, "clipping"),
        ({"pitch_hz": 260}, "pitch"),
    ],
)
def test_shared_condition_that_the_list_lacks_is_withheld(calibrator, changes, name):
    quality = WIDEBAND._replace(**changes)
    ratios = compute_llr(calibrator, quality, quality, 3.0)
    assert ratios.values[0] == 0
    assert f"{name} is higher than in" in ratios.reasons[ratios.reason_indices[0]]


def test_measure_that_an_old_gallery_lacks_counts_as_shared(calibrator):
    known = Quality(*WIDEBAND[:8])
    assert not compute_llr(calibrator, known, WIDEBAND, 3.0).withheld[0]
    assert compute_llr(calibrator, known, WIDEBAND._replace(flux_db=4.5), 3.0).withheld[0]


def test_shared_channel_that_only_targets_have_is_withheld():
    trials = simulate_trials((WIDEBAND, WIDEBAND, 2, 500, 0), (WIDEBAND, TELEPHONE, 0, 500, 2000))
    assert compute_llr(make_fitter(trials).fit(), WIDEBAND, WIDEBAND, 3.0).withheld[0]


def test_imported_durations_are_an_input_and_a_limit():
    unknown = Quality(*make_unknown_quality(1)[0])
    short = unknown._replace(seconds=2)
    long = unknown._replace(seconds=20)
    trials = simulate_trials((short, short, 1, 1000, 2000), (long, long, 0, 1000, 2000))
    calibrator = make_fitter(trials).fit()
    assert compute_llr(calibrator, short, short, 1.0).values[0] == pytest.approx(0, abs=0.45)
    assert compute_llr(calibrator, long, long, 0.0).values[0] == pytest.approx(0, abs=0.45)
    assert compute_llr(calibrator, long, unknown._replace(seconds=1), 0.0).withheld[0]
    assert not compute_llr(calibrator, unknown, unknown, 0.0).withheld[0]


def test_degraded_copies_answer_only_outside_the_listed_domain():
    listed_design = (WIDEBAND, WIDEBAND, 0, 500, 1000)
    trials = simulate_trials(
        listed_design, (TELEPHONE, TELEPHONE, 1, 500, 1000), (WIDEBAND, TELEPHONE, 0, 500, 1000)
    )
    origins = np.repeat([LISTED, NAMED, MISMATCHED], 1500)
    calibrator = make_fitter(replace(trials, origins=origins)).fit()
    assert compute_llr(calibrator, WIDEBAND, WIDEBAND, 1.0).values[0] == pytest.approx(
        SEPARATION, abs=0.45
    )
    assert compute_llr(calibrator, TELEPHONE, TELEPHONE, 2.0).values[0] == pytest.approx(
        COPY_SETTINGS.shrinkage * SEPARATION, abs=0.45
    )
    assert compute_llr(calibrator, NOISY, NOISY, 2.0).withheld[0]
    for index, source in [(0, "the listed"), (1500, "degraded copies")]:
        calculation = calibrator.explain_trial(trials.features, index)
        assert source in calculation.method
        assert calculation.llr == pytest.approx(calibrator(trials.features).values[index])


def test_ratio_and_reason_do_not_depend_on_the_other_trials(calibrator):
    qualities = (WIDEBAND, NOISY, TELEPHONE, WIDEBAND._replace(seconds=1))
    designs = [(known, questioned, 0, 1, 1) for known in qualities for questioned in qualities]
    features = simulate_trials(*designs).features
    ratios = calibrator(features)
    for index in range(len(features)):
        single = calibrator(features[index : index + 1])
        assert single.values[0] == pytest.approx(ratios.values[index])
        reason = ratios.reasons[ratios.reason_indices[index]]
        assert single.reasons[single.reason_indices[0]] == reason


@pytest.mark.parametrize("tail", [0, 0.05, 0.2])
def test_ranges_equal_numpy_quantiles_of_the_known_values(tail):
    values = np.random.default_rng(0).normal(size=(142, 3))
    values[101:, 0] = np.nan
    values[121:, 1] = np.nan
    values[:, 2] = np.nan
    ranges = compute_ranges(values, tail)
    np.testing.assert_allclose(ranges[:, :2], np.nanquantile(values[:, :2], [tail, 1 - tail], 0))
    assert np.isnan(ranges[:, 2]).all()


def test_margin_holds_moderate_ratios_at_nine_and_keeps_weak_ones(trials, calibrator):
    guarded = make_fitter(trials, has_margin=True).fit()
    plain_llrs = calibrator.compute_score_llrs(trials.features)
    llrs = guarded.compute_score_llrs(trials.features)
    is_weak = plain_llrs <= np.log(9)
    np.testing.assert_array_equal(llrs[is_weak], plain_llrs[is_weak])
    assert np.isclose(llrs[trials.targets], np.log(9)).mean() == pytest.approx(0.3, abs=0.01)
    assert (np.diff(llrs[np.argsort(plain_llrs)]) >= 0).all()
    assert cllr(llrs, trials.targets) - cllr(plain_llrs, trials.targets) < 0.03
    index = int(llrs.argmax())
    calculation = guarded.explain_trial(trials.features, index)
    assert calculation.unbounded_llr == pytest.approx(llrs[index])
    assert calculation.terms[-1].contribution == pytest.approx(llrs[index] - plain_llrs[index])


def test_margin_rejects_the_nontargets_of_a_shifted_population(trials, calibrator):
    shifted = simulate_trials((WIDEBAND, WIDEBAND, 1.1, 0, 4000), seed=1).features
    guarded = make_fitter(trials, has_margin=True).fit()
    assert (calibrator(shifted).values > np.log(9.9)).mean() > 0.1
    assert (guarded(shifted).values > np.log(9.9)).mean() < 0.05


def test_well_separated_scores_need_no_margin():
    rng = np.random.default_rng(0)
    llrs = np.append(rng.normal(20, 2, 500), rng.normal(-20, 2, 500))
    assert fit_margin(llrs, llrs > 0) == 0
