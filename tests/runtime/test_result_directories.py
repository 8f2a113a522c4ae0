"""Configs that share work/, failed runs, the run's record and the stage targets."""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner
from xxhash import xxh3_128_hexdigest

import helpers
from helpers import Experiment, read_table, write_small_network
from ivecta.cli import app
from ivecta.cli.snakemake_command import build_snakemake_command
from ivecta.errors import InputError
from ivecta.runtime.project import open_study
from ivecta.runtime.result_directory import ResultDirectoryUpdate
from ivecta.runtime.run_record import describe_run
from ivecta.utils.environment import COMMAND_VARIABLE
from ivecta.utils.paths import RECIPE_PATHS

NEW_SCORER = {"plda": {"shrinkage": 0.9}}
TARGETS = ("metrics.tsv", "scores/recommended.txt")


@pytest.fixture
def experiment(imported, monkeypatch):
    monkeypatch.chdir(imported[0].directory)
    return imported[0].compute(*TARGETS)


def read_results(directory="results"):
    """Return the content of each file that is not hidden."""
    paths = (path.relative_to(directory) for path in Path(directory).rglob("*") if path.is_file())
    return {str(path): (directory / path).read_bytes() for path in paths if str(path)[0] != "."}


def run_until_failure(experiment, failing_record):
    call_job_function = helpers.call_job_function

    def call_or_fail(job, inputs, output):
        if job["record"] == failing_record:
            raise InputError("simulated failure")
        call_job_function(job, inputs, output)

    with patch.object(helpers, "call_job_function", call_or_fail), pytest.raises(InputError):
        experiment.compute(*TARGETS, options=["--keep-going"])


def test_configs_share_work_and_clean_keeps_what_each_needs(experiment):
    first_results = read_results()
    first_backend = next(Path("work").rglob("backend.h5"))
    experiment.edit(scorers=NEW_SCORER, results_directory="results/other run")
    counts = experiment.compute("other run/metrics.tsv").job_counts
    assert counts["fit_scorer"] == 1
    assert "import_vectors" not in counts
    assert first_results.items() < read_results().items()
    assert read_results("results/other run")["metrics.tsv"] != first_results["metrics.tsv"]

    (second_backend,) = set(Path("work").rglob("backend.h5")) - {first_backend}
    assert "these directories needs: results." in CliRunner().invoke(app, ["clean"]).stdout
    assert first_backend.exists()
    experiment.edit(scorers={"plda": {"shrinkage": "auto"}}, results_directory="results")
    CliRunner().invoke(app, ["clean"])
    assert second_backend.exists()
    shutil.rmtree("results/other run")
    CliRunner().invoke(app, ["clean"])
    assert not second_backend.exists()


@pytest.mark.parametrize("name", ["/tmp/x", "../x", ".", "work/x", "results/scores", "a{b}"])
def test_unusable_results_directory_is_rejected(imported, name):
    assert "results_directory" in imported[0].edit(results_directory=name).get_error_message()


def test_recipes_have_separate_results_but_a_new_project_has_the_default(tmp_path):
    names = ["default", "kernel_svm", "dne", "pretrained"]
    recipes = [yaml.safe_load(RECIPE_PATHS[name].read_text()) for name in names]
    assert len({recipe.get("results_directory") for recipe in recipes}) == len(names)
    for name in names:
        CliRunner().invoke(app, ["init", str(tmp_path / name), "--recipe", name])
        assert "results_directory" not in (tmp_path / name / "config.yaml").read_text()


def test_target_in_a_named_results_directory_is_made_relative(tmp_path):
    (tmp_path / "out/.written").mkdir(parents=True)
    arguments = [f"{tmp_path}/out/metrics.tsv", "--report", f"{tmp_path}/report.zip"]
    command = build_snakemake_command(tmp_path, None, arguments)
    assert command[-3:] == ["out/metrics.tsv", *arguments[1:]]


@pytest.mark.parametrize("failing_record", ["FitScorer", "WriteTables"])
def test_failed_run_leaves_earlier_results_marked_as_outdated(experiment, capfd, failing_record):
    original_results = read_results()
    run_until_failure(experiment.edit(scorers=NEW_SCORER), failing_record)
    results = read_results()
    assert "metrics.tsv" in results.pop("OUTDATED.txt").decode().splitlines()
    assert results == original_results
    assert "still holds an earlier run's results" in capfd.readouterr().err

    experiment.config.pop("scorers")
    assert not experiment.edit().compute(*TARGETS).job_counts
    assert read_results() == original_results


