"""Write docs/settings.md and the config's JSON Schema from the settings' own docstrings."""

import inspect
import json
import re
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ivecta.config import schema as config
from ivecta.config.evaluation_sections import CustomCost, ExternalScores
from ivecta.corpus.layouts.nist import NistLists
from ivecta.corpus.trial_conditions import Grouping
from ivecta.embedders.network import Network
from ivecta.frontend import Augmentation, FrontEnd
from ivecta.frontend.imported_features import KaldiFeatures
from ivecta.scoring import KERNELS, SVM, get_scorer_kinds
from ivecta.transforms import TRANSFORMS
from ivecta.utils.paths import SCHEMA_PATH

Schema = dict[str, Any]
SECTIONS: dict[str, type] = {
    "The top level": config.Config,
    "`data`": config.Data,
    "`data.nist`": NistLists,
    "`train_on`": config.TrainOn,
    "`embeddings.NAME`": config.Embedding,
    "`embeddings.NAME`, for a network": Network,
    "`embeddings.NAME.features`": FrontEnd,
    "`embeddings.NAME.feats`": KaldiFeatures,
    "`embeddings.NAME.augment`": Augmentation,
    "`embeddings.NAME.ubm`": config.Ubm,
    "`embeddings.NAME.extractor`": config.TotalVariability,
    "A row of `tables` or `recommended`": config.FusedRow,
    "`external_scores.NAME`": ExternalScores,
    "A section in `costs`": CustomCost,
    "A section in `report_by`": Grouping,
    "`pools`": config.PoolLimits,
    "`librispeech`": config.Librispeech,
}
PATH_CHOICES = [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]
INTRODUCTION = """<!-- Written by `make docs` from the settings' docstrings. -->
# Settings

Every key of `config.yaml`. [Configuration](configuration.md) explains how they fit together and
what `auto` chooses.
"""


def get_summary(cls: Any) -> str:
    """Return the first paragraph of a class's docstring on one line, or "" if it has none."""
    text = (inspect.getdoc(cls) or "").split("\n\n")[0] if cls.__doc__ else ""
    return "" if text.startswith(f"{cls.__name__}(") else " ".join(text.split())


def parse_parameter_descriptions(cls: type) -> dict[str, str]:
    """Return descriptions by name from the Parameters sections of `cls` and its bases.

    A description that starts with "As in" inherits the base's.
    """
    entries: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        text = inspect.cleandoc(base.__doc__ or "").partition("Parameters\n----------\n")[2]
        for names, lines in re.findall(
            r"(?m)^(\w[\w, ]*).*\n((?: {4}.*\n?)+)", text.split("\n\n")[0]
        ):
            if not lines.strip().startswith("As in "):
                entries |= dict.fromkeys(names.strip().split(", "), " ".join(lines.split()))
    return entries


def build_properties(cls: Any) -> Schema:
    """Return the JSON Schema of each setting of a dataclass or config section."""
    if not is_dataclass(cls) and not issubclass(cls, config.Section):
        return {}
    if is_dataclass(cls):
        members = [field for field in fields(cls) if field.metadata.get("setting", True)]
        entries = {field.name: TypeAdapter(field.type).json_schema() for field in members}
        for field in members:
            if isinstance(field.default, str | float | int | tuple):
                entries[field.name]["default"] = field.default
    else:
        entries = cls.model_json_schema()["properties"]
    descriptions_by_name = parse_parameter_descriptions(cls)
    return {
        name: {key: value for key, value in schema.items() if key != "title"}
        | {
            "description": descriptions_by_name.get(
                name, get_summary(cls) if cls in KERNELS.values() else ""
            )
        }
        for name, schema in entries.items()
    }


def build_section_schema(cls: Any, *extra_classes: Any) -> Schema:
    """Return the schema of an object that has the settings of all the classes."""
    entries = {
        key: relax_schema(value)
        for owner in (cls, *extra_classes)
        for key, value in build_properties(owner).items()
    }
    return {"type": ["object", "null"], "properties": entries, "additionalProperties": False}


def relax_schema(schema: Schema) -> Schema:
    """Return a schema that also accepts one item for a list, null, and a number for a string."""
    annotations = {key: schema[key] for key in ("description", "default") if key in schema}
    constraints = {key: value for key, value in schema.items() if key not in annotations}
    choices = [{"type": "null"}]
    for choice in constraints.get("anyOf", [constraints]):
        choice = {key: value for key, value in choice.items() if key not in ("format", "title")}
        if isinstance(choice.get("additionalProperties"), dict):
            choice["additionalProperties"] = relax_schema(choice["additionalProperties"])
        if choice.get("type") == "string" and not choice.keys() & {"enum", "const"}:
            choice["type"] = ["string", "number"]
        choices += [choice, choice.get("items")]
    return annotations | {
        "anyOf": list(
            {json.dumps(candidate): candidate for candidate in choices if candidate}.values()
        )
    }


