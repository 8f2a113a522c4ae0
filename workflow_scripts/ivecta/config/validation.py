"""Validating settings with pydantic, with messages that name the key and the fix."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel, ValidationError, create_model

from ivecta.config.sections import Section
from ivecta.errors import InputError, format_suggestion

# Keys and list indices, from the top of the validated value.
KeyPath = tuple[str | int, ...]


def validate_model[Model: BaseModel](model: type[Model], raw_value: Any, prefix: str) -> Model:
    """Return `raw_value` as a `model`, or raise InputError with a message for each invalid key.

    Parameters
    ----------
    model
        The pydantic model.
    raw_value
        The value as it was read from YAML.
    prefix
        Text that precedes the key in each message.
    """
    try:
        return model.model_validate(raw_value)
    except ValidationError as error:
        details_by_path = defaultdict(list)
        for detail in error.errors():
            details_by_path[_get_key_path(raw_value, detail)].append(detail)
    messages = []
    for path, details in details_by_path.items():
        # Every branch of a union reports an error. The deepest is from the intended branch.
        if not any(other != path and other[: len(path)] == path for other in details_by_path):
            messages.append(prefix + _format_error(model, path, details))
    raise InputError(*messages)


def validate_settings(
    classes: Sequence[Any], settings: dict[str, Any], prefix: str
) -> dict[str, Any]:
    """Return `settings` validated against the fields of dataclasses, with defaults filled in.

    Parameters
    ----------
    classes
        The components that take the settings. Those that are not dataclasses take none.
    settings
        The values as they were read from YAML.
    prefix
        Text that precedes the key in each error message.
    """
    setting_fields = [
        (component, field)
        for component in filter(is_dataclass, classes)
        for field in fields(component)
        if field.metadata.get("setting", True)
    ]
    if not settings:
        # Building a pydantic model is slow, and most components have no settings in the config.
        return {field.name: field.default for _, field in setting_fields}
    definitions: dict[str, Any] = {}
    for component, field in setting_fields:
        annotation = get_type_hints(component, include_extras=True)[field.name]
        default = ... if field.default is MISSING else field.default
        definitions[field.name] = (annotation, default)
    model = create_model("Settings", __base__=Section, **definitions)
    return validate_model(model, settings, prefix).model_dump()


def _get_key_path(value: Any, detail: Any) -> KeyPath:
    """Return an error's location, without the union branches and wrappers that the value lacks."""
    path = []
    for step in detail["loc"]:
        is_list_index = isinstance(value, list) and isinstance(step, int)
        is_key = isinstance(value, dict) and step in value
        if is_list_index or is_key:
            path.append(step)
            value = value[step]
    if detail["type"] == "missing":
        path.append(detail["loc"][-1])
    return tuple(path)


def _format_error(model: type[BaseModel], path: KeyPath, details: list[Any]) -> str:
    steps = (f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in path)
    key = "".join(steps).removeprefix(".")
    error_types = {detail["type"] for detail in details}
    if error_types & {"extra_forbidden", "unexpected_keyword_argument"}:
        valid_keys = _get_section_keys(model, path[:-1])
        hint = format_suggestion(str(path[-1]), valid_keys)
        if not hint:
            hint = f" The keys here: {', '.join(valid_keys) or 'none'}."
        return f"{key} is not a setting.{hint}"
    if "missing" in error_types:
        return f"{key} is missing. Add it."
    if "value_error" in error_types:
        cause = next(
            detail["ctx"]["error"] for detail in details if detail["type"] == "value_error"
        )
        return f"{key}: {cause}."
    if "predicate_failed" in error_types:
        expected = "a number, a percentage such as 70%, or auto"
    else:
        expected = ", or ".join(dict.fromkeys(map(_describe_expected_value, details)))
    return f"{key} is {details[0]['input']!r}, but must be {expected}."


def _describe_expected_value(detail: Any) -> str:
    if detail["type"] in ("model_type", "dataclass_type", "dict_type"):
        return "a section of `key: value` lines"
    if detail["type"] == "tuple_type":
        return "a list"
    if detail["type"] == "too_short":
        return "a list of at least one entry"
    return detail["msg"].removeprefix("Input should be ").split(", unable")[0]


def _get_section_keys(model: type[BaseModel], path: KeyPath) -> list[str]:
    """Return the valid keys of the section at `path`."""
    field_types = _get_field_types(model)
    for step in path:
        # Other steps are list indices, and names that the user chose.
        if step in field_types:
            field_types = _get_field_types(field_types[str(step)])
    return list(field_types)


def _get_field_types(annotation: Any) -> dict[str, Any]:
    """Return the field types of the first model or dataclass in a type annotation."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {name: field.annotation for name, field in annotation.model_fields.items()}
    if isinstance(annotation, type) and is_dataclass(annotation):
        hints = get_type_hints(annotation)
        return {field.name: hints[field.name] for field in fields(annotation)}
    for argument in get_args(annotation):
        field_types = _get_field_types(argument)
        if field_types:
            return field_types
    return {}
