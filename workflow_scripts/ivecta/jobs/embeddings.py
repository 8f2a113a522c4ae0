"""The jobs of rules/embeddings.smk."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from ivecta import storage
from ivecta.corpus.manifests import RecordingManifest
from ivecta.corpus.tables.matching import match_names
from ivecta.corpus.vectors.formats import read_vector_files
from ivecta.corpus.vectors.sources import VectorSource
from ivecta.embedders import Embedder
from ivecta.errors import InputError
from ivecta.frontend.clip import Clip
from ivecta.inference.extraction import extract_embeddings
from ivecta.jobs.shard_audio import (
    Recording,
    SegmentRow,
    ShardReader,
    batch_by_duration,
    write_decoded_audio,
)
from ivecta.jobs.shard_files import Segments, VectorShard
from ivecta.planning.records.embeddings import DiariseTests, EmbedAudio, ImportVectors, PrepareAudio
from ivecta.utils.seeds import create_rng


def prepare_audio(job: PrepareAudio, output: Path) -> None:
    """Decode and analyse one shard for all the jobs that read it."""
    write_decoded_audio(storage.read(job.manifest, RecordingManifest), output)


def embed_audio(job: EmbedAudio, output: Path) -> None:
    """Write the vector of each recording in one shard, or of each of its augmented segments."""
    embedder = Embedder.from_tree(storage.load(job.embedder)["embedder"])
    reader = ShardReader(job)
    # The id and the path of each recording, without its samples.
    sources: list[tuple[str, str]] = []

    def iter_recordings() -> Iterator[Recording]:
        for recording in reader.iter_recordings():
            sources.append((recording.utterance, recording.path))
            yield recording

    def iter_segments(recording: Recording) -> Iterator[tuple[Clip, SegmentRow]]:
        if job.augmentation is None:
            yield recording.clip, SegmentRow.from_recording(recording, 1.0, False, None)
            return
        rng = create_rng(recording.utterance, job.seed)
        clips = job.augmentation.iter_clips(recording.clip, rng, reader.corrupt)
        for speed, is_variation, clip in clips:
            yield clip, SegmentRow.from_recording(recording, speed, is_variation, clip.seconds)

    result = extract_embeddings([embedder], batch_by_duration(iter_recordings()), iter_segments)
    for recording_index, reason in result.errors.items():
        reader.skip(*sources[recording_index], reason)
    rows = result.metadata
    if job.augmentation is not None:
        # A piece's duration is that of its speech, if the embedder detects speech.
        rows = [
            row
            if np.isnan(seconds)
            else row._replace(quality=row.quality._replace(seconds=seconds))
            for row, seconds in zip(rows, result.used_seconds)
        ]
    index = reader.build_index(rows)
    storage.save(output, VectorShard(index.segments, index.skipped, result.vectors[0]))


def diarise_tests(job: DiariseTests, output: Path) -> None:
    """Write the vectors of the voices in one shard's test recordings."""
    from ivecta.jobs.voice_extraction import extract_voices  # It loads every kind of embedder.

    storage.save(output, extract_voices(job))


def import_vectors(job: ImportVectors, output: Path) -> None:
    """Copy one set's vectors out of the user's files."""
    source = storage.read(job.source, VectorSource)
    current, files, _ = VectorSource.from_locations(source.locations, source.id_lists)
    if current.digest != source.digest:
        raise InputError(f"{', '.join(source.locations)} changed after the run began. Run again.")
    ids, vectors = read_vector_files(files)
    manifest = storage.load(job.manifest)
    vectors = np.ascontiguousarray(vectors[match_names(manifest["vector"], ids)])
    checksums = np.array([xxh3_64_intdigest(vector.data) for vector in vectors], np.uint64)
    segments = Segments.from_imported(manifest["utterance"], manifest["quality"], checksums)
    storage.save(output, VectorShard(segments, [], vectors))
