"""The exported system: its agreement with the workflow, its commands and its galleries."""

import json
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from typer.main import get_command
from typer.testing import CliRunner

from helpers import (
    CHECKOUT,
    PLDA,
    SMALL,
    Experiment,
    get_clip_path,
    read_table,
    read_trials,
    run_ivecta,
    write_corpus,
)
from ivecta import System, storage
from ivecta.cli import app
from ivecta.corpus.vectors.formats import read_vectors
from ivecta.errors import InputError
from ivecta.scoring.backend import BackEnd

SVM = {"transform": "lda+wccn", "scorer": "svm_spline", "norm": "zt"}
WARPED = SMALL | {"features": {"n_mfcc": 10, "vad": "g7231", "normalise": ["cms", "warp"]}}
CONFIGS = {
    "cosine": {"recommended": {"scorer": "cosine"}},
    "plda": {"recommended": PLDA},
    "svm": {"recommended": SVM},
    "split": {"recommended": PLDA | {"norm": "s"}, "split_by": "gender"},
    "fused": {
        "embeddings": {
            "a": SMALL | {"augment": "auto"},
            "b": WARPED | {"ubm": {"components": 16, "quick_alignment": True}},
        },
        "recommended": [
            PLDA | {"embedding": "a", "norm": "as", "weight": 2},
            SVM,
            PLDA | {"embedding": "b"},
        ],
    },
}
# A fused system that is split by gender, and one that fuses i-vectors with a network.
SPLIT_SYSTEM = CHECKOUT / "tests/data/version1/system.h5"
FUSED_SYSTEM = CHECKOUT / "tests/data/version2/system.h5"


def export_system(directory, corpus, **config):
    experiment = Experiment(directory, corpus, **config)
    experiment.compute("system.h5", "scores/recommended.txt")
    return directory / "results/system.h5", experiment.read_scores()


def run_with_json(*arguments):
    return json.loads(run_ivecta(*arguments, "--json").stdout)


@pytest.fixture(scope="module")
def system_path(corpus, tmp_path_factory):
    """A system file whose project has been deleted."""
    directory = tmp_path_factory.mktemp("system")
    exported_path, _ = export_system(directory / "project", corpus)
    path = shutil.copy(exported_path, directory)
    shutil.rmtree(directory / "project")
    return path


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_verify_and_identify_reproduce_the_workflow_scores(tmp_path, corpus, config):
    models = {"one": ["voice020-0"], "three": ["voice023-0", "voice023-1", "voice023-2"]}
    genders = {"one": "f", "three": "m"}
    data = {"enrolment": tmp_path / "models", "trials": tmp_path / "trials"}
    data["enrolment"].write_text(
        "".join(f"{name} {' '.join(utterances)}\n" for name, utterances in models.items())
    )
    data["trials"].write_text(
        "one voice020-2 1\none voice022-2 0\nthree voice023-3 1\nthree voice025-0 0\n"
    )
    path, scores = export_system(tmp_path / "project", corpus, data=data, **config)
    system = System.load(path)
    gallery = tmp_path / "gallery.h5"
    for name, utterances in models.items():
        recordings = [get_clip_path(corpus, utterance) for utterance in utterances]
        system.enrol(gallery, name, recordings[0], group=genders[name] if system.split_by else None)
        assert system.enrol(gallery, name, *recordings).recordings == len(recordings)
    for (name, utterance), expected in scores.items():
        test = get_clip_path(corpus, utterance)
        assert system.verify(gallery, name, test).score == pytest.approx(expected, abs=2e-3)
        ranking = {verdict.name: verdict.score for verdict in system.identify(gallery, test)}
        assert ranking[name] == pytest.approx(expected, abs=2e-3)
        assert list(ranking.values()) == sorted(ranking.values(), reverse=True)


