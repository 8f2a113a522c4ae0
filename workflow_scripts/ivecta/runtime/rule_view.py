"""The functions that the rules call for their inputs, parameters and resources.

Snakemake passes `wildcards`, `rulename`, `attempt`, `input` and `output` to them by these names.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from ivecta.planning.records.base import JobRecord, ResultRecord
from ivecta.runtime.job_launching import format_job_command
from ivecta.runtime.shared_audio import AudioReaderSets

PLAN_FILE = Path("work/plan.json")
InputFunction = Callable[[Any], list[str]]


class JobResources(NamedTuple):
    """What a job requests on its first attempt."""

    threads: int = 1
    megabytes: int = 1000
    minutes: int = 240
    gpus: int = 0


class StoredJob(NamedTuple):
    """A job's paths by role, its settings as JSON, and its resources."""

    inputs: dict[str, list[str]]
    settings: str
    resources: JobResources


@dataclass(frozen=True)
class StoredPlan:
    """All that a cluster job sees. It reads neither config nor corpus, which may have changed.

    `jobs` is keyed as `Plan.jobs` is, and `plugins` has the paths of the config's plugins.
    """

    plugins: list[str]
    results_directory: str
    jobs: dict[str, StoredJob]

    @classmethod
    def read(cls) -> Self:
        """Return the plan that the main process stored."""
        tree = json.loads(PLAN_FILE.read_text())
        jobs = {
            name: StoredJob(inputs, settings, JobResources(*resources))
            for name, (inputs, settings, resources) in tree["jobs"].items()
        }
        return cls(tree["plugins"], tree["results_directory"], jobs)


def format_job_name(record_type: type[JobRecord], wildcards: Any) -> str:
    """Return the name under which the plan holds the job that has these wildcards."""
    return record_type.output_pattern.format_map(dict(wildcards.items()))


class RuleView:
    """The plan as the rules see it. A cluster job uses this class, the main process a subclass.

    Attributes
    ----------
    job_command
        The shell command of every rule that has a record.
    tables, figures, lists : list of str
        The outputs of the rules whose files depend on the config.
    """

    def __init__(self, stored: StoredPlan, uses_conda: bool) -> None:
        self._stored = stored
        self.job_command = format_job_command(uses_conda)
        self._shared_audio = AudioReaderSets()
        self._record_types: dict[str, type[JobRecord]] = {}
        self.tables = [self.locate_result("metrics.tsv")]
        self.figures: list[str] = []
        self.lists = [self.locate_result("corpus/trials.txt")]

    def locate_result(self, name: str) -> str:
        """Return the path of a file in the config's results directory."""
        return f"{self._stored.results_directory}/{name}"

    def get_files(self, record_type: type[JobRecord], role: str) -> InputFunction:
        """Return a function that gives the files of one role in a job's record.

        Raises
        ------
        ValueError
            If the record has no such role, when the Snakefile is parsed.
        """
        roles = record_type.get_roles()
        if role not in roles:
            raise ValueError(
                f"{record_type.__name__} has no role {role!r}; expected one of: {', '.join(roles)}."
            )
        return lambda wildcards: self._get_job(record_type, wildcards).inputs[role]

    def get_params(self, record_type: type[JobRecord]) -> Callable[[Any, Any, Any], str]:
        """Return a function that gives `params.job`, the JSON that `ivecta.jobs.runner` reads."""
        self._record_types[record_type.get_rule_name()] = record_type

        # Snakemake excludes a function of `output` from its `params` rerun trigger. The settings
        # that determine a file are in its key.
        def get_job_params(wildcards: Any, input: Any, output: Any) -> str:
            job = {
                "module": record_type.__module__,
                "record": record_type.__name__,
                "settings": self._get_job(record_type, wildcards).settings,
                "plugins": self._stored.plugins,
                "inputs": {
                    role: [paths] if isinstance(paths, str) else list(paths)
                    for role, paths in input.items()
                },
                "output": output[0],
            }
            return json.dumps(job)

        return get_job_params

    def get_shared_audio(self, record_type: type[JobRecord], audio_pattern: str) -> InputFunction:
        """Return a function that gives a job's decoded audio, or nothing if it decodes alone."""

        def get_paths(wildcards: Any) -> list[str]:
            output = format_job_name(record_type, wildcards)
            reader_set = self._get_reader_set(output, wildcards.shard)
            if not reader_set:
                return []
            return [str(audio_pattern).format(shard=wildcards.shard, reader_set=reader_set)]

        return get_paths

    def get_threads(self, wildcards: Any, rulename: str) -> int:
        """Return a job's thread count."""
        return self._get_resources(wildcards, rulename).threads

    def get_megabytes(self, wildcards: Any, rulename: str, attempt: int) -> int:
        """Return a job's memory limit, which doubles with each retry."""
        return self._get_resources(wildcards, rulename).megabytes * 2 ** (attempt - 1)

    def get_minutes(self, wildcards: Any, rulename: str, attempt: int) -> int:
        """Return a job's time limit, which doubles with each retry."""
        return self._get_resources(wildcards, rulename).minutes * 2 ** (attempt - 1)

    def get_gpus(self, wildcards: Any, rulename: str) -> int | None:
        """Return a job's GPU count, or None, which leaves the resource unset."""
        return self._get_resources(wildcards, rulename).gpus or None

    def _get_job(self, record_type: type[JobRecord], wildcards: Any) -> StoredJob:
        return self._stored.jobs[format_job_name(record_type, wildcards)]

    def _get_reader_set(self, output: str, shard: str) -> str:
        return self._shared_audio.get_reader_set(output)

    def _get_resources(self, wildcards: Any, rule_name: str) -> JobResources:
        # A workflow that imports this one as a module may add a prefix or a suffix to rule names.
        for name, record_type in self._record_types.items():
            if name in rule_name:
                return self._get_job(record_type, wildcards).resources
        return JobResources()

    # The methods below have an effect only in the main process.

    def get_targets(self, wildcards: Any) -> list[str]:
        """Return the files of all planned results."""
        return []

    def get_stage_files(self, stage_name: str) -> InputFunction:
        """Return a function that gives the files of a stage in `stages.STAGES`."""
        return lambda wildcards: []

    def get_stamp(self, record_type: type[ResultRecord]) -> InputFunction:
        """Return a function that gives a file newer than a result if that is outdated."""
        return lambda wildcards: []

    def prioritise_longest(
        self, record_type: type[JobRecord], level: int
    ) -> Callable[[Any], float]:
        """Return a function that gives priorities in [level, level + 1), higher for longer jobs."""
        return lambda wildcards: level

    def should_run_locally(self, record_type: type[JobRecord]) -> bool:
        """Return whether queueing a rule's jobs would take longer than running them here."""
        return False

    def start_run(self) -> None:
        """Store the plan and print the overview."""

    def finish_run(self, succeeded: bool) -> None:
        """Commit the results or restore the earlier ones, and release the lock."""
