"""`ivecta diff` pairs two runs' trials by their ids, and says what it leaves out."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_curve
from typer.testing import CliRunner

from helpers import PLDA
from ivecta import storage
from ivecta.cli import app
from ivecta.corpus.trial_labels import CategoricalColumn, ListSpan, TrialNames
from ivecta.errors import InputError
from ivecta.metrics import COSTS, ROC, TrialSpeakers
from ivecta.reporting.compared_scores import RANKS_NAME, ComparedTrials, rank_scores
from ivecta.reporting.trial_pairing import merge_speakers

IDS = np.array([f"u{index}" for index in range(200)], object)
SPEAKERS = np.arange(200) // 5
MODELS, TESTS = np.triu_indices(200, 1)
TARGETS = SPEAKERS[MODELS] == SPEAKERS[TESTS]
ALL_ROWS = np.arange(len(TARGETS))
NOISE = np.random.default_rng(0).normal(size=len(TARGETS))
SCORES = NOISE + 2 * TARGETS


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_run(directory, systems, rows=ALL_ROWS, config=None, **changes):
    """Write the two files that `diff` reads, for these rows of the trials."""
    names = TrialNames(*(CategoricalColumn(side[rows], IDS) for side in (MODELS, TESTS)))
    trials = ComparedTrials(
        systems=list(systems),
        lists=[ListSpan("", 0, len(rows), False)],
        names=[names],
        kinds=TARGETS[rows].astype(np.int8),
        speakers=TrialSpeakers.from_indices(SPEAKERS[MODELS[rows]], SPEAKERS[TESTS[rows]]),
        costs={"sre08": COSTS["sre08"]},
        seed=0,
    )
    ranks = np.array([rank_scores(scores[rows]) for scores in systems.values()])
    path = Path(directory, "comparison.h5")
    storage.save(path, vars(replace(trials, **changes)) | {RANKS_NAME: ranks})
    record = {"config": config or {}, "model_sizes": {}, "inputs": {}, "versions": {}}
    record["results"] = {path.name: storage.compute_sha256(path)}
    Path(directory, "run.json").write_text(json.dumps(record))


def invoke_diff(*arguments):
    return CliRunner().invoke(app, ["diff", *map(str, arguments)], catch_exceptions=False)


def load_diff(first="a", second="b"):
    return json.loads(invoke_diff(first, second, "--json").stdout)


def test_figures_equal_those_of_one_run_with_both_systems(imported):
    experiment = imported[0].edit(
        scorers={"strong": {"kind": "plda", "shrinkage": 0.9}},
        tables={"main": [PLDA | {"scorer": ["plda", "strong"]}]},
    )
    experiment.compute("comparison.h5", "metrics.tsv")
    metrics = experiment.read_metrics()
    experiment.edit(scorers={"plda": {"shrinkage": 0.9}}, results_directory="results/second")
    experiment.compute("second/comparison.h5")

    comparison = load_diff(experiment.directory / "results", experiment.directory)

    assert comparison["settings"] == [["scorers.plda.shrinkage", "auto", "0.9"]]
    changes = {(row["system"], row["metric"]): row for row in comparison["lists"][0]["changes"]}
    baseline, strong = (f"x.length_norm.{scorer}.none" for scorer in ("plda", "strong"))
    for metric in ("eer", "min_dcf_sre08", "min_dcf_sre10"):
        row = changes[baseline, metric]
        expected = metrics.loc[[baseline, strong], metric]
        np.testing.assert_allclose([row["a"], row["b"]], expected, rtol=1e-4)
        assert changes["recommended", metric] == row | {"system": "recommended"}
        assert [changes[strong, metric][name] for name in ("change", "low", "high")] == [0, 0, 0]


def test_small_consistent_gain_is_significant_in_any_trial_order():
    write_run("a", {"plda": SCORES})
    write_run("b", {"plda": SCORES + 0.1 * TARGETS})
    write_run("c", {"plda": SCORES + 0.1 * TARGETS}, np.random.default_rng(1).permutation(ALL_ROWS))
    assert load_diff() == load_diff(second="c")
    assert "B is better" in invoke_diff("a", "c").stdout
    assert "B is worse" in invoke_diff("c", "a").stdout


def test_differing_lists_are_measured_on_shared_trials():
    is_skipped = ALL_ROWS % 7 == 0
    write_run("a", {"plda": SCORES, "cosine": NOISE}, ALL_ROWS[:15_000])
    write_run("b", {"plda": np.where(is_skipped, np.nan, SCORES)}, ALL_ROWS[3000:])
    comparison = load_diff()

    shared = ALL_ROWS[3000:15_000][~is_skipped[3000:15_000]]
    false_alarms, hits, _ = roc_curve(TARGETS[shared], SCORES[shared])
    expected_dcf = (1 - hits + 9.9 * false_alarms).min()
    row = comparison["lists"][0]["changes"][1]
    np.testing.assert_allclose([row["a"], row["b"]], expected_dcf)
    assert "Systems only in A: cosine." in comparison["warnings"]
    assert any(f"on the {len(shared):,} that they share" in text for text in comparison["warnings"])


@pytest.mark.parametrize(
    ("options", "expected_warning"),
    [
        ({"rows": ALL_ROWS[10_000:]}, "share 0 target and 0 non-target trials"),
        ({"kinds": (~TARGETS).astype(np.int8)}, "different labels in A and B"),
        ({"lists": [ListSpan("", 0, len(TARGETS), True)]}, "lists only in B: development"),
    ],
)
def test_unrelated_trials_give_no_figure(options, expected_warning):
    write_run("a", {"plda": SCORES}, ALL_ROWS[:10_000])
    write_run("b", {"plda": SCORES}, **options)
    result = invoke_diff("a", "b")
    assert "EER" not in result.stdout
    assert expected_warning in result.stderr


def test_system_without_all_scores_is_left_out():
    write_run("a", {"plda": SCORES, "other": SCORES})
    write_run("b", {"plda": SCORES, "other": np.where(TARGETS, SCORES, np.nan)})
    result = invoke_diff("a", "b")
    assert "other" not in result.stdout
    assert "other lacks scores" in result.stderr


def test_long_settings_are_shown_where_they_differ_and_missing_scores_are_reported():
    write_run("a", {"plda": SCORES}, config={"tables": [*range(100), "first"]})
    write_run("b", {"plda": SCORES}, config={"tables": [*range(100), "second"]})
    Path("b/comparison.h5").unlink()
    Path("a/OUTDATED.txt").touch()
    result = invoke_diff("a", "b")
    assert '99, "first"]' in result.stdout
    assert '99, "second"]' in result.stdout
    assert "b has no comparison.h5" in result.stderr
    assert "lists outdated results" in result.stderr


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("run.json", None, "there is no run.json"),
        ("run.json", b"\xff{", "expected JSON with the sections"),
        ("run.json", b"[]", "expected JSON with the sections"),
        ("comparison.h5", b"other", "damaged or of another run"),
    ],
)
def test_damaged_results_are_an_error(name, content, expected_message):
    write_run("a", {"plda": SCORES})
    Path("a", name).unlink()
    if content:
        Path("a", name).write_bytes(content)
    with pytest.raises(InputError, match=expected_message):
        invoke_diff("a", "a")


def test_speakers_that_either_run_joins_are_resampled_together():
    first = TrialSpeakers(np.array([0, 1, 2]), np.array([1, 2, 3]), 4)
    second = TrialSpeakers(np.array([2, 2, 0]), np.array([2, 0, 1]), 3)
    merged = merge_speakers(first, second)
    assert (merged.model.tolist(), merged.test.tolist(), merged.count) == ([0, 0, 1], [0, 1, 2], 3)


@given(st.lists(st.sampled_from([-1e9, 0.0, 1.0, 1 + 1e-12, 2.0]), min_size=4, max_size=40))
def test_ranks_keep_the_error_rates(values):
    scores = np.array(values)
    targets = np.arange(len(scores)) % 2 == 0
    assert ROC.of(rank_scores(scores).astype(float), targets).eer() == ROC.of(scores, targets).eer()
