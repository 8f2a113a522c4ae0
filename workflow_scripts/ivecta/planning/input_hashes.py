"""The hashes of a study's data, plugins and networks, in forms that standard tools reproduce."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from ivecta import storage
from ivecta.config.schema import Config
from ivecta.corpus.reading import list_input_files
from ivecta.corpus.utterances import DIGEST_COLUMNS
from ivecta.planning.dataset import Dataset
from ivecta.planning.systems import SystemPlanner
from ivecta.utils.paths import redact_path
from ivecta.utils.source_files import find_source_files

type NamedHashes = Iterable[tuple[str, str]]


def list_data_files(config: Config) -> list[Path]:
    """Return the tables, lists and other text files that a config reads."""
    return [*list_input_files(config.data), *config.list_score_files()]


def hash_inputs(system_planners: list[SystemPlanner]) -> dict[str, dict[str, str]]:
    """Return the hashes by kind of input and by name, for a config and the points of its sweep."""
    datasets = {id(planner.dataset): planner.dataset for planner in system_planners}.values()
    data_paths = [path for planner in system_planners for path in list_data_files(planner.config)]
    plugin_paths = [
        path
        for plugin_path in system_planners[0].config.plugins
        for path in find_source_files(plugin_path).values()
    ]
    hashes = {
        "files": _hash_files(data_paths),
        "audio": (item for dataset in datasets for item in _hash_audio(dataset)),
        "vectors": (
            (name, imported.source.identity)
            for dataset in datasets
            for name, imported in dataset.imported.items()
        ),
        "plugins": _hash_files(plugin_paths),
        "networks": _hash_networks(system_planners),
    }
    return {kind: _index_by_name(named_hashes) for kind, named_hashes in hashes.items()}


def _hash_files(paths: list[Path]) -> NamedHashes:
    return [(redact_path(path), storage.compute_sha256(path)) for path in dict.fromkeys(paths)]


def _hash_audio(dataset: Dataset) -> Iterator[tuple[str, str]]:
    """Yield, for each set, the SHA-256 of its files' distinct XXH128 digests as sorted lines."""
    table = dataset.table
    if DIGEST_COLUMNS[0] not in table:
        return
    for set_name, rows in table.loc[table["USED"], ["set", *DIGEST_COLUMNS]].groupby("set"):
        digests = rows[DIGEST_COLUMNS].to_numpy()
        # A missing file has the digest 0.
        digests = np.ascontiguousarray(digests[digests.any(axis=1)], ">u8")
        lines = sorted(set(digests.tobytes().hex("\n", 16).splitlines()))
        yield str(set_name), sha256("".join(f"{line}\n" for line in lines).encode()).hexdigest()


def _hash_networks(system_planners: list[SystemPlanner]) -> Iterator[tuple[str, str]]:
    """Yield the SHA-256 of each network's file, from the bytes that the jobs receive."""
    manifest_keys = dict.fromkeys(
        (name, planner.embeddings[name][0].directory)
        for planner in system_planners
        for name in planner.embeddings.keys() & planner.grid.pretrained_embedders.keys()
    )
    for name, key in sorted(manifest_keys):
        content: Any = system_planners[0].plan.manifests[key].build_content()
        if content["embedder"].kind == "network":
            yield name, sha256(content["embedder"].model.data).hexdigest()


def _index_by_name(named_hashes: NamedHashes) -> dict[str, str]:
    """Return the hashes by name. A name that has several hashes gets a number."""
    hash_by_name: dict[str, str] = {}
    for name, digest in dict.fromkeys(named_hashes):
        unique_name = f"{name} ({len(hash_by_name) + 1})" if name in hash_by_name else name
        hash_by_name[unique_name] = digest
    return hash_by_name
