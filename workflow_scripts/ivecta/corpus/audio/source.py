"""Reading one channel of a recording, or of some spans of it."""

import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from ivecta.arrays import Array
from ivecta.corpus.audio.decoders import decode_blocks
from ivecta.corpus.audio.headers import read_header
from ivecta.corpus.audio.spans import (
    Span,
    intersect_spans,
    merge_spans,
    parse_spans,
    sum_span_seconds,
)
from ivecta.corpus.audio.streams import EMPTY_MESSAGE, UNKNOWN_LENGTH, AudioHeader
from ivecta.errors import BadAudioError, InputError
from ivecta.frontend.clip import Clip
from ivecta.frontend.samples import Spool, cut_blocks, resample_chunks

MAX_DURATION_HOURS = 4
# Kaldi's tolerance for a span that ends after its recording.
END_TOLERANCE_SECONDS = 0.5
CHANNEL_COMPARISON_SECONDS = 20
MIN_RATE = 1000
MAX_RATE = 768_000
# Reading a header can scan the file, which must not be repeated for each segment of a long one.
MIN_CACHED_FILE_SIZE = 1 << 20
CHANNEL_FIX = "Choose with `channel: a`, `b` or `mix`, under data or as a column of the table."


class UnselectedChannelError(InputError):
    """The channels differ, and the user has not selected the one that holds the speaker."""


@dataclass(frozen=True)
class Source:
    """The location of an utterance's samples. The fields are columns of the utterance table.

    Parameters
    ----------
    path
        The audio file, or a shell command if `command` is True.
    channel
        "a", "b", ... for one channel, or "mix" for their mean. If empty, all must be equal.
    start, end
        The span, in seconds.
    resample
        A rate in Hz to downsample to, or 0 to keep the file's rate.
    command
        Whether `path` is a shell command that writes audio to its standard output.
    spans
        Several (start, end) pairs in seconds, or their text from `format_spans`. The recording is
        then their union within `start` and `end`, joined in order of time.
    """

    path: str
    channel: str = ""
    start: float = 0.0
    end: float = float("inf")
    resample: int = 0
    command: bool = False
    spans: Sequence[Span] = ()

    def __post_init__(self) -> None:
        spans = parse_spans(self.spans) if isinstance(self.spans, str) else merge_spans(self.spans)
        object.__setattr__(self, "spans", tuple(spans))

    @property
    def selected_spans(self) -> list[Span]:
        """The sorted, disjoint spans that are read, in seconds. The last end may be infinite."""
        window = [(self.start, self.end)]
        return intersect_spans(self.spans, window) if self.spans else window

    def select_spans(self, spans: Iterable[Sequence[float]]) -> Self:
        """Return this source restricted to `spans`. Raise InputError if nothing remains."""
        common_spans = intersect_spans(self.selected_spans, merge_spans(spans))
        if not common_spans:
            raise InputError(
                f"{self.path}: none of the turns lies in the selected span. Widen the span."
            )
        return replace(self, spans=common_spans)

    def get_seconds(self, header: AudioHeader) -> float:
        """Return the total duration of the selected spans, in seconds."""
        return sum_span_seconds(self.selected_spans, header.frames / header.rate)

    def read_header(self) -> AudioHeader:
        """Return the recording's header. A length that it does not state is counted by decoding."""
        recording = self._get_recording()
        version = None if self.command else _get_file_version(self.path)
        if version and version[0] >= MIN_CACHED_FILE_SIZE:
            return _read_cached_header(recording, version)
        return _read_complete_header(recording, version)

    def read(self) -> Clip:
        """Return the selected channel and spans. Memory use is bounded for any duration."""
        header = self.read_header()
        seconds = self.get_seconds(header)
        if seconds > 3600 * MAX_DURATION_HOURS:
            raise InputError(
                f"{self.path}: the audio lasts {seconds / 3600:.1f} hours, which is longer than "
                f"{MAX_DURATION_HOURS} hours. Split it into spans."
            )
        rate = min(self.resample or header.rate, header.rate)
        mono_blocks = map(self._select_channel, self.decode_blocks(header))
        return Clip(Spool(resample_chunks(mono_blocks, header.rate, rate)), rate)

    def is_cheap_to_decode(self) -> bool:
        """Return whether decoding the file again costs less than storing its samples."""
        suffixes = (".wav", ".aif", ".aiff", ".flac")
        return not self.command and self.path.casefold().endswith(suffixes)

    def has_equal_channels(self) -> bool:
        """Return whether the channels are equal at the file's start. `read` compares the rest."""
        excerpt = Source(self.path, end=CHANNEL_COMPARISON_SECONDS, command=self.command)
        return all(
            _has_equal_channels(block) for block in excerpt.decode_blocks(self.read_header())
        )

    def decode_blocks(self, header: AudioHeader) -> Iterator[Array]:
        """Return an iterator over the spans' float32 blocks, shape (n_frames, n_channels)."""
        spans = self.selected_spans
        if not spans:
            return iter(())
        start = round(spans[0][0] * header.rate)
        if not self.spans:
            return decode_blocks(self._get_recording(), header, start, self.end * header.rate)
        stop = np.rint(spans[-1][1] * header.rate)
        blocks = decode_blocks(self._get_recording(), header, start, stop)
        return cut_blocks(blocks, spans, header.rate, start)

    def _get_recording(self) -> str | bytes:
        return _run_command(self.path) if self.command else self.path

    def _select_channel(self, block: Array) -> Array:
        channel_count = block.shape[1]
        if self.channel == "mix":
            return block @ np.full(channel_count, 1 / channel_count, np.float32)
        if not self.channel and not _has_equal_channels(block):
            raise UnselectedChannelError(f"{self.path}: its {channel_count} channels differ.")
        channel_index = ord(self.channel or "a") - ord("a")
        if channel_index >= channel_count:
            raise InputError(
                f"{self.path}: there is no channel {self.channel}; the channel count is "
                f"{channel_count}. Choose another."
            )
        # A view would keep the other channels in memory.
        return np.ascontiguousarray(block[:, channel_index])