def build_json_schema() -> Schema:
    """Return the JSON Schema of config.yaml."""
    definitions = {
        cls.__name__: build_section_schema(cls) for cls in (*SECTIONS.values(), config.Row)
    }
    definitions["Embedding"]["properties"] |= definitions.pop("Network")["properties"]
    definitions["Embedding"]["properties"]["augment"]["anyOf"].append({"enum": ["auto", "none"]})
    definitions["Embedding"]["properties"]["feats"]["anyOf"] += PATH_CHOICES
    mapping_keys = [("Data", name) for name in ("utterances", "trials", "enrolment")]
    for section, name in (*mapping_keys, ("ExternalScores", "scores")):
        choices = definitions[section]["properties"][name]["anyOf"]
        choices += choices[1]["additionalProperties"]["anyOf"][1:]
    root = definitions.pop("Config")
    # A column's name stands for its section.
    definitions["Grouping"] = {"anyOf": [definitions["Grouping"], {"type": "string"}]}
    kinds = {
        "transforms": {key: (value,) for key, value in TRANSFORMS.items()},
        "scorers": get_scorer_kinds(),
    }
    for name, members in kinds.items():
        kind_schemas = {kind: build_section_schema(*classes) for kind, classes in members.items()}
        root["properties"][name]["anyOf"][1]["properties"] = kind_schemas
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "ivecta's config"}
    return draft | root | {"$defs": definitions}


def describe_allowed_values(schema: Schema) -> str:
    """Return a sentence with a setting's enum values or maximum, or "" without them."""
    choices = schema.get("anyOf", [schema])
    choices = [choice.get("items", choice) for choice in choices]
    enum_values = [f"`{word}`" for choice in choices for word in choice.get("enum", ())]
    limits = [
        f" Up to {candidate['maximum']:,g}."
        for candidate in choices
        if candidate.get("maximum", 0) > 1
    ]
    return f" Choose from {', '.join(enum_values)}." if enum_values else "".join(limits)


def render_table(cls: Any) -> list[str]:
    """Return the lines of a Markdown table of the settings of `cls`."""
    rows = []
    for name, schema in build_properties(cls).items():
        default = schema.get("default")
        default_text = json.dumps(default).replace('"', "")
        default_text = (
            "" if default in (None, {}, []) or isinstance(default, dict) else f"`{default_text}`"
        )
        description = schema["description"] + describe_allowed_values(schema)
        rows.append(f"| `{name}` | {default_text} | {description} |")
    return ["| Key | Default | Meaning |", "|---|---|---|", *rows, ""] if rows else []


def render_markdown() -> str:
    """Return the text of docs/settings.md."""
    lines = [INTRODUCTION]
    for title, cls in SECTIONS.items():
        lines += [f"## {title}\n", *render_table(cls)]
    scorers = {
        kind: members[0] for kind, members in get_scorer_kinds().items() if len(members) == 1
    }
    for title, kinds in (("transforms", TRANSFORMS), ("scorers", scorers | {"svm_KERNEL": SVM})):
        lines.append(f"## `{title}`\n")
        for kind, cls in kinds.items():
            lines += [f"### `{kind}`\n", f"{get_summary(cls)}\n", *render_table(cls)]
    lines += [
        "Each kernel adds its own settings. An SVM divides all vectors by its impostors' median\n"
        "distance, so `auto`, which is 1, suits any units. d is the distance ‖x − y‖.\n",
        "| Kernel | Formula | Settings |",
        "|---|---|---|",
    ]
    for name, kernel in KERNELS.items():
        members = (
            f"`{key}: {schema['default']}`" for key, schema in build_properties(kernel).items()
        )
        lines.append(f"| `{name}` | {get_summary(kernel)} | {', '.join(members)} |")
    return "\n".join(lines) + "\n"


def build_outputs() -> dict[Path, str]:
    """Return the text of each generated file, by path."""
    return {
        Path(__file__).with_name("settings.md"): render_markdown(),
        SCHEMA_PATH: json.dumps(build_json_schema(), ensure_ascii=False, indent=1) + "\n",
    }


if __name__ == "__main__":
    for path, text in build_outputs().items():
        path.write_text(text, "utf-8")
