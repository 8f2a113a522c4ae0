"""The rules' view of the plan in Snakemake's main process, and the order of a run's steps.

1. Parsing the Snakefile validates the config and plans. It writes nothing.
2. Building the DAG calls the input functions. Only if Snakemake will execute jobs, the first call
   takes the lock, discards damaged files and writes the manifests and stamps.
3. Before the first job, `start_run` stores the plan and starts the job server.
4. Before the first job that writes a result, the outdated results are moved aside.
5. After the last job, they are deleted, or restored if the run failed.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, override

import snakemake_logger_plugin_ivecta as terminal
from ivecta.corpus import caches
from ivecta.errors import InputError
from ivecta.planning.plan import JobSpec, Result
from ivecta.planning.records.base import JobRecord, ResultRecord, relocate_result
from ivecta.planning.records.results import WriteLists, WriteReport
from ivecta.planning.resources import ResourceEstimate
from ivecta.planning.result_files import list_result_files
from ivecta.planning.study import Study
from ivecta.runtime import ledger, locking, messages, resources, result_upkeep, work_files
from ivecta.runtime.job_launching import start_job_server, stop_job_server
from ivecta.runtime.project import open_study
from ivecta.runtime.result_directory import ResultDirectoryUpdate
from ivecta.runtime.rule_view import InputFunction, RuleView, StoredJob, StoredPlan, format_job_name
from ivecta.runtime.run_plan import RunPlan, store_plan
from ivecta.runtime.shared_audio import READER_RULES
from ivecta.runtime.snakemake_process import SnakemakeProcess
from ivecta.runtime.stages import list_stage_files
from ivecta.runtime.summary import format_summary
from ivecta.utils.paths import RECIPE_PATHS


def _load_study(process: SnakemakeProcess, config: Mapping[str, Any]) -> Study:
    if process.is_module and config:
        return open_study([], config)
    default_file = Path("config.yaml")
    if not (process.is_module or default_file.exists()):
        default_file = RECIPE_PATHS["default"]
    return open_study(process.config_files or [default_file], process.config_overrides)


def _exclude_path_variables(paths: list[str]) -> list[str]:
    """Drop paths in which Snakemake would expand <name>. Jobs write those undeclared."""
    return [path for path in paths if "<" not in path]


def _release_project() -> None:
    stop_job_server()
    locking.unlock_project()


class MainProcessView(RuleView):
    """Plans the study, and prepares work/ and results/ for its jobs."""

    def __init__(self, process: SnakemakeProcess, config: Mapping[str, Any]) -> None:
        self._process = process
        self._plan: RunPlan | None = None
        self._pending_counts: dict[str, int] = {}
        self._plan_keys: frozenset[str] = frozenset()
        self._is_locked = False
        self._is_started = False
        self._update: ResultDirectoryUpdate | None = None

        with messages.exit_on_error():
            self._study = _load_study(process, config)
            self._corpus_checkpoints = self._study.find_pending_corpus_rules()
            # Planning now reports errors in the data before Snakemake builds the DAG.
            if not self._corpus_checkpoints:
                self._plan = RunPlan(self._study)

        plugins = list(map(str, self._study.config.plugins))
        stored = StoredPlan(plugins, self._study.config.results_directory, jobs={})
        super().__init__(stored, process.uses_conda)
        # These jobs run before there is a plan.
        self._corpus_jobs = {
            record.output_pattern: JobSpec.from_record(record, ResourceEstimate())
            for record in self._study.build_corpus_records()
        }
        self._declare_outputs()
        terminal.set_callbacks(self._format_summary, _release_project)

    def _declare_outputs(self) -> None:
        if self._plan is None:
            files = list_result_files(
                self._study.config, self._study.grid, has_evaluation_labels=True
            )
        else:
            files = self._plan.planned_results.files
            if WriteLists.output_pattern in self._plan.results:
                self.lists = self._plan.results[WriteLists.output_pattern].files
        tables, self.figures = (
            _exclude_path_variables(
                [relocate_result(path, self._stored.results_directory) for path in paths]
            )
            for paths in (files.tables, files.figures)
        )
        self.tables = tables or self.tables

    # Building the DAG

    def _get_plan(self) -> RunPlan:
        """Return the plan, with work/ prepared for it. Only input functions may call this."""
        self._lock_if_executing()
        if self._plan is None:
            for rule_name in self._corpus_checkpoints:
                self._process.require_checkpoint(rule_name)
            with messages.exit_on_error():
                self._plan = RunPlan(self._study)
        if not self._plan_keys:
            with messages.exit_on_error():
                self._prepare_work_directory(self._plan)
                if self._is_started:
                    self._begin_jobs(self._plan)
        return self._plan

    def _lock_if_executing(self) -> None:
        if not self._is_locked and self._process.executes_jobs:
            with messages.exit_on_error():
                locking.lock_project()
            self._is_locked = True
            self._process.prepare_execution(self._record_job, self._commit_results)

    def _prepare_work_directory(self, plan: RunPlan) -> None:
        """Discard damaged files, and divide resources and decoding among the pending jobs."""
        self._plan_keys = frozenset(plan.keys)
        finished_files = work_files.list_finished_files(self._plan_keys)
        for path in work_files.find_damaged_files(finished_files):
            finished_files.remove(path)
            renamed_path = work_files.discard_damaged_file(path) if self._is_locked else None
            messages.print_damaged_file(path, renamed_path)

        pending = plan.list_pending_jobs(finished_files)
        self._shared_audio.group_readers(
            output for rule_name in READER_RULES for output in pending[rule_name]
        )
        pending["prepare_audio"] = list(self._shared_audio.shards)
        self._pending_counts = {rule_name: len(outputs) for rule_name, outputs in pending.items()}
        jobs = {name: self._allocate_job(job) for name, job in plan.jobs.items()}
        self._stored = replace(self._stored, jobs=jobs)

        if self._is_locked:
            plan.store_manifests(refresh_paths=self._is_started)
            caches.save_caches()
            self._update = self._update or ResultDirectoryUpdate(plan)
            self._update.prepare()

    def _allocate_job(self, job: JobSpec) -> StoredJob:
        pending_count = self._pending_counts.get(job.rule, 0)
        allocated = resources.allocate_resources(
            job.resources, pending_count, self._process.core_count
        )
        return StoredJob(job.inputs, job.settings, allocated)

    def _get_result(self, name: str) -> Result:
        plan = self._get_plan()
        if name not in plan.results:
            with messages.exit_on_error():
                plan.request_result(name)
                self._prepare_added_jobs(plan)
        return plan.results[name]

    def _prepare_added_jobs(self, plan: RunPlan) -> None:
        if len(plan.jobs) > len(self._stored.jobs):
            self._prepare_work_directory(plan)
            if self._is_started:
                store_plan(self._stored)

    @override
    def _get_job(self, record_type: type[JobRecord], wildcards: Any) -> StoredJob:
        name = format_job_name(record_type, wildcards)
        if name in self._corpus_jobs:
            return self._allocate_job(self._corpus_jobs[name])
        if issubclass(record_type, ResultRecord):
            self._get_result(name)
        with messages.exit_on_error():
            if name not in self._get_plan().jobs:
                raise InputError(f"{name}: the config plans no such file. Correct the target.")
        return self._stored.jobs[name]

    @override
    def _get_reader_set(self, output: str, shard: str) -> str:
        self._get_plan()
        with messages.exit_on_error():
            self._shared_audio.assign_reader_set(output, shard, persist=self._is_locked)
        return super()._get_reader_set(output, shard)

    @override
    def get_targets(self, wildcards: Any) -> list[str]:
        results = self._get_plan().results.values()
        return _exclude_path_variables([path for result in results for path in result.files])

    @override
    def get_stage_files(self, stage_name: str) -> InputFunction:
        def get_paths(wildcards: Any) -> list[str]:
            plan = self._get_plan()
            with messages.exit_on_error():
                paths = list_stage_files(plan, stage_name)
                self._prepare_added_jobs(plan)
            return paths

        return get_paths

    @override
    def get_stamp(self, record_type: type[ResultRecord]) -> InputFunction:
        def get_paths(wildcards: Any) -> list[str]:
            result = self._get_result(format_job_name(record_type, wildcards))
            if not self._is_locked and self._get_plan().is_outdated(result):
                return [str(result_upkeep.touch_read_only_stamp())]
            stamp_path = result_upkeep.get_stamp_path(result)
            return [str(stamp_path)] if os.path.exists(stamp_path) else []

        return get_paths

    @override
    def prioritise_longest(
        self, record_type: type[JobRecord], level: int
    ) -> Callable[[Any], float]:
        def get_priority(wildcards: Any) -> float:
            job = self._get_plan().jobs[format_job_name(record_type, wildcards)]
            seconds = job.resources.seconds
            return level + seconds / (1 + seconds)

        return get_priority

    @override
    def should_run_locally(self, record_type: type[JobRecord]) -> bool:
        if self._plan is None:
            return False
        return resources.fit_on_submit_host(self._plan.list_estimates(record_type.get_rule_name()))

    # Executing jobs

    @override
    def start_run(self) -> None:
        self._lock_if_executing()
        if self._is_started or not self._is_locked:
            return
        self._is_started = True
        if not self._process.uses_conda:
            start_job_server()
        if self._plan is not None and self._plan_keys:
            with messages.exit_on_error():
                self._begin_jobs(self._plan)

    def _record_job(self, paths: list[Path]) -> None:
        # Snakemake calls no `onstart` handler of a module, and none with `--no-hooks`.
        self.start_run()
        ledger.record_paths(path for path in paths if work_files.is_planned(path, self._plan_keys))
        if self._update is not None and paths:
            with messages.exit_on_error():
                self._update.handle_job_start(paths[0])

    def _begin_jobs(self, plan: RunPlan) -> None:
        plan.store_manifests(refresh_paths=True)
        store_plan(self._stored)
        # Snakemake counts only the jobs that it knew of before a checkpoint.
        job_counts = {}
        if self._corpus_checkpoints:
            job_counts = self._pending_counts
        overview = messages.format_overview(plan.planned_results.overview)
        self._process.log_info(f"\n{overview}\n", job_counts)
        assert self._update is not None
        self._update.describe_inputs()

    def _commit_results(self) -> None:
        if self._update is not None:
            with messages.exit_on_error():
                self._update.end_transaction(succeeded=True)

    @override
    def finish_run(self, succeeded: bool) -> None:
        if not self._is_locked:
            return
        if self._update is not None:
            with messages.exit_on_error():
                self._update.end_transaction(succeeded)
            work_files.mark_as_verified(work_files.list_finished_files(self._plan_keys))
            for note in self._update.list_notes():
                self._process.log_info(note)
        summary = self._format_summary() if succeeded else messages.RUN_STOPPED
        if summary:
            self._process.log_info(summary)
        _release_project()

    def _format_summary(self) -> str:
        if self._plan is None:
            return ""
        if self._plan.is_outdated(self._plan.results[WriteReport.output_pattern]):
            return ""
        finished_files = work_files.list_finished_files(self._plan_keys)
        return format_summary(self._plan.planned_results, finished_files)
