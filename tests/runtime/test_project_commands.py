"""Argument handling and error messages of the commands on a project."""

import errno
import logging
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from snakemake_interface_logger_plugins.common import LogEvent
from typer.testing import CliRunner

from ivecta.cli import app
from ivecta.cli.snakemake_command import build_snakemake_command
from ivecta.errors import InputError
from ivecta.runtime import ledger
from ivecta.runtime.locking import ProjectLockedError
from ivecta.runtime.messages import exit_on_error
from snakemake_logger_plugin_ivecta import LogHandler


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke_command(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_init_writes_project_paths_as_relative():
    Path("project/audio").mkdir(parents=True)
    invoke_command("init", "project", "--utterances", "project/audio")
    data_config = yaml.safe_load(Path("project/config.yaml").read_text())["data"]
    assert data_config["utterances"] == "audio"
    assert data_config["trials"] is None


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--recipe", "absent"], "--recipe: expected one of default"),
        (["--trials", "trials.txt"], "--trials needs --utterances"),
        (["--utterances", "absent"], "Correct --utterances"),
        (["--network", "model.onnx"], "recipe has no network"),
    ],
)
def test_init_rejects_invalid_options_and_writes_nothing(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        invoke_command("init", "project", *options)
    assert not Path("project").exists()


@pytest.mark.parametrize("entry", ["seed", "seed={"])
def test_malformed_override_is_rejected(entry):
    invoke_command("init", ".")
    with pytest.raises(InputError, match="--config: expected key=value"):
        invoke_command("check", "--config", entry)


def test_run_resolves_targets_and_bundled_profiles():
    arguments = ["project/results/metrics.tsv", "--profile", "slurm", "--profile=profiles/slurm"]
    command = build_snakemake_command(Path("project"), None, arguments)
    target, _, profile, profile_option = command[-4:]
    assert target == "results/metrics.tsv"
    assert Path(profile, "config.yaml").is_file()
    assert profile_option == f"--profile={profile}"
    assert "--cores" not in command


@pytest.mark.parametrize(
    ("error", "expected_ending"),
    [
        (InputError("invalid"), "still those of the last run."),
        (ProjectLockedError("locked"), "Error: locked"),
        (OSError(errno.ENOENT, "No such file", "work"), "."),
        (KeyboardInterrupt(), "The run was interrupted."),
    ],
)
def test_planning_errors_exit_with_a_message(error, expected_ending):
    ledger.record_paths([])
    with pytest.raises(SystemExit) as exit_info, exit_on_error():
        raise error
    assert exit_info.value.code.endswith(expected_ending)


def log_failure(capsys, **fields):
    """Return what the logger prints when a started job is followed by this error record."""
    settings = SimpleNamespace(dryrun=False, verbose=False, debug_dag=False, printshellcmds=False)
    handler = LogHandler(settings, None)
    records = [
        {"event": LogEvent.WORKFLOW_STARTED, "levelno": logging.INFO},
        {"event": LogEvent.JOB_INFO, "levelno": logging.INFO, "jobid": 1, "rule_name": "train_ubm"},
        {"levelno": logging.ERROR, **fields},
    ]
    for record in records:
        handler.emit(logging.makeLogRecord(record))
    handler.flush()
    return capsys.readouterr().err


def test_executor_exception_is_printed(capsys):
    message = "SLURM job submission failed"
    assert message in log_failure(capsys, event=LogEvent.ERROR, msg=message)


def test_slurm_status_is_printed_for_job_without_log(capsys):
    stderr = log_failure(
        capsys,
        event=LogEvent.JOB_ERROR,
        rule_name="train_ubm",
        rule_msg="SLURM status is: 'TIMEOUT'.",
        aux={"external_jobid": "7"},
        log=["absent.log", "slurm/7.log"],
    )
    assert "TIMEOUT" in stderr
    assert "slurm/7.log" in stderr
