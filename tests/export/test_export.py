import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import h5py
import kaldi_native_io
import numpy as np
import pytest
import soundfile
from sklearn.mixture import GaussianMixture
from typer.testing import CliRunner

from helpers import SMALL, Experiment, get_clip_path, read_table, read_trials, write_corpus
from ivecta import Project, System
from ivecta.cli import app
from ivecta.corpus.audio.clips import DecodedUtterance
from ivecta.corpus.vectors.formats import read_vectors
from ivecta.errors import BadAudioError, InputError
from ivecta.export.files import Export, write_export

COSINE = "ivector.none.cosine.none"
PLDA = "ivector.length_norm.plda.none"
SVM = "ivector.length_norm.svm_gaussian.none"
# The first trains, and augmentation stores it only as crops.
IDS = ["voice003-1", "voice021-2", "voice020-0"]
SILENT_ID = "voice031-3"


def run_export(directory, *arguments):
    arguments = ["export", "-d", directory, *arguments]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def load_arrays(path):
    if path.suffix == ".npz":
        return dict(np.load(path))
    with h5py.File(path) as file:
        arrays = {name: file[name][()] for name in file}
        return arrays | {"ids": file["ids"].asstr()[()]}


def read_kaldi_matrices(specifier):
    with kaldi_native_io.SequentialFloatMatrixReader(specifier) as reader:
        return {name: matrix.copy() for name, matrix in reader}


def compute_reference_statistics(ubm, frames):
    """Return N, F, S and the uncentred F by their definitions, with scikit-learn's posteriors."""
    mixture = GaussianMixture(len(ubm["weights"]), covariance_type="diag")
    mixture.weights_ = ubm["weights"].astype(float)
    mixture.means_ = ubm["means"].astype(float)
    mixture.precisions_cholesky_ = ubm["variances"].astype(float) ** -0.5
    posteriors = mixture.predict_proba(frames.astype(float))
    offsets = frames[:, None, :] - mixture.means_
    return {
        "zeroth": posteriors.sum(axis=0),
        "first": np.einsum("tc,tcd->cd", posteriors, offsets),
        "second": np.einsum("tc,tcd->cd", posteriors, offsets**2),
        "uncentred_first": posteriors.T @ frames,
    }


@pytest.fixture(scope="module")
def experiment(corpus, tmp_path_factory):
    """A finished run with augmentation, a frame weight, an unused set and one skipped recording."""
    directory = tmp_path_factory.mktemp("export")
    table = read_table(corpus)
    soundfile.write(directory / "silence.wav", np.zeros(16000), 16000)
    table.loc[table["utterance"] == SILENT_ID, "path"] = str(directory / "silence.wav")
    table.loc[table["speaker"] == table["speaker"][0], "set"] = "spare"
    trials = read_trials(corpus)
    models = {name: name for name in trials["enrol"]} | {
        "pair": "voice020-0 voice020-1",
        "broken": f"voice031-0 {SILENT_ID}",
    }
    trials.loc[len(trials)] = ["pair", "voice020-2", "target"]
    trials.loc[len(trials)] = ["broken", "voice020-2", "nontarget"]
    write_corpus(directory / "corpus", table, trials)
    (directory / "models.txt").write_text("".join(f"{k} {v}\n" for k, v in models.items()))
    embedding = SMALL | {
        "extractor": SMALL["extractor"] | {"frame_weight": 3},
        "augment": {"speeds": [1.1], "crop_seconds": 1, "variations": 0},
    }
    rows = [{"transform": "length_norm", "scorer": ["plda", "svm_gaussian"]}, {"scorer": "cosine"}]
    return Experiment(
        directory / "project",
        directory / "corpus",
        data={"on_bad_audio": "skip", "enrolment": directory / "models.txt"},
        embeddings={"ivector": embedding},
        tables={"main": rows},
    ).compute("system.h5", *(f"scores/{name}.txt" for name in (COSINE, PLDA, SVM)))


@pytest.fixture(scope="module")
def project(experiment):
    return Project(experiment.directory, warn=lambda message: None)


@pytest.fixture(scope="module")
def system(experiment):
    return System.load(experiment.directory / "results/system.h5")


def test_features_are_those_of_whole_recordings(corpus, project, system):
    front_end = system.model.groups[0].embedders[0].embedder.front_end
    features = project.read_features(IDS)
    assert list(features) == IDS
    for name, frames in features.items():
        expected = front_end(*soundfile.read(get_clip_path(corpus, name), dtype="float32"))
        assert frames.dtype == np.float32
        np.testing.assert_allclose(frames, expected, rtol=1e-3, atol=1e-3)


