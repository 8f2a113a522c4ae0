"""The features, the statistics and the vectors of whole utterances."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ivecta import storage
from ivecta.arrays import Array, Ragged
from ivecta.corpus.audio.clips import read_clips
from ivecta.corpus.utterances import build_recording_manifest
from ivecta.errors import InputError, build_bad_audio_error
from ivecta.export.files import Export, Record
from ivecta.export.work_directory import Request, WorkDirectory
from ivecta.frontend.clip import Clip
from ivecta.ivector import DiagonalGMM
from ivecta.jobs.em_state import UbmState
from ivecta.jobs.shard_files import ShardIndex
from ivecta.planning.embeddings import VectorPlanner
from ivecta.planning.ivectors import IvectorPlanner
from ivecta.planning.manifests import FrontEndFile
from ivecta.planning.records.systems import EmbeddingSource
from ivecta.planning.shards import Shard
from ivecta.scoring.backend import BackEnd, project

# The segment index of an utterance that is stored only as augmented crops.
CROPPED = -1
# A decoded recording may be this much longer than its planned duration.
DURATION_TOLERANCE_SECONDS = 0.1
MAX_OPEN_FILES = 200
RECORDINGS_PER_BATCH = 32
UBM_ARRAYS = ("weights", "means", "variances")


class Location(NamedTuple):
    """Where one utterance is stored: its table row, its group, its shard's file and its segment."""

    row: int
    group_index: int
    path: Path
    segment: int


def export_features(work: WorkDirectory, request: Request) -> Export:
    """Return the float32 features of the requested utterances, each of shape (n_frames, dim)."""
    planners = _select_ivector_planners(work, request, "features")
    ids, locations = _locate_features(work, request, planners)
    records = ({"features": frames} for frames in _iter_features(work, planners, locations))
    return Export(
        ids, records, lambda record: record["features"], ["features"], is_keyed_by_id=True
    )


def export_statistics(work: WorkDirectory, request: Request) -> Export:
    """Return the exact Baum-Welch statistics of the requested utterances, with the UBM.

    They are computed from the features. The stored ones are scaled, may come from pruned
    alignments, and have no second order.
    """
    planners = _select_ivector_planners(work, request, "statistics")
    ids, locations = _locate_features(work, request, planners, "statistics")
    ubms = {}
    shared_arrays = {}
    groups = work.list_groups(work.table["GROUP"].to_numpy()[[item.row for item in locations]])
    for index, _ in groups:
        ubms[index] = _load_ubm(work, planners[index])
        suffix = f"_{index}" if len(groups) > 1 else ""
        for name in UBM_ARRAYS:
            shared_arrays[f"ubm_{name}{suffix}"] = getattr(ubms[index], name)
    records = (
        compute_statistics(ubms[location.group_index], frames)
        for location, frames in zip(locations, _iter_features(work, planners, locations))
    )
    return Export(
        ids,
        records,
        lambda record: np.column_stack(list(record.values())),
        shared_arrays=shared_arrays
        | work.describe_groups([item.group_index for item in locations]),
    )


def export_vectors(work: WorkDirectory, request: Request) -> Export:
    """Return the vectors of the requested utterances: raw, or after a system's transforms."""
    spec = None if request.system is None else work.select_system(request)
    planners = work.systems.embeddings[spec.embedding if spec else work.select_embedding(request)]
    rows = work.select_utterances(request)
    locations, reasons = locate_vectors(work, planners, rows)
    work.report_skipped(request, reasons, len(rows))
    rows = np.array([location.row for location in locations])
    vectors: dict[int, Array] = {}
    for index, mask in work.list_groups(work.table["GROUP"].to_numpy()[rows]):
        group_locations = [locations[position] for position in np.flatnonzero(mask)]
        matrix = _load_vectors(work, planners[index], group_locations)
        if spec is not None:
            backend_path = work.systems.backends[spec][index].output
            work.require_files([backend_path], "scores")
            matrix = project(storage.read(backend_path, BackEnd).steps, matrix)
        vectors.update(zip(rows[mask].tolist(), matrix))
    ids = work.table["utterance"].to_numpy()[rows].tolist()
    export = Export.from_vectors(ids, map(vectors.__getitem__, rows.tolist()))
    return replace(
        export, shared_arrays=work.describe_groups([item.group_index for item in locations])
    )


