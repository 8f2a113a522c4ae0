"""Calibration on trials of one case's design: wideband known and telephone questioned speech."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import butter, sosfilt
from typer.testing import CliRunner

from helpers import PLDA, SMALL, Experiment, get_clip_path, read_table
from ivecta import System
from ivecta.cli import app
from ivecta.corpus.degraded_copies import plan_calibration_copies
from ivecta.errors import InputError
from ivecta.inference.trial_lists import read_trial_list

SPEAKERS = [f"voice{index:03}" for index in range(20, 32)]


@pytest.fixture(scope="module")
def system(corpus, tmp_path_factory):
    features = {"n_mfcc": 16, "deltas": 1, "normalise": ["level"]}
    experiment = Experiment(
        tmp_path_factory.mktemp("design"),
        corpus,
        embeddings={"ivector": SMALL | {"features": features}},
        recommended=PLDA | {"norm": "s"},
    ).compute("system.h5")
    return System.load(experiment.directory / "results/system.h5")


@pytest.fixture(scope="module")
def case(corpus, tmp_path_factory):
    """A directory with a wideband and a telephone copy of each recording, and trials."""
    directory = tmp_path_factory.mktemp("case")
    table = read_table(corpus).query("speaker in @SPEAKERS")
    copies = table.assign(utterance=table["utterance"] + "-tel")
    copies["path"] = [str(directory / f"{name}.wav") for name in copies["utterance"]]
    table["path"] = [str(directory / f"{name}.wav") for name in table["utterance"]]
    for name, wideband_path, copy_path in zip(table["utterance"], table["path"], copies["path"]):
        samples, rate = soundfile.read(get_clip_path(corpus, name))
        # The corpus is at 8 kHz. Repeating each sample fills the band above 4 kHz.
        soundfile.write(wideband_path, np.repeat(samples, 2), 2 * rate)
        filtered = sosfilt(butter(4, [300, 3400], "band", fs=rate, output="sos"), samples)
        soundfile.write(copy_path, filtered, rate, "ULAW")
    pd.concat([table, copies]).to_csv(directory / "utterances.csv", index=False)
    lines = [
        f"{known}-{known_index} {questioned}-{questioned_index}-tel "
        f"{'target' if known == questioned else 'nontarget'}\n"
        for known, questioned in product(SPEAKERS, repeat=2)
        for known_index, questioned_index in product((0, 1), (2, 3))
    ]
    (directory / "trials.txt").write_text("".join(lines))
    return directory


@pytest.fixture(scope="module", params=[False, True], ids=["listed", "degraded_copies"])
def cross_channel_system(request, system, case):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("ivecta.corpus.degraded_copies.NAMED_RECORDINGS", 12)
        monkeypatch.setattr("ivecta.corpus.degraded_copies.MAX_DRAWS", 3)
        return system.calibrate(
            case / "trials.txt",
            case / "utterances.csv",
            case / f"system_{request.param}.h5",
            degraded_copies=request.param,
        )


def test_simulated_nontargets_have_the_design_of_the_targets(case):
    trial_list = read_trial_list(case / "trials.txt", case / "utterances.csv", {}, True)
    model_rows, test_rows = trial_list.get_table_rows(np.arange(len(trial_list)))
    labels = trial_list.build_labels()
    _, _, trials = plan_calibration_copies(trial_list.table, model_rows, test_rows, labels, 0)
    is_telephone = np.array(["-tel" in copy_id for copy_id in trials.copy_ids])
    assert (trials.speaker[trials.model] != trials.speaker[trials.test]).any()
    assert (is_telephone[trials.model] != is_telephone[trials.test]).all()


def test_same_channel_pairs_are_withheld(case, cross_channel_system):
    for speaker in SPEAKERS:
        verdict = cross_channel_system.compare(*(case / f"{speaker}-{n}.wav" for n in (0, 1)))
        assert verdict.log10_lr is None
        assert "this pair of conditions" in verdict.withheld


def test_cross_channel_targets_get_positive_ratios(case, cross_channel_system):
    log10_lrs = [
        cross_channel_system.compare(case / f"{name}-3.wav", case / f"{name}-0-tel.wav").log10_lr
        for name in SPEAKERS
    ]
    answered = [value for value in log10_lrs if value is not None]
    assert len(answered) >= 10
    assert np.median(answered) > 0


def test_three_sessions_of_one_speaker_are_enrolled(tmp_path, case, cross_channel_system):
    for speaker in SPEAKERS:
        paths = [case / f"{speaker}-{index}.wav" for index in range(3)]
        assert cross_channel_system.enrol(tmp_path / "gallery.h5", speaker, *paths).recordings == 3


def test_only_the_option_adds_simulated_conditions(request, cross_channel_system):
    has_copies = request.node.callspec.params["cross_channel_system"]
    assert bool(cross_channel_system.model.calibration_summary.conditions) == has_copies


def test_codec_and_duration_apply_to_the_questioned_side(tmp_path, corpus, system):
    reference = tmp_path / "reference.csv"
    read_table(corpus).query("set == 'train'")[:52].to_csv(reference, index=False)
    arguments = [system.name, corpus / "trials.txt", "--audio", corpus / "utterances.csv"]
    arguments += ["--out", tmp_path / "new.h5", "--reference", reference]
    arguments += ["--questioned-codec", "gsm", "--questioned-seconds", 2, "--no-population-margin"]
    result = CliRunner().invoke(app, ["calibrate", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    model = System.load(tmp_path / "new.h5").model
    assert (
        "as recorded; questioned speech through gsm, cut to 2 s" in model.calibration_summary.source
    )
    # The questioned side has at most 2 s, and the cohort has both sides' conditions.
    assert model.calibrator.limits.min_seconds < 2
    assert model.calibrator.regressions[0].margin == 0
    assert len(model.groups[0].subsystems[0].cohort.vectors) == 2 * 52


def test_codec_alone_keeps_the_duration_and_changes_the_scores(tmp_path, corpus, system):
    arguments = (corpus / "trials.txt", corpus / "utterances.csv", tmp_path / "new.h5")
    model = system.calibrate(*arguments, known_codec="a-law", questioned_codec="gsm").model
    expected_seconds = system.model.calibration_summary.median_seconds
    assert model.calibration_summary.median_seconds == pytest.approx(expected_seconds, rel=0.1)
    unchanged = system.calibrate(*arguments).model
    assert (
        model.calibrator.regressions[0].calibration.offset
        != unchanged.calibrator.regressions[0].calibration.offset
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"known_codec": "amr"}, "--known-codec: expected one of mu-law, .* got 'amr'"),
        ({"questioned_seconds": 0}, "--questioned-seconds: expected 1 to 600"),
        ({"known_seconds": float("nan")}, "--known-seconds: expected 1 to 600"),
        ({"known_seconds": 5, "degraded_copies": True}, "Leave one of them out"),
    ],
)
def test_bad_conditions_are_refused(tmp_path, corpus, system, options, message):
    with pytest.raises(InputError, match=message):
        system.calibrate(corpus / "trials.txt", corpus / "audio", tmp_path / "new.h5", **options)


def test_conditions_that_leave_no_speech_are_refused(tmp_path, corpus, system, monkeypatch):
    monkeypatch.setattr("ivecta.inference.degraded_embeddings.read_source_clips", lambda *_: [])
    with pytest.raises(InputError, match="No trial holds speech"):
        system.calibrate(
            corpus / "trials.txt", corpus / "audio", tmp_path / "a.h5", known_seconds=2
        )