def test_statistics_equal_their_definitions(project):
    ubm = project.read_ubm()
    features = project.read_features(IDS)
    for name, statistics in project.read_statistics(IDS).items():
        expected = compute_reference_statistics(ubm, features[name])
        assert list(statistics) == list(expected)
        assert statistics["zeroth"].sum() == pytest.approx(len(features[name]))
        for order, values in expected.items():
            np.testing.assert_allclose(statistics[order], values, atol=1e-4 * abs(values).max())


def test_vectors_equal_those_of_the_exported_system(corpus, project, system):
    expected = system.embed(*(get_clip_path(corpus, name) for name in IDS))
    np.testing.assert_allclose([*project.read_vectors(IDS).values()], expected, atol=2e-3)


@pytest.mark.parametrize("name", [COSINE, PLDA, SVM])
def test_models_reproduce_the_scores_by_the_documented_formulas(
    experiment, project, tmp_path, name
):
    run_export(experiment.directory, "models", "--system", name, "--out", tmp_path / "m.npz")
    arrays = load_arrays(tmp_path / "m.npz")
    index = arrays["ids"].tolist().index("pair")
    test = project.read_vectors("voice020-2", system=name)["voice020-2"]
    if name == COSINE:
        score = arrays["vectors"][index] @ test / np.linalg.norm(test)
    elif name == PLDA:
        model, test = ([arrays["vectors"][index], test] - arrays["plda_mean"]) @ arrays["plda_axes"]
        between = arrays["plda_between"]
        variance = between / (1 + arrays["counts"][index] * between)
        mean = arrays["counts"][index] * variance * model
        target = np.log(1 + variance) + (test - mean) ** 2 / (1 + variance)
        score = (np.log(1 + between) + test**2 / (1 + between) - target).sum() / 2
    else:
        rows = slice(*arrays["weights_offsets"][index : index + 2])
        offsets = (arrays["support_vectors"][rows] - test) / arrays["scale"][index]
        score = arrays["weights"][rows] @ np.exp(-(offsets**2).sum(1) / 2) + arrays["bias"][index]
    assert score == pytest.approx(experiment.read_scores(name)["pair", "voice020-2"], abs=1e-4)


@pytest.mark.parametrize("suffix", [".npz", ".h5", ".ark"])
def test_files_hold_what_the_api_returns(experiment, project, tmp_path, suffix):
    def export(kind, *options):
        path = tmp_path / f"{kind}{suffix}"
        run_export(experiment.directory, kind, "--out", path, *options)
        assert path.stat().st_mode & 0o077 == 0
        return path

    id_options = [f"--id={name}" for name in IDS]
    features = project.read_features(IDS)
    statistics = project.read_statistics(IDS)
    features_path = export("features", *id_options)
    statistics_path = export("statistics", *id_options)
    ids, vectors = read_vectors(export("vectors", *id_options))
    np.testing.assert_equal(dict(zip(ids, vectors)), project.read_vectors(IDS))
    if suffix == ".ark":
        np.testing.assert_equal(read_kaldi_matrices(f"scp:{tmp_path}/features.scp"), features)
        for name, matrix in read_kaldi_matrices(f"ark:{statistics_path}").items():
            np.testing.assert_equal(matrix, np.column_stack([*statistics[name].values()]))
        svm = project.read_models("pair", system=SVM)["pair"]
        models_path = export("models", "--system", SVM, "--id", "pair")
        matrix = read_kaldi_matrices(f"ark:{models_path}")["pair"]
        np.testing.assert_allclose(matrix[:-1, 1:], svm["support_vectors"])
        np.testing.assert_allclose(matrix[:, 0], [*svm["weights"], svm["bias"]], rtol=1e-6)
        assert read_vectors(export("models", "--id", "pair"))[1].shape == (1, 16)
        return
    arrays = load_arrays(features_path)
    if suffix == ".h5":
        matrices = np.split(arrays["features"], arrays["features_offsets"][1:-1])
        arrays = dict(zip(arrays["ids"], matrices))
    np.testing.assert_equal(arrays, features)
    arrays = load_arrays(statistics_path)
    assert arrays["ids"].tolist() == IDS
    np.testing.assert_equal(arrays["ubm_means"], project.read_ubm()["means"])
    for order in statistics[IDS[0]]:
        np.testing.assert_equal(arrays[order], [statistics[name][order] for name in IDS])


