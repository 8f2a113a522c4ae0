"""Deleting the files that ivecta wrote and no longer needs."""

import os
from contextlib import suppress
from pathlib import Path

from ivecta.errors import InputError
from ivecta.planning.study import Study
from ivecta.runtime import ledger, locking, shared_work, work_files
from ivecta.runtime.run_plan import RunPlan
from ivecta.storage.publishing import ResultStore

# The rules whose outputs are most of work/, and which no later job needs once the vectors exist.
BULK_RULES = ("extract_features", "import_features", "collect_statistics")


def clean_project(
    study: Study, *, include_exports: bool, compact: bool, dry_run: bool
) -> dict[Path, int]:
    """Delete the recorded files in work/ that neither `study` nor another results directory needs.

    Parameters
    ----------
    study
        The config whose files remain.
    include_exports
        Whether to delete the unmodified exports in its results directory as well.
    compact
        Whether to delete its features and statistics as well, unless another directory needs them.
    dry_run
        If true, nothing is deleted and the lock is not taken.

    Returns
    -------
    dict
        The size in bytes of each file that was, or would be, deleted.
    """
    store = ResultStore(study.config.results_directory)

    def measure_removable_files() -> dict[Path, int]:
        paths = _list_removable_work_files(study, store.directory, compact)
        if include_exports:
            paths += store.list_exports()
        return {path: path.stat().st_size for path in paths}

    if dry_run:
        return measure_removable_files()
    locking.lock_project()
    try:
        sizes = measure_removable_files()
        for path in sizes:
            _delete_file(path, store)
        ledger.prune_missing_paths()
    finally:
        locking.unlock_project()
    return sizes


def _list_removable_work_files(study: Study, results_directory: Path, compact: bool) -> list[Path]:
    # Without its corpus, the study has no plan that could tell which files it uses.
    if study.find_pending_corpus_rules():
        return []
    plan = RunPlan(study)
    other_keys = set[str]().union(*shared_work.read_other_keys(results_directory).values())
    paths = work_files.list_unused_files(other_keys.union(plan.keys))
    if compact:
        if not all(map(os.path.exists, plan.list_outputs(["extract_ivectors"]))):
            raise InputError(
                "--compact: some i-vectors are missing, and need the features and statistics. "
                "Run the config first."
            )
        bulk_paths = set(map(Path, plan.list_outputs(BULK_RULES)))
        paths += sorted(bulk_paths.intersection(work_files.list_unused_files(other_keys)))
    return paths


def _delete_file(path: Path, store: ResultStore) -> None:
    if path.parent == store.exports_directory:
        store.withdraw_file(path)
        return
    path.unlink()
    # This removes only empty directories.
    with suppress(OSError):
        os.removedirs(path.parent)
