"""The transforms, scorers and pretrained embedders of a config, with validated settings."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ivecta.config.schema import Config
from ivecta.config.validation import validate_settings
from ivecta.embedders import EMBEDDERS
from ivecta.errors import ErrorCollector, format_suggestion


class ComponentSpec(NamedTuple):
    """A transform, a scorer or a pretrained embedder, with all of its settings."""

    name: str
    kind: str
    settings: dict[str, Any]


def build_components(
    settings_by_name: dict[str, dict[str, Any]],
    classes_by_kind: dict[str, Any],
    location: str,
    errors: ErrorCollector,
) -> dict[str, ComponentSpec]:
    """Return each registered kind under its name, and the config's named variants."""
    components = {}
    for name in {**classes_by_kind, **settings_by_name}:
        settings = dict(settings_by_name.get(name, {}))
        kind = str(settings.pop("kind", name))
        if name == "none" or (name in classes_by_kind and kind != name):
            errors.add(f"{location}.{name}: this name is reserved. Choose another.")
        elif kind not in classes_by_kind:
            hint = format_hint(kind, list(classes_by_kind))
            errors.add(
                f"{location}.{name}: there is no kind {kind!r}.{hint} A variant with a new name "
                "needs `kind`."
            )
        else:
            with errors.collect():
                settings = validate_settings(classes_by_kind[kind], settings, f"{location}.{name}.")
                components[name] = ComponentSpec(name, kind, settings)
    return components


def build_pretrained_embedders(
    config: Config, location: str, errors: ErrorCollector
) -> dict[str, ComponentSpec]:
    """Return the embedders that need no training, by embedding name."""
    embedders = {}
    for name, embedding in config.embeddings.items():
        if embedding.pretrained:
            kind, raw_settings = embedding.pretrained
            with errors.collect():
                prefix = f"{location}: embeddings.{name}."
                settings = validate_settings([EMBEDDERS[kind]], raw_settings, prefix)
                embedders[name] = ComponentSpec(name, kind, settings)
    return embedders


def format_hint(name: str, valid_names: Sequence[str]) -> str:
    """Return a sentence with the names closest to `name`, or else with all valid names."""
    return (
        format_suggestion(name, valid_names)
        or f" Choose from: {', '.join(dict.fromkeys(valid_names))}."
    )
