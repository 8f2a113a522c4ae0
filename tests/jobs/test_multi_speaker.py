"""`data.multi_speaker: tests`, on calls that join the utterances of two synthetic speakers."""

from functools import partialmethod
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import soundfile

from helpers import (
    PLDA,
    SMALL,
    Experiment,
    assert_same_scores,
    get_clip_path,
    read_table,
    write_corpus,
    write_small_network,
)
from ivecta import System
from ivecta.arrays import Ragged
from ivecta.corpus.audio import Source
from ivecta.corpus.trial_labels import TrialLabels
from ivecta.diarisation import Diariser
from ivecta.jobs.voice_trials import VoiceTrials
from ivecta.metrics import TrialSpeakers, fit_bounded_calibration
from ivecta.planning.manifests import TrialOrder

SPEAKERS = [f"voice{number:03}" for number in range(20, 32)]
# Each test's utterances. The last two tests have one speaker.
PARTS_BY_TEST = {
    f"call{index}": [f"{speaker}-1", f"{SPEAKERS[index - 1]}-2"]
    for index, speaker in enumerate(SPEAKERS)
} | {f"single{index}": [f"{SPEAKERS[index]}-3"] for index in range(2)}
MULTI_SPEAKER = {"multi_speaker": "tests"}


def build_trials(parts_by_test):
    rows = [
        (f"{speaker}-0", test, "target" if speaker in " ".join(parts) else "nontarget")
        for speaker in SPEAKERS
        for test, parts in parts_by_test.items()
    ]
    return pd.DataFrame(rows, columns=["enrol", "test", "label"])


@pytest.fixture(scope="module")
def calls(corpus, tmp_path_factory):
    """A corpus whose tests are the calls, with no speaker in the table."""
    directory = tmp_path_factory.mktemp("calls")
    for test, parts in PARTS_BY_TEST.items():
        samples, rates = zip(
            *(soundfile.read(get_clip_path(corpus, part), dtype="int16") for part in parts)
        )
        soundfile.write(directory / f"{test}.wav", np.concatenate(samples), rates[0])
    tests = pd.DataFrame({"utterance": list(PARTS_BY_TEST), "set": "eval"})
    tests["path"] = [str(directory / f"{test}.wav") for test in PARTS_BY_TEST]
    table = read_table(corpus)
    table = table[(table["set"] == "train") | table["utterance"].str.endswith("-0")]
    return write_corpus(directory, pd.concat([table, tests]), build_trials(PARTS_BY_TEST))


@pytest.fixture(scope="module")
def systems(tmp_path_factory):
    """A fusion of two embeddings, one of them with a norm."""
    network = write_small_network(tmp_path_factory.mktemp("network") / "b.onnx")
    rows = [PLDA | {"embedding": "a", "norm": "s"}, {"embedding": "b", "scorer": "cosine"}]
    embeddings = {"a": SMALL, "b": {"network": network, "augment": "none"}}
    return {"embeddings": embeddings, "tables": {"main": rows}, "recommended": rows}


@pytest.fixture
def true_voices(corpus, calls):
    """Replace the diariser's result by the utterances that each call is made of."""
    parts_by_checksum = {
        Source(str(calls / f"{test}.wav")).read().checksum: parts
        for test, parts in PARTS_BY_TEST.items()
        if len(parts) > 1
    }

    def split_voices(_, call, speaker_count=None):
        sources = [
            Source(str(get_clip_path(corpus, part)))
            for part in parts_by_checksum.get(call.checksum, [])
        ]
        return [SimpleNamespace(extract_clip=lambda _, item=item: item.read()) for item in sources]

    with patch.object(Diariser, "split_voices", split_voices):
        yield


def test_score_is_the_best_fused_score_and_ratio_is_the_mean(
    tmp_path, corpus, calls, systems, true_voices
):
    # Calibration uses other trials, so that the exported system gives the workflow's ratios.
    dev_trials = build_trials(PARTS_BY_TEST)
    dev_trials.to_csv(tmp_path / "dev.txt", sep=" ", header=False, index=False)
    data = MULTI_SPEAKER | {"dev_trials": tmp_path / "dev.txt", "allow_speaker_overlap": True}
    experiment = Experiment(tmp_path, calls, data=data, shards=2, **systems)
    experiment.compute(
        "scores/recommended.txt", "metrics.tsv", "system.h5", "ratios/recommended.txt"
    )
    scores = experiment.read_scores()
    lines = (tmp_path / "results/ratios/recommended.txt").read_text().splitlines()[1:]
    log10_lrs = {(cells[0], cells[1]): float(cells[2]) for cells in map(str.split, lines)}

    system = System.load(tmp_path / "results/system.h5")
    with patch.object(Diariser, "split_voices", return_value=[]):
        for test in ("call0", "call1", "call5", "single1"):
            verdicts = [
                system.compare(get_clip_path(corpus, "voice020-0"), get_clip_path(corpus, part))
                for part in PARTS_BY_TEST[test]
            ]
            best_score = max(verdict.score for verdict in verdicts)
            assert scores["voice020-0", test] == pytest.approx(best_score, abs=0.01)
            mean_ratio = np.mean([10 ** (verdict.log10_lr or 0) for verdict in verdicts])
            actual = log10_lrs["voice020-0", test]
            assert actual == pytest.approx(np.log10(mean_ratio), abs=0.01)
    assert max(log10_lrs.values()) > 0.3
    assert experiment.read_metrics()["cllr"].notna().all()