def read_ubm(work: WorkDirectory, request: Request) -> Record:
    """Return the arrays of one group's UBM."""
    planners = _select_ivector_planners(work, request, "UBM")
    group, *other_groups = work.select_groups(request)
    if other_groups:
        raise InputError(f"group: each has its own UBM. Choose from: {', '.join(work.groups)}.")
    ubm = _load_ubm(work, planners[work.groups.index(group)])
    return {name: getattr(ubm, name) for name in UBM_ARRAYS}


def _load_ubm(work: WorkDirectory, planner: IvectorPlanner) -> DiagonalGMM:
    work.require_files([planner.ubm], "statistics")
    return storage.read(planner.ubm, UbmState).model


def compute_statistics(ubm: DiagonalGMM, frames: Array) -> Record:
    """Return float32 N, F and S of `frames` in the features' units, and F without centring."""
    sums = ubm.sums(frames)
    first = sums.first * np.sqrt(ubm.variances)
    statistics = {
        "zeroth": sums.zeroth,
        "first": first,
        # Rounding can leave a nearly unoccupied component slightly negative.
        "second": sums.second.clip(min=0) * ubm.variances,
        "uncentred_first": first + sums.zeroth[:, None] * ubm.means,
    }
    return {name: values.astype(np.float32) for name, values in statistics.items()}


def locate_vectors(
    work: WorkDirectory, planners: list[VectorPlanner], rows: Array
) -> tuple[list[Location], dict[str, str]]:
    """Return the location of each row's vector, in order, and the reason for each skipped id."""
    return _locate_rows(
        work, planners, rows, "vectors", lambda planner, shard: planner.plan_shards([shard])[0]
    )


def _load_vectors(work: WorkDirectory, planner: VectorPlanner, locations: list[Location]) -> Array:
    """Return the raw vectors at `locations` of one group, shape (n_locations, dim)."""
    segments = np.array([location.segment for location in locations])
    positions_by_path: dict[Path, list[int]] = {}
    for position, location in enumerate(locations):
        positions_by_path.setdefault(location.path, []).append(position)
    parts = [
        storage.load(path, "vectors")["vectors"][segments[positions]]
        for path, positions in positions_by_path.items()
    ]
    vectors = np.concatenate(parts)[np.argsort(np.concatenate([*positions_by_path.values()]))]
    if len(cropped := np.flatnonzero(segments == CROPPED)):
        vectors[cropped] = _embed_rows(work, planner, [locations[index].row for index in cropped])
    return vectors


def _select_ivector_planners(
    work: WorkDirectory, request: Request, kind: str
) -> list[IvectorPlanner]:
    if request.system is None:
        name = work.select_embedding(request)
    else:
        name = work.select_system(request).embedding
    planners = [item for item in work.systems.embeddings[name] if isinstance(item, IvectorPlanner)]
    if not planners:
        raise InputError(
            f"The embedding {name} is not an i-vector embedding, so it has no {kind}. Export its "
            "vectors, or choose another --embedding."
        )
    return planners


def _locate_features(
    work: WorkDirectory, request: Request, planners: list[IvectorPlanner], target: str = "features"
) -> tuple[list[str], list[Location]]:
    rows = work.select_utterances(request)
    locations, reasons = _locate_rows(
        work, planners, rows, target, lambda planner, shard: planner.plan_features(shard)
    )
    work.report_skipped(request, reasons, len(rows))
    ids = work.table["utterance"].to_numpy()[[location.row for location in locations]]
    return ids.tolist(), locations


