"""Verdicts, enrolment and grouping when recordings hold several voices."""

import json

import numpy as np
import pandas as pd
import pytest
import soundfile
from typer.testing import CliRunner

from diarisation.synthetic_conversations import (
    RATE,
    SYSTEM_PATH,
    load_system,
    synthesise_conversation,
    synthesise_speech,
)
from ivecta.cli import app
from ivecta.corpus.audio.source import Source
from ivecta.errors import InputError
from ivecta.frontend.conditions.effects import generate_melody


@pytest.fixture(scope="module")
def audio_directory(tmp_path_factory):
    """Two recordings of each of the voices 0 to 2, and a call between 0 and 1."""
    directory = tmp_path_factory.mktemp("audio")
    soundfile.write(directory / "call.wav", synthesise_conversation([0, 1]), RATE)
    for speaker in range(3):
        for seed, suffix in enumerate("ab"):
            samples = synthesise_speech(speaker, 6, seed)
            soundfile.write(directory / f"{speaker}{suffix}.wav", samples, RATE)
    return directory


@pytest.fixture(autouse=True)
def change_directory(audio_directory, monkeypatch):
    monkeypatch.chdir(audio_directory)


def run_command(name, *arguments):
    all_arguments = [name, str(SYSTEM_PATH), *map(str, arguments)]
    return CliRunner().invoke(app, all_arguments, catch_exceptions=False).stdout


def test_a_questioned_call_gets_the_mean_of_its_voices_ratios():
    system = load_system()
    verdict = system.compare("1a.wav", "call.wav")
    first, second = verdict.speakers
    assert second.score > first.score
    assert second.log10_lr > first.log10_lr
    assert 10**verdict.log10_lr == pytest.approx((10**first.log10_lr + 10**second.log10_lr) / 2)

    whole = system.compare("1a.wav", "call.wav", speakers=1)
    assert whole.score == pytest.approx(verdict.score)
    assert [(voice.label, voice.log10_lr) for voice in whole.speakers] == [("1", whole.log10_lr)]
    alone = system.compare("1a.wav", Source("call.wav", spans=second.spans), speakers=1)
    assert alone.log10_lr == pytest.approx(second.log10_lr, abs=1e-3)


def test_a_voice_is_selected_by_its_label():
    call_verdict = json.loads(run_command("compare", "1a.wav", "call.wav", "--json"))
    voice_verdict = json.loads(run_command("compare", "1a.wav", "call.wav#speaker=2", "--json"))
    assert voice_verdict["score"] == pytest.approx(call_verdict["speakers"][1]["score"], abs=1e-3)
    assert "speaker 2" in run_command("compare", "1a.wav", "call.wav")
    with pytest.raises(InputError, match=r"no speaker '3'.*speaker 1 \(.*speaker 2 \("):
        run_command("compare", "1a.wav", "call.wav#speaker=3")


def test_a_known_call_gets_no_ratio():
    verdict = load_system().compare("call.wav", "1a.wav")
    assert (verdict.log10_lr, verdict.accept, verdict.speakers[0].log10_lr) == (None, None, None)
    assert "call.wav holds 2 voices" in verdict.withheld
    assert "#speaker=N" in verdict.withheld
    assert load_system().compare("call.wav", "1a.wav", force=True).withheld is None


def test_no_voice_of_a_call_is_compared_with_its_own_audio():
    verdict = json.loads(run_command("compare", "call.wav#speaker=1", "call.wav", "--json"))
    assert "same recording" in verdict["withheld"]
    assert [voice["log10_lr"] for voice in verdict["speakers"]] == [None, None]