def test_verify_identify_and_compare_commands_agree(tmp_path, corpus, system_path):
    gallery = tmp_path / "gallery.h5"
    name = "Zoë <a/b>"
    known = get_clip_path(corpus, "voice020-0")
    target = get_clip_path(corpus, "voice020-1")
    nontarget = get_clip_path(corpus, "voice023-0")
    run_ivecta("enrol", system_path, gallery, name, known)

    repeat_verdict = run_with_json("verify", system_path, gallery, name, known)
    assert (repeat_verdict["log10_lr"], repeat_verdict["accept"]) == (None, None)
    assert "same recording" in repeat_verdict["withheld"]

    target_verdict = run_with_json("verify", system_path, gallery, name, target)
    nontarget_verdict = run_with_json("verify", system_path, gallery, name, nontarget)
    assert target_verdict["log10_lr"] > nontarget_verdict["log10_lr"]
    assert target_verdict["withheld"] is None
    assert nontarget_verdict["accept"] is False
    assert 1 < target_verdict["speech_seconds"] < 4
    assert run_with_json("identify", system_path, gallery, target) == [target_verdict]
    comparison = run_with_json("compare", system_path, known, target)
    (comparison_voice,) = comparison.pop("speakers")
    (verified_voice,) = target_verdict.pop("speakers")
    assert comparison_voice["score"] == pytest.approx(verified_voice["score"], abs=1e-3)
    assert comparison == pytest.approx(target_verdict | {"name": "known"}, abs=1e-3)
    assert "reject" in run_ivecta("verify", system_path, gallery, name, nontarget).stdout
    misspelt = run_ivecta("verify", system_path, gallery, "Zoe <a/b>", known, check=False)
    assert "Did you mean" in misspelt.stderr


def test_embed_command_equals_the_python_api(tmp_path, corpus, system_path):
    recordings = [get_clip_path(corpus, "voice020-0"), get_clip_path(corpus, "voice025-0")]
    run_ivecta("embed", system_path, *recordings, "--out", tmp_path / "vectors.ark")
    ids, vectors = read_vectors(tmp_path / "vectors.ark")
    system = System.load(system_path)
    assert ids.tolist() == ["voice020-0", "voice025-0"]
    np.testing.assert_array_equal(vectors, system.embed(*recordings))
    np.testing.assert_allclose(system.embed(recordings[1])[0], vectors[1], atol=1e-4)
    with pytest.raises(InputError, match="separate arguments"):
        system.embed(recordings)


@pytest.mark.parametrize("command", get_command(app).commands)
def test_each_command_has_help(command):
    assert f" {command} [OPTIONS]" in CliRunner().invoke(app, [command, "--help"]).output


def test_unlabelled_system_gives_no_ratio_and_its_gallery_refuses_another_system(
    tmp_path, corpus, system_path
):
    unlabelled_trials = read_trials(corpus)[["enrol", "test"]]
    unlabelled_corpus = write_corpus(tmp_path / "corpus", read_table(corpus), unlabelled_trials)
    unlabelled_path, _ = export_system(tmp_path / "project", unlabelled_corpus, seed=1)
    system = System.load(unlabelled_path)
    gallery = tmp_path / "gallery.h5"
    recording = get_clip_path(corpus, "voice020-0")
    system.enrol(gallery, "a", recording)
    verdict = system.verify(gallery, "a", recording)
    assert (verdict.log10_lr, verdict.accept) == (None, None)

    original_bytes = gallery.read_bytes()
    other_system = System.load(system_path)
    for method in (other_system.enrol, other_system.verify):
        with pytest.raises(InputError, match="another system"):
            method(gallery, "a", recording)
    assert gallery.read_bytes() == original_bytes


def test_enrolment_does_not_overwrite_other_files(tmp_path, corpus, system_path):
    notes_path = tmp_path / "notes"
    notes_path.write_text("mine")
    for path in (notes_path, system_path):
        with pytest.raises(InputError, match="not an ivecta gallery"):
            System.load(system_path).enrol(path, "a", get_clip_path(corpus, "voice020-0"))
    assert notes_path.read_text() == "mine"


