import shutil

import kaldi_native_io
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import SMALL, Experiment, read_table
from ivecta import Project
from ivecta.corpus.kaldi_features import load_feature_index
from ivecta.corpus.vectors.kaldi_objects import decode_object, encode_object
from ivecta.errors import BadAudioError, InputError
from ivecta.frontend.imported_features import KaldiFeatures, process_frames

METHODS = kaldi_native_io.CompressionMethod
FRAMES = (np.random.default_rng(0).normal(size=(40, 5)) * [30, 9, 3, 1, 0.1]).astype(np.float32)
SIZES = {name: SMALL[name] for name in ("ubm", "extractor")}


def write_features(directory, matrices, form="float"):
    directory.mkdir(exist_ok=True)
    options = "ark,t,scp" if form == "text" else "ark,scp"
    specifier = f"{options}:{directory}/feats.ark,{directory}/feats.scp"
    writer_type = {
        "float": kaldi_native_io.FloatMatrixWriter,
        "text": kaldi_native_io.FloatMatrixWriter,
        "double": kaldi_native_io.DoubleMatrixWriter,
    }.get(form, kaldi_native_io.CompressedMatrixWriter)
    with writer_type(specifier) as writer:
        for name, matrix in matrices.items():
            method = [getattr(METHODS, form)] if form.startswith("k") else []
            writer.write(name, matrix.astype(float if form == "double" else np.float32), *method)
    return directory


def write_vad(directory, decisions):
    specifier = f"ark,scp:{directory}/vad.ark,{directory}/vad.scp"
    with kaldi_native_io.FloatVectorWriter(specifier) as writer:
        for name, values in decisions.items():
            writer.write(name, np.array(values, np.float32))


def read_with_kaldi(directory):
    with kaldi_native_io.SequentialFloatMatrixReader(f"scp:{directory}/feats.scp") as reader:
        return {name: matrix.copy() for name, matrix in reader}


def add_range(directory, text):
    path = directory / "feats.scp"
    path.write_text("".join(f"{line}{text}\n" for line in path.read_text().splitlines()))


@pytest.fixture(autouse=True)
def isolate_caches(tmp_path, monkeypatch):
    monkeypatch.setattr("ivecta.corpus.caches._pending_updates", {})


@pytest.mark.parametrize("ranges", ["", "[3:20]", "[30:42,1:3]", "[:,0:0]"])
@pytest.mark.parametrize(
    "form", ["float", "double", "text", "kSpeechFeature", "kTwoByteAuto", "kOneByteAuto"]
)
def test_frames_equal_those_that_kaldi_reads(tmp_path, form, ranges):
    write_features(tmp_path, {"b": FRAMES, "说话人": -2 * FRAMES}, form)
    add_range(tmp_path, ranges)
    index = load_feature_index(tmp_path, use_vad=True)
    expected = read_with_kaldi(tmp_path)
    assert index.ids.tolist() == list(expected)
    for row, (matrix, (frames, speech_mask)) in enumerate(
        zip(expected.values(), index.iter_frames())
    ):
        assert speech_mask is None
        assert frames.shape == (index.frame_counts[row], index.dims[row]) == matrix.shape
        np.testing.assert_allclose(frames, matrix, atol=1e-4)


@given(st.integers(1, 5), st.integers(1, 5), st.integers(0, 200))
def test_object_round_trips_and_any_truncation_is_detected(row_count, dim, cut):
    content = encode_object(FRAMES[:row_count, :dim])
    np.testing.assert_equal(decode_object(content), (FRAMES[:row_count, :dim], len(content)))
    with pytest.raises(ValueError):
        decode_object(content[: cut % len(content)])


def test_deltas_precede_the_vad_and_normalisation_follows_it(tmp_path, monkeypatch):
    monkeypatch.setattr("ivecta.corpus.kaldi_features.MAX_OPEN_FILES", 1)
    ramp = np.arange(40, dtype=np.float32)[:, None]
    write_features(tmp_path, {"a": ramp})
    write_vad(tmp_path, {"a": [0] * 5 + [1, 0] * 15 + [0] * 5})
    settings = KaldiFeatures(tmp_path, deltas=1, normalise=("cms",))
    front_end = settings.build_front_end(1)
    features = process_frames(*next(load_feature_index(tmp_path, True).iter_frames()), front_end)
    np.testing.assert_allclose(features, np.column_stack([np.arange(-14, 15, 2), [1] * 15]), 1e-6)
    assert next(load_feature_index(tmp_path, False).iter_frames())[1] is None
    with pytest.raises(BadAudioError, match="constant"):
        process_frames(0 * ramp, None, front_end)


def test_index_follows_the_content_and_not_its_location(tmp_path):
    directory = write_features(tmp_path / "first", {"a": FRAMES, "b": -FRAMES})
    index = load_feature_index(directory, True)
    moved_directory = directory.rename(tmp_path / "moved")
    np.testing.assert_equal(load_feature_index(moved_directory, True).digests, index.digests)
    with pytest.raises(InputError, match="changed or moved after the run began"):
        list(index.iter_frames())
    index = load_feature_index(moved_directory, True)
    write_features(moved_directory, {"a": FRAMES, "b": 2 * FRAMES})
    is_equal = load_feature_index(moved_directory, True).digests == index.digests
    assert is_equal.tolist() == [True, False]
    with pytest.raises(InputError, match="changed or moved"):
        list(index.iter_frames())


