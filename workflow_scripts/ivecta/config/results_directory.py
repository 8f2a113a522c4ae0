"""The `results_directory` setting."""

import re
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator

# Other uses of the project's directory.
RESERVED_TOP_NAMES = ("work", "corpora")
# What a run writes inside its results directory, which may contain another run's.
RESERVED_INNER_NAMES = ("corpus", "figures", "ratios", "scores", "systems", "tables")


def normalise_results_directory(text: str) -> str:
    """Return a relative path without redundant separators. Raise ValueError if it is unusable."""
    parts = PurePosixPath(text).parts
    if not parts or not all(re.fullmatch(r"\w[\w .+=-]{0,99}", part) for part in parts):
        raise ValueError(
            "expected a path inside the project's directory, such as results/dne, of letters, "
            f"digits, spaces and _ . + = -, got {text!r}. To store results elsewhere, make that "
            "path a symbolic link"
        )
    for index, part in enumerate(parts):
        if part.casefold() in (RESERVED_INNER_NAMES if index else RESERVED_TOP_NAMES):
            raise ValueError(f"ivecta writes other files into {part}/: choose another name")
    return "/".join(parts)


ResultsDirectory = Annotated[str, AfterValidator(normalise_results_directory)]
