"""Score files of other toolkits as systems of a study."""

import re
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from helpers import PLDA, Experiment, assert_same_scores, read_trials, write_small_network
from ivecta.diarisation import Diariser
from ivecta.errors import InputError
from ivecta.frontend.clip import Clip
from ivecta.planning.records.results import ExportSystem
from ivecta.reporting.score_files import evaluate_file

BANK = {"name": "bank", "miss": 1, "false_alarm": 20, "prior": 0.05}
COMPUTED = "x.length_norm.plda.none"


def draw_scores(trials, separation, scale, seed):
    noise = np.random.default_rng(seed).normal(size=len(trials))
    scores = scale * (noise + separation * (trials["label"] == "target"))
    return trials[["enrol", "test"]].assign(score=scores)


def write_rows(path, table, **options):
    table.to_csv(path, **{"sep": " ", "header": False, "index": False} | options)
    return path


def read_result(experiment, name):
    return pd.read_csv(experiment.directory / "results" / name, sep="\t")


@pytest.fixture
def sources(imported, tmp_path):
    """The files of two external systems, whose scales differ a hundredfold."""
    sections = {}
    for seed, (name, scale) in enumerate({"a": 1, "b": 100}.items()):
        sections[name] = {
            key: write_rows(
                tmp_path / f"{name}_{corpus}.txt",
                draw_scores(read_trials(tmp_path / corpus), 2, scale, [seed, len(corpus)]),
            )
            for key, corpus in (("scores", "c"), ("dev_scores", "dev"))
        }
    return sections


@pytest.fixture
def study(sources, tmp_path):
    """A study that has trial lists and score files, and nothing else."""
    experiment = Experiment(tmp_path / "study")
    data = {"trials": tmp_path / "c/trials.txt", "dev_trials": tmp_path / "dev/trials.txt"}
    experiment.config = {"data": data, "external_scores": sources}
    return experiment.edit()


def find_score_manifest(results):
    return next(item for key, item in results.plan.manifests.items() if key.startswith("external"))


def read_scores(path):
    return pd.read_csv(path, sep=" ", names=["enrol", "test", "score"])


def test_external_scores_alone_are_fused_and_calibrated_on_development_trials(study, tmp_path):
    rows = [{"external": ["a", "b"]}]
    study.edit(tables={"main": [*rows, "recommended"]}, recommended=rows, costs=[BANK, "sre08"])
    results = study.compute("all").directory / "results"
    assert set(study.job_counts) <= {
        *("select_trials", "measure_systems", "calibrate_scores", "analyse_errors"),
        *("write_scores", "write_ratios", "write_tables", "write_report", "write_comparison"),
    }
    metrics = study.read_metrics()
    expected, _ = evaluate_file(tmp_path / "b_c.txt", tmp_path / "c/trials.txt")
    for column in ("eer", "eer_high", "min_dcf_sre08", "min_cllr"):
        assert metrics.loc["b", column] == pytest.approx(expected[column], rel=1e-5)
    assert metrics["cllr"].idxmin() == metrics["min_dcf_bank"].idxmin() == "recommended"
    assert (metrics["cllr"] < metrics["min_cllr"] + 0.15).all()
    assert set(read_result(study, "det.tsv")["system"]) == {"a", "b", "recommended"}
    assert read_result(study, "tables/main.tsv")["delta_eer_high"].notna().all()

    dev_scores, scores = (
        np.column_stack([read_scores(tmp_path / f"{name}_{corpus}.txt")["score"] for name in "ab"])
        for corpus in ("dev", "c")
    )
    reference = LogisticRegression(alpha=1e-6, class_weight="balanced", max_iter=1000)
    reference.fit(dev_scores, read_trials(tmp_path / "dev")["label"] == "target")
    assert np.corrcoef(reference.decision_function(scores), study.read_scores())[0, 1] > 0.999
    assert not list(results.glob("system*"))
    page = (results / "report.html").read_text()
    assert "No system.h5 is written" in page
    assert str(tmp_path) not in page

    outputs = [results / name / "recommended.txt" for name in ("scores", "ratios")]
    texts = [path.read_text() for path in outputs]
    trials_path = tmp_path / "c/trials.txt"
    trials_path.write_text(trials_path.read_text().replace("nontarget", "target", 3))
    study.compute("scores/recommended.txt", "ratios/recommended.txt")
    assert study.job_counts["calibrate_scores"] == 1
    assert [path.read_text() for path in outputs] == texts


