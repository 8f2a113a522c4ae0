"""Migration of systems and galleries of format version 2. Their scores do not change.

In that version a network had no VAD, ignored the metadata on its features, and split recordings
into segments of at most 40 s.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ivecta import storage
from ivecta.embedders.network import Network
from ivecta.embedders.network_inspection import measure_vector_outputs
from ivecta.frontend.frame_measures import HOP_SECONDS
from ivecta.frontend.network_inputs import DEFAULT_OPTIONS
from ivecta.inference.enrolled_speakers import GalleryContents
from ivecta.inference.system_model import SystemModel
from ivecta.quality import make_unknown_quality

# The stored names of a network's entries, in the order in which they were hashed.
NETWORK_ENTRIES = ("kind", "network", "front_end", "device", "drop_tones", "model", "bank", "size")
IDENTITY_BYTES = 16


def migrate_system(tree: dict[str, Any]) -> SystemModel:
    """Return the system that `tree` describes.

    If an embedder has no VAD, the system now withholds the ratio for a recording that is mostly
    not speech.
    """
    for group in tree["groups"]:
        for entry in group["embedders"]:
            embedder = entry["embedder"]
            if embedder["kind"] == "network":
                embedder |= _get_network_settings(embedder["front_end"])
    contents = storage.convert_to_record(tree, SystemModel)
    calibrator = contents.conservative_calibrator
    if calibrator is None:
        return contents
    min_speech_fraction = contents.inherent_limits.min_speech_fraction
    limits = replace(calibrator.limits, min_speech_fraction=min_speech_fraction)
    return replace(
        contents,
        groups=[replace(group, needs_distances=True) for group in contents.groups],
        conservative_calibrator=replace(calibrator, limits=limits),
    )


def migrate_gallery(tree: dict[str, Any]) -> GalleryContents:
    """Return the gallery that `tree` describes. The measures that it lacks are unknown."""
    for speakers in filter(None, tree["rosters"]):
        recordings = speakers["recordings"]
        # A fingerprint has one entry for each hop, or none if the recording had no audio.
        hop_counts = recordings["fingerprints"].counts
        total_seconds = np.where(hop_counts > 0, hop_counts * HOP_SECONDS, np.nan)
        stored_measures = np.column_stack([recordings["quality"], total_seconds])
        recordings["quality"] = make_unknown_quality(len(stored_measures))
        recordings["quality"][:, : stored_measures.shape[1]] = stored_measures
    return storage.convert_to_record(tree, GalleryContents)


def rebuild_bare_network(network: Network) -> Network:
    """Return the embedder that version 2 made of the same file as a bare network."""
    assert network.front_end is not None
    settings = _get_network_settings(network.front_end)
    network = network.replace_settings(drop_tones=False, **settings)
    assert network.front_end is not None
    dimensions = measure_vector_outputs(network.session, network.front_end, "The network")
    return network.replace_settings(output_dim=dimensions.get(network.get_output_name(), 0))


def compute_bare_identity(network: Network) -> str:
    """Return the identity that version 2 gave to a system of `network` alone."""
    tree = network.to_tree()
    entries = {name: tree[name] for name in NETWORK_ENTRIES}
    group_name = ""
    return storage.compute_digest([[group_name, entries]], IDENTITY_BYTES)


def _get_network_settings(family: str) -> dict[str, Any]:
    """Return the fields that networks have gained, with the values that keep their vectors."""
    return {
        "vad": "none",
        "feature_options": DEFAULT_OPTIONS[family],
        "output_name": None,
        "max_segment_seconds": 40,
    }
