"""The runtime's queries on the planner's output. No other runtime module reads a `Plan`."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from ivecta import storage
from ivecta.errors import InputError, format_suggestion
from ivecta.planning.plan import JobSpec, Result
from ivecta.planning.records.base import DEFAULT_RESULTS_DIRECTORY, ResultRecord, relocate_result
from ivecta.planning.resources import ResourceEstimate
from ivecta.planning.study import Study
from ivecta.runtime import ledger, result_upkeep
from ivecta.runtime.rule_view import PLAN_FILE, StoredPlan
from ivecta.storage.publishing import ResultStore


class RunPlan:
    """The plan of one study, including the score files that earlier runs wrote on request.

    Attributes
    ----------
    store
        The config's results directory.
    """

    def __init__(self, study: Study) -> None:
        self.planned_results = study.plan()
        self._plan = self.planned_results.plan
        self._written_manifests: set[str] = set()
        self.store = ResultStore(self._plan.results_directory)
        for path in filter(Path.exists, self.store.list_published_paths()):
            default_path = DEFAULT_RESULTS_DIRECTORY / path.relative_to(self.store.directory)
            self._plan.get_result(str(default_path))

    @property
    def keys(self) -> Collection[str]:
        """The keys of all jobs and manifests."""
        return self._plan.keys

    @property
    def jobs(self) -> Mapping[str, JobSpec]:
        """The jobs planned so far, by their output."""
        return self._plan.jobs

    @property
    def results(self) -> Mapping[str, Result]:
        """The results planned so far, by the same names as `jobs`."""
        return self._plan.results

    def list_estimates(self, rule_name: str | None = None) -> list[ResourceEstimate]:
        """Return the resource estimate of every job, or of one rule's jobs."""
        return [job.resources for job in self.jobs.values() if rule_name in (None, job.rule)]

    def list_outputs(self, rule_names: Collection[str]) -> list[str]:
        """Return the names of the planned jobs of some rules, which in work/ are their outputs."""
        return [name for name, job in self.jobs.items() if job.rule in rule_names]

    def request_result(self, name: str) -> Result:
        """Return a result, and add its jobs to the plan if it is written only on request."""
        result = self._plan.get_result(name)
        if result is not None:
            return result
        path = relocate_result(name, self._plan.results_directory)
        if name in self._plan.unavailable:
            raise InputError(f"{path}: {self._plan.unavailable[name]}")
        alternatives = [
            relocate_result(other_name, self._plan.results_directory)
            for other_name in self._list_optional_results(name)
        ]
        if alternatives:
            raise InputError(
                f"{path}: the config has no such system or "
                f"list.{format_suggestion(path, alternatives)} Add it."
            )
        raise InputError(
            "Error rates and ratios need labelled trials, and only drawn lists are written out."
        )

    def request_results(self, record_type: type[ResultRecord]) -> None:
        """Add to the plan every job of a rule whose results are written only on request."""
        for name in self._list_optional_results(record_type.output_pattern):
            self._plan.get_result(name)

    def _list_optional_results(self, similar_name: str) -> list[str]:
        """Return the names of the results on request in the subdirectory of `similar_name`."""
        directory = Path(*Path(similar_name).parts[:2])
        return [name for name in self._plan.on_request if directory in Path(name).parents]

    def is_outdated(self, result: Result) -> bool:
        """Return whether a file of `result` is missing, or was written for another key."""
        return result_upkeep.is_outdated(result, self.store)

    def list_pending_jobs(self, finished_files: Collection[Path]) -> dict[str, list[str]]:
        """Return, by rule, the outputs that are not among `finished_files`."""
        finished = set(map(str, finished_files))
        pending = defaultdict(list)
        for output, job in self.jobs.items():
            if output not in finished:
                pending[job.rule].append(output)
        return pending

    def store_manifests(self, refresh_paths: bool) -> None:
        """Write the missing manifests and, with `refresh_paths`, those that hold users' paths."""
        for manifest in self._plan.manifests.values():
            is_stale = manifest.is_relocatable and manifest.key not in self._written_manifests
            if (refresh_paths and is_stale) or not manifest.path.exists():
                ledger.record_paths([manifest.path])
                storage.save(manifest.path, manifest.build_content())
                self._written_manifests.add(manifest.key)


def store_plan(stored: StoredPlan) -> None:
    """Write the file from which cluster jobs read the plan."""
    storage.write_text(PLAN_FILE, json.dumps(vars(stored)))
