"""`report_by`, and each group's error rates at a shared threshold."""

import numpy as np
import pandas as pd
import pytest

from helpers import Experiment

SNR_BINS = {"column": "SNR", "bins": [10, 20.5]}


@pytest.fixture
def study(tmp_path):
    """External scores that are shifted for one gender, and columns of every kind."""
    rng = np.random.default_rng(0)
    speakers = np.arange(60) // 5
    table = pd.DataFrame({"utterance": [f"u{index}" for index in range(60)], "speaker": speakers})
    table["gender"] = np.where(speakers < 6, "f", "m")
    table["snr"] = rng.choice(["5", "10", "20", "20.5", "1e2", "", "NA"], 60)
    table.to_csv(tmp_path / "utterances.csv", index=False)
    enrol, test = (table.iloc[rows].reset_index() for rows in np.triu_indices(60, 1))
    trials = pd.DataFrame({"enrol": enrol["utterance"], "test": test["utterance"]})
    is_target = enrol["speaker"] == test["speaker"]
    trials["label"] = np.where(is_target, "target", "nontarget")
    trials["Language Match"] = rng.choice(["Y", "N"], len(trials))
    trials["gap"] = rng.uniform(0, 100, len(trials))
    trials.to_csv(tmp_path / "trials.txt", sep="\t", index=False)
    trials["score"] = rng.normal(size=len(trials)) + 2 * is_target + (enrol["gender"] == "f")
    trials[["enrol", "test", "score"]].to_csv(tmp_path / "scores.txt", sep=" ", index=False)
    experiment = Experiment(
        tmp_path,
        tmp_path,
        external_scores={"a": {"scores": "scores.txt"}},
        tables={"main": [{"external": "a"}]},
    )
    return experiment, trials, enrol, test


def test_groups_share_one_threshold_and_partition_the_trials(study):
    experiment, trials, enrol, test = study
    gap_bins = {"column": "gap", "bins": [50]}
    columns = ["gender", SNR_BINS, SNR_BINS | {"side": "test"}, "language match", gap_bins]
    results = experiment.edit(report_by=columns).compute("all").directory / "results"
    groups = pd.read_csv(results / "tables/main.groups.tsv", sep="\t").set_index("condition")
    (threshold,) = set(groups["threshold"])
    enrol_snr, test_snr = (pd.to_numeric(side["snr"], errors="coerce") for side in (enrol, test))
    is_cross_gender = enrol["gender"] != test["gender"]
    masks = {
        "all": trials["label"] != "",
        "gender=f": test["gender"] == "f",
        "gender=m": enrol["gender"] == "m",
        "gender: cross-group, left out": is_cross_gender,
        "snr=below 10/20.5 and above": (enrol_snr < 10) & (test_snr >= 20.5),
        "snr: unknown": enrol_snr.isna() | test_snr.isna(),
        "test snr=10 to 20.5": test_snr.isin([10, 20]),
        "language_match=N": trials["Language Match"] == "N",
        "gap=50 and above": trials["gap"] >= 50,
    }
    for condition, mask in masks.items():
        targets = trials["score"][mask & (trials["label"] == "target")]
        nontargets = trials["score"][mask & (trials["label"] == "nontarget")]
        rates = [100 * (targets < threshold).mean(), 100 * (nontargets >= threshold).mean()]
        columns = ["targets", "nontargets", "miss_percent", "false_alarm_percent"]
        actual = groups.loc[condition, columns].to_numpy(float)
        np.testing.assert_allclose(actual, [len(targets), len(nontargets), *rates], rtol=1e-5)
    overall = groups.loc["all"]
    assert overall["miss_percent"] == pytest.approx(overall["false_alarm_percent"], abs=0.5)
    assert groups.loc["gender=m", "miss_percent"] > 2 * groups.loc["gender=f", "miss_percent"]
    counts = groups[["targets", "misses", "nontargets", "false_alarms"]]
    for title in ("gender", "snr", "test snr", "language_match", "gap"):
        assert counts[counts.index.str.startswith(title)].sum().equals(counts.loc["all"])

    metrics = experiment.read_metrics("language_match=N")
    assert metrics.loc["a", "targets"] == groups.loc["language_match=N", "targets"]
    for name in ("report.html", "tables/main.groups.md", "tables/main.groups.tex"):
        text = (results / name).read_text()
        assert "Cross-group trials by gender: 900, of which 900 are left out" in text
        assert f"{groups.loc['gender=m', 'miss_percent']:.2f}" in text


def list_condition_names(experiment):
    manifests = experiment.plan().plan.manifests
    labels = next(item for key, item in manifests.items() if key.startswith("labels"))
    (condition,) = labels.build_content().conditions
    return condition.get_values(slice(None)).tolist()


def test_column_without_a_header_has_its_number_as_its_name(study):
    experiment, trials, *_ = study
    columns = trials[["enrol", "test", "label", "Language Match"]].replace({"Y": "en", "N": "fr"})
    columns.to_csv(experiment.directory / "trials.txt", sep=" ", header=False, index=False)
    names = list_condition_names(experiment.edit(report_by="column4"))
    assert names == ("column4=" + columns["Language Match"]).tolist()


def test_model_whose_utterances_differ_has_no_group(study):
    experiment, *_ = study
    directory = experiment.directory
    (directory / "utterances.csv").write_text("utterance,room\na,x\nb,y\nc,x\nd,x\n")
    (directory / "map").write_text("mixed a b\nplain a c\n")
    (directory / "trials.txt").write_text("mixed d target\nplain d nontarget\n")
    (directory / "scores.txt").write_text("mixed d 0.5\nplain d 0.1\n")
    experiment.edit(report_by="room", data={"enrolment": "map"})
    assert list_condition_names(experiment) == ["", "room=x"]


def test_duration_is_measured_from_the_audio(corpus, tmp_path):
    grouping = {"column": "duration", "bins": [0.5, 600], "side": "test"}
    names = list_condition_names(Experiment(tmp_path, corpus, report_by=grouping))
    assert set(names) == {"test duration=0.5 to 600"}


@pytest.mark.parametrize(
    ("grouping", "message"),
    [
        ("languag_match", "Did you mean 'language_match'?"),
        ("duration", "no trial has a value in such a column"),
        ("gap", "has 1,770 values"),
        ({"column": "gender", "bins": [1]}, "utterances.csv, line 2: gender is 'f'"),
        ({"column": "language_match", "bins": [1]}, "trials.txt, line 2: language_match is"),
        ({"column": "gap", "bins": [1], "side": "test"}, "Remove `side`"),
        ({"column": "gap", "bins": [2, 1]}, "in ascending order"),
        ({"column": "gap", "bins": list(range(50))}, "up to 49 edges"),
        ({"column": "gap", "bins": 4}, "must be a list"),
        ({"column": "gap", "bin": [4]}, "Did you mean 'bins'?"),
    ],
)
def test_invalid_grouping_is_rejected(study, grouping, message):
    assert message in study[0].edit(report_by=[grouping]).get_error_message()
