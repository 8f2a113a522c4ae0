"""A process that imports the jobs' libraries once, and forks for each job.

Importing them takes half a second or more, which is longer than most back-end jobs compute. Each
job still has a process of its own, with its own environment, thread count and plugins. The server
loads no plugin, reads no data and starts no thread.
"""

import gc
import json
import multiprocessing
import os
import select
import socket
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from ivecta.jobs.runner import get_job_function, get_record_type, run_job
from ivecta.utils.interrupts import CLEANUP_TIMEOUT_SECONDS

# The packages whose modules may be imported before a fork. None starts a thread on import.
PRELOADED_PACKAGES = ("ivecta", "numba", "scipy", "sklearn", "soundfile", "soxr")
# Nearly every run needs these, in jobs of several rules.
COMMON_MODULES = ("scipy.linalg", "scipy.sparse", "scipy.special")
LENGTH_BYTES = 8
MAX_REPORT_BYTES = 1 << 17


class _Request(NamedTuple):
    job_json: str
    log_path: str
    environment: dict[str, str]


class _Preloader:
    """Imports, before each job, the modules that an earlier job of its rule imported."""

    def __init__(self) -> None:
        self._receiver, self._sender = socket.socketpair(type=socket.SOCK_DGRAM)
        self._receiver.setblocking(False)
        self._sender.setblocking(False)
        self._names_by_record: dict[str, list[str]] = {}

    def preload_modules(self, job: dict[str, Any]) -> None:
        while select.select([self._receiver], [], [], 0)[0]:
            record_name, *names = self._receiver.recv(MAX_REPORT_BYTES).decode().split()
            self._names_by_record[record_name] = names
        get_job_function(get_record_type(job))
        for name in self._names_by_record.pop(job["record"], []):
            # Some libraries put names in `sys.modules` that cannot be imported.
            with suppress(ImportError):
                import_module(name)

    def report_modules(self, job: dict[str, Any], inherited_names: set[str]) -> None:
        """In a job's process, tell the server which modules the job imported."""
        names = [
            name
            for name in list(sys.modules)
            if name not in inherited_names and name.partition(".")[0] in PRELOADED_PACKAGES
        ]
        # The report is only an optimisation, so it is dropped if the buffer is full.
        with suppress(OSError):
            if names:
                self._sender.send(" ".join([job["record"], *names]).encode())


def serve_jobs(listener_descriptor: int, interrupt_handler: Any) -> None:
    """Fork for each job that is submitted until standard input ends, then wait for the jobs.

    Parameters
    ----------
    listener_descriptor
        The file descriptor of a listening socket.
    interrupt_handler
        The handler of SIGINT that each job gets.
    """
    for name in COMMON_MODULES:
        import_module(name)
    preloader = _Preloader()
    context = multiprocessing.get_context("fork")
    with socket.socket(fileno=listener_descriptor) as listener:
        while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
            with listener.accept()[0] as connection:
                request = _receive_request(connection)
                if request is None:
                    continue
                preloader.preload_modules(json.loads(request.job_json))
                # A garbage collection in the job would copy every page of the modules' objects.
                gc.freeze()
                arguments = (request, listener, connection, preloader, interrupt_handler)
                context.Process(target=_run_forked_job, args=arguments).start()
    for process in multiprocessing.active_children():
        process.join()


def _receive_request(connection: socket.socket) -> _Request | None:
    """Return what `submit_job` in run_job.py sent, or None if it ended before it had sent all."""
    with connection.makefile("rb") as stream:
        length = int.from_bytes(stream.read(LENGTH_BYTES))
        content = stream.read(length)
    if not 0 < length == len(content):
        return None
    job_json, log_path, *assignments = map(os.fsdecode, content.split(b"\0"))
    return _Request(job_json, log_path, dict(item.split("=", 1) for item in assignments))


def _run_forked_job(
    request: _Request,
    listener: socket.socket,
    connection: socket.socket,
    preloader: _Preloader,
    interrupt_handler: Any,
) -> None:
    listener.close()
    inherited_names = set(sys.modules)
    os.environ.clear()
    os.environ.update(request.environment)
    # The server's standard input is the pipe that ends it, on which a decoder's command would wait.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # BLAS read the variable when the server imported it, with the value 1.
    thread_count = int(os.environ["OMP_NUM_THREADS"])
    if thread_count > 1:
        threadpool_limits(thread_count)
    threading.Thread(target=_exit_after_client, args=[connection], daemon=True).start()

    status = run_job(request.job_json, request.log_path, interrupt_handler)
    preloader.report_modules(json.loads(request.job_json), inherited_names)
    with suppress(OSError):
        connection.sendall(str(status).encode())


def _exit_after_client(connection: socket.socket) -> None:
    """End this process soon after the process that Snakemake started is interrupted or killed."""
    with suppress(OSError):
        connection.recv(1)
    time.sleep(CLEANUP_TIMEOUT_SECONDS)
    os._exit(1)