@pytest.mark.parametrize(
    ("line", "vad", "message"),
    [
        ("", None, "there are no lines"),
        ("a copy-feats ark:x ark:- |", None, "Commands are never run"),
        ("a feats.ark:3", None, "line 1: cannot read a at byte 3"),
        ("a cut.ark:2", None, "cut short"),
        ("b gone/feats.ark:2", None, "does not hold b"),
        ("a feats.ark:2[0:43]", None, "outside a matrix"),
        ("a feats.ark:2[5]", None, "expected a range"),
        ("a vad.ark:2", [1] * 40, "got a vector"),
        ("a feats.ark:2", [1] * 39, "39 decisions, and 40 frames"),
        ("a feats.ark:2", [0.5] * 40, "decisions of 0 and 1"),
    ],
)
def test_invalid_files_are_refused(tmp_path, line, vad, message):
    write_features(tmp_path, {"a": FRAMES})
    (tmp_path / "cut.ark").write_bytes((tmp_path / "feats.ark").read_bytes()[:-1])
    (tmp_path / "feats.scp").write_text(line)
    if vad:
        write_vad(tmp_path, {"a": vad})
    with pytest.raises(InputError, match=message):
        load_feature_index(tmp_path, True)


@pytest.fixture
def kaldi_corpus(corpus, tmp_path):
    """A Kaldi directory without audio, and random features for the synthetic corpus's ids."""
    table = read_table(corpus)
    rng = np.random.default_rng(0)
    means = {speaker: rng.normal(size=6) for speaker in table["speaker"].unique()}
    matrices = {
        name: 1000 + means[speaker] + rng.normal(size=(60, 6))
        for name, speaker in zip(table["utterance"], table["speaker"])
    }
    directory = write_features(tmp_path / "data", matrices)
    table[["utterance", "speaker"]].to_csv(
        directory / "utt2spk", sep=" ", header=False, index=False
    )
    experiment = Experiment(tmp_path / "project", corpus, data={"utterances": directory})
    return experiment, directory, matrices


def configure_feats(experiment, directory, **settings):
    experiment.config["embeddings"] = {"kaldi": {"feats": directory} | SIZES | settings}
    return experiment.edit()


def test_ivectors_are_trained_on_the_speech_frames(kaldi_corpus):
    experiment, directory, matrices = kaldi_corpus
    assert "embeddings: {NAME: {feats: DIRECTORY}}" in experiment.get_error_message()
    (directory / "wav.scp").write_text("".join(f"{name} touch ran |\n" for name in matrices))
    speech_mask = np.arange(60) % 3 > 0
    for matrix in matrices.values():
        matrix[~speech_mask] = 0
    matrices["voice030-0"][1, 1] = np.nan
    del matrices["voice031-0"]
    write_features(directory, matrices)
    write_vad(directory, dict.fromkeys(list(matrices)[1:], speech_mask) | {"voice029-0": [0] * 60})
    message = configure_feats(experiment, directory).get_error_message()
    for text in ("voice031-0", "it has no features", "no line in vad.scp", "fewer than 10 speech"):
        assert text in message

    rows = [{"transform": "length_norm", "scorer": "plda", "norm": "as"}]
    experiment.edit(data={"on_bad_audio": "skip"}, tables={"main": rows}, simulate_conditions=True)
    experiment.compute("all")
    assert experiment.job_counts["import_features"] == 2
    assert experiment.read_metrics()["eer"].max() < 0.15
    skipped = (experiment.directory / "results/skipped.tsv").read_text()
    assert len(skipped.splitlines()) == 5
    assert "NaN" in skipped
    assert not list(experiment.directory.parent.rglob("ran"))
    (features,) = Project(experiment.directory).read_features("voice020-0").values()
    np.testing.assert_equal(features, matrices["voice020-0"][speech_mask].astype(np.float32))

    jobs = experiment.plan().plan.jobs
    copy = shutil.copytree(directory, directory.with_name("copy"))
    shutil.rmtree(directory)
    moved_jobs = configure_feats(experiment.edit(data={"utterances": copy}), copy).plan().plan.jobs
    assert {name for name in jobs if "/vectors/" in name} < set(moved_jobs)


def test_invalid_features_stop_a_run(kaldi_corpus):
    experiment, directory, matrices = kaldi_corpus
    for feats, settings, message in (
        (directory, {"augment": "auto"}, "remove `features` and `augment`"),
        ({"scp": directory, "delta": 1}, {}, "Did you mean 'deltas'"),
        (directory / "absent.scp", {}, "there is no such file"),
        ([directory, directory / "feats.scp"], {}, "128 ids are duplicates"),
        (write_features(directory / "other", {"x": FRAMES}), {}, "no utterance has usable"),
    ):
        assert message in configure_feats(experiment, feats, **settings).get_error_message()
    write_features(directory, matrices | {"voice020-0": FRAMES})
    message = configure_feats(experiment, directory).get_error_message()
    assert "voice020-0 has 5 features in a frame" in message
    write_features(directory, matrices | {"voice020-0": np.full((60, 6), np.inf)})
    with pytest.raises(InputError, match="voice020-0 .*infinity"):
        experiment.compute()
