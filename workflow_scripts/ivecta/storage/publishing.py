"""Writing into a results directory without destroying any file of the user's.

For each file, a record in the directory's .written/ holds the key of the job that wrote it, and
its checksum. Only a file that matches its record is ever replaced or deleted.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import file_digest
from itertools import count
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128

from ivecta import storage


class _WriteRecord(NamedTuple):
    key: str = ""
    checksum: str = ""


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, xxh3_128).hexdigest()


def back_up_entry(path: Path) -> Path:
    """Rename `path` to a backup name and return that. A symbolic link's target is left alone."""
    if not path.is_symlink():
        return storage.move_to_backup(path)
    candidates = (path.with_suffix(f".kept{number}{path.suffix}") for number in count(1))
    return path.rename(next(name for name in candidates if not os.path.lexists(name)))


def _move_aside(path: Path) -> None:
    new_path = back_up_entry(path)
    print(f"  {path} was not as ivecta left it, so it is kept as {new_path}.", file=sys.stderr)


class ResultStore:
    """A results directory, with the records of the files that ivecta wrote there.

    Every `path` parameter starts with `directory`.

    Attributes
    ----------
    system_path
        The recommended system.
    exports_directory
        Holds every system that was ever exported.
    """

    def __init__(self, directory: str | Path) -> None:
        self.directory = Path(directory)
        self.system_path = self.directory / "system.h5"
        self.exports_directory = self.directory / "systems"
        self._records_directory = self.directory / ".written"

    def get_writer_key(self, path: Path) -> str:
        """Return the key of the job that last wrote `path`, or an empty string."""
        return self._read_record(path).key

    def is_untouched(self, path: Path) -> bool:
        """Return whether `path` is a regular file with the content that ivecta last wrote there."""
        if path.is_symlink() or not path.is_file():
            return False
        return self._read_record(path).checksum == _compute_checksum(path)

    def list_published_paths(self) -> list[Path]:
        """Return the recorded paths other than exports. They may be edited or deleted since."""
        paths = self._list_recorded_paths()
        return [path for path in paths if path.parent != self.exports_directory]

    def list_exports(self) -> list[Path]:
        """Return the files in `exports_directory` that ivecta exported and that are unmodified."""
        paths = self._list_recorded_paths()
        exports = [path for path in paths if path.parent == self.exports_directory]
        return list(filter(self.is_untouched, exports))

    def withdraw_file(self, path: Path) -> None:
        """Delete `path` if it is unmodified and rename it otherwise, then delete its record."""
        if self.is_untouched(path):
            path.unlink()
        elif os.path.lexists(path):
            _move_aside(path)
        self._delete_record(path)

    def transfer_file(self, path: Path, destination: ResultStore) -> None:
        """Move `path` and its record into `destination`, or withdraw it if it was modified."""
        if not self.is_untouched(path):
            self.withdraw_file(path)
            return
        new_path = destination.directory / path.relative_to(self.directory)
        destination.withdraw_file(new_path)
        destination._write_record(new_path, self._read_record(path))
        new_path.parent.mkdir(parents=True, exist_ok=True)
        # A subdirectory may be a symbolic link to another file system.
        path.move(new_path)
        self._delete_record(path)

    def _get_record_path(self, path: Path) -> Path:
        return self._records_directory / path.relative_to(self.directory)

    def _read_record(self, path: Path) -> _WriteRecord:
        """Return the record of `path`, or an empty one if it is missing or malformed."""
        with suppress(OSError, ValueError):
            key, checksum = self._get_record_path(path).read_text().split()
            return _WriteRecord(key, checksum)
        return _WriteRecord()

    def _write_record(self, path: Path, record: _WriteRecord) -> None:
        storage.write_text(self._get_record_path(path), f"{record.key} {record.checksum}\n")

    def _delete_record(self, path: Path) -> None:
        """Delete the record of `path`, and the subdirectories that it leaves empty."""
        self._get_record_path(path).unlink(missing_ok=True)
        with suppress(OSError):
            for subdirectory in path.relative_to(self.directory).parents[:-1]:
                (self.directory / subdirectory).rmdir()

    def _list_recorded_paths(self) -> list[Path]:
        record_paths = sorted(path for path in self._records_directory.rglob("*") if path.is_file())
        return [self.directory / path.relative_to(self._records_directory) for path in record_paths]


class Publisher(ResultStore):
    """Writes the files of the job `key` into a results directory, and records them."""

    def __init__(self, key: str, directory: str | Path) -> None:
        super().__init__(directory)
        self.key = key

    @contextmanager
    def write_atomically(self, path: Path) -> Iterator[Path]:
        """Yield a temporary path, and rename it to `path` on success.

        A file at `path` that ivecta did not write is moved aside, unless its content is the same.
        """
        if os.path.lexists(path) and (path.is_symlink() or not path.is_file()):
            _move_aside(path)
        with storage.write_atomically(path) as temporary_path:
            yield temporary_path
            record = _WriteRecord(self.key, _compute_checksum(temporary_path))
            if path.exists():
                known_checksums = (record.checksum, self._read_record(path).checksum)
                if _compute_checksum(path) not in known_checksums:
                    _move_aside(path)
        self._write_record(path, record)
        if path == self.system_path:
            self._record_export(record)

    def _record_export(self, record: _WriteRecord) -> None:
        """Record the copy of system.h5 that this job saved in `exports_directory`."""
        key_hash = self.key.rpartition("-")[2]
        for path in self.exports_directory.glob(f"{'[0-9a-f]' * 12}-{key_hash}.h5"):
            if _compute_checksum(path) == record.checksum:
                self._write_record(path, record)

    def write_text(self, path: Path, text: str) -> None:
        """Write `text` to `path` as UTF-8, in the manner of `write_atomically`."""
        with self.write_atomically(path) as temporary_path:
            temporary_path.write_bytes(text.encode())
