"""The plan: every job of a run, the manifests that they read, and the results that they write."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from ivecta import __version__, storage
from ivecta.planning.keys import format_key, make_key, to_json
from ivecta.planning.records.base import (
    DEFAULT_RESULTS_DIRECTORY,
    JobRecord,
    ResultRecord,
    relocate_result,
)
from ivecta.planning.resources import ResourceEstimate
from ivecta.utils.paths import KEY_BYTES, find_keys

MANIFEST_PATTERN = "work/manifests/{manifest}.h5"


@dataclass(frozen=True)
class Manifest:
    """Data that the planner hands to jobs in a file, such as the utterances of a shard.

    Attributes
    ----------
    key
        Names the file.
    build_content
        Returns the tree to store. It is called only when the file must be written.
    is_relocatable
        True if the content has paths of the user's files. The key omits those, so that a moved
        corpus recomputes nothing, and every run rewrites the file.
    """

    key: str
    build_content: Callable[[], object]
    is_relocatable: bool = False

    @classmethod
    def from_content(cls, label: str, content: object) -> Self:
        """Return the manifest whose key is the hash of `content`."""
        return cls(format_key(label, storage.compute_digest(content, KEY_BYTES)), lambda: content)

    @cached_property
    def path(self) -> Path:
        """The file, relative to the project directory."""
        return Path(MANIFEST_PATTERN.format(manifest=self.key))


@dataclass(frozen=True)
class JobSpec:
    """One planned job. `inputs` has the paths of each role, and `settings` the rest as JSON."""

    rule: str
    inputs: dict[str, list[str]]
    settings: str
    resources: ResourceEstimate

    @classmethod
    def from_record(cls, record: JobRecord, resources: ResourceEstimate) -> Self:
        """Return the specification of the job that receives `record`."""
        settings = to_json(record.get_settings())
        return cls(record.get_rule_name(), record.get_inputs(), settings, resources)


@dataclass(frozen=True)
class Result:
    """The result files that one job always writes, and those that only some data produces."""

    key: str
    files: list[str]
    optional: list[str] = field(default_factory=list)


class Plan:
    """The jobs of one config and of the points of its sweep.

    Attributes
    ----------
    results_directory
        The config's. The names of jobs start with results/ whatever it is.
    jobs
        By the record's `output_pattern`, filled in with the job's wildcards.
    manifests
        By key.
    keys
        Every key that the plan uses. A file in work/ with another key is outdated.
    results
        By the same names as `jobs`, for the jobs that write results.
    on_request
        Functions that plan a result which is written only if the user asks for it.
    unavailable
        The reason why this config cannot have a result, by the result's name.
    """

    def __init__(self, results_directory: str = DEFAULT_RESULTS_DIRECTORY) -> None:
        self.results_directory = results_directory
        self.jobs: dict[str, JobSpec] = {}
        self.manifests: dict[str, Manifest] = {}
        self.keys: set[str] = set()
        self.results: dict[str, Result] = {}
        self.on_request: dict[str, Callable[[], object]] = {}
        self.unavailable: dict[str, str] = {}

    def add_job(self, record: JobRecord, resources: ResourceEstimate, **wildcards: str) -> Path:
        """Add a job unless it is already planned, and return its output."""
        output = record.output_pattern.format(**wildcards)
        if output not in self.jobs:
            self.jobs[output] = JobSpec.from_record(record, resources)
            self.keys.update(find_keys(output))
        return Path(output)

    def add_manifest(self, manifest: Manifest) -> Path:
        """Add a manifest unless it is already planned, and return its path."""
        self.keys.add(manifest.key)
        return self.manifests.setdefault(manifest.key, manifest).path

    def add_optional_manifest(self, manifest: Manifest | None) -> Path | None:
        """Add a manifest if there is one, and return its path or None."""
        return None if manifest is None else self.add_manifest(manifest)

    def add_result(
        self,
        record: ResultRecord,
        files: list[str],
        optional: list[str] | None = None,
        **wildcards: str,
    ) -> None:
        """Add a job that writes `files`, and perhaps `optional` ones, given as in results/."""
        record = replace(record, results_directory=self.results_directory)
        name = record.output_pattern.format(**wildcards)
        key = make_key(Path(name).stem, "results", name, __version__, record)
        self.add_job(replace(record, key=key), ResourceEstimate(), **wildcards)
        self.keys.add(key)
        result = Result(key, self._relocate_results(files), self._relocate_results(optional or []))
        self.results.setdefault(name, result)

    def get_result(self, name: str) -> Result | None:
        """Return a result, planning it first if it is on request, or None for an unknown name."""
        if name in self.on_request and name not in self.results:
            self.on_request[name]()
        return self.results.get(name)

    def _relocate_results(self, default_paths: list[str]) -> list[str]:
        return [relocate_result(path, self.results_directory) for path in default_paths]
