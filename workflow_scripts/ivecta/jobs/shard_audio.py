"""A shard's recordings, decoded by the job itself or once for all embeddings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ivecta import storage
from ivecta.arrays import Array, Ragged, iter_blocks
from ivecta.corpus.audio.clips import DecodedUtterance, group_rows_by_source, read_clips
from ivecta.corpus.manifests import RecordingManifest
from ivecta.corpus.sounds import SoundLibrary
from ivecta.errors import build_bad_audio_error
from ivecta.frontend.clip import Clip
from ivecta.frontend.samples import SAMPLES_PER_CHUNK, Spool, iter_chunks
from ivecta.frontend.signal_analysis import EMPTY_ANALYSIS, SignalAnalysis
from ivecta.jobs.shard_files import Segments, ShardIndex
from ivecta.planning.records.embeddings import AudioJob
from ivecta.quality import Quality

SECONDS_PER_BATCH = 600


@dataclass(frozen=True)
class DecodedAudio:
    """The index of `prepare_audio`'s file, with an entry for each row of the manifest.

    Attributes
    ----------
    lengths
        The number of stored samples: 0 for a recording that is quicker to decode again.
    rates
        Sample rates in hertz.
    errors
        Why a recording is bad, or empty.
    tonal, quality
        Each recording's signal analysis.
    """

    lengths: Array
    rates: Array
    errors: Array
    tonal: Ragged
    quality: Array


class Recording(NamedTuple):
    """A recording that was decoded without an error."""

    utterance: str
    path: str
    clip: Clip


class SegmentRow(NamedTuple):
    """One row of `Segments`."""

    utterance: str
    speed: float
    is_variation: bool
    quality: Quality
    checksum: int

    @classmethod
    def from_recording(
        cls, recording: Recording, speed: float, is_variation: bool, seconds: float | None
    ) -> Self:
        """Return a row. `seconds` is the duration of a segment that is not the whole recording."""
        quality = recording.clip.analysis.quality
        if seconds is not None:
            quality = quality._replace(seconds=seconds)
        return cls(recording.utterance, speed, is_variation, quality, recording.clip.checksum)


class ShardReader:
    """Reads a job's recordings, and collects those that are skipped.

    Attributes
    ----------
    corrupt
        Applies the job's noises and impulse responses, or is None if it has none.
    """

    def __init__(self, job: AudioJob) -> None:
        self._job = job
        self._manifest = storage.read(job.manifest, RecordingManifest)
        self._skipped: list[list[str]] = []
        self.corrupt = (
            storage.read(job.sounds, SoundLibrary).corrupt_samples if job.sounds else None
        )

    def iter_recordings(self) -> Iterator[Recording]:
        """Yield the recordings that can be decoded, and skip the others."""
        if self._job.audio is None:
            rows = read_clips(self._manifest)
        else:
            rows = _read_decoded_audio(self._manifest, self._job.audio)
        for row in rows:
            if row.clip is None:
                self.skip(row.utterance, row.path, row.error_message)
            else:
                yield Recording(row.utterance, row.path, row.clip)

    def skip(self, utterance: str, path: str, reason: str) -> None:
        """Record a bad recording. A bad degraded copy is omitted without a record."""
        if self._manifest.condition is None:
            self._skipped.append([utterance, path, reason])

    def build_index(self, rows: list[SegmentRow]) -> ShardIndex:
        """Return the output's index. Raise `InputError` for bad recordings, unless skipping."""
        if self._skipped and not self._job.skip_bad_audio:
            raise build_bad_audio_error(self._skipped)
        segments = Segments(
            utterance=np.array([row.utterance for row in rows], object),
            speed=np.array([row.speed for row in rows], float),
            variation=np.array([row.is_variation for row in rows], bool),
            quality=np.reshape([row.quality for row in rows], (-1, len(Quality._fields))),
            checksum=np.array([row.checksum for row in rows], np.uint64),
        )
        return ShardIndex(segments, self._skipped)


def batch_by_duration(recordings: Iterable[Recording]) -> Iterator[list[Recording]]:
    """Yield `recordings` in lists of about SECONDS_PER_BATCH."""
    batch = []
    seconds = 0.0
    for recording in recordings:
        batch.append(recording)
        seconds += recording.clip.seconds
        if seconds > SECONDS_PER_BATCH:
            yield batch
            batch = []
            seconds = 0.0
    yield batch


def write_decoded_audio(manifest: RecordingManifest, output: Path) -> None:
    """Write each recording's signal analysis, and its samples unless it is quick to decode."""
    is_quick = [
        source.is_cheap_to_decode() and manifest.condition is None
        for source, rows in group_rows_by_source(manifest)
        for _ in rows
    ]
    lengths = []
    rates = []
    errors = []
    analyses = []
    with storage.open_writer(output) as writer:
        for row, omit_samples in zip(read_clips(manifest), is_quick):
            samples = np.zeros(0) if row.clip is None or omit_samples else row.clip.samples
            for piece in iter_chunks(samples):
                writer.append("samples", piece)
            lengths.append(len(samples))
            rates.append(row.clip.rate if row.clip else 0)
            errors.append(row.error_message)
            analyses.append(row.clip.analysis if row.clip else EMPTY_ANALYSIS)
        index = DecodedAudio(
            lengths=np.array(lengths),
            rates=np.array(rates),
            errors=np.array(errors, object),
            tonal=Ragged.of([analysis.tonal for analysis in analyses]),
            quality=np.array([analysis.quality for analysis in analyses]),
        )
        writer.tree |= vars(index)


def _read_decoded_audio(manifest: RecordingManifest, path: Path) -> Iterator[DecodedUtterance]:
    index = storage.read(path, DecodedAudio)
    offsets = np.cumsum(index.lengths) - index.lengths
    sources = [source for source, rows in group_rows_by_source(manifest) for _ in rows]
    with storage.RowReader(path) as reader:
        for row, (utterance, source) in enumerate(zip(manifest.utterance, sources)):
            if index.errors[row]:
                yield DecodedUtterance(utterance, source.path, None, index.errors[row])
                continue
            if index.lengths[row]:
                samples = _read_samples(reader, int(offsets[row]), int(index.lengths[row]))
                clip = Clip(samples, int(index.rates[row]))
            else:
                clip = source.read()
            quality = Quality(*index.quality[row])
            clip.cached_analysis = SignalAnalysis(
                index.tonal[row], quality, EMPTY_ANALYSIS.fingerprint
            )
            yield DecodedUtterance(utterance, source.path, clip)


def _read_samples(reader: storage.RowReader, offset: int, length: int) -> Spool:
    pieces = iter_blocks(length, SAMPLES_PER_CHUNK)
    return Spool(
        reader.read_rows("samples", slice(offset + piece.start, offset + piece.stop))
        for piece in pieces
    )
