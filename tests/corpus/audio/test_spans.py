"""Recordings that are joined from several spans of one file."""

import tracemalloc
from math import inf, nan
from unittest.mock import patch

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from ivecta.corpus.audio import Source, decoders
from ivecta.corpus.audio.excerpts import read_speech_segment
from ivecta.corpus.audio.spans import (
    format_spans,
    intersect_spans,
    locate_spans,
    merge_spans,
    parse_spans,
)
from ivecta.errors import InputError
from ivecta.frontend.samples import cut_blocks, iter_chunks

SPAN_LISTS = st.lists(
    st.tuples(st.integers(0, 90), st.integers(1, 20)).map(lambda pair: (pair[0], sum(pair))),
    max_size=8,
)


def build_mask(spans):
    mask = np.zeros(120, bool)
    for start, end in spans:
        mask[int(start) : int(end)] = True
    return mask


def read_samples(source):
    return np.concatenate(list(iter_chunks(source.read().samples)))


@given(SPAN_LISTS, SPAN_LISTS)
def test_intersection_equals_the_conjunction_of_masks(first, second):
    common = intersect_spans(merge_spans(first), merge_spans(second))
    np.testing.assert_array_equal(build_mask(common), build_mask(first) & build_mask(second))


@given(SPAN_LISTS, st.integers(1, 50), st.integers(0, 30))
def test_cut_frames_do_not_depend_on_the_block_size(spans, block_size, first_frame):
    frames = np.arange(120)
    blocks = [frames[start : start + block_size] for start in range(first_frame, 120, block_size)]
    pieces = cut_blocks(blocks, merge_spans(spans), 1, first_frame)
    expected = frames[build_mask(spans) & (frames >= first_frame)]
    assert [frame for piece in pieces for frame in piece] == expected.tolist()


@given(SPAN_LISTS, SPAN_LISTS)
def test_located_spans_cover_the_frames_of_the_clip(selected_spans, clip_spans):
    clip_frames = np.flatnonzero(build_mask(selected_spans))
    expected = clip_frames[build_mask(clip_spans)[: len(clip_frames)]]
    located = locate_spans(merge_spans(selected_spans), clip_spans)
    np.testing.assert_array_equal(np.flatnonzero(build_mask(located)), expected)


def test_text_form_is_exact():
    spans = [(1e-7, 0.1 + 0.2), (1 / 3, inf)]
    assert parse_spans(format_spans(spans)) == spans


@pytest.mark.parametrize("spans", [[(2, 1)], [(-1, 1)], [(nan, 1)], [(1, 1)], (1, 2), [(1, 2, 3)]])
def test_invalid_spans_are_refused(spans):
    with pytest.raises(InputError, match="spans: expected"):
        Source("x.wav", spans=spans)


@pytest.mark.parametrize(
    ("name", "subtype"),
    [
        ("x.wav", None),
        ("x.wav", "GSM610"),
        ("x.flac", None),
        ("x.mp3", None),
        ("x.ogg", None),
        ("x.ogg", "OPUS"),
    ],
)
def test_spans_equal_the_decoded_file_cut_and_joined(tmp_path, speech, name, subtype):
    path = str(tmp_path / name)
    soundfile.write(path, np.resize(speech, 80_000), 8000, subtype)
    samples = read_samples(Source(path))
    source = Source(path, spans=[(7.5, 9), (3.00007, 4), (3.5, 4.25), (9.5, inf)])
    expected = np.concatenate([samples[24_001:34_000], samples[60_000:72_000], samples[76_000:]])
    with patch.object(decoders, "open_for_soundfile", wraps=decoders.open_for_soundfile) as opener:
        np.testing.assert_array_equal(read_samples(source), expected)
    assert opener.call_count == 1
    assert source.get_seconds(source.read_header()) == pytest.approx(len(expected) / 8000, abs=1e-3)


def test_memory_does_not_grow_with_the_gaps(tmp_path):
    soundfile.write(tmp_path / "x.wav", np.zeros(16_000_000, np.int16), 8000)
    source = Source(str(tmp_path / "x.wav"), spans=[(t, t + 0.1) for t in range(0, 2000, 10)])
    tracemalloc.start()
    clip = source.read()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert clip.seconds == pytest.approx(20)
    assert peak_bytes < 8_000_000


@pytest.mark.parametrize("position", [0, 0.5, 0.99])
def test_speech_for_degraded_copies_comes_only_from_the_spans(tmp_path, speech, position):
    samples = np.full(400 * 8000, nan, np.float32)
    for start in (2, 390):
        samples[start * 8000 : (start + 4) * 8000] = np.resize(speech, 32_000)
    soundfile.write(tmp_path / "x.wav", samples, 8000, "FLOAT")
    source = Source(str(tmp_path / "x.wav"), spans=[(2, 6), (390, 394)])
    segment = read_speech_segment(source, position)
    assert 4 < segment.seconds <= 8
    assert np.isfinite(segment.samples).all()
