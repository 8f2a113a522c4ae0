"""The entry point of every Snakemake job: its record, its log and its timing."""

import gc
import json
import resource
import signal
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from ivecta import storage
from ivecta.errors import DamagedFileError, InputError, format_os_error
from ivecta.planning.records.base import JobRecord
from ivecta.utils.plugins import load_plugins


def run_job(job_json: str, log_path: str, interrupt_handler: Any) -> int:
    """Run the job of a rule's `params.job`, log its timing or its error, and return 0 or 1.

    `interrupt_handler` handles SIGINT while the job's function runs.
    """
    job = json.loads(job_json)
    log = Path(log_path)
    start_time = time.perf_counter()
    try:
        log.unlink(missing_ok=True)
        previous_handler = signal.signal(signal.SIGINT, interrupt_handler)
        try:
            call_job_function(job, job["inputs"], job["output"])
        finally:
            signal.signal(signal.SIGINT, previous_handler)
        storage.write_text(log, json.dumps(_measure_usage(start_time)) + "\n")
    except (Exception, KeyboardInterrupt) as error:
        message = _describe_error(
            error, [Path(path) for paths in job["inputs"].values() for path in paths]
        )
        try:
            log.write_text(message + "\n")
        except OSError:
            print(message, file=sys.stderr, flush=True)
        return 1
    gc.freeze()  # Skips the full garbage collection at exit.
    return 0


def call_job_function(job: Mapping[str, Any], inputs: Mapping[str, list[str]], output: str) -> None:
    """Build a job's record, and call the rule's function with it.

    Parameters
    ----------
    job
        The rule's `params.job`: the record's module, class and settings, and the plugins' paths.
    inputs
        The paths of the rule's named inputs, which must include every role of the record.
    output
        The rule's first output.
    """
    load_plugins(job["plugins"])
    record_type = get_record_type(job)
    record = _build_record(record_type, json.loads(job["settings"]), inputs)
    get_job_function(record_type)(record, Path(output))


def get_record_type(job: Mapping[str, Any]) -> type[JobRecord]:
    """Return the class of the record that a rule's `params.job` describes."""
    return getattr(import_module(job["module"]), job["record"])


def get_job_function(record_type: type[JobRecord]) -> Callable[[Any, Path], None]:
    """Return the function that receives records of a type."""
    module_name = record_type.__module__.rpartition(".")[2]
    return getattr(import_module(f"ivecta.jobs.{module_name}"), record_type.get_rule_name())


def _build_record(
    record_type: type[JobRecord], settings: dict[str, Any], inputs: Mapping[str, list[str]]
) -> JobRecord:
    fields = dict(settings)
    for role, role_type in record_type.get_roles().items():
        paths = inputs[role]
        fields[role] = paths if role_type == list[Path] else next(iter(paths), None)
    return storage.convert_to_record(fields, record_type)


def _measure_usage(start_time: float) -> dict[str, float]:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    peak_megabytes = usage.ru_maxrss / 1024**2  # In bytes on macOS.
    # On Linux ru_maxrss includes the parent's peak, and VmHWM does not.
    with suppress(OSError):
        status = Path("/proc/self/status").read_text()
        peak_megabytes = int(status.split("VmHWM:")[1].split()[0]) / 1024
    return {
        "seconds": time.perf_counter() - start_time,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_mb": peak_megabytes,
    }


def _describe_error(error: BaseException, inputs: list[Path]) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "The run was interrupted."
    if isinstance(error, DamagedFileError) and error.path in inputs:
        error.path.unlink(missing_ok=True)
        return f"{error.path} was damaged, and is removed. Run again to recompute it."
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.errno:
        return format_os_error(error)
    if isinstance(error, MemoryError):
        return "A job ran out of memory. Use fewer cores, or smaller models."
    return "".join(traceback.format_exception(error))
