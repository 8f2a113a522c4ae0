"""What the user sees when a job cannot do its work."""

import json
import signal

import pytest

from helpers import Experiment, get_clip_path, read_table, read_trials, write_corpus
from ivecta import System
from ivecta.errors import InputError
from ivecta.jobs.runner import run_job
from ivecta.transforms.linear import WCCNMethod


def test_error_of_a_transform_names_the_transform(imported, monkeypatch):
    def raise_error(*_):
        raise InputError("the covariance is singular.")

    monkeypatch.setattr(WCCNMethod, "directions", raise_error)
    experiment, _ = imported
    experiment.edit(tables={"main": [{"transform": "wccn", "scorer": "cosine"}]})
    with pytest.raises(InputError, match="The transform wccn: the covariance is singular"):
        experiment.compute()


def test_error_is_printed_if_the_log_cannot_be_written(tmp_path, capsys):
    job = {"plugins": [str(tmp_path / "deleted_plugin.py")], "inputs": {}, "output": "output.h5"}
    assert run_job(json.dumps(job), str(tmp_path / "absent" / "job.log"), signal.SIG_DFL) == 1
    stderr = capsys.readouterr().err
    assert "deleted_plugin.py" in stderr
    assert "Traceback" not in stderr


def test_system_is_exported_if_no_plda_can_be_fitted_for_its_calibration(tmp_path, corpus):
    table = read_table(corpus)
    table["speaker"] = table["speaker"].where(table["set"] == "eval", table["utterance"])
    singletons = write_corpus(tmp_path / "corpus", table, read_trials(corpus))
    experiment = Experiment(tmp_path / "project", singletons, simulate_conditions=True)
    experiment.edit(tables={"main": [{"scorer": "cosine"}]}).compute("system.h5")
    system = System.load(experiment.directory / "results/system.h5")
    assert system.model.groups[0].embedders[0].distance is None
    verdict = system.compare(*(get_clip_path(corpus, f"voice020-{index}") for index in (0, 1)))
    assert -1 <= verdict.score <= 1
