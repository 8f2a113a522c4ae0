"""Each kind of edit reruns exactly the jobs that depend on it."""

import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
import soundfile

from helpers import CHECKOUT, SMALL, Experiment, read_table, read_trials, run_ivecta, write_corpus

ROWS = [{"transform": "lda", "scorer": "svm_gaussian"}, {"scorer": "cosine"}]
TABLES = {"write_tables": 1, "write_report": 1}
RESULTS = TABLES | {"write_comparison": 1}
CALIBRATION = {"calibrate_system": 1, "analyse_errors": 1, "write_ratios": 1, "export_system": 1}
EXPORTS = RESULTS | {"write_scores": 1, "write_ratios": 1, "export_system": 1}
SCORES = EXPORTS | CALIBRATION
SVM = SCORES | {"fit_scorer": 1, "enrol_models": 2, "score_trials": 2, "measure_systems": 1}
BOTH = SVM | {"fit_transform": 1, "fit_scorer": 2, "enrol_models": 4, "score_trials": 4}
FROM_T = BOTH | {"train_extractor": 1, "extract_ivectors": 4}
FROM_T |= {"select_trials": 1, "measure_systems": 2}
FROM_UBM = FROM_T | {"train_ubm": 1, "collect_statistics": 4}


def add_utterance(experiment):
    table = read_table(experiment.directory)
    samples, rate = soundfile.read(table["path"].iloc[-1])
    soundfile.write(experiment.directory / "new.wav", samples[99:], rate)
    row = table[-1:].assign(utterance="new", path=str(experiment.directory / "new.wav"))
    write_corpus(experiment.directory, pd.concat([table, row]), read_trials(experiment.directory))


def replace_with_older(experiment):
    path = read_table(experiment.directory)["path"][0]
    samples, rate = soundfile.read(path)
    soundfile.write(path, -samples, rate)
    os.utime(path, ns=(0, 0))


def touch_audio(experiment):
    for path in read_table(experiment.directory)["path"]:
        os.utime(path)


def add_model(experiment):
    with (experiment.directory / "trials.txt").open("a") as file:
        file.write("voice031-3 voice021-1 nontarget\n")


def relabel_trial(experiment):
    path = experiment.directory / "trials.txt"
    path.write_text(path.read_text().replace("nontarget", "target", 1))


def rename_table(experiment):
    experiment.config["tables"] = {"other": ROWS}
    experiment.edit()


def rename_embedding(experiment):
    experiment.config["embeddings"] = {"other": SMALL}
    experiment.edit()


def edit_and_revert(experiment):
    experiment.edit(transforms={"lda": {"dim": 5}}).compute("all")
    experiment.edit(transforms={"lda": {"dim": 8}})


def reinstall_workflow(experiment):
    """Copy the workflow to another directory, with new mtimes, and return the options to use it."""
    copy = experiment.directory / "installed"
    for name in ("rules", "workflow_scripts", "envs", "profiles"):
        shutil.copytree(CHECKOUT / name, copy / name, copy_function=shutil.copy)
    return ["-s", shutil.copy(CHECKOUT / "Snakefile", copy)]


def make_config_edit(**changes):
    def edit_config(experiment):
        experiment.edit(**changes)

    return edit_config


EDITS = {
    "nothing": (lambda experiment: None, {}),
    "a kernel parameter": (make_config_edit(scorers={"svm_gaussian": {"sigma": 2}}), SVM),
    "an added norm": (
        make_config_edit(tables={"main": [ROWS[0] | {"norm": ["none", "zt"]}, ROWS[1]]}),
        RESULTS | {"enrol_cohort": 1, "score_cohort": 1, "measure_systems": 1},
    ),
    "the LDA dimension": (
        make_config_edit(transforms={"lda": {"dim": 5}}),
        SVM | {"fit_transform": 1},
    ),
    "the rank": (make_config_edit(embeddings={"ivector": {"extractor": {"rank": 12}}}), FROM_T),
    "a feature setting": (
        make_config_edit(embeddings={"ivector": {"features": {"n_mfcc": 10}}}),
        FROM_UBM | {"extract_features": 4},
    ),
    "a renamed table": (rename_table, TABLES),
    "the costs": (make_config_edit(costs=["sre10"]), RESULTS | {"export_system": 1}),
    "a renamed embedding": (rename_embedding, RESULTS | CALIBRATION | {"measure_systems": 2}),
    "an added evaluation utterance": (
        add_utterance,
        SCORES
        | {"extract_features": 1, "collect_statistics": 1, "extract_ivectors": 1}
        | {"enrol_models": 2, "score_trials": 4, "select_trials": 1, "measure_systems": 2},
    ),
    "a training file replaced by an older one": (
        replace_with_older,
        FROM_UBM | {"extract_features": 1},
    ),
    "an added model": (
        add_model,
        SCORES | {"enrol_models": 2, "score_trials": 2, "select_trials": 1, "measure_systems": 2},
    ),
    "changed labels": (relabel_trial, RESULTS | CALIBRATION | {"measure_systems": 2}),
    "an edit and its reversal": (edit_and_revert, EXPORTS),
    "touched audio": (touch_audio, {}),
    "a reinstall": (reinstall_workflow, {}),
}


