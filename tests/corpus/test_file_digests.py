import os
import shutil

import numpy as np
import pytest
import soundfile
from xxhash import xxh3_128_intdigest

from helpers import Experiment, read_table, read_trials, write_corpus
from ivecta.corpus import caches, file_digests
from ivecta.corpus.audio.clips import read_clips
from ivecta.corpus.audio.source import Source
from ivecta.corpus.file_digests import digest_commands, digest_files, stat_files
from ivecta.corpus.vectors.formats import write_vectors
from ivecta.corpus.vectors.sources import VectorSource
from ivecta.errors import InputError


@pytest.fixture(autouse=True)
def isolated_caches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(caches, "_pending_updates", {})


@pytest.fixture
def read_paths(monkeypatch):
    """The paths whose content is read, for a digest or for a header."""
    paths = []
    read_digest = file_digests._read_digest
    read_header = Source.read_header

    def record_digest(path):
        paths.append(path)
        return read_digest(path)

    def record_header(source):
        paths.append(source.path)
        return read_header(source)

    monkeypatch.setattr(file_digests, "_read_digest", record_digest)
    monkeypatch.setattr(Source, "read_header", record_header)
    return paths


def compute_digests(*paths):
    paths = list(map(str, paths))
    return digest_files(paths, stat_files(paths), "test").tolist()


def swap_names(first, second):
    temporary = first.with_name("temporary")
    first.rename(temporary)
    second.rename(first)
    temporary.rename(second)


def get_audio_manifests(experiment):
    plan = experiment.plan().plan
    jobs = [job for job in plan.jobs.values() if job.rule == "prepare_audio"]
    paths = {path for job in jobs for path in job.inputs["manifest"]}
    return {
        key: manifest.build_content()
        for key, manifest in plan.manifests.items()
        if str(manifest.path) in paths
    }


def get_keys(experiment):
    plan = experiment.plan().plan
    # The report and the error tables show the recordings' paths, which are in these manifests.
    results = [
        result.key
        for result in plan.results.values()
        if not any(name.endswith(("report.html", "errors.tsv")) for name in result.files)
    ]
    return [key for key in plan.manifests if not key.startswith(("details", "keys"))], results


def test_digest_is_xxh3_128_of_the_content(tmp_path):
    content = np.random.default_rng(0).bytes(700_000)
    (tmp_path / "a").write_bytes(content)
    assert compute_digests(tmp_path / "a") == [list(divmod(xxh3_128_intdigest(content), 2**64))]


