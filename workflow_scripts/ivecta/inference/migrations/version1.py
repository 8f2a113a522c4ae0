"""Migration of systems and galleries of format version 1. Their scores do not change."""

from dataclasses import replace
from typing import Any

import numpy as np

from ivecta import storage
from ivecta.arrays import Ragged
from ivecta.embedders.ivectors import IvectorEmbedder
from ivecta.embedders.precomputed import ImportedEmbedder
from ivecta.inference.enrolled_speakers import (
    EmbeddedRecordings,
    EnrolledSpeakers,
    GalleryContents,
    RecordingOrigins,
)
from ivecta.inference.migrations.conservative_calibrator import ConservativeCalibrator
from ivecta.inference.model_calibration import NOT_FITTED_MESSAGE
from ivecta.inference.system_model import GroupModel, NamedEmbedder, SystemModel
from ivecta.metrics import Calibration
from ivecta.quality import make_unknown_quality
from ivecta.scoring import Cohort
from ivecta.scoring.backend import BackEnd, Subsystem

# The settings that the front end has gained, with the values that keep its features.
FRONT_END_SETTINGS = {"remove_offset": False, "fill_missing_bands": False}


def migrate_system(tree: dict[str, Any]) -> SystemModel:
    """Return the system that `tree` describes."""
    groups = []
    for group in tree["groups"]:
        embedders = [_migrate_embedder(embedding) for embedding in group["embeddings"]]
        subsystems = [_migrate_subsystem(backend, tree["top"]) for backend in group["backends"]]
        groups.append(GroupModel(group["name"], embedders, subsystems))
    contents = SystemModel(
        identity=tree["identity"],
        scoring_identity=tree["identity"],
        split_by=tree["split_by"],
        groups=groups,
        weights=tree["weights"],
        threshold=tree["threshold"],
    )
    if not tree["calibration"]:
        return contents
    calibration = storage.convert_to_record(tree["calibration"], Calibration)
    if calibration.weights[0] <= 0:
        return replace(contents, uncalibrated_reason=NOT_FITTED_MESSAGE)
    calibrator = ConservativeCalibrator([calibration], contents.inherent_limits)
    return replace(contents, conservative_calibrator=calibrator)


def migrate_gallery(tree: dict[str, Any]) -> GalleryContents:
    """Return the gallery that `tree` describes."""
    groups = [_migrate_speakers(group) for group in tree["groups"]]
    return GalleryContents(tree["system"], tree["system"], groups)


def _migrate_embedder(tree: dict[str, Any]) -> NamedEmbedder:
    if not tree["front_end"]:
        return NamedEmbedder(tree["name"], ImportedEmbedder(tree["dim"]))
    front_end = tree["front_end"] | FRONT_END_SETTINGS
    return NamedEmbedder(
        tree["name"], storage.convert_to_record(tree | {"front_end": front_end}, IvectorEmbedder)
    )


def _migrate_subsystem(tree: dict[str, Any], adaptive_cohort_size: int) -> Subsystem:
    cohort = storage.convert_to_record(tree["cohort"], Cohort) if tree["cohort"] else None
    backend = storage.convert_to_record(tree, BackEnd)
    return Subsystem(tree["embedding"], backend, tree["norm"], cohort, adaptive_cohort_size)


def _migrate_speakers(tree: dict[str, Any]) -> EnrolledSpeakers | None:
    if not len(tree["names"]):
        return None
    vectors_by_embedding = [column["rows"] for column in tree["columns"]["vectors"]]
    recording_count = len(vectors_by_embedding[0].values)
    recordings = EmbeddedRecordings(
        vectors=[vectors.values for vectors in vectors_by_embedding],
        quality=make_unknown_quality(recording_count),
        fingerprints=Ragged.from_counts(np.zeros(0, np.uint32), [0] * recording_count),
        origins=RecordingOrigins.create_unknown(recording_count),
    )
    cached_models = []
    for backend in tree["columns"]["backends"]:
        moments = {f"moments.{name}": values for name, values in backend["moments"].items()}
        cached_models.append(backend["models"] | moments)
    return EnrolledSpeakers(
        tree["names"], vectors_by_embedding[0].counts, recordings, cached_models
    )
