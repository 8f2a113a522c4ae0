"""Imported vectors: their formats, and every back end on them."""

import re

import h5py
import kaldi_native_io
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cosine

from helpers import CHECKOUT, PLDA, assert_same_scores, make_speaker_vectors
from ivecta import System
from ivecta.corpus.vectors.formats import read_vectors, write_vectors
from ivecta.errors import InputError
from ivecta.reporting.score_files import evaluate_file
from ivecta.scoring import NORMS, get_scorer_kinds

IDS = ["007", "a/b", "说话人1"]
VECTORS = np.array([[0, 0.5, 1e-5], [1, 2, 3], [-4, 5, 6]], np.float32)


@pytest.mark.parametrize("kind", ["FloatVector", "DoubleVector", "FloatMatrix", "DoubleMatrix"])
@pytest.mark.parametrize("mode", ["", "t,"])
def test_kaldi_archives_are_read_after_relocation(tmp_path, kind, mode):
    (tmp_path / "old").mkdir()
    with getattr(kaldi_native_io, f"{kind}Writer")(
        f"{mode}ark,scp:{tmp_path}/old/x.ark,{tmp_path}/old/x.scp"
    ) as writer:
        for name, vector in zip(IDS, VECTORS.astype(np.float32 if "Float" in kind else float)):
            writer.write(name, vector[None] if "Matrix" in kind else vector)
    moved = (tmp_path / "old").rename(tmp_path / "new")
    for name in ("x.ark", "x.scp"):
        ids, vectors = read_vectors(moved / name)
        assert ids.tolist() == IDS
        np.testing.assert_allclose(vectors, VECTORS, rtol=1e-6)