def test_only_regular_files_have_a_digest(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").symlink_to("loop")
    paths = ["fifo", ".", "missing", "loop", "nul\0"]
    assert compute_digests(*paths) == [[0, 0]] * 5
    messages = [message.partition(" (")[0] for message in stat_files(paths).error_messages]
    assert messages[2:] == [
        "there is no such file",
        "the file cannot be read",
        "the path is invalid",
    ]


def test_file_that_disappears_after_stat_is_not_cached(tmp_path):
    (tmp_path / "a").write_text("a")
    statuses = stat_files(["a"])
    (tmp_path / "a").rename("b")
    assert not digest_files(["a"], statuses, "test").any()
    (tmp_path / "b").rename("a")
    assert digest_files(["a"], statuses, "test").all()


def test_swapped_files_of_equal_size_and_mtime_swap_digests(tmp_path):
    paths = [tmp_path / "a", tmp_path / "b"]
    for path in paths:
        path.write_text(path.name)
        os.utime(path, ns=(0, 0))
    before = compute_digests(*paths)
    swap_names(*paths)
    assert compute_digests(*paths) == before[::-1] != before


def test_entries_of_another_config_stay_cached(tmp_path, read_paths):
    for name in "ab":
        (tmp_path / name).write_text(name)
    for name in "abab":
        compute_digests(name)
        caches.save_caches()
    assert read_paths == ["a", "b"]


def test_progress_is_reported_only_while_files_are_read(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(file_digests, "PROGRESS_INTERVAL_SECONDS", 0)
    paths = [tmp_path / str(index) for index in range(20)]
    for path in paths:
        path.touch()
    compute_digests(*paths)
    first_line, last_line = capsys.readouterr().err.splitlines()
    assert "16 of 20" in first_line
    assert "20 of 20" in last_line
    compute_digests(*paths)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    "template",
    [
        "cat {}/a.wav",
        "cd {} && cat a.wav",
        "cat '{}/a b.wav'|sox - -t wav -",
        'cat "{}/a b.wav"',
        r"cat {}/a\ b.wav",
        "sox - -t wav - <{}/a.wav",
        "dd if={}/a.wav",
        "wav-copy {}/a.wav:12 -",
        "sh -c 'cat {}/a.wav'",
    ],
)
def test_command_digest_depends_on_content_and_not_on_directory(tmp_path, template):
    for directory, content in (("first", "x"), ("copy", "x"), ("other", "y")):
        (tmp_path / directory).mkdir()
        for name in ("a.wav", "a b.wav"):
            (tmp_path / directory / name).write_text(content)
    commands = [template.format(name) for name in ("first", "copy", "other")]
    first, copy, other, edited = digest_commands([*commands, commands[0] + " -v"], "test").tolist()
    assert first == copy
    assert first not in (other, edited)


def test_command_that_names_no_audio_depends_on_its_directory():
    first, second = digest_commands([f"cd {name} && fetch 1" for name in "ab"], "test").tolist()
    assert first != second


def test_idle_plan_reads_no_audio(tmp_path, corpus, read_paths):
    experiment = Experiment(tmp_path / "project", corpus)
    experiment.plan()
    assert read_paths
    read_paths.clear()
    experiment.plan()
    assert not read_paths


def test_copied_corpus_has_the_same_keys_and_new_paths(tmp_path, corpus, read_paths):
    expected = get_keys(Experiment(tmp_path / "project", corpus, simulate_conditions=True))
    copy = shutil.copytree(corpus, tmp_path / "copy", copy_function=shutil.copy)
    experiment = Experiment(tmp_path / "project", copy, simulate_conditions=True)
    read_paths.clear()
    assert get_keys(experiment) == expected
    assert sorted(read_paths) == sorted(read_table(copy)["path"])
    for manifest in get_audio_manifests(experiment).values():
        assert all(path.startswith(str(copy)) for path in manifest.path)


def test_swapped_clips_swap_scores(tmp_path, corpus):
    table = read_table(corpus)
    paths = [tmp_path / "a.wav", tmp_path / "b.wav"]
    names = ["voice020-3", "voice021-3"]
    for name, path in zip(names, paths):
        samples, rate = soundfile.read(corpus / "audio" / f"{name}.wav")
        soundfile.write(path, samples[:rate], rate)
        os.utime(path, ns=(0, 0))
        table.loc[table["utterance"] == name, "path"] = str(path)
    trials = read_trials(corpus)[:2].assign(
        enrol="voice020-0", test=names, label=["target", "nontarget"]
    )
    experiment = Experiment(tmp_path / "project", write_corpus(tmp_path / "c", table, trials))
    before = experiment.compute("scores/recommended.txt").read_scores().to_numpy()
    swap_names(*paths)
    after = experiment.compute("scores/recommended.txt").read_scores().to_numpy()
    np.testing.assert_allclose(after, before[::-1], rtol=1e-4)


@pytest.mark.parametrize("change", [os.remove, lambda path: os.truncate(path, 1000)])
def test_file_that_changes_after_planning_stops_the_job(tmp_path, corpus, change):
    experiment = Experiment(tmp_path / "project", shutil.copytree(corpus, tmp_path / "copy"))
    manifest = next(iter(get_audio_manifests(experiment).values()))
    change(manifest.path[0])
    with pytest.raises(InputError, match="after the run began"):
        list(read_clips(manifest))


def test_vector_digest_depends_on_content_and_not_on_directory(tmp_path, read_paths):
    (tmp_path / "first").mkdir()
    paths = [tmp_path / "first" / "a.npy", tmp_path / "first" / "b.npy"]
    for index, path in enumerate(paths):
        np.save(path, np.full(4, index + 1.0))
        os.utime(path, ns=(0, 0))
    identity = VectorSource.from_locations(["first"], [])[0].identity
    assert VectorSource.from_locations(["first"], [])[0].identity == identity
    assert len(read_paths) == 2
    shutil.copytree("first", "copy", copy_function=shutil.copy)
    assert VectorSource.from_locations(["copy"], [])[0].identity == identity
    swap_names(*paths)
    assert VectorSource.from_locations(["first"], [])[0].identity != identity


def test_scp_digest_ignores_the_directory_of_its_archive(tmp_path):
    def compute_identity(name, vectors, utterance_id="a"):
        directory = tmp_path / name
        directory.mkdir()
        write_vectors(directory / "x.ark", ["a"], vectors)
        (directory / "x.scp").write_text(f"{utterance_id} {directory}/x.ark:2\n")
        return VectorSource.from_locations([directory / "x.scp"], [])[0].identity

    identity = compute_identity("first", np.ones((1, 4)))
    assert compute_identity("moved", np.ones((1, 4))) == identity
    assert compute_identity("edited", np.full((1, 4), 2.0)) != identity
    assert compute_identity("renamed", np.ones((1, 4)), "b") != identity
