"""The jobs of rules/ivectors.smk."""

from collections.abc import Iterator
from functools import partial, reduce
from operator import iadd
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from ivecta import storage
from ivecta.arrays import Array
from ivecta.errors import BadAudioError, InputError, build_bad_audio_error
from ivecta.frontend.augment import Segment
from ivecta.frontend.clip import Clip
from ivecta.frontend.front_end import STORED_DTYPE
from ivecta.frontend.imported_features import process_frames
from ivecta.ivector import ExtractorSums, GMMSums, grow_gmm
from ivecta.ivector.diagonal_steps import DiagonalSums
from ivecta.ivector.extractor import choose_batch_size
from ivecta.ivector.shortlists import Aligner
from ivecta.jobs.em_state import ExtractorState, FrameSampler, UbmState, run_em
from ivecta.jobs.shard_files import (
    Segments,
    ShardIndex,
    VectorShard,
    iter_feature_batches,
    iter_statistics,
    sum_entry,
)
from ivecta.planning.manifests import FrontEndFile
from ivecta.planning.records.ivectors import (
    AccumulateExtractor,
    AccumulateUbm,
    CollectStatistics,
    ExtractFeatures,
    ExtractIvectors,
    ImportFeatures,
    TrainExtractor,
    TrainUbm,
    UpdateExtractor,
    UpdateUbm,
)
from ivecta.utils.parallel import parallel_map
from ivecta.utils.seeds import create_rng

# T is initialised from this many segments for each of its columns.
INITIAL_SEGMENTS_PER_RANK = 3


def extract_features(job: ExtractFeatures, output: Path) -> None:
    """Write the features of one shard's segments, concatenated, and each segment's length."""
    from ivecta.jobs.shard_audio import SegmentRow, ShardReader  # Only this job needs the decoders.

    stored = storage.read(job.front_end, FrontEndFile)
    front_end = stored.settings
    reader = ShardReader(job)
    rows = []
    lengths = []

    def compute_segments(utterance: str, clip: Clip) -> Iterator[Segment]:
        if job.augmentation is None:
            return iter(
                [Segment(1.0, False, front_end.compute_stored_features(clip, stored.matrices))]
            )
        rng = create_rng(utterance, job.seed)
        return job.augmentation.segments(front_end, clip, rng, stored.matrices, reader.corrupt)

    with storage.open_writer(output) as writer:
        for recording in reader.iter_recordings():
            try:
                for speed, is_variation, features in compute_segments(
                    recording.utterance, recording.clip
                ):
                    writer.append("features", features.astype(STORED_DTYPE, copy=False))
                    lengths.append(len(features))
                    seconds = len(features) * front_end.hop_ms / 1000 if job.augmentation else None
                    rows.append(SegmentRow.from_recording(recording, speed, is_variation, seconds))
            except BadAudioError as error:
                reader.skip(recording.utterance, recording.path, str(error))
        writer.tree |= vars(reader.build_index(rows)) | {"lengths": np.array(lengths, np.int64)}


def import_features(job: ImportFeatures, output: Path) -> None:
    """Write one shard's imported features as `extract_features` does, but in float32."""
    from ivecta.corpus.kaldi_features import FeatureManifest

    manifest = storage.read(job.manifest, FeatureManifest)
    is_usable = manifest.error_messages == ""
    skipped = [
        [manifest.utterance[row], "feats", manifest.error_messages[row]]
        for row in np.flatnonzero(~is_usable)
    ]
    lengths = np.zeros(len(is_usable), np.int64)
    checksums = np.zeros(len(is_usable), np.uint64)
    matrices = zip(np.flatnonzero(is_usable), manifest.matrices[is_usable].iter_frames())
    with storage.open_writer(output) as writer:
        for row, (frames, speech_mask) in matrices:
            try:
                features = process_frames(frames, speech_mask, job.front_end)
            except BadAudioError as error:
                skipped.append(
                    [manifest.utterance[row], manifest.matrices.archives[row], str(error)]
                )
                continue
            writer.append("features", features)
            lengths[row] = len(features)
            checksums[row] = xxh3_64_intdigest(frames.tobytes())
        if skipped and not job.skip_bad_audio:
            raise build_bad_audio_error(skipped)
        segments = Segments.from_imported(manifest.utterance, manifest.quality, checksums)
        writer.tree |= vars(ShardIndex(segments[lengths > 0], skipped))
        writer.tree["lengths"] = lengths[lengths > 0]


def train_ubm(job: TrainUbm, output: Path) -> None:
    """Grow a UBM by splitting, and run EM with a checkpoint after each iteration."""
    sampler = FrameSampler.from_features(job.features, job.components, job.seed)
    frames = np.concatenate(list(sampler.iter_frames(job.features)), dtype=np.float32)
    checkpoint = output.with_suffix(".checkpoint")
    state = run_em(
        checkpoint,
        UbmState,
        initialise=lambda: UbmState(grow_gmm(frames, job.components), [], sampler),
        iterate=lambda state: state.reestimate(state.model.sums(frames)),
        iterations=job.iterations,
    )
    storage.save(output, state.finalise(job.use_shortlists))
    checkpoint.unlink(missing_ok=True)


