"""Validation, recalibration, case records and gallery maintenance with an exported system."""

import hashlib
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

from helpers import (
    CHECKOUT,
    PLDA,
    Experiment,
    get_clip_path,
    read_trials,
    run_ivecta,
    write_small_network,
)
from ivecta import System
from ivecta.corpus.audio.source import Source
from ivecta.errors import InputError
from ivecta.inference.galleries import Gallery
from ivecta.metrics import cllr
from validation_helpers import write_system_without_signatures


@pytest.fixture(scope="module")
def experiment(corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("casework")
    experiment = Experiment(directory, corpus, recommended=PLDA | {"norm": "as"})
    return experiment.compute("system.h5", "metrics.tsv", "scores/recommended.txt")


@pytest.fixture(scope="module")
def system_path(experiment):
    return experiment.directory / "results/system.h5"


@pytest.fixture
def speakers_directory(tmp_path, corpus):
    for name, speaker in (("Caller one", "voice020"), ("Other", "voice021")):
        directory = tmp_path / "speakers" / name
        directory.mkdir(parents=True)
        for index in range(2):
            shutil.copy(get_clip_path(corpus, f"{speaker}-{index}"), directory / f"{index}.wav")
    return tmp_path / "speakers"


def copy_training_audio(corpus, directory, count):
    directory.mkdir()
    return [shutil.copy(path, directory) for path in sorted((corpus / "audio").iterdir())[:count]]


def write_silence(path):
    """Overwrite a recording with silence, which only decoding reveals."""
    samples, rate = soundfile.read(path)
    soundfile.write(path, np.zeros_like(samples), rate)


def write_noise(path):
    samples, rate = soundfile.read(path)
    soundfile.write(path, np.random.default_rng(len(samples)).normal(0, 0.1, len(samples)), rate)


def write_garbage(path):
    path.write_text("not audio")


def test_score_and_validate_agree_with_the_workflow(tmp_path, corpus, experiment, system_path):
    trials_path = corpus / "trials.txt"
    system_path = write_system_without_signatures(system_path, tmp_path / "system.h5")
    arguments = (system_path, trials_path, "--audio", corpus / "audio")
    run_ivecta("score", *arguments, "--out", tmp_path / "scores")
    scores = pd.read_csv(tmp_path / "scores", sep=" ", header=None)[2]
    np.testing.assert_allclose(scores, experiment.read_scores(), atol=5e-3)

    run_ivecta("validate", *arguments, "--out", tmp_path / "validation")
    metrics = pd.read_csv(tmp_path / "validation/metrics.tsv", sep="\t").iloc[0]
    assert metrics["eer"] == pytest.approx(
        experiment.read_metrics().loc["recommended", "eer"], abs=0.1
    )
    log10_lrs = System.load(system_path).score(trials_path, corpus / "utterances.csv", ratios=True)
    targets = (read_trials(corpus)["label"] == "target").to_numpy()
    assert metrics["cllr"] == pytest.approx(cllr(log10_lrs * np.log(10), targets), abs=1e-4)
    assert "Tippett" in (tmp_path / "validation/report.html").read_text()


def test_recalibration_preserves_the_input_system_and_its_galleries(tmp_path, corpus, system_path):
    original_bytes = system_path.read_bytes()
    gallery = tmp_path / "gallery.h5"
    known = get_clip_path(corpus, "voice020-0")
    test = get_clip_path(corpus, "voice020-1")
    System.load(system_path).enrol(gallery, "a", known)
    reference = tmp_path / "reference"
    copy_training_audio(corpus, reference, 56)

    command = (
        "calibrate",
        system_path,
        corpus / "trials.txt",
        "--audio",
        corpus / "utterances.csv",
    )
    result = run_ivecta(*command, "--out", tmp_path / "new.h5", "--reference", reference)
    assert "cross-validated by speaker" in result.stdout
    assert "inputs" in run_ivecta(*command, "--out", system_path, check=False).stderr
    assert system_path.read_bytes() == original_bytes

    recalibrated = System.load(tmp_path / "new.h5")
    verdict = recalibrated.verify(gallery, "a", test)
    original_score = System.load(system_path).compare(known, test).score
    assert verdict.score == pytest.approx(recalibrated.compare(known, test).score, abs=1e-4)
    assert verdict.score != pytest.approx(original_score, abs=1e-2)
    assert verdict.withheld is None


def test_calibration_refuses_too_few_speakers(tmp_path, corpus, system_path):
    trials = read_trials(corpus)
    trials = trials[(trials[["enrol", "test"]] < "voice024").all(axis=1)]
    trials_path = tmp_path / "trials.txt"
    trials.to_csv(trials_path, sep=" ", header=False, index=False)
    with pytest.raises(InputError, match=r"4 speakers .* 10 will do"):
        System.load(system_path).calibrate(trials_path, corpus / "audio", tmp_path / "new.h5")


@pytest.mark.parametrize("corrupt", [write_garbage, write_silence, write_noise])
def test_calibration_counts_only_speakers_with_usable_audio(
    tmp_path, corpus, system_path, monkeypatch, corrupt
):
    monkeypatch.setattr("ivecta.inference.recalibration._simulate_trials", lambda *_: [])
    audio = shutil.copytree(corpus / "audio", tmp_path / "audio")
    for path in audio.iterdir():
        if path.name >= "voice024":
            corrupt(path)
    output_path = tmp_path / "new.h5"
    with pytest.raises(InputError, match=r", less .*: 4 speakers .* 10 will do"):
        System.load(system_path).calibrate(corpus / "trials.txt", audio, output_path, skip_bad=True)
    assert not output_path.exists()


@pytest.mark.parametrize("corrupt", [write_garbage, write_silence])
def test_reference_population_counts_only_usable_recordings(tmp_path, corpus, system_path, corrupt):
    reference = tmp_path / "reference"
    copy_training_audio(corpus, reference, 52)
    for path in sorted(reference.iterdir())[:3]:
        corrupt(path)
    with pytest.raises(InputError, match=r"needs 50 .* got 49"):
        System.load(system_path).calibrate(
            corpus / "trials.txt", corpus / "audio", tmp_path / "new.h5", reference, skip_bad=True
        )


def test_calibration_succeeds_when_every_degraded_copy_fails(
    tmp_path, corpus, system_path, monkeypatch
):
    monkeypatch.setattr("ivecta.inference.degraded_embeddings.read_source_clips", lambda *_: [])
    reference = tmp_path / "reference"
    copy_training_audio(corpus, reference, 52)
    system = System.load(system_path).calibrate(
        corpus / "trials.txt", corpus / "audio", tmp_path / "new.h5", reference
    )
    verdict = system.compare(
        get_clip_path(corpus, "voice020-0"), get_clip_path(corpus, "voice020-1")
    )
    assert np.isfinite(verdict.log10_lr)


def test_validation_needs_both_classes_after_skipping(tmp_path, corpus, system_path):
    copy_training_audio(corpus, tmp_path / "audio", 5)
    write_silence(tmp_path / "audio/voice001-0.wav")
    trials_path = tmp_path / "trials.txt"
    trials_path.write_text("voice000-0 voice000-1 target\nvoice000-0 voice001-0 nontarget\n")
    with pytest.raises(InputError, match=r"less skipped audio: .*0 non-target"):
        System.load(system_path).validate(
            trials_path, tmp_path / "audio", tmp_path / "validation", skip_bad=True
        )


@pytest.mark.parametrize("corrupt", [write_garbage, write_silence])
def test_command_errors_name_options_and_not_config_keys(tmp_path, corpus, system_path, corrupt):
    audio = tmp_path / "audio"
    copy_training_audio(corpus, audio, 2)
    corrupt(audio / "voice000-1.wav")
    trials_path = tmp_path / "trials.txt"
    trials_path.write_text("voice000-0 voice000-1\n")
    with pytest.raises(InputError, match="--skip-bad") as error:
        System.load(system_path).score(trials_path, audio)
    assert "on_bad_audio" not in str(error.value)


def test_bare_network_can_be_calibrated_and_keeps_its_gallery(tmp_path, corpus, monkeypatch):
    monkeypatch.setattr("ivecta.corpus.degraded_copies.NAMED_RECORDINGS", 16)
    monkeypatch.setattr("ivecta.corpus.degraded_copies.RECORDINGS_PER_DRAW", 8)
    gallery = tmp_path / "gallery.h5"
    network = System.load(write_small_network(tmp_path / "network.onnx"))
    network.enrol(gallery, "a", get_clip_path(corpus, "voice000-0"))
    network.calibrate(corpus / "trials.txt", corpus / "audio", tmp_path / "new.h5")
    verdict = System.load(tmp_path / "new.h5").verify(
        gallery, "a", get_clip_path(corpus, "voice000-1")
    )
    assert verdict.withheld is None
    assert np.isfinite(verdict.log10_lr)


def test_case_record_has_digests_and_escapes_file_names(tmp_path, corpus, system_path):
    known = shutil.copy(get_clip_path(corpus, "voice020-0"), tmp_path / "<b>known.wav")
    test = get_clip_path(corpus, "voice020-1")
    verdict = System.load(system_path).compare(known, test, record=tmp_path / "case.html")
    page = (tmp_path / "case.html").read_text()
    for path in (known, test, system_path):
        assert hashlib.sha256(path.read_bytes()).hexdigest() in page
    assert f"{verdict.log10_lr:.2f}" in page
    assert "ivecta compare" in page
    assert "<b>known" not in page
    assert 'src="http' not in page


def test_span_scores_equal_those_of_its_samples(corpus, system_path):
    system = System.load(system_path)
    known = get_clip_path(corpus, "voice020-0")
    test = get_clip_path(corpus, "voice020-1")
    samples, rate = soundfile.read(test, start=4000, stop=20000)
    expected = pytest.approx(system.compare(known, (samples, rate)).score, abs=1e-4)
    assert system.compare(known, Source(str(test), start=0.5, end=2.5)).score == expected
    result = run_ivecta("compare", system_path, known, f"{test}#t=0.5,2.5", "--json")
    assert json.loads(result.stdout)["score"] == expected


def test_gallery_commands_list_rename_and_remove_speakers(
    tmp_path, system_path, speakers_directory
):
    gallery = tmp_path / "gallery.h5"
    audio_path = speakers_directory / "Caller one/0.wav"
    digest = hashlib.sha256(audio_path.read_bytes()).hexdigest()
    run_ivecta("enrol", system_path, gallery, speakers_directory)
    entry, _ = json.loads(run_ivecta("gallery", "list", gallery, "--json").stdout)
    assert (entry["name"], entry["recordings"]) == ("Caller one", 2)
    assert (entry["sources"][0]["path"], entry["sources"][0]["sha256"]) == (str(audio_path), digest)

    result = run_ivecta("identify", system_path, gallery, speakers_directory, "--top", 1, "--json")
    best_names = [verdict["name"] for verdict in json.loads(result.stdout)]
    assert best_names == ["Caller one", "Caller one", "Other", "Other"]

    conflict = run_ivecta("gallery", "rename", gallery, "Other", "Caller one", check=False)
    assert "already" in conflict.stderr
    run_ivecta("gallery", "rename", gallery, "Other", "Renamed")

    # A vector's last bits depend on its batch, so the file is searched for the stored vector.
    _, speaker = Gallery.open(gallery).get_speaker("Caller one")
    vector = speaker.recordings.vectors[0][0]
    np.testing.assert_allclose(vector, System.load(system_path).embed(audio_path)[0], atol=1e-4)
    personal_data = (b"Caller one", digest.encode(), vector.tobytes())
    assert all(item in gallery.read_bytes() for item in personal_data)
    run_ivecta("gallery", "remove", gallery, "Caller one")
    assert not any(item in gallery.read_bytes() for item in personal_data)
    assert [entry.name for entry in System.list_speakers(gallery)] == ["Renamed"]


def test_rebuild_uses_only_unchanged_files(tmp_path, system_path, speakers_directory):
    old_gallery = tmp_path / "old"
    new_gallery = tmp_path / "new"
    network_path = write_small_network(tmp_path / "network.onnx")
    run_ivecta("enrol", system_path, old_gallery, speakers_directory)
    run_ivecta("gallery", "rebuild", network_path, old_gallery, "--out", new_gallery)
    assert System.list_speakers(new_gallery) == System.list_speakers(old_gallery)

    (speakers_directory / "Other/0.wav").unlink()
    shutil.copy(speakers_directory / "Other/1.wav", speakers_directory / "Caller one/1.wav")
    network = System.load(network_path)
    with pytest.raises(InputError, match=r"(?s)1\.wav has changed.*0\.wav is missing"):
        network.rebuild(old_gallery, new_gallery)
    results = network.rebuild(old_gallery, new_gallery, skip_bad=True)
    assert [result.recordings for result in results] == [1, 1]
    with pytest.raises(InputError, match="version 1 kept none"):
        network.rebuild(CHECKOUT / "tests/data/version1/gallery.h5", new_gallery)


def test_enrolment_lists_every_bad_file_and_can_skip_them(
    tmp_path, system_path, speakers_directory
):
    gallery = tmp_path / "gallery.h5"
    for name in ("Other/x.wav", "Other/y.wav"):
        write_garbage(speakers_directory / name)
    message = run_ivecta("enrol", system_path, gallery, speakers_directory, check=False).stderr
    assert "x.wav" in message
    assert "y.wav" in message
    assert not gallery.exists()
    run_ivecta("enrol", system_path, gallery, speakers_directory, "--skip-bad")
    assert [entry.recordings for entry in System.list_speakers(gallery)] == [2, 2]
