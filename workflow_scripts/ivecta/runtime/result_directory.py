"""What a run does to its results directory before, between and after its jobs."""

from pathlib import Path
from typing import Any

from ivecta.planning.input_hashes import list_data_files
from ivecta.reporting.run_records import RUN_RECORD_NAME
from ivecta.runtime import messages, result_upkeep, shared_work
from ivecta.runtime.result_transaction import ResultTransaction
from ivecta.runtime.run_plan import RunPlan
from ivecta.runtime.run_record import describe_run, format_run_record


class ResultDirectoryUpdate:
    """One run's update of the results of `plan`. Its caller holds the project's lock."""

    def __init__(self, plan: RunPlan) -> None:
        self._plan = plan
        self._store = plan.store
        self._planners = plan.planned_results.system_planners
        input_paths = [path for item in self._planners for path in list_data_files(item.config)]
        self._transaction = ResultTransaction(plan.store, plan.results, input_paths)
        self._description: dict[str, Any] | None = None
        self._has_begun = False
        self._removed_paths: list[Path] = []

    def prepare(self) -> None:
        """Mark the outdated results, for Snakemake and for the user. No result changes."""
        shared_work.register_keys(self._store.directory, self._plan.keys)
        outdated_results = list(filter(self._plan.is_outdated, self._plan.results.values()))
        for result in outdated_results:
            result_upkeep.touch_stamp(result)
        has_record = (self._store.directory / RUN_RECORD_NAME).exists()
        # No job may follow, as after a kill between the last job and `finish`.
        if not outdated_results and (self._transaction.is_open or not has_record):
            self._commit()
        self._transaction.update_notice()

    def describe_inputs(self) -> dict[str, Any]:
        """Return the run's description. The first call hashes the inputs, before they change."""
        if self._description is None:
            self._description = describe_run(self._planners)
        return self._description

    def handle_job_start(self, output: Path) -> None:
        """Begin the transaction if the job of `output` is the first to write a result."""
        if not self._has_begun and self._store.directory in output.parents:
            self._has_begun = True
            self._transaction.begin()

    def end_transaction(self, succeeded: bool) -> None:
        """Commit the new results or, if the run failed, restore any earlier ones."""
        if not self._has_begun:
            return
        self._has_begun = False
        if succeeded or not self._transaction.can_roll_back():
            self._removed_paths = self._commit()
        else:
            self._transaction.roll_back()

    def list_notes(self) -> list[str]:
        """Return the messages on the results that were removed, or remain though outdated."""
        notes = []
        if self._removed_paths:
            notes.append(messages.format_withdrawal(self._store.directory, self._removed_paths))
        outdated_paths = self._transaction.list_outdated_paths()
        if outdated_paths == [self._store.system_path]:
            notes.append(f"{self._store.system_path} is still the earlier one.")
        elif outdated_paths:
            notes.append(messages.format_outdated_results(self._transaction.notice_path))
        return notes

    def _commit(self) -> list[Path]:
        paths = self._transaction.list_current_paths()
        record = format_run_record(self.describe_inputs(), self._store.directory, paths)
        return self._transaction.commit(record)
