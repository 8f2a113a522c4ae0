"""Several trial lists, sweeps, selection on development trials, ratios and error analysis."""

import numpy as np
import pandas as pd
import pytest

from helpers import PLDA, Experiment, assert_same_scores, read_trials
from ivecta import System
from ivecta.corpus.vectors.formats import write_vectors
from ivecta.metrics import cllr


def read_result(experiment, name):
    return pd.read_csv(experiment.directory / "results" / name, sep="\t")


def test_named_trial_lists_reuse_models_and_preserve_metrics(imported, tmp_path):
    experiment, _ = imported
    full_scores = experiment.compute().read_scores()
    eer = experiment.read_metrics()["eer"]
    trials = read_trials(tmp_path / "c")[::3]
    trials.assign(enrol="m" + trials["enrol"]).to_csv(
        tmp_path / "part.txt", sep=" ", header=False, index=False
    )
    (tmp_path / "map").write_text("".join(f"m{u} {u}\n" for u in trials["enrol"].unique()))
    lists = {"whole": tmp_path / "c/trials.txt", "part": tmp_path / "part.txt"}
    experiment.edit(data={"trials": lists, "enrolment": {"part": tmp_path / "map"}}).compute("all")
    assert not experiment.job_counts["fit_scorer"]
    assert_same_scores(full_scores, experiment.read_scores("whole/recommended"), 1e-9)
    np.testing.assert_allclose(experiment.read_scores("part/recommended"), full_scores[::3])
    actual = experiment.read_metrics()
    assert actual.columns[-1] == "trials"
    assert actual[actual["trials"] == "whole"]["eer"].tolist() == eer.tolist()
    assert set(actual["trials"]) == set(lists)


def test_sweep_points_match_standalone_runs(imported, tmp_path):
    experiment, _ = imported
    sweep = {"scorers.plda.shrinkage": [0.1, 0.9], "seed": [0, 1]}
    experiment.edit(tables={"main": [PLDA | {"norm": "s"}]}, pools={"cohort": 30})
    standalone = Experiment(tmp_path / "alone", **experiment.config)
    sweep_metrics = read_result(experiment.edit(sweep=sweep).compute("all"), "sweep.tsv")
    assert experiment.job_counts["import_vectors"] == 2
    assert "scorers.plda.shrinkage" in (experiment.directory / "results/report.html").read_text()
    pd.testing.assert_frame_equal(experiment.read_metrics(), standalone.compute().read_metrics())
    assert sweep_metrics["min_cllr"].nunique() == 4
    for (shrinkage, seed), point in sweep_metrics.groupby(list(sweep)):
        standalone.edit(scorers={"plda": {"shrinkage": float(shrinkage)}}, seed=int(seed)).compute()
        expected = read_result(standalone, "metrics.tsv")
        pd.testing.assert_frame_equal(
            point[expected.columns].reset_index(drop=True), expected, check_dtype=False
        )


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"seed": list(range(50)), "pools.top": list(range(2, 52))}, "2,500 points"),
        ({"embeddings.y.ubm.components": [2]}, "no embedding 'y'"),
        ({"scorers.plda.shrinkag": [0.1]}, "shrinkage"),
    ],
)
def test_invalid_sweep_is_rejected(imported, sweep, message):
    assert message in imported[0].edit(sweep=sweep).get_error_message()


def test_best_on_dev_ignores_evaluation_labels(imported, tmp_path):
    experiment, _ = imported
    experiment.edit(
        data={"dev_trials": tmp_path / "dev/trials.txt"},
        transforms={"one": {"kind": "lda", "dim": 1}},
        tables={"main": [{"transform": "one", "scorer": "cosine"}, PLDA]},
        recommended="best_on_dev",
    ).compute("all", "scores/x.length_norm.plda.none.txt").compute("all")
    selected_scores = experiment.read_scores()
    ratios = experiment.directory / "results/ratios/recommended.txt"
    assert selected_scores.corr(experiment.read_scores("x.length_norm.plda.none")) > 0.999
    dev = read_result(experiment, "dev_metrics.tsv")
    assert dev.columns.tolist() == read_result(experiment, "metrics.tsv").columns.tolist()
    assert dev.set_index("system")["eer"].idxmax() == "x.one.cosine.none"
    original_ratios = ratios.read_text()
    path = tmp_path / "c/trials.txt"
    path.write_text(path.read_text().replace("nontarget", "target", 300))
    assert_same_scores(selected_scores, experiment.compute("all").read_scores(), 0)
    assert ratios.read_text() == original_ratios