@pytest.mark.skipif(not shutil.which("gmm-global-get-post"), reason="Kaldi is not on PATH")
def test_kaldi_reads_the_archives_and_gets_the_same_occupancies(project, tmp_path):
    def run_kaldi(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout

    def format_values(values):
        return " [ " + "\n".join(" ".join(map(str, row)) for row in np.atleast_2d(values)) + " ]\n"

    for kind in ("features", "statistics", "vectors", "models"):
        project.export(kind, tmp_path / f"{kind}.ark", None if kind == "models" else IDS)
        program = "copy-vector" if kind in ("vectors", "models") else "copy-feats"
        copy = run_kaldi(program, f"scp:{kind}.scp", "ark:-")
        assert copy == (tmp_path / f"{kind}.ark").read_bytes()
    ubm = project.read_ubm()
    (tmp_path / "ubm.txt").write_text(
        f"<DiagGMM> <WEIGHTS>{format_values(ubm['weights'])}"
        f"<MEANS_INVVARS>{format_values(ubm['means'] / ubm['variances'])}"
        f"<INV_VARS>{format_values(1 / ubm['variances'])}</DiagGMM>\n"
    )
    run_kaldi("gmm-global-get-post", "--n=8", "ubm.txt", "scp:features.scp", "ark:posteriors")
    statistics = project.read_statistics(IDS)
    with kaldi_native_io.SequentialPosteriorReader(f"ark:{tmp_path}/posteriors") as reader:
        for name, frames in reader:
            components, weights = zip(*(pair for frame in frames for pair in frame))
            occupancies = np.bincount(components, weights)
            np.testing.assert_allclose(occupancies, statistics.pop(name)["zeroth"], atol=1e-2)
    assert not statistics


def test_skipped_ids_are_reported(experiment, project, tmp_path, monkeypatch):
    monkeypatch.setattr("ivecta.export.utterances.MAX_OPEN_FILES", 1)
    result = run_export(experiment.directory, "features", "--out", tmp_path / "f.npz")
    assert "1 of 124 ids are omitted" in result.stderr
    assert f"{SILENT_ID} was skipped by the run: no speech" in result.stderr
    ids = list(np.load(tmp_path / "f.npz"))
    assert ids == sorted(ids)
    assert len(ids) == 123
    with pytest.warns(UserWarning, match="broken was skipped|omitted|was skipped"):
        assert "broken" not in Project(experiment.directory).read_models()
    with pytest.raises(InputError, match=f"{SILENT_ID} was skipped"):
        project.read_vectors([IDS[1], SILENT_ID])
    with pytest.raises(InputError, match=f"broken was skipped .* its utterance {SILENT_ID}"):
        project.read_models("broken")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("vectors --id voice020-00", "no utterance 'voice020-00'. Did you mean"),
        ("vectors --id voice000-0", "no system uses the set of voice000-0"),
        ("vectors --id voice020-0 --id voice020-0", "more than once"),
        ("models --id voice003-1", "no model 'voice003-1'"),
        ("features --embedding ivectors", "Did you mean 'ivector'"),
        ("models --embedding ivector --system x", "has no system 'x'. Choose from: ivector."),
        ("features --group f", "no split_by"),
        ("features --out x.mat", "must end in .npz, .h5 or .ark"),
        ("features -d absent", "no such project"),
    ],
)
def test_invalid_request_writes_nothing(experiment, tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        run_export(experiment.directory, "--out", tmp_path / "x.npz", *arguments.split())
    assert not os.listdir(tmp_path)


def test_outdated_or_damaged_files_name_the_command_to_run(experiment, project, tmp_path):
    directory = shutil.copytree(experiment.directory, tmp_path / "my copy")
    embedding = experiment.config["embeddings"]["ivector"] | {"ubm": {"components": 4}}
    changed = Project(directory, directory / "config.yaml", {"embeddings": {"ivector": embedding}})
    np.testing.assert_equal(changed.read_features(IDS), project.read_features(IDS))
    for kind in ("statistics", "vectors"):
        with pytest.raises(InputError, match=f"run {kind} -d '.*my copy' --configfile .* --config"):
            changed.export(kind, tmp_path / "x.npz", IDS)
    with pytest.raises(InputError, match="not computed .* ivecta run scores"):
        Project(directory, overrides={"scorers": {"plda": {"iterations": 1}}}).read_models("pair")
    path = next(directory.glob("work/*/features/eval*.h5"))
    with pytest.raises(InputError, match="one of this command's inputs"):
        Project(directory).export("vectors", path)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="is damaged. First run: ivecta run features"):
        Project(directory).read_features()
    (directory / "config.yaml").write_text("data: {utterances: corpora/demo/utterances.csv}")
    with pytest.raises(InputError, match="corpus does not exist yet. First run: ivecta run -d"):
        Project(directory).read_features()
    assert not (tmp_path / "x.npz").exists()


