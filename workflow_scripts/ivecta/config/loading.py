"""Reading, merging and parsing config files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml

from ivecta.config.schema import Config, Plugins
from ivecta.config.validation import validate_model
from ivecta.corpus.tables.text import open_text
from ivecta.errors import InputError
from ivecta.utils.paths import RECIPE_PATHS
from ivecta.utils.plugins import load_plugins

MAX_CHARACTERS = 1_000_000
MAX_VALUES = 100_000
# A long scalar counts as one more value for each this many characters.
CHARACTERS_PER_VALUE = 100
CONFIG_HINT = "expected keys such as `data:`. `ivecta init` writes a config."


class _UniqueKeyLoader(yaml.SafeLoader):
    """Rejects a repeated key, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = set()
        for key_node, _ in node.value:
            key = str(key_node.value)
            if key in keys:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {key} is given twice", problem_mark=key_node.start_mark
                )
            keys.add(key)
        return super().construct_mapping(node, deep)


class _TextLoader(_UniqueKeyLoader):
    """Reads every scalar as text, so that 0012 and 2027-14-02 stay as they are written."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


def read_yaml(path: Path, as_text: bool = False, hint: str = CONFIG_HINT) -> dict[str, Any]:
    """Return the mapping in a YAML file. Raise InputError if it is invalid or too large.

    `as_text` keeps every scalar as a string. `hint` is the error for content that is no mapping.
    """
    with open_text(path) as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path}: this is over the limit of 1 MB for a config. Correct the path.")
    try:
        # Check the nodes first, since constructing the values expands merge keys.
        check_config_size(yaml.compose(text, _UniqueKeyLoader), str(path))
        content = yaml.load(text, _TextLoader if as_text else _UniqueKeyLoader)
    except RecursionError:
        raise InputError(f"{path}: the values are nested too deeply. Flatten them.") from None
    except (yaml.YAMLError, ValueError) as error:  # ValueError is an invalid date.
        mark = getattr(error, "problem_mark", None)
        location = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", error)
        raise InputError(
            f"{location}: {cause}. Write `key: value` once for each key, indent with spaces rather "
            "than tabs, and start comments with #."
        ) from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: {hint}")
    return content


def check_config_size(content: Any, location: str) -> None:
    """Raise InputError if YAML nodes or plain values exceed MAX_VALUES with aliases expanded."""
    count_by_id: dict[int, int] = {}

    def count_values(value: Any) -> int:
        if isinstance(value, yaml.Node):
            value = value.value
        if not isinstance(value, Mapping | list | tuple):
            return 1 + len(str(value)) // CHARACTERS_PER_VALUE
        if id(value) not in count_by_id:
            # A container that contains itself reads this entry, and so exceeds the limit.
            count_by_id[id(value)] = MAX_VALUES
            children = value.values() if isinstance(value, Mapping) else value
            count_by_id[id(value)] = 1 + sum(map(count_values, children))
        return count_by_id[id(value)]

    if count_values(content) > MAX_VALUES:
        raise InputError(
            f"{location}: with its anchors and aliases (& and *) written out, the config is over "
            f"the limit of {MAX_VALUES:,} values. Do not nest aliases in one another."
        )


def merge_configs(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` updated with `overrides`. Nested mappings are merged recursively."""
    result = dict(base)
    for key, value in overrides.items():
        if isinstance(value, Mapping) and isinstance(result.get(key), Mapping):
            result[key] = merge_configs(result[key], value)
        else:
            result[key] = value
    return result


def apply_default_recipe(raw_config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the config with the default recipe's embeddings, if it has none.

    If it names no systems either, it also gets the recipe's systems and pools. With
    `external_scores` its systems are those instead, so that it needs no audio.
    """
    if raw_config.get("embeddings") is not None:
        return dict(raw_config)
    recipe_keys = ["embeddings"]
    has_systems = raw_config.get("tables") or raw_config.get("recommended")
    external_scores = raw_config.get("external_scores")
    if not has_systems and external_scores and isinstance(external_scores, Mapping):
        raw_config = {**raw_config, "tables": {"systems": [{"external": list(external_scores)}]}}
    elif not has_systems:
        recipe_keys += ["tables", "recommended"]
        if not raw_config.get("pools"):
            recipe_keys.append("pools")
    recipe = read_yaml(RECIPE_PATHS["default"])
    return {**raw_config, **{key: recipe[key] for key in recipe_keys}}


def parse_config(raw_config: Mapping[str, Any], location: str) -> Config:
    """Load a config's plugins, and return it validated. `location` prefixes error messages."""
    # Plugins are loaded first, since they may define a kind of embedding.
    section = validate_model(Plugins, {"plugins": raw_config.get("plugins")}, f"{location}: ")
    load_plugins(section.plugins)
    return validate_model(Config, apply_default_recipe(raw_config), f"{location}: ")