def test_vectors_round_trip(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["ids"] = [name.encode() for name in IDS]
        file["vectors"] = VECTORS
    for name in ("x.ark", "x.npz"):
        write_vectors(tmp_path / name, IDS, VECTORS)
    with kaldi_native_io.SequentialFloatVectorReader(f"ark:{tmp_path}/x.ark") as reader:
        assert {key: value.tolist() for key, value in reader} == dict(zip(IDS, VECTORS.tolist()))
    for name in ("x.ark", "x.npz", "x.h5"):
        ids, vectors = read_vectors(tmp_path / name)
        assert (ids.tolist(), vectors.tolist()) == (IDS, VECTORS.tolist())


@given(st.integers(1, 21))
def test_truncated_archive_is_rejected(tmp_path_factory, truncated_bytes):
    path = tmp_path_factory.mktemp("v") / "x.ark"
    write_vectors(path, IDS, VECTORS)
    path.write_bytes(path.read_bytes()[:-truncated_bytes])
    with pytest.raises(InputError, match="cut short"):
        read_vectors(path)


def test_pickles_and_pipe_commands_are_rejected(tmp_path):
    np.savez(tmp_path / "x.npz", ids=np.array(IDS, object), vectors=VECTORS)
    with pytest.raises(InputError, match="as text"):
        read_vectors(tmp_path / "x.npz")
    (tmp_path / "x.scp").write_text("a echo hello |\n")
    with pytest.raises(InputError, match="never run"):
        read_vectors(tmp_path / "x.scp")


def test_plain_cosine_needs_no_table_and_no_training(imported):
    experiment, vectors = imported
    experiment.edit(data={"utterances": None}, tables={"main": [{"scorer": "cosine"}]}).compute()
    for (enrol, test), score in experiment.read_scores().items():
        assert score == pytest.approx(1 - cosine(vectors[int(enrol[1:])], vectors[int(test[1:])]))


def test_all_transforms_scorers_and_norms_discriminate_speakers(imported):
    experiment, _ = imported
    chains = ["lda", "wccn", "npe", "dne+lda+wccn", "whiten+length_norm", "length_norm+small"]
    chains += ["centre", "coral"]
    rows = [
        {"transform": chains, "scorer": "cosine"},
        {"transform": "wccn", "scorer": list(get_scorer_kinds()), "norm": ["none", "zt"]},
        {"scorer": "wide", "norm": list(NORMS)},
    ]
    experiment.edit(
        train_on={"adapt": "dev"},
        transforms={"small": {"kind": "lda", "dim": 9}},
        scorers={"wide": {"kind": "svm_gaussian", "sigma": "2e0", "C": 1}},
        tables={"main": rows},
    )
    eers = experiment.compute("metrics.tsv").read_metrics()["eer"]
    assert len(eers) == 8 + 25 + 7 + 1
    assert eers.max() < 25


def test_ids_may_keep_an_audio_suffix(imported, tmp_path):
    experiment, vectors = imported
    baseline = experiment.compute().read_scores()
    write_vectors(tmp_path / "x.npz", [f"u{index}.wav" for index in range(240)], vectors)
    assert_same_scores(baseline, experiment.compute().read_scores(), 0)


def test_invalid_and_missing_vectors_are_reported(imported, tmp_path):
    experiment, vectors = imported
    vectors[5, 2] = np.nan
    write_vectors(tmp_path / "x.npz", [f"u{index}" for index in range(239)], vectors[:-1])
    error_text = experiment.get_error_message()
    assert "line 7: the vector of u5" in error_text
    assert "u239 has no vector" in error_text


def test_directories_globs_and_matrices_give_equal_scores(imported, tmp_path):
    experiment, vectors = imported
    baseline = experiment.compute().read_scores()
    (tmp_path / "each" / "train").mkdir(parents=True)
    for index in range(200):
        np.save(tmp_path / "each" / "train" / f"u{index}.wav.npy", vectors[index][None])
    write_vectors(tmp_path / "eval.npz", [f"u{index}" for index in range(200, 240)], vectors[200:])
    experiment.edit(embeddings={"x": {"vectors": ["../each", "../ev*.npz"]}})
    assert_same_scores(baseline, experiment.compute().read_scores(), 0)
    np.save(tmp_path / "all.npy", vectors)
    embedding_config = {"vectors": "../all.npy", "ids": "../c/utterances.csv"}
    assert_same_scores(
        baseline, experiment.edit(embeddings={"x": embedding_config}).compute().read_scores(), 0
    )


def test_trials_may_lack_the_suffix_of_the_ids(imported, tmp_path):
    experiment, _ = imported
    baseline = experiment.compute().read_scores()
    table = pd.read_csv(tmp_path / "c/utterances.csv")
    table.assign(utterance=table["utterance"] + ".wav").to_csv(tmp_path / "u.csv", index=False)
    experiment.edit(data={"utterances": tmp_path / "u.csv"})
    assert_same_scores(baseline, experiment.compute().read_scores(), 1e-9)


def test_invalid_vectors_are_skipped_and_evaluate_counts_skipped_trials(imported, tmp_path):
    experiment, vectors = imported
    vectors[[5, 201]] = np.nan
    results = experiment.directory / "results"
    write_vectors(tmp_path / "x.npz", [f"u{index}" for index in range(239)], vectors[:-1])
    experiment.edit(data={"on_bad_audio": "skip"}, tables={"main": [PLDA | {"norm": "as"}]})
    experiment.compute("metrics.tsv", "scores/recommended.txt", "report.html")
    assert len(experiment.read_scores()) == 38 * 37 // 2
    assert pd.read_csv(results / "skipped.tsv", sep="\t")["utterance"].tolist() == [
        "u201",
        "u239",
        "u5",
    ]
    scores = results / "scores/recommended.txt"
    trials = tmp_path / "c/trials.txt"
    metrics, warnings = evaluate_file(scores, trials)
    assert metrics["eer"] == pytest.approx(
        experiment.read_metrics().loc["recommended", "eer"], rel=1e-5
    )
    assert warnings[0].startswith("77 of 780 trials were skipped")
    scores.write_text(scores.read_text().split("\n", 1)[1])
    with pytest.raises(InputError, match="missing for 1 of 780"):
        evaluate_file(scores, trials)
    write_vectors(tmp_path / "x.npz", ["other"], vectors[:1])
    assert "has no vector" in experiment.get_error_message()


def test_spoof_trials_do_not_change_metrics_or_calibration(imported, tmp_path):
    experiment, vectors = imported
    outputs = ("metrics.tsv", "system.h5")
    system = experiment.directory / "results/system.h5"
    baseline = experiment.compute(*outputs).read_metrics()
    offset = System.load(system).model.calibrator.regressions[0].calibration.offset
    # Half are copies of the model's own vector, and half point away from it.
    spoof_vectors = np.concatenate([vectors[200:205], -vectors[205:210]])
    names = [f"u{index}" for index in range(250)]
    write_vectors(tmp_path / "x.npz", names, np.concatenate([vectors, spoof_vectors]))
    table = tmp_path / "c/utterances.csv"
    trials = tmp_path / "c/trials.txt"
    table.write_text(table.read_text() + "".join(f"{name},,eval\n" for name in names[240:]))
    bonafide_trials = re.sub(r" (\w+)\n", r" bonafide \1\n", trials.read_text())
    trials.write_text(
        "".join(f"u{index} u{index + 40} A01 spoof\n" for index in range(200, 210))
        + bonafide_trials
    )
    actual = experiment.compute(*outputs, "report.html", "scores/recommended.txt").read_metrics()
    pd.testing.assert_frame_equal(actual[baseline.columns], baseline)
    assert actual.loc["recommended", ["spoofs", "spoofs_accepted"]].tolist() == [10, 50]
    assert System.load(system).model.calibrator.regressions[0].calibration.offset == pytest.approx(
        offset
    )
    assert len(experiment.read_scores()) == 790
    assert experiment.plan().overview.trials[1][3:] == ["60", "720"]
    assert (
        "10 spoofs are counted apart" in (experiment.directory / "results/report.html").read_text()
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_zero_eer_raises_no_runtime_warning(imported, tmp_path):
    experiment, _ = imported
    names = [f"u{index}" for index in range(240)]
    (vectors, _) = make_speaker_vectors(60, 4, 12, spread=99)
    write_vectors(tmp_path / "x.npz", names, vectors)
    experiment.edit(costs="sre21").compute("metrics.tsv", "report.html")
    assert experiment.read_metrics().loc["recommended", ["eer", "min_dcf_sre21"]].tolist() == [0, 0]


def test_fusion_depends_only_on_development_labels(imported, tmp_path):
    experiment, vectors = imported
    members = [{"scorer": "plda"}, {"transform": "npe", "scorer": "cosine"}]
    fixed = experiment.edit(recommended=members).compute().read_scores()
    experiment.edit(data={"dev_trials": tmp_path / "dev" / "trials.txt"})
    learned = experiment.compute("metrics.tsv", "scores/recommended.txt", "system.h5").read_scores()
    assert np.abs(learned - fixed).max() > 0.05
    system = System.load(experiment.directory / "results" / "system.h5")
    system.enrol(tmp_path / "gallery", "a", {"x": vectors[200]})
    verdicts = [system.verify(tmp_path / "gallery", "a", {"x": vector}) for vector in vectors[201:]]
    np.testing.assert_allclose([verdict.score for verdict in verdicts], learned["u200"], atol=1e-9)

    path = tmp_path / "c" / "trials.txt"
    path.write_text(path.read_text().replace("nontarget", "target", 99))
    assert_same_scores(
        learned, experiment.compute("scores/recommended.txt", "system.h5").read_scores(), 0
    )
    retrained_system = System.load(experiment.directory / "results" / "system.h5")
    assert retrained_system.verify(tmp_path / "gallery", "a", {"x": vectors[201]}) == verdicts[0]


def test_a_plugin_adds_a_kernel_and_a_transform(imported, tmp_path):
    experiment, _ = imported
    manual = (CHECKOUT / "docs" / "python.md").read_text()
    (tmp_path / "plugin.py").write_text(manual.split("# my_methods.py\n")[1].split("```")[0])
    row = {"transform": "pca", "scorer": "svm_laplacian", "norm": "zt"}
    experiment.edit(
        plugins=[tmp_path / "plugin.py"], transforms={"pca": {"dim": 10}}, tables={"main": [row]}
    )
    experiment.run_snakemake("results/metrics.tsv")
    assert experiment.read_metrics().loc["x.pca.svm_laplacian.zt", "eer"] < 30
