"""`System.diarise` and `ivecta diarise`."""

from dataclasses import dataclass

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from diarisation.synthetic_conversations import (
    RATE,
    SYSTEM_PATH,
    load_system,
    measure_purity,
    synthesise_conversation,
    synthesise_speech,
)
from helpers import SHARED, needs_shared
from ivecta import System
from ivecta.cli import app
from ivecta.corpus.audio.source import Source
from ivecta.diarisation import Diariser
from ivecta.diarisation.segmentation import segment_speech
from ivecta.embedders import Embedder
from ivecta.errors import BadAudioError, InputError
from ivecta.frontend.clip import Clip
from ivecta.frontend.conditions.effects import generate_melody


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_two_voices_are_labelled_in_order_of_appearance():
    voices = load_system().diarise((synthesise_conversation([0, 1]), RATE))
    assert [voice.label for voice in voices] == ["1", "2"]
    for index, voice in enumerate(voices):
        assert measure_purity(voice.turns, index, 2) > 0.8
        assert measure_purity(voice.confident_spans, index, 2) > 0.85


@pytest.mark.parametrize("seconds", [1.5, 3, 12, 40])
def test_a_monologue_is_one_voice(seconds):
    for speaker in range(3):
        assert len(load_system().diarise((synthesise_speech(speaker, seconds), RATE))) == 1


@pytest.mark.parametrize("seconds", [2.5, 3.333, 7.017])
def test_a_looped_clip_is_one_voice(seconds):
    assert len(load_system().diarise((np.tile(synthesise_speech(0, seconds), 8), RATE))) == 1


def test_the_number_of_speakers_can_be_stated():
    recording = (synthesise_conversation([0, 1]), RATE)
    assert len(load_system().diarise(recording, speakers=1)) == 1
    assert len(load_system().diarise(recording, speakers=3)) == 3
    with pytest.raises(InputError, match="at least 1, got 0"):
        load_system().diarise(recording, speakers=0)


def test_music_and_silence_are_in_no_turn():
    melody = generate_melody(15 * RATE, RATE, np.random.default_rng(0), 200)
    melody = (0.05 * melody / melody.std()).astype(np.float32)
    samples = np.concatenate([synthesise_speech(0, 8), melody, synthesise_speech(0, 8, seed=1)])
    (voice,) = load_system().diarise((samples, RATE))
    assert not ((voice.turns[:, 0] < 22) & (voice.turns[:, 1] > 9)).any()
    assert voice.speech_seconds > 12
    assert load_system().diarise((melody, RATE)) == []
    assert load_system().diarise((np.zeros(RATE), RATE)) == []


def test_a_plugin_embedder_may_reject_windows():
    @dataclass
    class SpectrumEmbedder(Embedder):
        dim = 32

        def summarise(self, clip):
            if clip.seconds < 1.1:
                raise BadAudioError("too short")
            frames = np.resize(clip.samples, (len(clip.samples) // 256, 256)) * np.hanning(256)
            levels = np.log(np.abs(np.fft.rfft(frames)) + 1e-6).mean(axis=0)
            return np.diff(levels, 2)[:32]

    clip = Clip(synthesise_conversation([0, 1]), RATE)
    voices = Diariser([SpectrumEmbedder()], [None]).diarise(clip, 2)
    assert measure_purity(voices[0].turns, 0, 2) > 0.7


def test_a_long_recording_is_processed_in_blocks_with_progress(monkeypatch):
    monkeypatch.setattr("ivecta.diarisation.segmentation.MAX_BLOCK_SECONDS", 32)
    monkeypatch.setattr("ivecta.diarisation.diariser.MAX_CLUSTERED_WINDOWS", 30)
    faint_speech = 0.003 * synthesise_speech(2, 32)
    samples = np.concatenate(
        [synthesise_conversation([0, 1], 8), faint_speech, np.zeros(32 * RATE)]
    )
    calls = []
    voices = load_system().diarise((samples, RATE), 2, lambda *counts: calls.append(counts))
    assert calls[0] == (32, 256)
    assert calls == sorted(calls)
    assert calls[-1] == (256, 256)
    assert measure_purity(voices[1].confident_spans, 1, 2) > 0.85
    assert 60 < max(voice.turns.max() for voice in voices) <= 64


def test_a_loop_is_recognised_across_blocks(monkeypatch):
    monkeypatch.setattr("ivecta.diarisation.segmentation.MAX_BLOCK_SECONDS", 20)
    windows = segment_speech(Clip(np.tile(synthesise_speech(0, 5), 12), RATE))
    assert windows.spans.max() > 55
    assert 0 < windows.spans[windows.is_core, 0].max() < 5


def test_the_command_writes_rttm_in_file_time(tmp_path):
    from pyannote.database.util import load_rttm

    path = tmp_path / "my call.wav"
    soundfile.write(path, synthesise_conversation([0, 1], 5), RATE)
    (tmp_path / "damaged.wav").write_text("not audio")
    output_path = tmp_path / "turns.rttm"
    arguments = ["diarise", SYSTEM_PATH, f"{path}#t=8,40", tmp_path / "damaged.wav"]
    with pytest.raises(BadAudioError, match=r"damaged\.wav"):
        run_command(*arguments, "--out", output_path)
    assert not output_path.exists()

    run_command(*arguments, "--out", output_path, "--skip-bad")
    annotation = load_rttm(output_path)["my_call"]
    assert annotation.labels() == ["1", "2"]
    assert annotation.get_timeline().extent().start >= 8
    assert measure_purity(annotation.label_timeline("2"), 1, 2) > 0.8


def test_bad_input_is_refused(tmp_path):
    path = tmp_path / "stereo.wav"
    soundfile.write(path, np.column_stack([synthesise_speech(0, 2), synthesise_speech(1, 2)]), RATE)
    with pytest.raises(InputError, match="--channel"):
        load_system().diarise(path)
    assert len(load_system().diarise(Source(str(path), "b"))) == 1
    with pytest.raises(InputError, match="got vectors"):
        load_system().diarise({"ivector": np.zeros(3)})
    with pytest.raises(InputError, match="RTTM id 'stereo'"):
        run_command("diarise", SYSTEM_PATH, path, path, "--out", tmp_path / "turns.rttm")
    soundfile.write(path, np.zeros(RATE), RATE)
    with pytest.raises(InputError, match="No recording holds usable speech"):
        run_command("diarise", SYSTEM_PATH, path, "--out", tmp_path / "turns.rttm")


@needs_shared
def test_a_network_separates_a_real_call():
    system = System.load(SHARED / "models/campplus_zh_en.onnx")
    paths = sorted(SHARED.glob("harper/audio/*/1c4c69c3dc3d470d-*.opus"))
    sides = [Source(str(path)).read() for path in paths]
    samples = np.zeros(max(len(side.samples) for side in sides), np.float32)
    for side in sides:
        samples[: len(side.samples)] += side.at(side.rate)
    assert len(system.diarise((samples, sides[0].rate))) == 2
    assert len(system.diarise(paths[0])) == 1
