"""The base class of the config's sections, and the types that their keys share."""

import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def wrap_in_list(value: Any) -> Any:
    """Return a list unchanged, and any other value as a list's only entry."""
    return value if isinstance(value, list) else [value]


def _check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,49}", name):
        raise ValueError("a name is part of file names: use up to 50 letters, digits, _ and -")
    return name


def _check_table_name(name: str) -> str:
    if not re.fullmatch(r"[^\x00-\x1f/\\{}.][^\x00-\x1f/\\{}]{0,59}", name):
        raise ValueError("a table's name is a file's: use up to 60 characters, without / \\ { }")
    return name


Item = TypeVar("Item")
OneOrMore = Annotated[list[Item], BeforeValidator(wrap_in_list), Field(min_length=1)]
Name = Annotated[str, AfterValidator(_check_name)]
ListName = Annotated[str, AfterValidator(lambda name: name and _check_name(name))]
TableName = Annotated[str, AfterValidator(_check_table_name)]
CasefoldedName = Annotated[str, AfterValidator(str.casefold)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
Settings = Annotated[dict[str, Any], BeforeValidator(lambda value: value or {})]
Iterations = Annotated[int, Field(ge=1, le=200)]


class Section(BaseModel):
    """A config section, in which an unknown key is an error and null means the default."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_null_values(cls, raw_section: Any) -> Any:
        if not isinstance(raw_section, dict):
            return {} if raw_section is None else raw_section
        # An unknown key stays even if it is null, so that it is reported.
        return {
            key: value
            for key, value in raw_section.items()
            if value is not None or key not in cls.model_fields
        }


def wrap_in_mapping(value: Any) -> Any:
    """Return a mapping unchanged, and any other value under the empty name."""
    return value if isinstance(value, dict) else {"": value}
