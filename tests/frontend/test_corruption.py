import shutil

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import fftconvolve

from helpers import SMALL, Experiment, get_clip_path, write_small_network
from ivecta import storage
from ivecta.corpus.sounds import SoundLibrary
from ivecta.errors import InputError
from ivecta.frontend import Augmentation, FrontEnd
from ivecta.frontend.clip import Clip
from ivecta.frontend.corruption import add_noise, apply_impulse_response
from ivecta.frontend.samples import Spool
from ivecta.jobs.shard_files import VectorShard

RATE = 8000
NOISE = np.random.default_rng(0).normal(0, 0.1, 3 * RATE).astype(np.float32)
RESPONSE = np.concatenate([np.zeros(300), [0.9], NOISE[:2000] * np.geomspace(1, 0.01, 2000)])
SNR_DB = (5.0, 20.0)


def join_chunks(samples):
    return Clip(samples, RATE).at(RATE)


@given(st.lists(st.integers(1, len(NOISE) - 1), max_size=4, unique=True))
def test_streamed_reverberation_equals_an_aligned_convolution(boundaries):
    actual = apply_impulse_response(Spool(np.split(NOISE, sorted(boundaries))), RATE, RESPONSE)
    expected = fftconvolve(NOISE, RESPONSE / np.linalg.norm(RESPONSE))[300 - RATE // 1000 :]
    np.testing.assert_allclose(join_chunks(actual), expected[: len(NOISE)], atol=1e-5)


@given(st.floats(-5, 30), st.integers(0, 10), st.integers(RATE, len(NOISE)))
def test_snr_is_that_of_the_active_frames_and_noise_repeats(snr_db, pause_seconds, noise_length):
    tone = 0.3 * np.sin(np.arange(2 * RATE, dtype=np.float32))
    samples = np.concatenate([tone, np.zeros(pause_seconds * RATE, np.float32)])
    noisy = add_noise(Spool(np.array_split(samples, 3)), RATE, NOISE[:noise_length], snr_db)
    added = join_chunks(noisy) - samples
    assert 20 * np.log10(tone.std() / added.std()) == pytest.approx(snr_db, abs=0.15)
    assert np.corrcoef(added, np.resize(NOISE[:noise_length], len(added)))[0, 1] > 0.9999


def test_corrupted_segments_keep_the_clean_frames_and_change_no_other(speech):
    def corrupt(samples, rate, snr_db, rng):
        return add_noise(samples, rate, NOISE, 0)

    settings = Augmentation((0.9,), 100, noises="musan", corrupted_copies=1)
    augmentation = settings.resolve_auto(np.array([10.0]), 1)
    clip = Clip(np.concatenate([speech, np.zeros(40_000, np.float32)]), 16000)
    *segments, corrupted = augmentation.segments(
        FrontEnd(), clip, np.random.default_rng(0), corrupt=corrupt
    )
    assert len(segments) + 1 == augmentation.segments_per_crop
    np.testing.assert_equal(
        segments, list(augmentation.segments(FrontEnd(), clip, np.random.default_rng(0)))
    )
    assert (corrupted.speed, corrupted.variation) == (1, True)
    assert corrupted.features.shape == segments[0].features.shape
    assert np.abs(corrupted.features - segments[0].features).mean() > 0.1

    augmentation = Augmentation((), 2, 0, corrupted_copies=1)
    clip = Clip(np.concatenate([NOISE[: 2 * RATE], np.zeros(2 * RATE, np.float32)]), RATE)
    clips = augmentation.iter_clips(clip, np.random.default_rng(0), corrupt)
    assert [is_variation for _, is_variation, _ in clips] == [False, False, True]


@pytest.fixture
def sounds(tmp_path):
    """Directories that are laid out as MUSAN and RIRS_NOISES are."""
    files = {
        "musan/music/fma/music-fma-0000.wav": NOISE[::-1],
        "musan/noise/free-sound/noise-free-sound-0000.flac": NOISE,
        "RIRS_NOISES/pointsource_noises/noise-free-sound-0001.wav": -NOISE,
        "RIRS_NOISES/real_rirs_isotropic_noises/RVB2014_type1_noise_1.wav": NOISE / 2,
        "RIRS_NOISES/real_rirs_isotropic_noises/air_type1.wav": np.column_stack([RESPONSE] * 2),
        "RIRS_NOISES/simulated_rirs/smallroom/Room001/Room001-00001.wav": RESPONSE[200:],
    }
    for name, samples in files.items():
        (tmp_path / "sounds" / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / "sounds" / name, samples, RATE)
    return tmp_path / "sounds"


def configure_sounds(experiment, sounds, **settings):
    augment = {
        "speeds": [],
        "variations": 0,
        "crop_seconds": None,
        "noises": [sounds / "musan", sounds / "RIRS_NOISES"],
        "impulse_responses": sounds / "RIRS_NOISES",
    }
    for embedding in experiment.config["embeddings"].values():
        embedding["augment"] = augment | settings
    return experiment.edit()


@pytest.fixture
def experiment(corpus, sounds, tmp_path):
    network = {"network": write_small_network(tmp_path / "network.onnx")}
    embeddings = {"ivector": dict(SMALL), "network": network}
    return configure_sounds(Experiment(tmp_path / "project", corpus, embeddings=embeddings), sounds)


def list_vector_files(experiment):
    return {name for name in experiment.plan().plan.jobs if "/vectors/train" in name}


def load_library(experiment):
    manifests = experiment.plan().plan.manifests
    (key,) = (key for key in manifests if key.startswith("sounds-"))
    return manifests[key].build_content()


def test_run_trains_the_back_end_on_corrupted_copies(experiment, sounds):
    sizes = str(experiment.plan().overview.sizes)
    assert sizes.count("noises 4, impulse responses 2, corrupted copies 2, snr db 5/20") == 2
    experiment.compute("scores/recommended.txt", "scores/network.length_norm.plda.none.txt")
    paths = list_vector_files(experiment)
    for path in paths:
        shard = storage.read(experiment.directory / path, VectorShard)
        assert np.bincount(shard.segments.variation).tolist() == [80, 160]
        assert len(np.unique(shard.vectors, axis=0)) > 220

    moved_sounds = sounds.rename(sounds.with_name("moved"))
    (moved_sounds / "musan/music").rename(moved_sounds / "musan/songs")
    assert list_vector_files(configure_sounds(experiment, moved_sounds)) == paths
    soundfile.write(moved_sounds / "musan/songs/fma/music-fma-0000.wav", NOISE / 3, RATE)
    assert not list_vector_files(experiment) & paths


def test_draws_are_seeded_and_faults_name_the_sound(experiment, sounds):
    def corrupt(library, seed):
        return join_chunks(
            library.corrupt_samples(NOISE, RATE, SNR_DB, np.random.default_rng(seed))
        )

    library = load_library(experiment)
    assert isinstance(library, SoundLibrary)
    np.testing.assert_equal(corrupt(library, 0), corrupt(library, 0))
    assert len({corrupt(library, seed).tobytes() for seed in range(8)}) > 5

    path = sounds / "single/noise.wav"
    path.parent.mkdir()
    configure_sounds(experiment, sounds, noises=path.parent, impulse_responses=[])
    for samples, message in ((0 * NOISE, "were silent"), (np.nan * NOISE, "noise.wav: .*NaN")):
        soundfile.write(path, samples, RATE, "FLOAT")
        library = load_library(experiment)
        with pytest.raises(InputError, match=message) as error_info:
            corrupt(library, 0)
        assert error_info.type is InputError
    path.unlink()
    with pytest.raises(InputError, match="changed or moved"):
        corrupt(library, 0)


def test_invalid_directories_are_refused(corpus, experiment, sounds):
    (sounds / "musan/empty.wav").touch()
    shutil.copy(get_clip_path(corpus, "voice020-0"), sounds / "musan/babble.wav")
    message = experiment.get_error_message()
    assert "embeddings.ivector.augment.noises: " in message
    assert "empty.wav" in message
    assert "babble.wav is a recording of the trials" in message
    soundfile.write(sounds / "RIRS_NOISES/song.wav", np.tile(NOISE, 11), RATE)
    for settings, expected in (
        ({"noises": []}, "song.wav lasts 33 s"),
        ({"noises": sounds / "absent"}, "there are no audio files"),
        ({"noises": sounds / "RIRS_NOISES/simulated_rirs"}, "named as the other kind"),
    ):
        assert expected in configure_sounds(experiment, sounds, **settings).get_error_message()