def test_external_row_pairs_with_computed_rows_and_withdraws_the_export(imported, tmp_path):
    experiment, _ = imported
    scores = experiment.compute("system.h5", "scores/recommended.txt").read_scores()
    path = write_rows(tmp_path / "own.txt", scores.reset_index().sample(frac=1, random_state=0))
    experiment.edit(
        external_scores={"own": {"scores": path}}, tables={"main": [{"external": "own"}, PLDA]}
    )
    assert ExportSystem.output_pattern in experiment.plan().plan.results
    experiment.edit(recommended=[PLDA, {"external": "own", "weight": 3}]).compute()
    assert not (experiment.directory / "results/system.h5").exists()
    assert_same_scores(scores, experiment.read_scores(), 1e-9)
    table = read_result(experiment, "tables/main.tsv").set_index("system")
    assert table.loc[COMPUTED, "delta_eer"] == 0
    assert table.loc["own", "eer_high"] == table.loc[COMPUTED, "eer_high"]
    cllrs = experiment.read_metrics()["cllr"]
    assert cllrs["own"] == pytest.approx(cllrs[COMPUTED], abs=1e-3)
    assert "will dominate" in " ".join(experiment.plan().overview.warnings)


def test_unlabelled_list_without_dev_trials_gets_no_external_ratios(corpus, tmp_path):
    trials = read_trials(corpus)
    scores = write_rows(tmp_path / "a.txt", draw_scores(trials, 2, 1, 0))
    unlabelled = write_rows(tmp_path / "blind.txt", trials.drop(columns="label"))
    experiment = Experiment(
        tmp_path,
        corpus,
        data={"trials": {"known": corpus / "trials.txt", "blind": unlabelled}},
        external_scores={"a": {"scores": {"known": scores, "blind": scores}}},
        tables={"main": [{"external": "a"}]},
        recommended=[{"external": "a"}],
    ).compute("ratios/known/a.txt", "ratios/blind/a.txt")
    texts = {
        name: (experiment.directory / f"results/ratios/{name}/a.txt").read_text()
        for name in ("known", "blind")
    }
    assert texts["blind"].count("too few labelled speakers") == len(trials)
    assert "too few" not in texts["known"]
    assert "nan" not in texts["known"] + texts["blind"]


def test_external_scores_are_added_to_the_best_voice_of_each_group(corpus, tmp_path):
    def split_in_halves(_, clip):
        halves = [Clip(part, clip.rate) for part in np.array_split(clip.at(clip.rate), 2)]
        return [SimpleNamespace(extract_clip=lambda _, half=half: half) for half in halves]

    external = draw_scores(read_trials(corpus), 2, 0.01, 0)
    experiment = Experiment(
        tmp_path,
        corpus,
        data={"multi_speaker": "tests"},
        split_by="gender",
        embeddings={"n": {"network": write_small_network(tmp_path / "n.onnx")}},
        external_scores={"a": {"scores": write_rows(tmp_path / "a.txt", external)}},
        tables={"main": ["recommended"]},
        recommended=[{"scorer": "cosine"}, {"external": "a", "weight": 3}],
    )
    with patch.object(Diariser, "split_voices", split_in_halves):
        experiment.compute("scores/recommended.txt", "scores/n.none.cosine.none.txt")
    computed = experiment.read_scores("n.none.cosine.none")
    expected = (computed + 3 * external["score"].to_numpy()) / 4
    assert_same_scores(expected, experiment.read_scores(), 1e-6)


def test_system_without_dev_scores_has_only_evaluation_metrics(study):
    study.edit(
        external_scores={"b": {"dev_scores": None}},
        recommended="best_on_dev",
        tables={"main": [{"external": ["b", "a"]}]},
        sweep={"calibration_prior": [0.5]},
    ).compute("metrics.tsv")
    assert study.read_metrics()["cllr"].isna().to_dict() == {
        "b": True,
        "a": False,
        "recommended": False,
    }
    for name in ("dev_metrics.tsv", "dev_sweep.tsv"):
        assert read_result(study, name)["system"].tolist() == ["a", "recommended"]
    assert "best_on_dev does not consider them" in study.plan().overview.warnings[0]
    assert "only with dev_scores" in study.plan().plan.unavailable["results/ratios/b.txt"]


def test_jobs_depend_on_the_scores_and_not_on_their_file(study, tmp_path):
    def list_measures():
        return {name for name in study.plan().plan.jobs if name.startswith("work/measures/")}

    original_jobs = list_measures()
    table = read_scores(tmp_path / "b_c.txt").round(3)
    write_rows(tmp_path / "b_c.txt", table)
    rounded_jobs = list_measures()
    assert len(rounded_jobs - original_jobs) == len(rounded_jobs & original_jobs) == 1
    reformatted = table.assign(test=table["test"] + ".wav")[::-1]
    reformatted.loc[len(table)] = ["other", "trial", 1]
    write_rows(tmp_path / "b_c.txt", reformatted, sep=";", header=True, decimal=",")
    assert list_measures() == rounded_jobs
    assert "b_c.txt: 1 scores are of trials that are not" in study.plan().overview.warnings[0]


