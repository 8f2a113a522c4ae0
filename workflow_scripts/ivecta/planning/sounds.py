"""Finding and checking the noises and the impulse responses that an augmentation names."""

import os
import re
from pathlib import Path

import numpy as np

from ivecta.arrays import Array
from ivecta.corpus.audio.discovery import find_audio_files
from ivecta.corpus.audio.metadata import read_audio_metadata
from ivecta.corpus.settings import FixWording
from ivecta.corpus.sounds import SoundFiles, SoundLibrary
from ivecta.corpus.utterances import DIGEST_COLUMNS, make_table, report_rows
from ivecta.errors import ErrorCollector, InputError
from ivecta.frontend import Augmentation
from ivecta.planning.plan import Manifest
from ivecta.planning.shards import build_relocatable_manifest
from ivecta.utils.paths import make_project_relative

MAX_RESPONSE_SECONDS = 30
RIR_WORD = re.compile(r"(?<![a-z])rirs?(?![a-z])", re.IGNORECASE)
WORDING = FixWording("Replace or remove the file.", channel_fix="", enrolment_setting="")


def plan_sounds(augmentation: Augmentation, trial_digests: Array) -> Manifest:
    """Return the manifest of a `SoundLibrary`, whose key covers only the files' content.

    `trial_digests` has the first digest column of the trials' recordings, which no sound may be.
    """
    library = SoundLibrary(
        noises=_list_sounds("noises", augmentation.noises, trial_digests),
        impulse_responses=_list_sounds(
            "impulse_responses", augmentation.impulse_responses, trial_digests
        ),
    )
    identity = [library.noises.digests, library.impulse_responses.digests]
    return build_relocatable_manifest("sounds", library, identity)


def _list_sounds(
    setting: str, directories: str | tuple[str, ...], trial_digests: Array
) -> SoundFiles:
    location = f"augment.{setting}"
    names = [directories] if isinstance(directories, str) else directories
    try:
        paths = [path for name in names for path in _find_sounds(setting, Path(name).expanduser())]
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
    table = make_table({"utterance": paths, "path": paths, "channel": "a", "file": location})
    errors = ErrorCollector()
    read_audio_metadata(
        table, None, False, errors, wording=WORDING, compute_digests=True, cache_prefix="sounds-"
    )
    report_rows(
        errors,
        table,
        table[DIGEST_COLUMNS[0]].isin(trial_digests[trial_digests != 0]).to_numpy(),
        lambda row: f"{row.path} is a recording of the trials, which may not train. Remove it.",
    )
    report_rows(
        errors,
        table,
        (table["SECONDS"] > MAX_RESPONSE_SECONDS).to_numpy() & (setting == "impulse_responses"),
        lambda row: (
            f"{row.path} lasts {row.SECONDS:.0f} s, and an impulse response at most "
            f"{MAX_RESPONSE_SECONDS} s. Remove it, or correct the directory."
        ),
    )
    errors.raise_if_any()
    digests, rows = np.unique(table[DIGEST_COLUMNS].to_numpy(), axis=0, return_index=True)
    return SoundFiles(
        paths=make_project_relative(table["path"].to_numpy()[rows]),
        seconds=table["SECONDS"].to_numpy()[rows],
        digests=digests,
    )


def _find_sounds(setting: str, directory: Path) -> list[str]:
    """Return the absolute paths of a directory's sounds of one kind.

    RIRS_NOISES holds both kinds, and only its noises have that word in their file names.
    """
    root = os.path.abspath(directory)
    paths = []
    for path in find_audio_files(directory):
        is_noise = "noise" in os.path.basename(path).casefold()
        if setting == "impulse_responses":
            is_selected = not is_noise
        else:
            is_selected = is_noise or not RIR_WORD.search(f"{os.path.basename(root)}/{path}")
        if is_selected:
            paths.append(f"{root}/{path}")
    if not paths:
        raise InputError(
            f"{directory}: its files are all named as the other kind. Correct the path."
        )
    return paths
