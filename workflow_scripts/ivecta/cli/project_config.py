"""The config.yaml that `ivecta init` writes: a recipe, with the user's data and network."""

import json
import os
import re
from pathlib import Path

from ivecta.errors import InputError
from ivecta.utils.paths import RECIPE_PATHS, SCHEMA_PATH

LIBRISPEECH_PATHS = {
    "utterances": "corpora/librispeech/utterances.csv",
    "trials": "corpora/librispeech/trials.txt",
}


def render_config(
    directory: Path, recipe: str, utterances: Path | None, trials: Path | None, network: str | None
) -> str:
    """Return the text of a new config, with the recipe's comments.

    Parameters
    ----------
    directory
        The project's directory. Paths inside it are written relative to it.
    recipe, utterances, trials, network
        The options of `ivecta init`.
    """
    if recipe not in RECIPE_PATHS:
        raise InputError(f"--recipe: expected one of {', '.join(RECIPE_PATHS)}, got {recipe!r}.")
    if trials and not utterances:
        raise InputError("--trials needs --utterances, which says where the trials' audio is.")

    # The librispeech recipe is a section to append to the default recipe.
    is_librispeech = recipe == "librispeech"
    text = RECIPE_PATHS["default" if is_librispeech else recipe].read_text("utf-8")
    # A recipe names a results directory only so that several can run in one clone.
    text = re.sub(r"(?m)^results_directory:.*\n", "", text)
    if network:
        text = _replace_network(text, network, directory)
    if utterances:
        data_paths = {
            "utterances": _format_data_path("utterances", utterances, directory),
            "trials": _format_data_path("trials", trials, directory),
        }
        text = _replace_data_paths(text, data_paths)
    elif is_librispeech:
        text = _replace_data_paths(text, LIBRISPEECH_PATHS)
        text += "\n" + RECIPE_PATHS[recipe].read_text("utf-8")
    return re.sub(r"\$schema=\S+", f"$schema={SCHEMA_PATH.name}", text, count=1)


def _format_data_path(option: str, path: Path | None, directory: Path) -> str:
    """Return the YAML value for the path of `--option`."""
    if path is None:
        return "null"
    if not path.exists():
        raise InputError(f"{path}: there is no such file or directory. Correct --{option}.")
    return _quote_string(_make_project_path(path, directory))


def _replace_data_paths(text: str, values: dict[str, str]) -> str:
    return re.sub(
        r"(?m)^  (utterances|trials): \S+", lambda match: f"  {match[1]}: {values[match[1]]}", text
    )


def _replace_network(text: str, network: str, directory: Path) -> str:
    from ivecta.embedders.hub import PRESETS, locate_network

    match = re.search(r"(?m)^    network: \S+", text)
    if not match:
        raise InputError("This recipe has no network. Use --network with --recipe pretrained.")
    if network not in PRESETS and not network.startswith("hf://"):
        network = _make_project_path(locate_network(network), directory)
    return text.replace(match[0], f"    network: {_quote_string(network)}")


def _make_project_path(path: Path, directory: Path) -> str:
    """Return `path` relative to `directory` if it is inside, so that the project can be moved."""
    absolute_path = Path(os.path.abspath(path))
    absolute_directory = os.path.abspath(directory)
    if absolute_path.is_relative_to(absolute_directory):
        return str(absolute_path.relative_to(absolute_directory))
    return str(absolute_path)


def _quote_string(value: str) -> str:
    # A JSON string is valid YAML, whatever characters it contains.
    return json.dumps(value, ensure_ascii=False)
