"""The Snakemake command line that `ivecta run` executes."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from ivecta.errors import InputError
from ivecta.utils.paths import WORKFLOW_DIRECTORY

DOTTED_ASSIGNMENT = re.compile(r"\w+\.[\w.]+=")
PARALLELISM_OPTION = re.compile(r"-[cj]|--(cores|jobs|profile|executor)\b")


def build_snakemake_command(
    directory: Path, config_file: Path | None, arguments: Sequence[str]
) -> list[str]:
    """Return the command that runs the workflow in `directory`.

    Parameters
    ----------
    directory
        The project's directory.
    config_file
        A config to use in place of the project's config.yaml.
    arguments
        The user's targets and Snakemake options.
    """
    command = [sys.executable, "-m", "snakemake"]
    if config_file:
        # This option takes a list, so another option must follow it rather than a target.
        command += ["--configfile", str(config_file)]
    command += ["-s", str(WORKFLOW_DIRECTORY / "Snakefile"), "-d", str(directory)]
    if not any(PARALLELISM_OPTION.match(argument) for argument in arguments):
        command += ["--cores", "all"]
    for argument in arguments:
        command.append(_translate_argument(argument, command[-1], directory))
    return command


def _translate_argument(argument: str, previous_argument: str, directory: Path) -> str:
    if DOTTED_ASSIGNMENT.match(argument):
        raise InputError(f"{argument}: write nested keys as --config 'outer={{inner: value}}'.")
    if previous_argument == "--profile":
        return _resolve_profile(argument, directory)
    if argument.startswith("--profile="):
        return f"--profile={_resolve_profile(argument.removeprefix('--profile='), directory)}"
    # The shell completes a target from the current directory, but Snakemake resolves it from the
    # project's.
    if argument.startswith(f"{directory}/") and _is_in_results(Path(argument), directory):
        return str(Path(argument).relative_to(directory))
    return argument


def _is_in_results(path: Path, directory: Path) -> bool:
    """Return whether `path` is in results/, or in another directory that a run has written."""
    return any(
        parent == directory / "results" or (parent / ".written").is_dir() for parent in path.parents
    )


def _resolve_profile(name: str, directory: Path) -> str:
    """Return the path of a project's or a bundled profile, or else `name` for Snakemake to find."""
    if os.path.exists(name):
        return name
    for parent in (directory, WORKFLOW_DIRECTORY, WORKFLOW_DIRECTORY / "profiles"):
        if (parent / name).is_dir():
            return os.path.abspath(parent / name)
    return name
