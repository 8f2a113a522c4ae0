"""Splitting sets into shards that stay the same when other rows are added or removed."""

import os
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from ivecta import storage
from ivecta.arrays import Array, Ragged
from ivecta.corpus.manifests import RecordingManifest
from ivecta.corpus.utterances import build_recording_manifest
from ivecta.planning import sizes
from ivecta.planning.keys import format_key, make_key
from ivecta.planning.plan import Manifest
from ivecta.utils.paths import KEY_BYTES
from ivecta.utils.seeds import compute_stable_hashes
from ivecta.utils.setting_types import Size

COPIES_PER_SHARD = 1000
DIGEST_BYTES = 16


@dataclass(eq=False)
class Shard:
    """Rows of one set and one value of `split_by`, or degraded `copies` of such rows."""

    label: str
    table: pd.DataFrame
    set: str
    group: str
    rows: Array
    copies: RecordingManifest | None = None

    def get_column(self, name: str) -> Array:
        """Return the shard's values in a column of the utterance table."""
        return self.table[name].to_numpy()[self.rows]

    @cached_property
    def manifest(self) -> Manifest:
        """The shard's recordings. Its key is the wildcard {shard}."""
        recordings = self.copies or build_recording_manifest(self.table, self.rows)
        digest = storage.compute_digest(recordings.identity, DIGEST_BYTES)
        return Manifest(
            key=make_key(self.label, "prepare_audio", digest),
            build_content=lambda: recordings,
            is_relocatable=True,
        )

    @cached_property
    def seconds(self) -> Array:
        """The duration of each recording or copy in seconds, shape (n_rows,)."""
        if self.copies and self.copies.excerpt_seconds is not None:
            return np.minimum(self.get_column("SECONDS"), self.copies.excerpt_seconds)
        return self.get_column("SECONDS")


def build_relocatable_manifest(label: str, content: object, identity: object) -> Manifest:
    """Return a manifest that holds paths of the user's files, with a key of `identity` alone."""
    key = format_key(label, storage.compute_digest(identity, KEY_BYTES))
    return Manifest(key, lambda: content, is_relocatable=True)


def sort_by_hash(hashes: Array, names: Array) -> Array:
    """Return the indices that sort `hashes`, with ties in the order of `names`."""
    order = np.argsort(hashes)
    if (hashes[order[1:]] == hashes[order[:-1]]).any():
        order = np.argsort(names)
        order = order[np.argsort(hashes[order], kind="stable")]
    return order


def split_hash_range(sorted_hashes: Array, count: int) -> list[slice]:
    """Return the non-empty slices that fall into `count` equal ranges of 64-bit hashes.

    Concatenated, the slices have the same order for every `count`.
    """
    range_index = ((sorted_hashes >> 32) * count) >> 32
    edges = np.searchsorted(range_index, np.arange(count + 1)).tolist()
    return [slice(start, stop) for start, stop in pairwise(edges) if stop > start]


def shard_sets(table: pd.DataFrame, shard_count: Size) -> list[Shard]:
    """Return the shards of the used rows, `shard_count` for each set and group."""
    used_rows = np.flatnonzero(table["USED"])
    ids = table["utterance"].to_numpy()
    # Segments are hashed by their file's name, so that one shard decodes the file once.
    hashed_names = ids.copy()
    segment_rows = np.flatnonzero((table["start"] > 0) | np.isfinite(table["end"]))
    segment_paths = table["path"].to_numpy()[segment_rows]
    hashed_names[segment_rows] = [os.path.basename(path) for path in segment_paths]

    set_codes, _ = pd.factorize(table["set"].to_numpy()[used_rows], sort=True)
    group_codes, groups = pd.factorize(table["GROUP"].to_numpy()[used_rows], sort=True)
    partitions = Ragged.from_labels(used_rows, set_codes * len(groups) + group_codes)
    shards = []
    for partition in range(len(partitions)):
        rows = partitions[partition]
        hashes = compute_stable_hashes(hashed_names[rows].tolist())
        order = sort_by_hash(hashes, ids[rows])
        count = _choose_shard_count(table, rows) if shard_count == "auto" else shard_count
        set_name = table["set"].iat[rows[0]]
        group = table["GROUP"].iat[rows[0]]
        for index, part in enumerate(split_hash_range(hashes[order], count)):
            label = _format_label(set_name, group, index)
            shards.append(Shard(label, table, set_name, group, rows[order[part]]))
    return shards


def shard_degraded_copies(
    name: str, table: pd.DataFrame, group: str, copies: RecordingManifest, source_rows: Array
) -> list[Shard]:
    """Return shards of degraded copies. The copies of one recording share a shard."""
    if len(source_rows) <= COPIES_PER_SHARD:
        shard_count = 1
    elif len(source_rows) <= 4 * COPIES_PER_SHARD:
        shard_count = 2
    else:
        shard_count = 8
    shard_indices = compute_stable_hashes(table["utterance"].to_numpy()[source_rows]) % shard_count
    shards = []
    for index in np.unique(shard_indices).tolist():
        mask = shard_indices == index
        subset = RecordingManifest(*(column[mask] for column in vars(copies).values()))
        label = _format_label(name, group, index)
        shards.append(Shard(label, table, "", group, source_rows[mask], subset))
    return shards


def _choose_shard_count(table: pd.DataFrame, rows: Array) -> int:
    hours = np.nansum(table["SECONDS"].to_numpy()[rows]) / 3600 if "SECONDS" in table else 0
    return sizes.choose_audio_shard_count(hours, len(rows))


def _format_label(name: str, group: str, index: int) -> str:
    return ".".join(filter(None, [name, group, f"{index:02}"]))
