import gzip
import json
import os
from math import inf

import numpy as np
import pytest
import soundfile

from ivecta.config.schema import Data
from ivecta.corpus.layouts.lhotse import read_lhotse
from ivecta.corpus.protocol import format_utterance_table
from ivecta.corpus.reading import list_input_files, read_corpus
from ivecta.corpus.tables.utterance_table import read_table
from ivecta.errors import ErrorCollector, InputError
from ivecta.inference.trial_lists import list_sources

RATE = 8000
SAMPLES = np.random.default_rng(0).uniform(-0.5, 0.5, (4 * RATE, 2)).astype(np.float32)


def make_recording(source="call.wav", channels=(0, 1), source_type="file", **fields):
    sources = [{"type": source_type, "channels": list(channels), "source": source}]
    sizes = {"sampling_rate": RATE, "num_samples": 4 * RATE, "duration": 4.0}
    return {"id": "call", "sources": sources, **sizes, **fields}


def make_supervision(name, start, duration, channel=0, **fields):
    span = {"start": start, "duration": duration, "channel": channel}
    return {"id": name, "recording_id": "call", **span, **fields}


def make_cut(name, start, duration, channel, *supervisions, **fields):
    span = {"start": start, "duration": duration, "channel": channel}
    cut_type = "MonoCut" if isinstance(channel, int) else "MultiCut"
    defaults = {"recording": make_recording(), "type": cut_type}
    return {"id": name, **span, "supervisions": supervisions, **defaults, **fields}


def write_manifest(path, *items):
    if ".jsonl" in path.name:
        text = "".join(json.dumps(item) + "\r\n\n" for item in items)
    else:
        text = json.dumps(items, indent=2)
    content = text.encode("utf-8-sig")
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def read_samples(table):
    sources = list_sources(table, table.index)
    return {name: source.read().at(RATE) for name, source in zip(table["utterance"], sources)}


def cut_samples(channel, *spans):
    return np.concatenate([SAMPLES[int(a * RATE) : int(b * RATE), channel] for a, b in spans])


@pytest.fixture(autouse=True)
def write_audio(tmp_path):
    soundfile.write(tmp_path / "call.wav", SAMPLES, RATE, "FLOAT")
    soundfile.write(tmp_path / "right.wav", SAMPLES[:, 1], RATE, "FLOAT")


@pytest.mark.parametrize("suffix", [".jsonl", ".jsonl.gz", ".json", ".json.gz"])
@pytest.mark.parametrize(
    "names", [["supervisions"], ["recordings"], ["recordings", "supervisions"], []]
)
def test_supervisions_select_channels_and_segments(tmp_path, suffix, names):
    write_manifest(tmp_path / f"x_recordings_dev{suffix}", make_recording())
    write_manifest(tmp_path / f"x_cuts_dev{suffix}", make_cut("call-0", 0, 4, 0))
    write_manifest(
        tmp_path / f"x_supervisions_dev{suffix}",
        make_supervision("007", 0.5, 1, speaker=12, gender="Female", custom={"SNR": 3, "x": []}),
        make_supervision("b", 0, 4, [1], speaker="NA", language="en", custom={"path": "other"}),
    )
    sources = [tmp_path / f"x_{name}_dev{suffix}" for name in names] or [tmp_path]
    table = read_lhotse(sources, allow_commands=False)
    expected = {"007": cut_samples(0, (0.5, 1.5)), "b": SAMPLES[:, 1]}
    np.testing.assert_equal(read_samples(table), expected)
    columns = ["speaker", "gender", "language", "snr", "duration", "end"]
    assert table[columns].to_numpy().tolist() == [
        ["12", "f", "", "3", "1", 1.5],
        ["NA", "", "en", "", "4", inf],
    ]


def test_channel_ids_are_positions_in_their_source(tmp_path):
    recording = make_recording(channels=[5, 2])
    recording["sources"] += make_recording("right.wav", [0])["sources"]
    supervisions = [make_supervision(str(channel), 0, 4, channel) for channel in (5, 2, 0)]
    sources = [
        write_manifest(tmp_path / "labels.jsonl", *supervisions),
        write_manifest(tmp_path / "audio.jsonl", recording),
    ]
    expected = {"5": SAMPLES[:, 0], "2": SAMPLES[:, 1], "0": SAMPLES[:, 1]}
    np.testing.assert_equal(read_samples(read_lhotse(sources, False)), expected)


