"""run.json: the settings, the software and the inputs behind a results directory."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ivecta.errors import InputError

RUN_RECORD_NAME = "run.json"
# Exists while the directory holds results that a later config has outdated.
NOTICE_NAME = "OUTDATED.txt"
# The sections that determine the results.
COMPARED_SECTIONS = ("config", "model_sizes", "inputs", "versions")
ABSENT = "(absent)"


def read_run_record(results_directory: Path) -> dict[str, Any]:
    """Return the record in a results directory. Raise InputError if it is not a run's record."""
    path = results_directory / RUN_RECORD_NAME
    try:
        record = json.loads(path.read_bytes())
    except ValueError:
        record = None
    sections = (*COMPARED_SECTIONS, "results")
    if not isinstance(record, dict) or not all(
        isinstance(record.get(section), dict) for section in sections
    ):
        raise InputError(
            f"{path}: expected JSON with the sections {', '.join(sections)}. Restore the file, or "
            "delete it and run its config again."
        )
    return record


def list_differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[list[str]]:
    """Return the dotted name and both values, as text, of each entry in which two records differ.

    A section that one record lacks is one entry. The results directory is not compared.
    """
    rows: list[list[str]] = []
    for section in COMPARED_SECTIONS:
        prefix = "" if section == "config" else f"{section}."
        rows += _iter_differences(first[section], second[section], prefix)
    return [row for row in rows if row[0] != "results_directory"]


def _iter_differences(
    first: Mapping[str, Any], second: Mapping[str, Any], prefix: str
) -> Iterator[list[str]]:
    for name in {**first, **second}:
        first_value = first.get(name, ABSENT)
        second_value = second.get(name, ABSENT)
        if isinstance(first_value, dict) and isinstance(second_value, dict):
            yield from _iter_differences(first_value, second_value, f"{prefix}{name}.")
        elif first_value != second_value:
            yield [f"{prefix}{name}", _format_value(first_value), _format_value(second_value)]


def _format_value(value: Any) -> str:
    is_plain_text = isinstance(value, str) and value.isprintable()
    return value if is_plain_text else json.dumps(value, ensure_ascii=False)