def test_a_call_is_not_enrolled_and_is_identified_by_its_voices(tmp_path):
    system = load_system()
    gallery = tmp_path / "gallery.h5"
    with pytest.raises(InputError, match=r"call\.wav holds 2 voices"):
        system.enrol(gallery, "one", "1a.wav", "call.wav")
    assert not gallery.exists()
    result = system.enrol(gallery, "one", "1a.wav", "call.wav", skip_bad=True)
    assert result.recordings == 1
    assert "holds 2 voices" in result.warnings[0]
    system.enrol_many(gallery, {"zero": ["0a.wav"], "two": ["2a.wav"]})

    verdicts = system.identify(gallery, "call.wav")
    assert {verdict.name for verdict in verdicts[:2]} == {"zero", "one"}
    expected = system.compare("1a.wav", "call.wav").log10_lr
    assert system.verify(gallery, "one", "call.wav").log10_lr == pytest.approx(expected, abs=1e-3)
    ratios = {verdict.name: verdict.log10_lr for verdict in verdicts}
    assert ratios["one"] == pytest.approx(expected, abs=1e-3)

    run_command("enrol", gallery, "caller", "call.wav#speaker=1")
    assert [verdict.name for verdict in system.identify(gallery, "0b.wav")][-1] != "caller"


def test_hold_music_does_not_withhold_a_call(tmp_path):
    rng = np.random.default_rng(0)
    time = np.arange(40 * RATE) / RATE
    # Drums keep the tone detector from finding the tune.
    music = generate_melody(len(time), RATE, rng, 200)
    music = music / music.std() + 2 * rng.normal(size=len(time)) * np.exp(-8 * (time % 0.5))
    samples = np.concatenate([0.05 * music / music.std(), synthesise_speech(1, 12, seed=5)])
    system = load_system()
    questioned = system.compare("1a.wav", (samples, RATE))
    assert questioned.withheld is None
    assert questioned.speakers[0].score > questioned.score
    assert questioned.speakers[0].spans[0][0] > 38
    assert system.compare((samples, RATE), "1a.wav").withheld is None
    assert system.enrol(tmp_path / "gallery.h5", "one", (samples, RATE)).warnings == ()


def add_television(speaker, attenuation_db, seconds):
    """Return speech of `speaker` in the middle third of quieter speech of the voice 2."""
    samples = 10 ** (-attenuation_db / 20) * synthesise_speech(2, seconds, seed=10 + speaker)
    speech = synthesise_speech(speaker, seconds / 3, seed=7)
    samples[len(speech) : 2 * len(speech)] += speech
    return samples, RATE


@pytest.mark.parametrize("attenuation_db", [10, 20, 35])
def test_a_shared_television_is_not_taken_for_the_speaker(attenuation_db):
    recordings = [add_television(speaker, attenuation_db, 9) for speaker in (0, 1)]
    whole = load_system().compare(*recordings, force=True, speakers=1)
    verdict = load_system().compare(*recordings)
    assert not verdict.accept
    assert verdict.best_score < whole.score - 1
    assert verdict.speakers[0].speech_seconds < 0.7 * whole.speech_seconds


def test_quiet_speech_in_the_pauses_is_left_out_unless_one_voice_is_stated():
    recording = add_television(0, 15, 7.5)
    (voice,) = load_system().diarise(recording)
    assert voice.turns.min() < 1 < voice.confident_spans.min()
    (voice,) = load_system().diarise(recording, speakers=1)
    assert voice.confident_spans.min() < 1


def test_recordings_are_grouped_by_voice(tmp_path):
    paths = ["2a.wav", "0a.wav", "1a.wav", "0b.wav", "2b.wav", "1b.wav"]
    assert load_system().cluster(*paths, speakers=3).tolist() == [1, 2, 3, 2, 1, 3]
    assert load_system().cluster("0a.wav", "missing.wav", skip_bad=True).tolist() == [1, 0]
    assert load_system().cluster("0a.wav", "1a.wav").tolist() == [1, 2]
    assert load_system().cluster("0a.wav", "0b.wav").tolist() == [1, 1]
    with pytest.raises(InputError, match="at most 6"):
        load_system().cluster(*paths, speakers=7)
    with pytest.raises(InputError, match="in parts"):
        load_system().cluster(*paths * 1000)

    arguments = ["0a.wav#t=1,", "1a.wav", "call.wav#speaker=2", "0b.wav"]
    run_command("cluster", *arguments, "--speakers", 2, "--out", tmp_path / "clusters.tsv")
    table = pd.read_csv(tmp_path / "clusters.tsv", sep="\t")
    assert table["recording"].tolist() == ["0a.wav#t=1", *arguments[1:]]
    assert table["cluster"].tolist() == [1, 2, 2, 1]