def test_recording_that_fails_when_read_again_is_an_error(project, monkeypatch):
    def raise_bad_audio(*arguments):
        raise BadAudioError("no speech")

    monkeypatch.setattr("ivecta.embedders.ivectors.IvectorEmbedder.summarise", raise_bad_audio)
    with pytest.raises(InputError, match=f"{IDS[0]} .*no speech"):
        project.read_vectors(IDS)
    unreadable = [DecodedUtterance(IDS[0], "a.wav", None, "unreadable")]
    monkeypatch.setattr("ivecta.export.utterances.read_clips", lambda manifest: unreadable)
    with pytest.raises(InputError, match=f"{IDS[0]} .*unreadable"):
        project.read_features(IDS)


def test_imported_vectors_of_groups_and_a_plugin_scorer(imported, tmp_path):
    experiment, vectors = imported
    table_path = Path(experiment.config["data"]["utterances"])
    header, *lines = table_path.read_text().splitlines()
    genders = ["m" if index < 80 or 200 <= index < 220 else "f" for index in range(240)]
    table_path.write_text("\n".join(map(",".join, zip([header, *lines], ["gender", *genders]))))
    trials = read_trials(table_path.parent)
    is_male = [trials[side].str[1:].astype(int) < 220 for side in ("enrol", "test")]
    trials[is_male[0] == is_male[1]].to_csv(tmp_path / "t.txt", sep=" ", header=False, index=False)
    (tmp_path / "nearest.py").write_text(
        "from dataclasses import dataclass\n"
        "from ivecta.scoring import Scorer, register_scorer\n"
        "@register_scorer('exported_sum')\n"
        "@dataclass\n"
        "class Sum(Scorer):\n"
        "    def enrol(self, groups):\n"
        "        return {'examples': groups}\n"
        "    def score(self, models, tests):\n"
        "        return models['examples'].sums() @ tests.T\n"
    )
    rows = [{"scorer": ["exported_sum", "plda"]}]
    experiment.edit(
        data={"trials": tmp_path / "t.txt"},
        split_by="gender",
        plugins=[tmp_path / "nearest.py"],
        tables={"main": rows},
        recommended=rows,
    ).compute("scores/recommended.txt")
    messages = []
    project = Project(experiment.directory, warn=messages.append)
    project.export("vectors", tmp_path / "v.npz", ["u230", "u3"])
    arrays = load_arrays(tmp_path / "v.npz")
    np.testing.assert_equal(arrays["vectors"], vectors[[230, 3]])
    assert arrays["group_names"][arrays["group_index"]].tolist() == ["f", "m"]
    assert "not comparable" in messages[0]
    assert len(project.read_vectors(group="m")) == 100
    project.export("models", tmp_path / "m.h5", ["u230", "u201"])
    assert "--system defaults to x.none.exported_sum.none" in messages[1]
    np.testing.assert_equal(load_arrays(tmp_path / "m.h5")["examples"], vectors[[230, 201]])
    project.export("models", tmp_path / "m.npz", system="x.none.plda.none")
    assert {"plda_mean_0", "plda_mean_1"} < set(np.load(tmp_path / "m.npz"))
    for call, message in {
        lambda: project.export("models", tmp_path / "m.ark"): "ark cannot hold",
        lambda: project.export("scores", tmp_path / "m.npz"): "kind: expected one of",
        lambda: project.export("vectors", tmp_path / "x.npz"): "one of this command's inputs",
        lambda: project.read_models(system="recommended"): "not a single back end",
        lambda: project.read_vectors("u3", group="f"): "u3 is in the group m",
        lambda: project.read_vectors([]): "at least one id",
        project.read_features: "not an i-vector embedding",
    }.items():
        with pytest.raises(InputError, match=message):
            call()
    assert not list(tmp_path.glob("m.[as]*"))


