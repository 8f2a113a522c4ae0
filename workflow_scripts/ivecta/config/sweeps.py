"""Expanding a config's `sweep` into one config for each combination of values."""

import json
from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from typing import Any

from ivecta.config.grid import Grid
from ivecta.config.loading import apply_default_recipe
from ivecta.config.schema import Config
from ivecta.errors import InputError

MAX_POINTS = 200
MAX_SWEPT_SYSTEMS = 5000
# These keys change no metric, or they change the columns of the sweep's table.
UNSWEEPABLE_KEYS = ("sweep", "costs", "table_dcf", "plugins", "librispeech", "results_directory")


def expand_sweep(
    raw_config: Mapping[str, Any], config: Config, grid: Grid, error_location: str
) -> Iterator[tuple[dict[str, str], dict[str, Any]]]:
    """Yield each point's swept values as text, and its raw config. Yield none without a sweep."""
    if not config.sweep:
        return
    point_count = prod(map(len, config.sweep.values()))
    if point_count > MAX_POINTS or point_count * len(grid.systems) > MAX_SWEPT_SYSTEMS:
        raise InputError(
            f"{error_location}: sweep multiplies out to {point_count:,} points of "
            f"{len(grid.systems):,} systems. The limits are {MAX_POINTS} points and "
            f"{MAX_SWEPT_SYSTEMS:,} systems in all. Shorten its lists."
        )
    for values in product(*config.sweep.values()):
        point: dict[str, Any] = apply_default_recipe(raw_config) | {"sweep": {}}
        labels = {}
        for path, value in zip(config.sweep, values):
            point = _replace_setting(point, path, value, error_location)
            labels[path] = value if isinstance(value, str) else json.dumps(value, default=str)
        yield labels, point


def _replace_setting(
    section: Any, path: str, value: Any, error_location: str, prefix: str = ""
) -> Any:
    """Return a copy of `section` with `value` at a dotted path. List entries count from 1."""
    name, _, remaining_path = path.partition(".")
    if not prefix and name in UNSWEEPABLE_KEYS:
        raise InputError(f"{error_location}: sweep cannot vary {name}. Remove {path} from it.")
    copy: Any
    key: int | str = name
    if isinstance(section, list) and name.isdigit() and 1 <= int(name) <= len(section):
        copy = list(section)
        key = int(name) - 1
    elif isinstance(section, Mapping):
        copy = {**section, name: section.get(name)}
    elif section in (None, "auto"):
        copy = {name: None}
    else:
        raise InputError(
            f"{error_location}: sweep names {prefix}{path}, but {prefix[:-1]} has no entry "
            f"{name}. Correct the path."
        )
    if not remaining_path:
        copy[key] = value
    elif prefix == "embeddings." and copy[key] is None:
        raise InputError(
            f"{error_location}: sweep names {prefix}{path}, but there is no embedding {name!r}. "
            "Correct the path."
        )
    else:
        copy[key] = _replace_setting(
            copy[key], remaining_path, value, error_location, f"{prefix}{name}."
        )
    return copy