@pytest.fixture(scope="module")
def finished_experiment(corpus, tmp_path_factory):
    corpus_copy = shutil.copytree(corpus, tmp_path_factory.mktemp("audio") / "corpus")
    directory = write_corpus(
        tmp_path_factory.mktemp("finished"), read_table(corpus_copy), read_trials(corpus_copy)
    )
    config = {"tables": {"main": ROWS}, "transforms": {"lda": {"dim": 8}}, "shards": 2}
    return Experiment(directory, ".", **config).compute("all")


@pytest.fixture
def experiment(finished_experiment, tmp_path):
    path = read_table(finished_experiment.directory)["path"][0]
    content = Path(path).read_bytes()
    yield Experiment(
        shutil.copytree(finished_experiment.directory, tmp_path / "copy"),
        **finished_experiment.config,
    )
    Path(path).write_bytes(content)


@pytest.mark.parametrize(("edit", "expected"), EDITS.values(), ids=EDITS)
def test_edit_reruns_only_dependent_jobs(experiment, capfd, edit, expected):
    options = edit(experiment) or []
    capfd.readouterr()
    experiment.compute("all", options=["--dry-run", *options])
    output = "".join(capfd.readouterr())
    assert "Nothing to be done" in output or expected
    # require_manifest is a placeholder for files that the planner writes only in a real run.
    rules = re.findall(r"(?m)^(?:local)?rule (?!all:|require_manifest:)(\w+):", output)
    assert Counter(rules) == expected


def test_later_jobs_read_a_moved_corpus_from_its_new_directory(tmp_path, corpus):
    first_directory = shutil.copytree(corpus, tmp_path / "first")
    experiment = Experiment(tmp_path / "project", first_directory).compute("scores/recommended.txt")
    moved = first_directory.rename(tmp_path / "moved")
    experiment.edit(data={"utterances": moved / "utterances.csv", "trials": moved / "trials.txt"})
    assert not experiment.compute("scores/recommended.txt").job_counts
    experiment.edit(embeddings={"ivector": {"features": {"n_mfcc": 10}}})
    assert experiment.compute("scores/recommended.txt").job_counts["extract_features"]


def test_results_of_an_earlier_config_are_removed(experiment):
    results = experiment.directory / "results"
    experiment.compute("scores/ivector.none.cosine.none.txt")
    (results / "notes.txt").write_text("mine")
    shutil.rmtree(experiment.directory / ".snakemake")
    experiment.config["tables"] = {"other": [{"transform": "whiten", "scorer": "cosine"}]}
    output = experiment.edit().run_snakemake(results / "metrics.tsv").stderr
    assert re.search(r"Removed from results/.*report\.html", output)
    assert "system.h5 is still the earlier one" in output
    assert {"notes.txt", "metrics.tsv", "system.h5"} <= set(os.listdir(results))
    assert not {"report.html", "scores", "ratios", "figures"} & set(os.listdir(results))
    assert {path.name.partition(".")[0] for path in results.glob("tables/*")} == {"other"}
    assert "ivector.whiten.cosine.none" in experiment.read_metrics().index


def test_editing_one_embedding_keeps_the_scores_of_another(experiment):
    name = "scores/ivector.none.cosine.none.txt"
    other = SMALL | {"extractor": {"rank": 9}}
    experiment.edit(embeddings={"other": other}).compute(name)
    path = experiment.directory / "results" / name
    before = path.stat().st_mtime_ns
    experiment.edit(embeddings={"other": {"extractor": {"rank": 10}}}).compute("metrics.tsv")
    assert path.stat().st_mtime_ns == before


def test_overrides_apply_to_another_config_file(experiment):
    other = experiment.directory / "other.yaml"
    other.write_text((experiment.directory / "config.yaml").read_text() + "split_by: gender\n")
    arguments = "--configfile", other, "results/metrics.tsv", "--config", "split_by=null"
    assert "Nothing to be done" in experiment.run_snakemake(*arguments).stderr
    assert (
        "no such config" in experiment.run_snakemake("--configfile", "absent", check=False).stderr
    )


def test_clean_removes_only_unused_intermediates(experiment):
    work = experiment.directory / "work"
    user_files = [work / "notes.txt", next(work.rglob("backend.h5")).with_name("mine.h5")]
    for path in user_files:
        path.touch()
    experiment.edit(transforms={"lda": {"dim": 5}}).compute("all")

    def list_files():
        return {path for path in experiment.directory.rglob("*") if path.is_file()}

    before = list_files()
    listed_names = run_ivecta("clean", "-d", experiment.directory, "--dry-run").stdout.splitlines()[
        :-1
    ]
    assert before == list_files()
    earlier_options = "--config", "transforms={lda: {dim: 8}}"
    earlier_output = run_ivecta("clean", "-d", experiment.directory, "-n", *earlier_options).stdout
    assert "lda5-" in earlier_output
    assert "lda8-" not in earlier_output
    run_ivecta("clean", "-d", experiment.directory)
    assert before - list_files() == {experiment.directory / name for name in listed_names}
    assert len(list(work.rglob("chain.h5"))) == 1
    assert all(path.exists() for path in user_files)
    rerun_output = experiment.run_snakemake().stderr
    assert "Nothing to be done" in rerun_output
    assert "EER %" in rerun_output