def test_best_on_dev_selects_a_sweep_point_without_evaluation_labels(imported, tmp_path):
    experiment, _ = imported
    experiment.edit(
        data={"dev_trials": tmp_path / "dev/trials.txt"},
        transforms={"lda": {"dim": 1}},
        tables={"main": [{"transform": "lda", "scorer": "cosine"}, "recommended"]},
        recommended="best_on_dev",
        costs={"name": "even", "miss": 1, "false_alarm": 2, "prior": 0.5},
    )
    standalone = Experiment(tmp_path / "alone", **experiment.config)
    experiment.edit(sweep={"transforms.lda.dim": [1, 10, 2]}).compute("all")
    points = read_result(experiment, "dev_sweep.tsv").query("system == 'recommended'")
    assert points.set_index("transforms.lda.dim")["eer"].idxmin() == 10
    names = ("scores/recommended.txt", "ratios/recommended.txt", "errors.tsv", "suspects.tsv")
    standalone.edit(transforms={"lda": {"dim": 10}}).compute("system.h5", *names)
    results, expected = (item.directory / "results" for item in (experiment, standalone))
    for name in names:
        assert (results / name).read_text() == (expected / name).read_text()
    pd.testing.assert_series_equal(
        experiment.read_metrics().loc["recommended"], standalone.read_metrics().loc["recommended"]
    )
    model = System.load(results / "system.h5").model
    assert model.identity == System.load(expected / "system.h5").model.identity
    assert model.threshold == pytest.approx(np.log(2))
    assert "the sweep point transforms.lda.dim = 10" in (results / "report.html").read_text()

    path = tmp_path / "c/trials.txt"
    path.write_text(path.read_text().replace("nontarget", "target", 300))
    experiment.compute(names[0])
    assert experiment.job_counts["select_sweep_point"] == 1
    assert (results / names[0]).read_text() == (expected / names[0]).read_text()


def test_best_on_dev_excludes_sweep_points_with_other_trials(imported, tmp_path):
    experiment, vectors = imported
    ids = [f"u{index}" for index in range(240)]
    # These vectors are far better, but one of an evaluation recording is missing.
    vectors += 9 * np.random.default_rng(1).normal(size=(60, 12)).repeat(4, axis=0)
    write_vectors(tmp_path / "partial.npz", ids[:-1], vectors[:-1])
    easier_trials = tmp_path / "easier.txt"
    read_trials(tmp_path / "dev")[:39].to_csv(easier_trials, sep=" ", header=False, index=False)
    experiment.edit(
        data={"dev_trials": tmp_path / "dev/trials.txt", "on_bad_audio": "skip"},
        recommended="best_on_dev",
        sweep={"data.dev_trials": [easier_trials]},
    )
    assert "their trials differ" in experiment.plan().overview.warnings[-1]
    experiment.config["sweep"] = {"embeddings.x.vectors": [tmp_path / "partial.npz"]}
    assert experiment.edit().compute("metrics.tsv").read_metrics()["eer"].nunique() == 1
    assert experiment.job_counts["select_sweep_point"] == 1


@pytest.mark.parametrize("with_dev", [False, True])
def test_ratio_file_reproduces_reported_cllr(imported, tmp_path, with_dev):
    experiment, _ = imported
    experiment.edit(data={"dev_trials": tmp_path / "dev/trials.txt" if with_dev else None})
    path = experiment.directory / "results/ratios/recommended.txt"
    trials = read_trials(tmp_path / "c")
    reported = experiment.compute("all").read_metrics().loc["recommended", "cllr"]
    ratios = pd.read_csv(path, sep=" ", header=None, comment="#")
    assert ratios[[0, 1]].to_numpy().tolist() == trials[["enrol", "test"]].to_numpy().tolist()
    actual = cllr(ratios[2].to_numpy() * np.log(10), (trials["label"] == "target").to_numpy())
    assert actual == pytest.approx(reported, abs=1e-4)


def test_mislabelled_recording_is_reported(imported, tmp_path):
    experiment, vectors = imported
    speakers = np.arange(240) // 4
    vectors += 2 * np.random.default_rng(1).normal(size=(60, 12))[speakers]
    vectors[203] = vectors[232:236].mean(axis=0)
    write_vectors(tmp_path / "x.npz", [f"u{index}" for index in range(240)], vectors)
    experiment.compute("all")
    assert read_result(experiment, "suspects.tsv").iloc[0, :3].tolist() == ["u203", 50, 58]
    worst = read_result(experiment, "speakers.tsv").iloc[0]
    assert worst[["speaker", "targets", "misses"]].tolist() == [50, 6, 3]
    errors = read_result(experiment, "errors.tsv")
    assert errors[errors["error"] == "miss"]["test"].tolist() == ["u203"] * 3
