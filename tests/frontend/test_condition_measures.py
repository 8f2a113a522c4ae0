"""The measures that reveal a recording's room, distortion and pitch."""

import numpy as np
import pytest
import soundfile
import soxr
from scipy import stats
from scipy.signal import fftconvolve

from helpers import get_clip_path
from ivecta.frontend.condition_measures import measure_kurtosis
from ivecta.frontend.signal_analysis import analyse_signal

RATE = 16000
HOP = 512
RESPONSE = np.random.default_rng(0).normal(size=8000) * np.exp(-np.arange(8000) / 2000)


@pytest.fixture(scope="module")
def speech(corpus):
    paths = [get_clip_path(corpus, f"voice020-{index}") for index in range(3)]
    return np.concatenate([soxr.resample(*soundfile.read(path), RATE) for path in paths])


def measure_quality(samples, rate=RATE):
    return analyse_signal(np.float32(samples), rate).quality


@pytest.mark.parametrize(
    ("name", "sign", "degrade"),
    [
        ("flux_db", -1, lambda samples: fftconvolve(samples, RESPONSE)),
        ("loud_fraction", 1, lambda samples: samples + np.roll(samples, 3 * RATE + 1234) / 2),
        ("ripple_db", 1, lambda samples: samples + 0.8 * np.roll(samples, 48)),
        ("kurtosis", -1, lambda samples: np.tanh(4 * samples / samples.std())),
    ],
)
def test_each_measure_responds_to_its_condition(speech, name, sign, degrade):
    clean = getattr(measure_quality(speech), name)
    assert sign * (getattr(measure_quality(degrade(speech)), name) / clean - 1) > 0.05


def test_measures_do_not_depend_on_the_level(speech):
    np.testing.assert_allclose(measure_quality(speech / 30), measure_quality(speech), rtol=1e-3)


def test_treble_of_white_noise_is_the_ratio_of_the_bands():
    noise = np.random.default_rng(0).normal(size=4 * RATE)
    assert measure_quality(noise).treble_db == pytest.approx(10 * np.log10(3000 / 3625), abs=0.3)
    assert np.isnan(measure_quality(noise, 8000).treble_db)


@pytest.mark.parametrize("pitch_hz", [100, 220])
def test_pitch_of_a_gliding_harmonic_sound_is_its_fundamental(pitch_hz):
    times = np.arange(3 * RATE) / RATE
    phase = 2 * np.pi * np.cumsum(pitch_hz * (1 + 0.08 * np.sin(2 * np.pi * 2 * times))) / RATE
    samples = sum(np.sin(order * phase) / order for order in range(1, 16))
    assert measure_quality(samples).pitch_hz == pytest.approx(pitch_hz, rel=0.06)


def test_kurtosis_equals_that_of_scipy():
    rng = np.random.default_rng(0)
    frames = np.float32(rng.laplace(size=(600, HOP)) + 0.3)
    mask = rng.random(len(frames)) < 0.5
    expected = stats.gmean(stats.kurtosis(frames[mask], axis=1, fisher=False))
    assert measure_kurtosis(frames.ravel(), RATE, mask) == pytest.approx(expected, rel=1e-5)
