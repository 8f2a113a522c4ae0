"""`validate` refuses the recordings that a system was fitted to, and says when it cannot tell."""

import json
import shutil

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from helpers import CHECKOUT, Experiment, get_clip_path, write_small_network
from ivecta import System
from ivecta.cli import app
from ivecta.errors import InputError
from ivecta.inference.used_recordings import RecordingSignatures
from validation_helpers import list_utterances, write_all_pairs, write_system_without_signatures

TRAINING_SPEAKERS = range(3)
EVALUATION_SPEAKERS = range(20, 23)


@pytest.fixture(scope="module")
def system(corpus, tmp_path_factory):
    """A run's system, trained on speakers 0 to 19 and calibrated on 20 to 31."""
    experiment = Experiment(tmp_path_factory.mktemp("run"), corpus).compute("system.h5")
    return System.load(experiment.directory / "results/system.h5")


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return System.load(write_small_network(tmp_path_factory.mktemp("network") / "network.onnx"))


def validate_speakers(system, speakers, corpus, directory):
    trials_path = write_all_pairs(directory / "trials.txt", list_utterances(speakers))
    return system.validate(trials_path, corpus / "audio", directory / "out")


@pytest.mark.parametrize(
    ("speakers", "use"), [(TRAINING_SPEAKERS, "trained"), (EVALUATION_SPEAKERS, "calibrated")]
)
@pytest.mark.parametrize(("suffix", "gain"), [("flac", 1), ("aiff", 1), ("wav", 0.99)])
def test_renamed_and_converted_recordings_are_refused(
    tmp_path, corpus, system, speakers, use, suffix, gain
):
    (tmp_path / "audio").mkdir()
    names = []
    for utterance in list_utterances(speakers):
        samples, rate = soundfile.read(get_clip_path(corpus, utterance))
        names.append(utterance.replace("voice", "renamed"))
        soundfile.write(tmp_path / f"audio/{names[-1]}.{suffix}", gain * samples, rate, "PCM_24")
    trials_path = write_all_pairs(tmp_path / "trials.txt", names)
    count = "12" if gain == 1 else r"\d+"
    with pytest.raises(InputError, match=rf"{use} on.* {count} of these 12 recordings, .* renamed"):
        system.validate(trials_path, tmp_path / "audio", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_system_file_holds_no_names(system):
    with open(system.name, "rb") as file:
        assert b"voice0" not in file.read()


def test_recalibration_frees_former_trials_and_keeps_training_recordings(tmp_path, corpus, system):
    trials_path = write_all_pairs(tmp_path / "calibration.txt", list_utterances(range(10)))
    recalibrated = system.calibrate(trials_path, corpus / "audio", tmp_path / "new.h5")
    validation = validate_speakers(recalibrated, EVALUATION_SPEAKERS, corpus, tmp_path)
    assert not any("ivecta calibrate" in line or "older" in line for line in validation.conclusion)
    assert "was not trained or calibrated on any" in (tmp_path / "out/report.html").read_text()
    with pytest.raises(InputError, match="trained on"):
        validate_speakers(recalibrated, range(15, 18), corpus, tmp_path)


def test_network_refuses_its_calibration_and_reference_recordings(tmp_path, corpus, network):
    reference = tmp_path / "reference"
    reference.mkdir()
    for utterance in list_utterances(range(4, 20)):
        shutil.copy(get_clip_path(corpus, utterance), reference)
    network.calibrate(corpus / "trials.txt", corpus / "audio", tmp_path / "new.h5", reference)
    calibrated = System.load(tmp_path / "new.h5")
    with pytest.raises(InputError, match="calibrated on 12 of these 12"):
        validate_speakers(calibrated, EVALUATION_SPEAKERS, corpus, tmp_path)
    with pytest.raises(InputError, match="reference population, 4 of these 12"):
        validate_speakers(calibrated, range(2, 5), corpus, tmp_path)
    validation = validate_speakers(calibrated, TRAINING_SPEAKERS, corpus, tmp_path)
    assert not any("older" in line for line in validation.conclusion)
    assert "pretrained network cannot be checked" in (tmp_path / "out/report.html").read_text()


def test_older_system_says_that_it_cannot_tell(tmp_path, corpus, system):
    paths = [
        write_system_without_signatures(system.name, tmp_path / "old.h5"),
        CHECKOUT / "tests/data/version1/system.h5",
    ]
    for path in paths:
        validation = validate_speakers(System.load(path), EVALUATION_SPEAKERS, corpus, tmp_path)
        expected = "cannot tell whether it was trained or calibrated on these recordings"
        assert expected in validation.conclusion[-1]
        assert expected in (tmp_path / "out/report.html").read_text()
        assert (
            expected
            in json.loads((tmp_path / "out/validation.json").read_text())["independence"][0]
        )


def test_case_conditions_are_applied_and_reported(tmp_path, corpus, system):
    older_path = write_system_without_signatures(system.name, tmp_path / "old.h5")
    trials_path = write_all_pairs(tmp_path / "trials.txt", list_utterances(EVALUATION_SPEAKERS))
    conditions = {"questioned_codec": "mu-law", "questioned_seconds": 2}
    arguments = ["validate", older_path, trials_path, "--audio", corpus / "audio"]
    arguments += ["--out", tmp_path / "out", "--questioned-codec=mu-law", "--questioned-seconds=2"]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert "cannot tell" in result.stdout
    summary = json.loads((tmp_path / "out/validation.json").read_text())
    assert "mu-law, cut to 2 s" in summary["conditions"]
    ranges = summary["ratios"]["ranges"]
    assert ranges["questioned_seconds"][1] < 2.1 < ranges["known_seconds"][1]
    assert "--questioned-codec mu-law" in (tmp_path / "out/report.html").read_text()
    with pytest.raises(InputError, match="calibrated on 12"):
        system.validate(trials_path, corpus / "audio", tmp_path / "out", **conditions)


def test_report_and_summary_have_no_speaker_directories(tmp_path, corpus, network):
    lines = []
    paths = []
    for utterance in list_utterances(range(20, 26)):
        speaker, take = utterance.split("-")
        paths.append(f"suspect{speaker[-2:]}/{take}.wav")
        (tmp_path / "audio" / paths[-1]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(get_clip_path(corpus, utterance), tmp_path / "audio" / paths[-1])
        lines += [
            f"{other} {paths[-1]} {'target' if other[:9] == paths[-1][:9] else 'nontarget'}\n"
            for other in paths[:-1]
        ]
    (tmp_path / "trials.txt").write_text("".join(lines))
    network.validate(tmp_path / "trials.txt", tmp_path / "audio", tmp_path / "out")
    assert "suspect2" in (tmp_path / "out/speakers.tsv").read_text()
    assert "row 1 of speakers.tsv" in (tmp_path / "out/report.html").read_text()
    for name in ("report.html", "validation.json"):
        assert "suspect2" not in (tmp_path / "out" / name).read_text()


@pytest.mark.parametrize("dim", [2, 16, 200])
@pytest.mark.parametrize("spread", [0.01, 1])
def test_sketches_match_near_copies_and_no_other_vectors(dim, spread):
    rng = np.random.default_rng(dim)
    stored, others = 1 + spread * rng.normal(size=(2, 2000, dim))
    near_copies = stored + 0.003 * spread * rng.normal(size=stored.shape)
    signatures = RecordingSignatures.from_vectors(np.arange(2000), stored)
    new_checksums = np.arange(2000, 4000)
    assert not signatures.find_matches(
        RecordingSignatures.from_vectors(new_checksums, others)
    ).any()
    matches = signatures.find_matches(RecordingSignatures.from_vectors(new_checksums, near_copies))
    assert matches.mean() > 0.95 if dim >= 16 else not matches.any()
    assert signatures.find_matches(RecordingSignatures.from_vectors(np.arange(2000), others)).all()
