"""Making Snakemake rewrite the results that another config wrote.

The paths of results contain no key, so Snakemake cannot tell that they are outdated. Each result's
job therefore has a stamp file as an input, which a run touches if the result is outdated.
"""

import os
from pathlib import Path

from ivecta.planning.plan import Result
from ivecta.runtime import ledger
from ivecta.storage.publishing import ResultStore

STAMPS = ledger.WORK / "stamps"
# A command that executes no job may write only in Snakemake's own directory.
READ_ONLY_STAMP = Path(".snakemake/ivecta.stamp")


def is_outdated(result: Result, store: ResultStore) -> bool:
    """Return whether a file of `result` is missing, or was written for another key."""
    paths = [Path(name) for name in result.files]
    if not all(path.exists() and store.get_writer_key(path) == result.key for path in paths):
        return True
    return store.system_path in paths and not store.is_untouched(store.system_path)


def get_stamp_path(result: Result) -> Path:
    """Return the path of the stamp file of `result`."""
    return STAMPS / f"{result.key}.stamp"


def touch_stamp(result: Result) -> None:
    """Make the stamp of an outdated `result` newer than each of its files."""
    stamp_path = get_stamp_path(result)
    paths = [Path(name) for name in result.files if os.path.lexists(name)]
    if stamp_path.exists() and not _select_newer_files(paths, stamp_path):
        return
    ledger.record_paths([stamp_path])
    _touch_file(stamp_path)
    # Snakemake would consider a file with a future date current, as after a copy between hosts.
    earlier_time = stamp_path.stat().st_mtime - 2
    for path in _select_newer_files(paths, stamp_path):
        os.utime(path, (earlier_time, earlier_time), follow_symlinks=False)


def touch_read_only_stamp() -> Path:
    """Return a new file that stands in for the stamps in a command that executes no job."""
    _touch_file(READ_ONLY_STAMP)
    return READ_ONLY_STAMP


def _touch_file(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


def _select_newer_files(paths: list[Path], stamp_path: Path) -> list[Path]:
    stamp_time = stamp_path.stat().st_mtime
    return [path for path in paths if path.lstat().st_mtime >= stamp_time]