def test_results_survive_a_kill_and_a_later_failure(experiment):
    original_results = read_results()
    with patch.object(ResultDirectoryUpdate, "end_transaction"):
        experiment.edit(scorers=NEW_SCORER).compute("scores/recommended.txt")
    assert not {"metrics.tsv", "run.json"} & read_results().keys()
    assert ".previous/metrics.tsv" in Path("results/OUTDATED.txt").read_text()

    run_until_failure(experiment.edit(scorers={"plda": {"shrinkage": 0.5}}), "WriteTables")
    assert original_results.items() < read_results().items()
    experiment.compute(*TARGETS)
    assert read_results().keys() == original_results.keys()
    assert not Path("results/.previous").exists()


def test_record_has_checkable_hashes_and_a_config_that_reproduces_the_run(experiment):
    results = read_results()
    record = json.loads(results.pop("run.json"))
    assert record["results"] == {
        name: hashlib.sha256(content).hexdigest() for name, content in results.items()
    }
    trials_hash = hashlib.sha256(Path(experiment.config["data"]["trials"]).read_bytes())
    assert record["inputs"]["files"]["…/c/trials.txt"] == trials_hash.hexdigest()
    assert record["versions"]["numpy"] == np.__version__
    assert "shrinkage" in record["config"]["scorers"]["plda"]

    paths = {name: experiment.config[name] for name in ("data", "embeddings")}
    replica = Experiment("replica", **record["config"] | paths)
    assert replica.plan().tables.measures == experiment.plan().tables.measures


def test_record_hashes_audio_plugins_and_networks(tmp_path, corpus, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = ["run", "-d", str(tmp_path / "a/b"), "--config", f"data={{trials: {corpus}/x}}"]
    monkeypatch.setenv(COMMAND_VARIABLE, json.dumps(arguments))
    Path("plugin.py").write_text("import record_constants\n")
    Path("record_constants.py").write_text("SCALE = 2\n")
    network = write_small_network(Path("network.onnx"))
    embeddings = {"a": {"network": network}, "b": helpers.SMALL}
    Experiment(tmp_path, corpus, embeddings=embeddings, plugins=["plugin.py"])
    record = describe_run(open_study([Path("config.yaml")]).plan().system_planners)

    def compute_sha256(path):
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()

    inputs = record["inputs"]
    assert inputs["networks"] == {"a": compute_sha256(network)}
    plugin_names = ("plugin.py", "record_constants.py")
    assert inputs["plugins"] == {name: compute_sha256(name) for name in plugin_names}
    paths = read_table(corpus).query("set == 'eval'")["path"]
    lines = sorted(xxh3_128_hexdigest(Path(path).read_bytes()) + "\n" for path in paths)
    assert inputs["audio"]["eval"] == hashlib.sha256("".join(lines).encode()).hexdigest()
    assert record["command"].startswith("ivecta run -d a/b --config")
    assert str(tmp_path.parent) not in json.dumps(record)


def test_read_only_command_leaves_no_temporary_file(experiment, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    experiment.edit(scorers=NEW_SCORER).compute(*TARGETS, options=["--dry-run"])
    assert not list((tmp_path / "temporary").glob("ivecta*"))


def test_stage_targets_stop_after_their_stage_and_paths_follow_a_moved_corpus(tmp_path, corpus):
    directory = shutil.copytree(corpus, tmp_path / "first")
    (directory / "audio/voice021-3.wav").write_bytes(b"damaged")
    experiment = Experiment(tmp_path / "project", directory, data={"on_bad_audio": "skip"})
    expected_rules = {
        "features": {"extract_features"},
        "statistics": {"train_ubm", "collect_statistics"},
        "vectors": {"train_extractor", "extract_ivectors"},
    }
    for stage, rules in expected_rules.items():
        assert experiment.compute("all", options=["--", stage]).job_counts.keys() == rules
    assert experiment.compute("all", options=["--", "scores"]).job_counts["write_scores"] == 2
    assert experiment.read_scores("ivector.length_norm.plda.none").equals(experiment.read_scores())

    experiment.compute("all")
    moved = directory.rename(tmp_path / "moved")
    experiment.edit(data={"utterances": moved / "utterances.csv", "trials": moved / "trials.txt"})
    counts = experiment.compute("all").job_counts
    assert counts.keys() == {"analyse_errors", "write_tables", "write_report"}
    for name, column in (("errors.tsv", "test_path"), ("skipped.tsv", "path")):
        paths = pd.read_csv(experiment.directory / "results" / name, sep="\t")[column]
        assert len(paths) > 0
        assert all(path.startswith(str(moved)) for path in paths)


def test_stage_that_the_config_lacks_is_an_error(imported):
    with pytest.raises(SystemExit, match="features: this target needs an i-vector embedding"):
        imported[0].compute("all", options=["--", "features"])
