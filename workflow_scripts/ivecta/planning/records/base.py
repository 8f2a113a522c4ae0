"""The base class of the job records."""

import re
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, get_type_hints

_INPUT_TYPES = (Path, Path | None, list[Path])
DEFAULT_RESULTS_DIRECTORY = "results"


def relocate_result(default_path: str | Path, results_directory: str) -> str:
    """Return the path of a result in `results_directory`, given its path in results/."""
    return str(results_directory / Path(default_path).relative_to(DEFAULT_RESULTS_DIRECTORY))


@dataclass(frozen=True)
class JobRecord:
    """Everything that one job reads.

    A field of type `Path`, `Path | None` or `list[Path]` is a *role*: the rule has an `input:` of
    that name. The other fields are settings. A path inside a setting must also appear in a role.
    """

    # Identifies a job by its wildcards. For a rule with one output, it is the rule's `output:`.
    output_pattern: ClassVar[str]

    @classmethod
    def get_rule_name(cls) -> str:
        """Return the name of the rule and of its function: `fit_scorer` for `FitScorer`."""
        return re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()

    @classmethod
    def get_roles(cls) -> dict[str, Any]:
        """Return the type of each role, by name."""
        record_type: Any = cls
        return _find_roles(record_type)

    def get_inputs(self) -> dict[str, list[str]]:
        """Return the distinct paths of each role, in order."""
        inputs = {}
        for role in self.get_roles():
            value = getattr(self, role)
            paths = value if isinstance(value, list) else [value]
            inputs[role] = list(dict.fromkeys(str(path) for path in paths if path is not None))
        return inputs

    def get_settings(self) -> dict[str, Any]:
        """Return the fields that are not roles, by name."""
        roles = self.get_roles()
        return {name: value for name, value in vars(self).items() if name not in roles}


@dataclass(frozen=True)
class ResultRecord(JobRecord):
    """A job that writes results. The plan sets both fields.

    Attributes
    ----------
    key
        Identifies the job's files.
    results_directory
        The config's. It replaces the first component of `output_pattern`.
    """

    key: str = field(default="", kw_only=True)
    results_directory: str = field(default=DEFAULT_RESULTS_DIRECTORY, kw_only=True)


@cache
def _find_roles(record_type: Any) -> dict[str, Any]:
    types = get_type_hints(record_type)
    names = [item.name for item in fields(record_type)]
    return {name: types[name] for name in names if types[name] in _INPUT_TYPES}