@dataclass(frozen=True, kw_only=True)
class SpeakerSource(Source):
    """One speaker's turns in a recording of several.

    Parameters
    ----------
    speaker
        A label in the user's turns, or else in the system's diarisation.
    turns_path
        The user's turn file, or empty for diarisation.
    is_resolved
        Whether `spans` holds the turns yet. Until then the source cannot be read.
    """

    speaker: str
    turns_path: str = ""
    is_resolved: bool = False

    @classmethod
    def from_source(cls, source: Source, speaker: str) -> Self:
        """Return the unresolved selection of `speaker` within `source`."""
        return cls(*_get_source_values(source), speaker=speaker)

    @property
    def all_speakers(self) -> Source:
        """The same file, channel and spans, without the selection of a speaker."""
        return Source(*_get_source_values(self))

    def with_turns(self, turns: Iterable[Sequence[float]]) -> Self:
        """Return the resolved source, given the speaker's `turns` in seconds of the file."""
        return replace(self.select_spans(turns), is_resolved=True)

    def read(self) -> Clip:
        """Return the speaker's turns, joined. Raise InputError if they are not known yet."""
        if not self.is_resolved:
            raise InputError(
                f"{self.path}: the turns of the speaker {self.speaker!r} are not known. Give them "
                "with --turns."
            )
        return super().read()


def _get_source_values(source: Source) -> list[Any]:
    return [getattr(source, field.name) for field in fields(Source)]


def convert_samples_to_clip(samples: Array, rate: float) -> Clip:
    """Return a clip of samples that are already in memory.

    Parameters
    ----------
    samples
        Floats with full scale 1, or signed integers with their type's full scale. The shape is
        (n_samples,), or has a second axis of equal channels in either position.
    rate
        Sample rate in Hz.
    """
    samples = np.asarray(samples)
    if samples.dtype.kind not in "fi" or not MIN_RATE <= rate <= MAX_RATE or rate != int(rate):
        raise InputError(
            "Give (samples, rate) as floats or signed integers, and a whole number of hertz from "
            f"{MIN_RATE:,} to {MAX_RATE:,}; got dtype {samples.dtype} and rate {rate}."
        )
    if samples.ndim == 2 and samples.size == 0:
        samples = samples.ravel()
    elif samples.ndim == 2:
        if samples.shape[0] < samples.shape[1]:
            samples = samples.T
        if not _has_equal_channels(samples):
            raise InputError(
                "These samples have several channels that differ. Pass one, or their mean."
            )
        samples = samples[:, 0]
    if samples.ndim != 1 or len(samples) > 3600 * MAX_DURATION_HOURS * rate:
        raise InputError(
            f"Samples must be one channel of up to {MAX_DURATION_HOURS} hours, not of shape "
            f"{samples.shape}."
        )
    scale = 1 / (np.iinfo(samples.dtype).max + 1) if samples.dtype.kind == "i" else 1
    return Clip(np.multiply(samples, scale, dtype=np.float32), int(rate))


def _has_equal_channels(block: Array) -> bool:
    """Return whether the channels differ by no more than dither and a codec's rounding."""
    if block.shape[1] == 1:
        return True
    return bool(np.abs(block - block[:, :1]).max() <= 1e-4 + 1e-3 * np.abs(block).max())


def _get_file_version(path: str) -> tuple[int, ...] | None:
    """Return a cache key that starts with the file's size, or None if the file is inaccessible."""
    try:
        status = os.stat(path)
    except OSError:
        # Opening the file reports the cause.
        return None
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def _read_complete_header(recording: str | bytes, version: object) -> AudioHeader:
    header = read_header(recording)
    if header.frames != UNKNOWN_LENGTH:
        return header
    return header._replace(frames=_count_frames(recording, header, version))


_read_cached_header = lru_cache(maxsize=256)(_read_complete_header)


# Each segment of a recording needs its length. `version` invalidates the entry if the file changes.
@lru_cache(maxsize=1)
def _count_frames(recording: str | bytes, header: AudioHeader, version: object) -> int:
    frame_count = sum(len(block) for block in decode_blocks(recording, header))
    if frame_count == 0:
        raise BadAudioError(EMPTY_MESSAGE)
    return frame_count


# The segments of one recording are read consecutively, so one cached output serves them all.
@lru_cache(maxsize=1)
def _run_command(command: str) -> bytes:
    arguments = ["bash", "-o", "pipefail", "-c", command]
    process = subprocess.run(arguments, stdin=subprocess.DEVNULL, capture_output=True)
    if process.returncode:
        stderr_tail = process.stderr.decode(errors="replace").strip()[-200:]
        raise BadAudioError(f"the command ended with status {process.returncode} ({stderr_tail})")
    return process.stdout
