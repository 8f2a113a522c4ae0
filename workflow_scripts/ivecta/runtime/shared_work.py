"""Which keys in work/ each results directory needs, so that `clean` keeps them all.

The keys are stored in the results directory, so deleting that directory releases its files.
"""

from collections.abc import Collection
from pathlib import Path

from ivecta import storage
from ivecta.runtime import ledger

DIRECTORIES_FILE = ledger.WORK / ".results_directories"
KEYS_FILE_NAME = ".work_keys"


def register_keys(results_directory: Path, keys: Collection[str]) -> None:
    """Record the keys of the config that now writes into `results_directory`."""
    storage.write_text(results_directory / KEYS_FILE_NAME, "\n".join(sorted(keys)))
    if str(results_directory) not in ledger.read_lines(DIRECTORIES_FILE):
        ledger.append_lines(DIRECTORIES_FILE, [str(results_directory)])


def read_other_keys(results_directory: Path) -> dict[Path, list[str]]:
    """Return the keys of the last run into each existing results directory but this one."""
    directories = map(Path, ledger.read_lines(DIRECTORIES_FILE))
    return {
        directory: keys
        for directory in directories
        if directory != results_directory
        and (keys := ledger.read_lines(directory / KEYS_FILE_NAME))
    }