def test_cut_is_the_turns_of_each_speaker(tmp_path):
    turns = [
        make_supervision("t1", -0.5, 1, speaker="a"),
        make_supervision("t2", 0.5, 0.5, speaker="b"),
        make_supervision("t3", 1.5, 2, speaker="a"),
        make_supervision("t4", 0, 1, 1, speaker="c"),
    ]
    path = write_manifest(
        tmp_path / "cuts.jsonl.gz",
        make_cut("whole", 1, 2, 1),
        make_cut("mono", 1, 2, 0, *turns),
        make_cut("t2", 1, 2, 0, *turns),
        make_cut("multi", 1, 2, [0, 1], turns[3]),
    )
    table = read_lhotse([path], False)
    expected = {
        "whole": cut_samples(1, (1, 3)),
        "mono-a": cut_samples(0, (1, 1.5), (2.5, 3)),
        "mono-b": cut_samples(0, (1.5, 2)),
        "t2": cut_samples(0, (1.5, 2)),
        "multi": cut_samples(1, (1, 2)),
    }
    np.testing.assert_equal(read_samples(table), expected)
    assert table["speaker"].tolist() == ["", "a", "b", "b", "c"]
    # The table that a run writes for reuse selects the same samples.
    (tmp_path / "table.csv").write_text(format_utterance_table(table))
    written_table = read_table(tmp_path / "table.csv", ErrorCollector())
    np.testing.assert_equal(read_samples(written_table), expected)


def test_invalid_spans_of_a_table_are_reported(tmp_path):
    (tmp_path / "table.csv").write_text("utterance,spans\na,many\n")
    errors = ErrorCollector()
    read_table(tmp_path / "table.csv", errors)
    assert "line 2: spans is 'many'. Write pairs of seconds" in errors.messages[0]


def test_commands_resampling_and_cuts_without_audio(tmp_path):
    resample = {"name": "Resample", "kwargs": {"target_sampling_rate": 4000}}
    path = write_manifest(
        tmp_path / "items.jsonl",
        make_recording("sph2pipe -f wav -p -c 2 call.wav", [0], "command", transforms=[resample]),
        make_recording("dd if=right.wav", [0], "command", id="shell"),
        make_cut("features", 0, 1, 0, recording=None, custom={"score": -inf}),
    )
    table = read_lhotse([path], allow_commands=True)
    assert table.loc[0, ["channel", "resample", "command"]].tolist() == ["b", 4000, False]
    assert table["command"][1]
    assert table["path"][2] == ""


def test_sets_of_manifests_form_a_corpus(tmp_path):
    recordings = write_manifest(tmp_path / "recordings.jsonl", make_recording())
    supervisions = [make_supervision(f"u{n}", n, 1, speaker=f"s{n // 2}") for n in range(4)]
    supervisions_path = write_manifest(tmp_path / "supervisions.json", *supervisions)
    data = Data(utterances={"eval": [recordings]})
    table, trials, _ = read_corpus(data, 0, "config", ErrorCollector())
    assert table["set"].tolist() == ["eval"] * 4
    assert len(trials.model) > 2
    assert list_input_files(data) == [recordings, supervisions_path]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([], "there are no items"),
        ([make_supervision("a", 0, 1)], "line 1: a: its recording call is in no manifest"),
        ([make_recording(), make_supervision("a", 0, 1, 2)], "line 3: a: expected one channel"),
        ([make_recording(), make_supervision("a", -1, 2)], "expected 0 <= start < end"),
        ([make_recording(), make_recording("other.wav")], "Make the ids unique"),
        ([make_recording(channels=range(9)), make_supervision("a", 0, 1, 8)], "first 8 channels"),
        ([make_supervision("a", 0, 0)], r"line 1: expected a lhotse .* `\$.duration`"),
        ([{"audio_filepath": "a.wav"}], "missing required field `id`"),
        ([make_cut("a", 0, 1, 0, type="MixedCut")], "only MonoCut and MultiCut"),
        ([make_recording(transforms=[{"name": "Speed"}])], "the transform Speed cannot"),
        ([make_recording("s3://a/b.wav", source_type="url")], "has the type 'url'"),
        ([make_recording("touch ran", source_type="command")], "data.allow_commands"),
    ],
)
def test_unsupported_items_are_refused_with_their_location(tmp_path, items, message):
    with pytest.raises(InputError, match=message):
        read_lhotse([write_manifest(tmp_path / "x.jsonl", *items)], allow_commands=False)


def test_unreadable_manifests_are_refused(tmp_path, monkeypatch):
    path = write_manifest(tmp_path / "x.jsonl.gz", make_recording())
    monkeypatch.setattr("ivecta.corpus.layouts.lhotse_files.MAX_LINE_BYTES", 1000)
    for content, message in (
        (path.read_bytes()[:-9], "copy the file again"),
        (b'[{"id": "a"}', "copy the file again"),
        (b'[{"id": "a"}]', "item 1: expected a lhotse"),
        ("{}".encode("utf-16"), "not UTF-8"),
        (b"{" + b" " * 1000, "exceeds the limit"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_lhotse([path], False)
    with pytest.raises(InputError, match="No such file"):
        read_lhotse([tmp_path / "absent.json"], False)
    os.mkfifo(tmp_path / "pipe.json")
    with pytest.raises(InputError, match="a pipe"):
        read_lhotse([tmp_path / "pipe.json"], False)