def _locate_rows[Planner: VectorPlanner](
    work: WorkDirectory,
    planners: list[Planner],
    rows: Array,
    target: str,
    plan_file: Callable[[Planner, Shard], Path],
) -> tuple[list[Location], dict[str, str]]:
    is_requested = np.zeros(len(work.table), bool)
    is_requested[rows] = True
    row_groups = work.table["GROUP"].to_numpy()[rows]
    locations = {}
    run_reasons: dict[str, str] = {}
    for group_index, (group, planner) in enumerate(zip(work.groups, planners)):
        for shard in planner.get_shards(rows[row_groups == group]):
            path = plan_file(planner, shard)
            work.require_files([path], target)
            index = storage.read(path, ShardIndex)
            segment_by_id = _find_whole_segments(planner, shard, index)
            run_reasons |= {name: reason for name, _, reason in index.skipped}
            mask = is_requested[shard.rows]
            for row, name in zip(shard.rows[mask].tolist(), shard.get_column("utterance")[mask]):
                if name in segment_by_id:
                    locations[row] = Location(row, group_index, path, segment_by_id[name])
    ids = work.table["utterance"].to_numpy()
    reasons = {
        ids[row]: run_reasons.get(ids[row], "no valid data was imported for it")
        for row in rows.tolist()
        if row not in locations
    }
    return [locations[row] for row in rows.tolist() if row in locations], reasons


def _find_whole_segments(planner: VectorPlanner, shard: Shard, index: ShardIndex) -> dict[str, int]:
    """Return, for each stored utterance, the index of its unaltered segment or else CROPPED."""
    segments = index.segments
    originals = np.flatnonzero((segments.speed == 1) & ~segments.variation)
    segment_by_id = dict(zip(segments.utterance[originals], originals.tolist()))
    if augmentation := planner.get_augmentation(shard):
        is_cropped = augmentation.count_crops(shard.seconds + DURATION_TOLERANCE_SECONDS) > 1
        cropped_ids = segment_by_id.keys() & set(shard.get_column("utterance")[is_cropped])
        segment_by_id |= dict.fromkeys(cropped_ids, CROPPED)
    return segment_by_id


def _iter_features(
    work: WorkDirectory, planners: list[IvectorPlanner], locations: list[Location]
) -> Iterator[Array]:
    """Yield the float32 features at each location, with a bounded number of files open."""

    @cache
    def load_front_end(path: Path) -> FrontEndFile:
        work.require_files([path], "features")
        return storage.read(path, FrontEndFile)

    @cache
    def load_offsets(path: Path) -> list[int]:
        lengths = storage.load(path, "lengths")["lengths"]
        return Ragged.from_counts(lengths, lengths).offsets.tolist()

    clips = _iter_clips(work, [item.row for item in locations if item.segment == CROPPED])
    readers: dict[Path, storage.RowReader] = {}
    with ExitStack() as stack:
        for _, group_index, path, segment in locations:
            if segment == CROPPED:
                stored = load_front_end(planners[group_index].source.manifest)
                frames = stored.settings.compute_stored_features(next(clips), stored.matrices)
                yield frames.astype(np.float32)
                continue
            if path not in readers:
                if len(readers) == MAX_OPEN_FILES:
                    stack.close()
                    readers.clear()
                readers[path] = stack.enter_context(storage.RowReader(path))
            frame_range = slice(*load_offsets(path)[segment : segment + 2])
            yield readers[path].read_rows("features", frame_range).astype(np.float32, copy=False)


def _embed_rows(work: WorkDirectory, planner: VectorPlanner, rows: list[int]) -> Array:
    """Return the vectors of whole recordings, shape (n_rows, dim)."""
    # These load every kind of embedder.
    from ivecta.inference.extraction import extract_embeddings
    from ivecta.jobs.system_assembly import load_embedders

    source = planner.source
    work.require_files([source.manifest, source.ubm, source.extractor], "vectors")
    (named,) = load_embedders([EmbeddingSource("", source, [], [], None)])
    batches = batched(_iter_clips(work, rows), RECORDINGS_PER_BATCH, strict=False)
    result = extract_embeddings([named.embedder], batches, lambda clip: [(clip, None)])
    if result.errors:
        cells = work.table[["utterance", "path"]].to_numpy()[rows]
        raise build_bad_audio_error(
            [[*cells[index], text] for index, text in result.errors.items()]
        )
    return result.vectors[0]


def _iter_clips(work: WorkDirectory, rows: list[int]) -> Iterator[Clip]:
    for item in read_clips(build_recording_manifest(work.table, np.array(rows))):
        if item.clip is None:
            raise build_bad_audio_error([[item.utterance, item.path, item.error_message]])
        yield item.clip
