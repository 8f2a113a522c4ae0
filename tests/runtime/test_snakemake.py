"""Snakemake's own features work on this workflow."""

import os
import re
import shutil
import subprocess
import sys
import threading
import time
import zipfile
from itertools import pairwise
from pathlib import Path

import pytest
from typer.testing import CliRunner

from helpers import PLDA, SMALL, Experiment, assert_same_scores
from ivecta.cli import app
from ivecta.errors import InputError
from ivecta.runtime.locking import LOCK_FILE
from runtime.project_files import list_outdated_outputs, take_snapshot, write_importer

NEW_SCORER = {"plda": {"shrinkage": 0.9}}


@pytest.fixture(scope="module")
def finished_experiment(corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("finished")
    shutil.copytree(corpus, directory / "corpus")
    return Experiment(directory, "corpus").compute("all")


@pytest.fixture
def experiment(finished_experiment, tmp_path):
    directory = shutil.copytree(finished_experiment.directory, tmp_path / "moved")
    return Experiment(directory, **finished_experiment.config)


def test_moved_project_recomputes_nothing(experiment):
    assert not experiment.compute("all").job_counts


def test_compact_project_reruns_no_job_before_the_back_end(experiment, monkeypatch):
    monkeypatch.chdir(experiment.directory)
    with pytest.raises(InputError, match="some i-vectors are missing"):
        CliRunner().invoke(app, ["clean", "--compact", "-C", "seed=1"], catch_exceptions=False)
    CliRunner().invoke(app, ["clean", "--compact"], catch_exceptions=False)
    assert not [*Path("work").glob("*/features/*"), *Path("work").glob("*/*/statistics-*/*.h5")]
    assert not experiment.compute("all").job_counts
    counts = experiment.edit(scorers=NEW_SCORER).compute("scores/recommended.txt").job_counts
    assert counts.keys() == {"fit_scorer", "enrol_models", "score_trials", "write_scores"}


def test_dry_run_writes_nothing_and_takes_no_lock(tmp_path, corpus, experiment):
    for project in (Experiment(tmp_path / "new", corpus), experiment.edit(seed=1)):
        snapshot = take_snapshot(project.directory)
        (project.directory / LOCK_FILE).unlink(missing_ok=True)
        assert "rule train_ubm" in project.run_snakemake("--dry-run").stdout
        assert take_snapshot(project.directory) == snapshot
        assert not (project.directory / LOCK_FILE).exists()


@pytest.mark.parametrize("is_module", [False, True], ids=["main", "module"])
def test_read_only_commands_write_nothing_and_take_no_lock(experiment, is_module):
    os.truncate(next(experiment.directory.glob("work/**/ubm.h5")), 1000)
    experiment.edit(scorers=NEW_SCORER)
    options = write_importer(experiment) if is_module else []
    (experiment.directory / LOCK_FILE).unlink(missing_ok=True)
    snapshot = take_snapshot(experiment.directory)
    commands = (
        ["--dag"],
        ["--summary"],
        ["--list-rules"],
        ["--rulegraph"],
        ["--list-changes", "params"],
        ["-n"],
        ["--executor", "dryrun"],
    )
    for command in commands:
        experiment.compute("all", options=[*options, *command])
        assert take_snapshot(experiment.directory) == snapshot, command
        assert not (experiment.directory / LOCK_FILE).exists(), command


def test_lint_writes_nothing_as_a_module(experiment):
    write_importer(experiment.edit(scorers=NEW_SCORER))
    snapshot = take_snapshot(experiment.directory)
    command = [sys.executable, "-m", "snakemake", "--lint"]
    process = subprocess.run(command, cwd=experiment.directory, capture_output=True, text=True)
    assert "Traceback" not in process.stderr
    assert take_snapshot(experiment.directory) == snapshot


def test_summary_is_current_after_each_run(experiment, capfd):
    assert list_outdated_outputs(experiment, capfd) == []
    experiment.edit(scorers=NEW_SCORER)
    assert "results/metrics.tsv" in [row[0] for row in list_outdated_outputs(experiment, capfd)]
    experiment.compute("all")
    assert list_outdated_outputs(experiment, capfd) == []


def test_touch_deletes_no_result_and_marks_none_as_current(experiment):
    def read_results():
        snapshot = take_snapshot(experiment.directory / "results")
        return {path: content for path, (content, _) in snapshot.items()}

    original_results = read_results()
    experiment.edit(scorers=NEW_SCORER).run_snakemake("--touch", check=False)
    assert read_results() == original_results
    assert experiment.compute("all").job_counts["write_scores"] == 1
    assert read_results() != original_results


def test_outdated_result_with_future_date_is_rewritten(experiment):
    original_scores = experiment.read_scores()
    future_time = time.time() + 3600
    os.utime(experiment.directory / "results/scores/recommended.txt", (future_time, future_time))
    experiment.edit(scorers=NEW_SCORER).compute("scores/recommended.txt")
    assert not experiment.read_scores().equals(original_scores)


def test_snakemake_report_contains_tables_and_figures(experiment):
    experiment.run_snakemake("--report", "report.zip")
    with zipfile.ZipFile(experiment.directory / "report.zip") as archive:
        names = {os.path.basename(name) for name in archive.namelist()}
    assert {"metrics.tsv", "main.md", "det_main.pdf", "tippett.pdf"} <= names


def test_module_runs_importer_config(tmp_path, corpus, plain_scores):
    experiment = Experiment(tmp_path, corpus)
    write_importer(experiment)
    (tmp_path / "config.yaml").unlink()
    command = [sys.executable, "-m", "snakemake", "-c2", "results/scores/recommended.txt"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert not (tmp_path / "corpora").exists()
    assert_same_scores(plain_scores, experiment.read_scores())

    snapshot = take_snapshot(tmp_path)
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "Nothing to be done" in process.stderr
    assert take_snapshot(tmp_path) == snapshot


def test_module_with_shared_audio_reruns_only_new_embeddings(tmp_path, corpus, capfd):
    def configure_embeddings(mfcc_counts):
        embeddings = {
            f"mfcc{count}": SMALL | {"features": {"n_mfcc": count}} for count in mfcc_counts
        }
        rows = [PLDA | {"embedding": name} for name in embeddings]
        experiment = Experiment(
            tmp_path, corpus, embeddings=embeddings, tables={"main": rows}, shards=1
        )
        return experiment, write_importer(experiment)

    experiment, options = configure_embeddings([8, 9])
    first_counts = experiment.compute("all", options=options).job_counts
    assert first_counts["extract_features"] == 2 * first_counts["prepare_audio"] > 0
    assert list_outdated_outputs(experiment, capfd, options) == []
    assert not experiment.compute("all", options=options).job_counts

    experiment, options = configure_embeddings([8, 9, 10, 11])
    second_counts = experiment.compute("metrics.tsv", options=options).job_counts
    assert second_counts["extract_features"] == first_counts["extract_features"]
    assert not (tmp_path / "results/report.html").exists()
    assert not list(tmp_path.glob("work/audio/*"))


def test_rule_graph_contains_pipeline_edges(experiment):
    graph = experiment.run_snakemake("--rulegraph", "--forceall").stdout
    names = dict(re.findall(r'(\d+)\[label = "(\w+)"', graph))
    edges = {(names[tail], names[head]) for tail, head in re.findall(r"(\d+) -> (\d+)", graph)}
    stages = "extract_features train_ubm collect_statistics train_extractor extract_ivectors "
    stages += "fit_transform fit_scorer enrol_models score_trials calibrate_system export_system"
    assert set(pairwise(stages.split())) <= edges


@pytest.mark.parametrize(
    ("options", "expects_timers"), [([], False), (["--max-jobs-per-timespan", "50/1s"], True)]
)
def test_scheduler_starts_timers_only_for_explicit_rate_limit(
    experiment, monkeypatch, options, expects_timers
):
    timers = []

    def start_timer(timer):
        timers.append(timer)
        threading.Thread.start(timer)

    monkeypatch.setattr(threading.Timer, "start", start_timer)
    (experiment.directory / "results/scores/recommended.txt").unlink()
    assert experiment.compute("scores/recommended.txt", options=options).job_counts
    assert bool(timers) == expects_timers


def test_config_option_overrides_project_config(experiment):
    counts = experiment.compute("scores/recommended.txt", options=["--config", "seed=1"]).job_counts
    assert counts["write_scores"] == 1