def test_replaced_ark_and_scp_stay_a_pair(tmp_path):
    write_export(tmp_path / "x.ark", Export.from_vectors(["a", "b"], np.eye(2)))
    backups = write_export(tmp_path / "x.ark", Export.from_vectors(["说话人/1"], np.ones((1, 3))))
    assert [path.name for path in backups] == ["x.kept1.ark", "x.kept1.scp"]
    np.testing.assert_equal(read_vectors(backups[1])[1], np.eye(2))
    assert read_vectors(tmp_path / "x.scp")[0].tolist() == ["说话人/1"]


@pytest.mark.parametrize("name", ["x.npz", "x.h5"])
def test_vectors_of_different_lengths_are_refused(tmp_path, name):
    with pytest.raises(InputError, match="Export each --group"):
        write_export(tmp_path / name, Export.from_vectors(["a", "b"], [np.ones(2), np.ones(3)]))
    assert not os.listdir(tmp_path)


def run_embed(experiment, *arguments):
    arguments = ["embed", experiment.directory / "results/system.h5", *arguments]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("source", ["table.csv", "table", "kaldi", "recordings.jsonl", "."])
def test_embed_takes_tables_kaldi_directories_and_manifests(
    corpus, experiment, system, tmp_path, source
):
    path = get_clip_path(corpus, "voice020-0")
    for name in ("table.csv", "table"):
        (tmp_path / name).write_text(f"utterance,path,start,end\n007,{path},0.5,2\n")
    (tmp_path / "kaldi").mkdir()
    (tmp_path / "kaldi/wav.scp").write_text(f"r {path}\n")
    (tmp_path / "kaldi/segments").write_text("007 r 0.5 2\n")
    (tmp_path / "recordings.jsonl").write_text(
        f'{{"id": "r", "duration": 9, "sources": [{{"type": "file", "channels": [0], '
        f'"source": "{path}"}}]}}'
    )
    (tmp_path / "supervisions.jsonl").write_text(
        '{"id": "007", "recording_id": "r", "start": 0.5, "duration": 1.5}'
    )
    option = ["--audio"] if source == "kaldi" else []
    run_embed(experiment, *option, tmp_path / source, "--out", tmp_path / "table.ark")
    run_embed(experiment, f"{path}#t=0.5,2", "--out", tmp_path / "file.h5")
    ids, vectors = read_vectors(tmp_path / "table.scp")
    assert ids.tolist() == ["007"]
    np.testing.assert_equal(vectors, read_vectors(tmp_path / "file.h5")[1])


def test_embed_checks_a_table(corpus, experiment, tmp_path):
    path = get_clip_path(corpus, "voice020-0")
    table_path = tmp_path / "table.csv"
    table_path.write_text(f"utterance,path\nlost,absent.wav\na b,{path}\n")
    output = ["--out", tmp_path / "x.npz"]
    for arguments, message in (
        ([], "expected files, directories or a table"),
        ([table_path], "line 2: .*absent.wav.*--skip-bad"),
        ([table_path, path], "Embed them separately"),
        ([table_path, "--end", 1], "do not apply"),
        ([table_path, "--skip-bad", "--out", tmp_path / "x.ark"], "contains a space"),
    ):
        with pytest.raises(InputError, match=message):
            run_embed(experiment, *output, *arguments)
    assert "absent.wav" in run_embed(experiment, table_path, "--skip-bad", *output).stderr
    assert read_vectors(tmp_path / "x.npz")[0].tolist() == ["a b"]


def test_embed_uses_the_extractor_of_each_row(corpus, experiment, tmp_path, monkeypatch):
    groups = [SimpleNamespace(name=name) for name in "fm"]
    split_system = SimpleNamespace(
        model=SimpleNamespace(split_by="gender", groups=groups),
        embed_many=lambda sources, embedding, name, *rest: (
            np.full((len(sources), 1), {"f": 1.0, "m": 2.0, None: 3.0}[name]),
            {},
        ),
    )
    monkeypatch.setattr("ivecta.cli.embeddings.load_system", lambda *arguments: split_system)
    path = get_clip_path(corpus, "voice020-0")
    rows = "".join(f"u{n},{path},{gender}\n" for n, gender in enumerate(["m", "F", "", "male"]))
    (tmp_path / "table.csv").write_text(f"utterance,path,gender\n{rows}")
    result = run_embed(experiment, tmp_path / "table.csv", "--out", tmp_path / "x.npz")
    assert "Each gender has its own extractor" in result.stderr
    assert read_vectors(tmp_path / "x.npz")[1].ravel().tolist() == [2, 1, 3, 2]