def test_cached_plan_parses_scores_only_to_write_their_manifest(study, tmp_path):
    expected = find_score_manifest(study.plan())
    with patch("ivecta.planning.external_scores.match_score_files", side_effect=AssertionError):
        manifest = find_score_manifest(study.plan())
    assert manifest.key == expected.key
    np.testing.assert_equal(manifest.build_content(), expected.build_content())
    write_rows(tmp_path / "a_c.txt", read_scores(tmp_path / "a_c.txt").round(1))
    with pytest.raises(InputError, match="changed while it was read"):
        manifest.build_content()

    trials_path = tmp_path / "c/trials.txt"
    original_key = find_score_manifest(study.plan()).key
    trials_path.write_text("".join(reversed(trials_path.read_text().splitlines(keepends=True))))
    assert find_score_manifest(study.plan()).key != original_key


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[2:], "scores are missing for 2 of 780 trials, first for u200 u201"),
        (lambda table: pd.concat([table, table[:1]]), "line 781: u200 u201 is already on line 1"),
        (lambda table: table.assign(score=table["score"].shift()), "line 1: the score in"),
        (lambda table: table.replace(table["score"][4], -np.inf), "line 5: the value -inf"),
        (lambda table: table.assign(label="target"), "the label contradicts"),
        (lambda table: table[["score"]].assign(label="target"), "the scores have no ids"),
        (lambda table: table.rename(columns={"score": "log10_lr"}), "the same log base"),
    ],
)
def test_invalid_score_file_is_rejected_before_any_job(study, tmp_path, change, message):
    table = change(read_scores(tmp_path / "a_c.txt"))
    write_rows(tmp_path / "a_c.txt", table, header="log10_lr" in table, na_rep="nan")
    assert message in study.get_error_message()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"external_scores": {"a": {"dev_scores": None}}}, "a.dev_scores is missing"),
        ({"external_scores": {"a": {"scores": "absent.txt"}}}, "absent.txt: cannot be read"),
        ({"external_scores": {"a": {"scores": {"x": "a.txt"}}}}, "not those of data.trials"),
        ({"external_scores": {"recommended": {"scores": "a.txt"}}}, "this name is reserved"),
        ({"data": {"dev_trials": None}}, "a.dev_scores needs data.dev_trials"),
        ({"recommended": {"external": "c"}}, "there is no external score file 'c'"),
        ({"recommended": {"external": "a", "norm": "s"}}, "have no use for norm"),
        ({"recommended": {"external": "a"}, "external_scores": None}, "there is no section"),
        ({"tables": {"a": {"external": "a"}, "a.groups": {"external": "b"}}}, "is reserved"),
        (
            {
                "recommended": "best_on_dev",
                "tables": {"main": {"external": "a"}},
                "external_scores": {"a": {"dev_scores": None}},
            },
            "no system with development scores",
        ),
    ],
)
def test_invalid_external_config_is_rejected(study, keys, message):
    assert message in study.edit(**keys).get_error_message()


def test_score_file_that_the_run_would_overwrite_is_rejected(study, tmp_path):
    path = study.directory / "results/scores/recommended.txt"
    path.parent.mkdir(parents=True)
    (tmp_path / "a_c.txt").rename(path)
    study.edit(external_scores={"a": {"scores": path}})
    assert "Copy the file elsewhere" in study.get_error_message()
    assert study.edit(results_directory="other").plan().tables.choices.external == ["a", "b"]


def test_distances_get_a_warning_and_plain_ratios_become_logs(study, tmp_path):
    table = read_scores(tmp_path / "a_c.txt")
    ratios = table[["enrol", "test"]].assign(LR=np.exp(-table["score"]))
    write_rows(tmp_path / "a_c.txt", ratios, header=True)
    results = study.plan()
    assert "look like distances" in results.overview.warnings[0]
    actual = find_score_manifest(results).build_content()["scores"][: len(table)]
    np.testing.assert_allclose(actual, -table["score"], atol=1e-9)


def test_lists_share_a_score_file_only_if_their_models_agree(study, tmp_path):
    trials = read_trials(tmp_path / "c")
    lists = {"whole": tmp_path / "c/trials.txt", "part": write_rows(tmp_path / "p", trials[:39])}
    study.edit(data={"trials": lists})
    assert "not listed" not in " ".join(study.plan().overview.warnings)
    write_rows(tmp_path / "p", trials[1:39])
    (tmp_path / "map").write_text("u200 u200 u201\n")
    study.edit(data={"enrolment": {"part": tmp_path / "map"}})
    with pytest.raises(InputError, match=re.escape("Give each list its own score file")):
        study.plan()
    files = dict.fromkeys(lists, tmp_path / "a_c.txt")
    files["part"] = write_rows(tmp_path / "s", draw_scores(trials[1:39], 3, 1, 0))
    study.edit(external_scores={"a": {"scores": files}}, tables={"main": {"external": "a"}})
    assert "external_scores.b is in no table" in study.plan().overview.warnings[0]
