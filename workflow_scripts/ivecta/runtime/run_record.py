"""Building the content of run.json. Paths outside the project are shortened, as in the report."""

import json
import os
import platform
import re
import shlex
import sys
from collections.abc import Iterable
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from ivecta import __version__, storage
from ivecta.config.grid import ComponentSpec
from ivecta.planning.input_hashes import hash_inputs
from ivecta.planning.keys import to_json
from ivecta.planning.systems import SystemPlanner
from ivecta.utils.environment import COMMAND_VARIABLE
from ivecta.utils.paths import redact_path

# The distributions whose versions can change a number.
LIBRARY_NAMES = (
    "av",
    "h5py",
    "librosa",
    "numba",
    "numpy",
    "onnxruntime",
    "onnxruntime-gpu",
    "pandas",
    "scikit-learn",
    "scipy",
    "snakemake",
    "soundfile",
    "soxr",
)
EXTERNAL_PATH_PREFIXES = ("/", "../")
# Such a path inside an option's value, as in --config 'data={trials: /data/trials.txt}'.
EMBEDDED_PATH = re.compile(r"""(?<=[\s\[{'"=,])(?:/|\.\./)[^\]}'",]+""")


def describe_run(system_planners: list[SystemPlanner]) -> dict[str, Any]:
    """Return the record without its results, for a config and then the points of its sweep."""
    systems = system_planners[0]
    record = {
        "command": _format_command(),
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "versions": _get_versions(),
        "config": _resolve_config(systems),
        "model_sizes": {
            f"{name} {group}".strip(): planner.summary
            for name, planners in systems.embeddings.items()
            for group, planner in zip(systems.dataset.layout.groups, planners)
        },
        "inputs": hash_inputs(system_planners),
    }
    return _redact_values(json.loads(to_json(record)))


def format_run_record(description: dict[str, Any], directory: Path, paths: Iterable[Path]) -> str:
    """Return the JSON of a run's `description`, with the SHA-256 of its files in `directory`."""
    hashes = {str(path.relative_to(directory)): storage.compute_sha256(path) for path in paths}
    return json.dumps(description | {"results": hashes}, indent=2) + "\n"


def _format_command() -> str:
    ivecta_arguments = os.environ.get(COMMAND_VARIABLE)
    if ivecta_arguments:
        arguments = ["ivecta", *json.loads(ivecta_arguments)]
    else:
        arguments = ["snakemake", *sys.argv[1:]]
    return shlex.join(
        EMBEDDED_PATH.sub(lambda match: redact_path(match[0]), _redact_values(argument))
        for argument in arguments
    )


def _get_versions() -> dict[str, str]:
    versions = {"ivecta": __version__, "python": platform.python_version()}
    for name in LIBRARY_NAMES:
        if distribution := next(iter(metadata.distributions(name=name)), None):
            versions[name] = distribution.version
    return versions | {"platform": f"{platform.system()} {platform.machine()}"}


def _resolve_config(systems: SystemPlanner) -> dict[str, Any]:
    """Return the config with every default, and with only the components that a system uses."""
    grid = systems.grid
    config = systems.config.model_dump(warnings=False)
    specs = grid.systems.values()
    config["embeddings"] = {
        name: _resolve_embedding(config["embeddings"][name], grid.pretrained_embedders.get(name))
        for name in grid.embeddings
    }
    config["transforms"] = {
        step: _resolve_component(grid.transforms[step]) for spec in specs for step in spec.steps
    }
    config["scorers"] = {
        spec.scorer: _resolve_component(grid.scorers[spec.scorer]) for spec in specs
    }
    return config


def _resolve_embedding(section: dict[str, Any], embedder: ComponentSpec | None) -> dict[str, Any]:
    if embedder is not None:
        return embedder.settings | {"augment": section["augment"]}
    if section["vectors"] is not None:
        return {"vectors": section["vectors"], "ids": section["ids"]}
    if section["feats"] is not None:
        return {key: section[key] for key in ("feats", "ubm", "extractor")}
    return section


def _resolve_component(component: ComponentSpec) -> dict[str, Any]:
    return {"kind": component.kind, **component.settings}


def _redact_values(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redact_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_redact_values, value))
    is_path = isinstance(value, str) and value.startswith(EXTERNAL_PATH_PREFIXES)
    return redact_path(value) if is_path else value
