"""The files in work/: which are finished, which are damaged, and which no plan uses."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from ivecta import storage
from ivecta.corpus import caches
from ivecta.runtime import ledger
from ivecta.storage.publishing import back_up_entry
from ivecta.utils.paths import find_keys

DECODED_AUDIO = ledger.WORK / "audio"
# The name under which `storage.replacing` writes a file, with the first 100 characters of its name.
PARTIAL_NAME = re.compile(r"\.(?P<name>.{1,100})\.[0-9a-f]{8}\.partial")
# How `storage.checksums` begins each HDF5 file.
HDF5_SIGNATURE = b"ivecta "
VERIFIED_FILES_CACHE = "verified_files"


def is_planned(path: Path, plan_keys: Collection[str]) -> bool:
    """Return whether `path` is in work/ and has keys, all of which are in `plan_keys`."""
    path_keys = find_keys(path)
    if not path_keys or ledger.WORK not in path.parents:
        return False
    return all(key in plan_keys for key in path_keys)


def list_finished_files(plan_keys: Collection[str]) -> list[Path]:
    """Return the existing HDF5 files that ivecta wrote for `plan_keys`."""
    return sorted(
        path
        for path in ledger.read_paths()
        if path.suffix == ".h5" and is_planned(path, plan_keys) and path.is_file()
    )


def list_unused_files(plan_keys: Collection[str]) -> list[Path]:
    """Return the files that ivecta wrote and that a run of `plan_keys` would not read."""
    written_paths = ledger.read_paths()
    # An EM job saves its state beside its output.
    written_paths |= {
        path.with_suffix(".checkpoint") for path in written_paths if path.suffix == ".h5"
    }
    # Decoded audio is temporary: it remains only after an interrupted run.
    unused_paths = [
        path
        for path in written_paths
        if DECODED_AUDIO in path.parents or not is_planned(path, plan_keys)
    ]
    unused_files = [path for path in unused_paths if _has_expected_format(path)]
    return sorted(unused_files + _list_partial_files(written_paths))


def _list_partial_files(written_paths: Collection[Path]) -> list[Path]:
    """Return the temporary files that killed jobs left beside `written_paths`."""
    prefixes = {(path.parent, path.name[:100]) for path in written_paths}
    partial_files = []
    for directory in {path.parent for path in written_paths}:
        for path in directory.glob(".*.partial"):
            match = PARTIAL_NAME.fullmatch(path.name)
            if match and (directory, match["name"]) in prefixes:
                partial_files.append(path)
    return partial_files


def _has_expected_format(path: Path) -> bool:
    """Return False if a recorded path is absent, or if other content has replaced its file."""
    if path.is_symlink() or not path.is_file():
        return False
    if path.suffix not in (".h5", ".checkpoint"):
        return True
    with path.open("rb") as file:
        return HDF5_SIGNATURE.startswith(file.read(len(HDF5_SIGNATURE)))


def find_damaged_files(paths: Iterable[Path]) -> list[Path]:
    """Return the files with a wrong checksum, of those that changed since the last run.

    Jobs verify the others as they open them.
    """
    verified_states = set(caches.load_cache(VERIFIED_FILES_CACHE).get("states", ()))
    changed_paths = (path for path in paths if _get_file_state(path) not in verified_states)
    return [path for path in changed_paths if not storage.has_valid_checksum(path)]


def discard_damaged_file(path: Path) -> Path | None:
    """Delete a damaged file, or rename it and return its new path if it may be the user's."""
    if not _has_expected_format(path):
        return back_up_entry(path)
    path.unlink()
    return None


def mark_as_verified(paths: Iterable[Path]) -> None:
    """Exempt these files from `find_damaged_files` until they change."""
    # The states of other configs' files remain.
    earlier_states = caches.load_cache(VERIFIED_FILES_CACHE).get("states", ())
    states = {state.rsplit(" ", 2)[0]: state for state in earlier_states}
    states = {name: state for name, state in states.items() if os.path.exists(name)}
    states |= {str(path): _get_file_state(path) for path in paths}
    caches.update_cache(VERIFIED_FILES_CACHE, {"states": np.array([*states.values()], object)})
    caches.save_caches()


def _get_file_state(path: Path) -> str:
    status = os.stat(path)
    return f"{path} {status.st_size} {status.st_ctime_ns}"