def test_gallery_survives_concurrent_writers_and_a_crash(
    tmp_path, corpus, system_path, monkeypatch
):
    gallery = tmp_path / "gallery.h5"
    names = [f"voice02{index}-0" for index in range(6)]

    def enrol_in_subprocess(name):
        run_ivecta("enrol", system_path, gallery, name, get_clip_path(corpus, name))

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(enrol_in_subprocess, names))
    system = System.load(system_path)
    recording = get_clip_path(corpus, names[0])
    with monkeypatch.context() as patch:
        patch.setattr(storage.RowWriter, "finish", lambda self: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            system.enrol(gallery, "unsaved", recording)
    assert sorted(verdict.name for verdict in system.identify(gallery, recording)) == names
    assert (
        system.enrol(gallery, names[0], get_clip_path(corpus, names[1]), replace=True).recordings
        == 1
    )


def test_later_format_version_is_refused(tmp_path):
    storage.save(tmp_path / "system.h5", {"format": "ivecta system", "format_version": 99})
    with pytest.raises(InputError, match="Upgrade ivecta"):
        System.load(tmp_path / "system.h5")


def test_enrolment_memory_is_linear_in_one_speakers_recordings(tmp_path, corpus, system_path):
    system = System.load(system_path)
    centre = system.embed(get_clip_path(corpus, "voice020-0"))[0]
    noise = np.random.default_rng(0).normal(0, 0.2 * centre.std(), (10_000, len(centre)))
    recordings = [{"ivector": vector} for vector in centre + noise]
    tracemalloc.start()
    try:
        result = system.enrol(tmp_path / "gallery.h5", "a", *recordings, *recordings[:5])
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.recordings == 10_000
    # One 10,000 × 10,000 matrix takes 100 MB even as booleans.
    assert peak_bytes < 100e6


def test_compare_projects_each_recording_once(corpus, system_path, monkeypatch):
    projected_counts = []
    project = BackEnd.project_embeddings

    def count_projections(backend, embeddings):
        projected_counts.append(len(embeddings))
        return project(backend, embeddings)

    monkeypatch.setattr(BackEnd, "project_embeddings", count_projections)
    system = System.load(system_path)
    system.compare(get_clip_path(corpus, "voice020-0"), get_clip_path(corpus, "voice020-1"))
    assert projected_counts == [1, 1] * len(system.model.groups[0].subsystems)


@pytest.mark.parametrize("group_order", [(0, 1), (1, 0)])
def test_skipped_recording_does_not_select_the_group(tmp_path, corpus, group_order):
    model = System.load(SPLIT_SYSTEM).model
    system = System(replace(model, groups=[model.groups[index] for index in group_order]))
    gallery = tmp_path / "gallery.h5"
    recording = get_clip_path(corpus, "voice020-0")
    missing_path = tmp_path / "missing.wav"
    expected = system.enrol(gallery, "a", recording).group
    assert system.enrol(gallery, "b", missing_path, recording, skip_bad=True).group == expected
    with pytest.raises(InputError, match=r"missing\.wav"):
        system.enrol(gallery, "c", missing_path)


def test_stereo_recording_needs_a_channel_even_when_skipping(tmp_path, corpus):
    left, rate = soundfile.read(get_clip_path(corpus, "voice020-0"), frames=12000)
    right, _ = soundfile.read(get_clip_path(corpus, "voice021-0"), frames=12000)
    soundfile.write(tmp_path / "stereo.wav", np.column_stack([left, right]), rate)
    recordings = [get_clip_path(corpus, "voice020-1"), tmp_path / "stereo.wav"]
    with pytest.raises(InputError, match="--channel a, b or mix"):
        System.load(FUSED_SYSTEM).embed(*recordings, skip_bad=True)


def test_system_file_refuses_the_vad_option():
    with pytest.raises(InputError, match="Leave out --vad"):
        System.load(FUSED_SYSTEM, vad="none")
