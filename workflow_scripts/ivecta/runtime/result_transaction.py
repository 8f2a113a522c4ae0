"""Replacing the results of one config by those of another, so that a failure loses neither.

The earlier results stay in place until the first job that writes a result starts. They then move
to .previous/, which is deleted if the run succeeds and moved back if it fails. A notice lists the
files in the results directory that the config has outdated, for as long as there are any.
"""

import json
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ivecta import storage
from ivecta.planning.plan import Result
from ivecta.reporting.run_records import NOTICE_NAME, RUN_RECORD_NAME
from ivecta.storage.publishing import Publisher, ResultStore

NOTICE_HEADER = (
    "These files are of an earlier config or earlier data. A run has started since, and has not "
    "replaced them:"
)
# The writer key of the files that the main process writes.
MAIN_PROCESS_KEY = "main"


class ResultTransaction:
    """The changes that one run makes to a results directory. Its caller holds the project's lock.

    Parameters
    ----------
    store
        The results directory.
    results
        The planned results. The plan may add more.
    input_paths
        The files that the config reads, which are never moved.
    """

    def __init__(
        self, store: ResultStore, results: Mapping[str, Result], input_paths: Iterable[Path]
    ) -> None:
        self._store = store
        self._results = results
        self._input_paths = {path.resolve() for path in input_paths}
        self._publisher = Publisher(MAIN_PROCESS_KEY, store.directory)
        self._previous = ResultStore(store.directory / ".previous")
        # Holds the writer key of each file, as of the start of the transaction.
        self._journal_path = self._previous.directory / ".journal.json"
        self._record_path = store.directory / RUN_RECORD_NAME
        self.notice_path = store.directory / NOTICE_NAME

    @property
    def is_open(self) -> bool:
        """Whether a transaction has begun and not ended, in this run or in a killed one."""
        return self._journal_path.exists()

    def list_outdated_paths(self) -> list[Path]:
        """Return the existing files that ivecta wrote for other keys than the plan's."""
        expected_keys = {
            Path(name): result.key
            for result in self._results.values()
            for name in (*result.files, *result.optional)
        }
        return [
            path
            for path, key in self._get_writer_keys().items()
            if key not in (MAIN_PROCESS_KEY, expected_keys.get(path))
            and path.resolve() not in self._input_paths
        ]

    def update_notice(self) -> None:
        """Write the list of outdated files, or delete it if there are none."""
        paths = [*self.list_outdated_paths(), *self._list_previous_results()]
        if not paths:
            if self._store.get_writer_key(self.notice_path):
                self._store.withdraw_file(self.notice_path)
            return
        names = [str(path.relative_to(self._store.directory)) for path in paths]
        self._publisher.write_text(self.notice_path, "\n".join([NOTICE_HEADER, *names, ""]))

    def begin(self) -> None:
        """Move the outdated files to .previous/, except a system.h5 that the plan replaces."""
        planned_paths = {Path(name) for result in self._results.values() for name in result.files}
        keys = self._get_writer_keys()
        if not self.is_open:
            self._write_journal(keys)
        original_keys = self._read_journal()
        for path in [*self.list_outdated_paths(), self._record_path]:
            if path not in keys or (path == self._store.system_path and path in planned_paths):
                continue
            if original_keys.get(path) == keys[path]:
                self._store.transfer_file(path, self._previous)
            else:
                self._store.withdraw_file(path)  # A killed run wrote it.
        self.update_notice()

    def commit(self, run_record: str) -> list[Path]:
        """Write the run's record, and delete the earlier results.

        Returns
        -------
        list of Path
            The deleted results that have no successor.
        """
        former_paths = [
            self._store.directory / path.relative_to(self._previous.directory)
            for path in self._list_previous_results()
        ]
        self._publisher.write_text(self._record_path, run_record)
        self._end()
        return [path for path in former_paths if not path.exists()]

    def can_roll_back(self) -> bool:
        """Return whether .previous/ holds any result."""
        return bool(self._list_previous_results())

    def roll_back(self) -> None:
        """Restore the files as of `begin`, except for a system.h5 that was replaced."""
        original_keys = self._read_journal()
        for path, key in self._get_writer_keys().items():
            is_protected = path == self._store.system_path or path.resolve() in self._input_paths
            if key != original_keys.get(path) and not is_protected:
                self._store.withdraw_file(path)
        for path in self._previous.list_published_paths():
            self._previous.transfer_file(path, self._store)
        self._end()

    def list_current_paths(self) -> list[Path]:
        """Return the existing results of the plan's keys."""
        outdated_paths = set(self.list_outdated_paths())
        return [
            path
            for path, key in self._get_writer_keys().items()
            if key != MAIN_PROCESS_KEY and path not in outdated_paths
        ]

    def _end(self) -> None:
        for path in self._previous.list_published_paths():
            self._previous.withdraw_file(path)
        self._journal_path.unlink(missing_ok=True)
        shutil.rmtree(self._previous.directory / ".written", ignore_errors=True)
        # The directory remains if the user has put or edited a file in it.
        with suppress(OSError):
            self._previous.directory.rmdir()
        self.update_notice()

    def _get_writer_keys(self) -> dict[Path, str]:
        paths = filter(Path.exists, self._store.list_published_paths())
        return {path: self._store.get_writer_key(path) for path in paths}

    def _list_previous_results(self) -> list[Path]:
        paths = self._previous.list_published_paths()
        return [path for path in paths if self._previous.get_writer_key(path) != MAIN_PROCESS_KEY]

    def _write_journal(self, keys: dict[Path, str]) -> None:
        entries = {str(path.relative_to(self._store.directory)): key for path, key in keys.items()}
        storage.write_text(self._journal_path, json.dumps(entries))

    def _read_journal(self) -> dict[Path, str]:
        entries = json.loads(self._journal_path.read_text())
        return {self._store.directory / name: key for name, key in entries.items()}
