"""Checks of imported vectors. The ids and validity of the vectors are cached by content digest."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ivecta import storage
from ivecta.arrays import Array
from ivecta.config.schema import Embedding
from ivecta.corpus import caches
from ivecta.corpus.quality_columns import read_stated_quality
from ivecta.corpus.tables.matching import ABSENT, match_names
from ivecta.corpus.utterance_lookup import MAX_SUGGESTION_CANDIDATES
from ivecta.corpus.utterances import report_rows
from ivecta.corpus.vectors.formats import read_vector_files
from ivecta.corpus.vectors.sources import VectorFile, VectorSource
from ivecta.errors import ErrorCollector, format_suggestion
from ivecta.planning.imported_features import ImportedFeatures, match_imported_features
from ivecta.quality import get_quality_column, make_unknown_quality

SKIP_FIX = "or remove the utterance, or set data.on_bad_audio: skip."
MAX_LOCATIONS_IN_MESSAGE = 3


@dataclass(frozen=True)
class ImportedVectors:
    """What planning knows of one embedding's imported vectors.

    Attributes
    ----------
    source
        The files.
    dim
        The vectors' dimension.
    byte_count
        Total size of the files in bytes.
    vector_ids : (n_utterances,)
        For each row of the table, its vector's id in the files; empty without a valid vector.
    skipped
        The id, file name and reason for each required utterance that has no valid vector.
    """

    source: VectorSource
    dim: int
    byte_count: int
    vector_ids: Array
    skipped: list[list[str]]


class Imports(NamedTuple):
    """All imported data of a config, by embedding name, and the quality that the table states."""

    vectors: dict[str, ImportedVectors]
    features: dict[str, ImportedFeatures]
    stated_quality: Array
    warnings: list[str]


def load_imports(
    embeddings: dict[str, Embedding],
    table: pd.DataFrame,
    is_required: Array,
    skip_bad: bool,
    errors: ErrorCollector,
) -> Imports:
    """Match `table` to every embedding's imported data, and add SECONDS if no audio gave it."""
    vectors = {}
    features = {}
    for name, item in embeddings.items():
        with errors.collect():
            if item.vectors:
                vectors[name] = match_imported_vectors(item, table, is_required, skip_bad, errors)
            if item.feats:
                features[name] = match_imported_features(
                    item.feats, table, is_required, skip_bad, errors
                )
    if any(item.reads_audio for item in embeddings.values()) and not (vectors or features):
        return Imports(vectors, features, make_unknown_quality(0), [])
    quality, warnings = read_stated_quality(table, errors)
    seconds = get_quality_column(quality, "seconds")
    if features:
        seconds = next(iter(features.values())).seconds
    if "SECONDS" not in table and not np.isnan(seconds).all():
        table["SECONDS"] = seconds
    return Imports(vectors, features, quality, warnings)


def match_imported_vectors(
    embedding: Embedding,
    table: pd.DataFrame,
    is_required: Array,
    skip_bad: bool,
    errors: ErrorCollector,
) -> ImportedVectors:
    """Match the utterances of `table` to the vectors that `embedding` imports.

    A row in the mask `is_required` whose vector is missing or invalid is reported to `errors`,
    unless `skip_bad` is set and some other required row has a valid one.
    """
    assert embedding.vectors is not None
    source, files, byte_count = VectorSource.from_locations(embedding.vectors, embedding.ids or [])
    index = _load_vector_index(source, files)
    utterance_ids = table["utterance"].to_numpy()
    vector_indices = _match_vectors(table, index["ids"])
    is_valid = (vector_indices != ABSENT) & index["is_valid"][vector_indices]
    is_missing = is_required & (vector_indices == ABSENT)
    is_invalid = is_required & ~is_missing & ~is_valid
    paths = embedding.vectors[:MAX_LOCATIONS_IN_MESSAGE]

    # If no vector is usable, these are the wrong files, and skipping would hide that.
    if not skip_bad or not (is_required & is_valid).any():
        location = ", ".join(map(str, paths))
        candidates = index["ids"][:MAX_SUGGESTION_CANDIDATES].tolist()
        fix = "or correct `vectors`." if skip_bad else SKIP_FIX
        report_rows(
            errors,
            table,
            is_missing,
            lambda row: (
                f"{row.utterance} has no vector in {location}."
                f"{format_suggestion(row.utterance, candidates)} Add one, {fix}"
            ),
        )
        report_rows(
            errors,
            table,
            is_invalid,
            lambda row: (
                f"the vector of {row.utterance} in {location} holds NaN or infinity, or only "
                f"zeros. Extract it again, {fix}"
            ),
        )

    # The skipped rows are part of a key, so they name no directory.
    file_names = ", ".join(path.name for path in paths)
    masks_by_reason = {
        "it has no vector": is_missing,
        "its vector holds NaN or infinity, or only zeros": is_invalid,
    }
    return ImportedVectors(
        source=source,
        dim=index["dim"],
        byte_count=byte_count,
        vector_ids=np.where(is_valid, index["ids"][vector_indices], ""),
        skipped=[
            [utterance_id, file_names, reason]
            for reason, mask in masks_by_reason.items()
            for utterance_id in utterance_ids[mask]
        ],
    )


def _match_vectors(table: pd.DataFrame, vector_ids: Array) -> Array:
    """Return each row's index into `vector_ids` or ABSENT, matching by id and then by path."""
    indices = match_names(table["utterance"].to_numpy(), vector_ids)
    paths = table["path"]
    is_unmatched = (indices == ABSENT) & (paths != "").to_numpy()
    if not is_unmatched.any():
        return indices
    # All distinct paths take part, so that a file name that several rows share stays ambiguous.
    path_codes, unique_paths = pd.factorize(paths.to_numpy())
    path_indices = match_names(unique_paths, vector_ids)[path_codes]
    is_unambiguous = ~pd.Index(path_indices).duplicated(keep=False)
    is_usable = is_unmatched & is_unambiguous & ~np.isin(path_indices, indices)
    return np.where(is_usable, path_indices, indices)


def _load_vector_index(source: VectorSource, files: list[VectorFile]) -> dict[str, Any]:
    """Return the vectors' `ids`, `is_valid` mask and `dim`, reading them only if they changed."""
    cache_name = f"vectors-{storage.compute_digest([source.locations, source.id_lists], 8)}"
    index = caches.load_cache(cache_name)
    if index.get("digest") != source.digest:
        ids, vectors = read_vector_files(files)
        index = {
            "digest": source.digest,
            "ids": ids,
            "is_valid": np.isfinite(vectors).all(axis=1) & vectors.any(axis=1),
            "dim": vectors.shape[1],
        }
        caches.update_cache(cache_name, index)
    return index