def test_scores_depend_on_no_shard_trial_or_other_row(tmp_path, calls, systems, monkeypatch):
    # The calls are too short for the diariser to count their voices.
    monkeypatch.setattr(
        Diariser, "split_voices", partialmethod(Diariser.split_voices, speaker_count=2)
    )
    name = "a.length_norm.plda.s"
    target = f"scores/{name}.txt"
    experiment = Experiment(tmp_path, calls, **systems).compute(target)
    whole_scores = experiment.read_scores(name)
    assert not experiment.job_counts["diarise_tests"]

    scores = experiment.edit(data=MULTI_SPEAKER).compute(target).read_scores(name)
    assert set(experiment.job_counts) <= {
        "diarise_tests",
        "fit_transform",
        "fit_scorer",
        "score_trials",
        "score_cohort",
        "write_scores",
    }
    assert (scores != whole_scores).any()
    assert not experiment.compute(target).job_counts

    trials = build_trials(PARTS_BY_TEST).sample(40, random_state=0)
    trials.to_csv(tmp_path / "few.txt", sep=" ", header=False, index=False)
    rows = systems["recommended"][:1]
    experiment.edit(
        data={"trials": tmp_path / "few.txt"}, shards=3, tables={"main": rows}, recommended=rows
    )
    assert_same_scores(
        experiment.compute(target).read_scores(name), scores[list(zip(trials.enrol, trials.test))]
    )


def test_split_by_best_on_dev_and_skipped_audio_work_together(
    tmp_path, corpus, calls, systems, true_voices
):
    table = read_table(calls).set_index("utterance", drop=False)
    genders = read_table(corpus).set_index("utterance")["gender"]
    for test, parts in PARTS_BY_TEST.items():
        table.loc[test, "gender"] = genders[parts[0]]
    (tmp_path / "damaged.wav").write_text("not audio")
    soundfile.write(tmp_path / "silent.wav", np.zeros(16000), 8000)
    bad_paths = {"call2": "damaged.wav", "call3": "silent.wav", "call4": "missing.wav"}
    for test, name in bad_paths.items():
        table.loc[test, "path"] = str(tmp_path / name)
    trials = build_trials(PARTS_BY_TEST)
    trials = trials[trials.enrol.map(table.gender) == trials.test.map(table.gender)]
    directory = write_corpus(tmp_path / "corpus", table, trials)
    data = MULTI_SPEAKER | {
        "on_bad_audio": "skip",
        "dev_trials": directory / "trials.txt",
        "allow_speaker_overlap": True,
    }
    config = systems | {"recommended": "best_on_dev", "split_by": "gender"}
    experiment = Experiment(tmp_path, directory, data=data, **config)
    experiment.compute("all")

    scores = experiment.read_scores()
    usable_trials = trials[~trials.test.isin(bad_paths)]
    assert list(scores.index) == list(zip(usable_trials.enrol, usable_trials.test))
    system = System.load(tmp_path / "results/system.h5")
    for _, trial in usable_trials.groupby(usable_trials.test.map(table.gender)).head(2).iterrows():
        voice_scores = [
            system.compare(
                get_clip_path(corpus, trial.enrol),
                get_clip_path(corpus, part),
                group=table.gender[trial.test],
            ).score
            for part in PARTS_BY_TEST[trial.test]
        ]
        assert scores[trial.enrol, trial.test] == pytest.approx(max(voice_scores), abs=0.01)


def test_calls_do_not_merge_their_speakers(tmp_path, calls):
    plan = Experiment(tmp_path, calls, data=MULTI_SPEAKER, simulate_conditions=True).plan().plan
    [labels] = [item.build_content() for key, item in plan.manifests.items() if "labels" in key]
    assert labels.speakers.count == len(SPEAKERS)
    assert ((labels.speakers.model == labels.speakers.test) == labels.targets).all()
    # No degraded copy is cut from a call.
    assert not any(key.startswith("trial_copies") for key in plan.manifests)


def test_imported_vectors_are_refused(imported):
    experiment, _ = imported
    message = experiment.edit(data=MULTI_SPEAKER).get_error_message()
    assert "embeddings.x is imported vectors" in message


@pytest.mark.parametrize(("voice_count", "separation"), [(2, 3), (4, 3), (2, 1.5), (4, 1.5)])
def test_mean_ratio_is_not_overstated_by_the_choice_of_a_voice(voice_count, separation):
    trial_count = 20_000
    indices = np.arange(trial_count)
    targets = indices % 2 == 0
    scores = np.random.default_rng(0).normal(size=(trial_count, voice_count))
    scores[targets, 0] += separation
    true_llrs = np.log(np.exp(separation * scores - separation**2 / 2).mean(axis=1))

    ids = np.arange(scores.size).astype(str).astype(object)
    order = TrialOrder([], indices, indices, indices, Ragged.singles(ids), indices, None)
    voice_ids = Ragged.from_counts(ids, [voice_count] * trial_count)
    with patch("ivecta.jobs.voice_trials.list_voice_ids", return_value=voice_ids):
        voices = VoiceTrials(order, [])
    speakers = TrialSpeakers.from_indices(indices, np.where(targets, indices, indices - 1))
    labels = TrialLabels(targets.astype(int), speakers, [])
    labels = voices.label_voices(labels, scores.ravel(), indices)
    calibrate = fit_bounded_calibration(scores.ravel(), labels.targets, labels.speakers, 0.5)
    llrs = voices.average_llr_values(calibrate(scores.ravel()), indices)

    is_unbounded = np.abs(true_llrs) < 4
    slope, offset = np.polyfit(true_llrs[is_unbounded], llrs[is_unbounded], 1)
    assert slope == pytest.approx(1, abs=0.04)
    assert offset == pytest.approx(0, abs=0.06)
