import numpy as np
import pandas as pd
import pytest

from ivecta import System, storage
from ivecta.corpus.layouts.kaldi import read_kaldi
from ivecta.corpus.quality_columns import read_stated_quality
from ivecta.corpus.tables.utterance_table import read_table
from ivecta.errors import ErrorCollector, InputError
from ivecta.jobs.shard_files import VectorShard
from ivecta.quality import Quality


def read_quality(tmp_path, text):
    (tmp_path / "table.csv").write_text(text)
    errors = ErrorCollector()
    table = read_table(tmp_path / "table.csv", errors).assign(USED=True)
    quality, warnings = read_stated_quality(table, errors)
    return Quality(*quality.T), errors.messages + warnings


def test_columns_give_duration_and_snr_and_nothing_else(tmp_path):
    text = "utterance;Duration (s);SNR dB;start;end\na;2,5;-3;0;9\nb;NA;;1;4\nc;;12;;\n"
    quality, messages = read_quality(tmp_path, text)
    assert not messages
    np.testing.assert_equal(quality.seconds, [2.5, 3, np.nan])
    np.testing.assert_equal(quality.snr_db, [-3, np.nan, 12])
    assert np.isfinite(quality).sum() == 4


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("3", "0"), "line 3: duration is '0'. Give it in seconds above 0"),
        (("3", "0:45"), "line 3: duration is '0:45'"),
        (("short", "long"), "holds no numbers"),
    ],
)
def test_invalid_durations_are_reported(tmp_path, cells, message):
    quality, messages = read_quality(tmp_path, "utterance,duration\na,{}\nb,{}\n".format(*cells))
    assert message in messages[0]
    assert np.isnan(quality.seconds[1])


def test_kaldi_directory_gives_durations(tmp_path):
    (tmp_path / "utt2spk").write_text("a s\nb s\n")
    (tmp_path / "utt2dur").write_text("b 4.25\n")
    table = read_kaldi(tmp_path, False, ErrorCollector()).assign(USED=True)
    quality, _ = read_stated_quality(table, ErrorCollector())
    np.testing.assert_equal(Quality(*quality.T).seconds, [np.nan, 4.25])


def test_imported_vectors_carry_the_columns_into_the_run(imported):
    experiment, vectors = imported
    path = experiment.config["data"]["utterances"]
    table = pd.read_csv(path).assign(duration=np.arange(240) % 4 * 30 + 45, snr=np.arange(240) / 8)
    table.to_csv(path, index=False)
    sets = {row[0]: row[3] for row in experiment.plan().overview.sets}
    assert (sets["train"], sets["eval"]) == ("4.00", "1.00")
    experiment.compute("errors.tsv", "system.h5")
    (shard_path,) = experiment.directory.glob("work/imported-*/vectors/eval*")
    segments = storage.read(shard_path, VectorShard).segments
    expected = table.set_index("utterance").loc[segments.utterance]
    np.testing.assert_equal(Quality(*segments.quality.T).seconds, expected["duration"].to_numpy())
    np.testing.assert_equal(Quality(*segments.quality.T).snr_db, expected["snr"].to_numpy())
    errors = pd.read_csv(experiment.directory / "results/errors.tsv", sep="\t")
    assert len(errors)
    assert set(errors["test_seconds"]) <= {45, 75, 105, 135}

    system = System.load(experiment.directory / "results/system.h5")
    known = {"x": vectors[200], "duration": 45, "snr": 25}
    verdict = system.compare(known, {"x": vectors[201], "duration": np.float32(75), "snr": 26})
    assert verdict.speech_seconds == 75
    assert not verdict.withheld
    assert system.compare(known, {"x": vectors[201], "duration": 2, "snr": 26}).withheld
    with pytest.raises(InputError, match="duration: expected a number above 0, got '75'"):
        system.compare(known, {"x": vectors[201], "duration": "75"})