def accumulate_ubm(job: AccumulateUbm, output: Path) -> None:
    """Write the E-step's sums over some shards, or None if no frame of theirs is sampled."""
    state = storage.read(job.ubm, UbmState)
    frames = list(state.sampler.iter_frames(job.features))
    sums = state.model.sums(np.concatenate(frames, dtype=np.float32)) if frames else None
    storage.save(output, {"sums": sums})


def update_ubm(job: UpdateUbm, output: Path) -> None:
    """Write the UBM after the M-step of one round."""
    trees = (storage.load(path)["sums"] for path in job.sums)
    sums = reduce(iadd, (storage.convert_to_record(tree, GMMSums) for tree in trees if tree))
    state = storage.read(job.previous, UbmState).reestimate(sums)
    storage.save(output, state.finalise(job.use_shortlists))


def collect_statistics(job: CollectStatistics, output: Path) -> None:
    """Write each segment's zeroth- and first-order statistics, those that train T first."""
    ubm = storage.read(job.ubm, UbmState)
    index = storage.read(job.features, ShardIndex)
    aligner = Aligner(ubm.model, ubm.shortlists)
    is_variation = index.segments.variation
    second_order = np.zeros_like(ubm.model.means)

    def align(frames: Array, needs_second_order: bool) -> tuple[Array, Array, Array | float]:
        if not needs_second_order:
            zeroth, first = aligner.compute_statistics(frames)
            return _to_row(zeroth), _to_row(first), 0.0
        sums = ubm.model.sums(frames)
        return _to_row(sums.zeroth), _to_row(sums.first), sums.second

    with storage.open_writer(output) as writer:
        passes = ((~is_variation, job.needs_second_order), (is_variation, False))
        for mask, needs_second_order in passes:
            align_segment = partial(align, needs_second_order=needs_second_order)
            for batch in iter_feature_batches(job.features, mask):
                for zeroth, first, second in parallel_map(align_segment, batch):
                    writer.append("zeroth", zeroth)
                    writer.append("first", first)
                    second_order += second
        segments = index.segments[np.argsort(is_variation, kind="stable")]
        writer.tree |= vars(ShardIndex(segments, index.skipped))
        writer.tree |= {"second": second_order, "training_rows": (~is_variation).sum()}


def train_extractor(job: TrainExtractor, output: Path) -> None:
    """Initialise T, and run EM with a checkpoint after each exact iteration."""

    def initialise() -> ExtractorState:
        segment_count = int(sum_entry(job.statistics, "training_rows"))
        if not segment_count:
            raise InputError("The extractor set has no usable audio. Add some, or change train_on.")
        # Shards are in hash order, so their first rows are a random sample.
        sample_size = min(segment_count, INITIAL_SEGMENTS_PER_RANK * job.rank)
        zeroth, first = next(iter_statistics(job.statistics, sample_size))
        model = job.trainer.initialise(zeroth, first, job.rank, job.seed)
        return ExtractorState(model, [], job.schedule)

    def iterate(state: ExtractorState) -> ExtractorState:
        return state.reestimate(state.accumulate(job.statistics, job.trainer), job.trainer)

    checkpoint = output.with_suffix(".checkpoint")
    storage.save(output, run_em(checkpoint, ExtractorState, initialise, iterate, job.iterations))
    checkpoint.unlink(missing_ok=True)


def accumulate_extractor(job: AccumulateExtractor, output: Path) -> None:
    """Write the E-step's sums over some shards."""
    state = storage.read(job.extractor, ExtractorState)
    storage.save(output, state.accumulate(job.statistics, job.trainer))


def update_extractor(job: UpdateExtractor, output: Path) -> None:
    """Write T after the M-step of one round."""
    state = storage.read(job.previous, ExtractorState)
    sums_type: Any = DiagonalSums if state.is_next_step_diagonal else ExtractorSums
    sums = reduce(iadd, (storage.read(path, sums_type) for path in job.sums))
    storage.save(output, state.reestimate(sums, job.trainer))


def extract_ivectors(job: ExtractIvectors, output: Path) -> None:
    """Write the i-vector of each segment in one shard."""
    extractor = storage.read(job.extractor, ExtractorState).model
    index = storage.read(job.statistics, ShardIndex)
    batches = iter_statistics(
        [job.statistics],
        choose_batch_size(extractor.rank),
        select=lambda segments: np.ones_like(segments.variation),
    )
    vectors = [np.empty((0, extractor.rank), np.float32)]
    vectors += [extractor.extract(zeroth, first) for zeroth, first in batches]
    storage.save(output, VectorShard(index.segments, index.skipped, np.concatenate(vectors)))


def _to_row(statistics: Array) -> Array:
    return np.ascontiguousarray(statistics[None], np.float32)
