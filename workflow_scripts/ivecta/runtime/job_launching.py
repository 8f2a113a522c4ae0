"""The shell command of the rules, and the job server (`ivecta.jobs.server`) that it submits to."""

import atexit
import os
import shlex
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import ivecta
from ivecta.utils.environment import JOB_SERVER_VARIABLE
from ivecta.utils.paths import WORKFLOW_DIRECTORY

# The path is relative, because that of a socket may have only about 100 bytes.
SOCKET_PATH = Path(".snakemake/ivecta.socket")
# The variables through which Snakemake gives a job its thread count.
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_servers: list[subprocess.Popen[bytes]] = []


def _build_script_arguments(python: str) -> list[str]:
    script_path = WORKFLOW_DIRECTORY / "workflow_scripts/run_job.py"
    return [python, "-S", "-P", str(script_path), str(Path(ivecta.__file__).parents[1])]


def format_job_command(uses_conda: bool) -> str:
    """Return the `shell:` command of a rule that has a `log` and a `params.job`."""
    command = shlex.join(_build_script_arguments("python" if uses_conda else sys.executable))
    escaped_command = command.replace("{", "{{").replace("}", "}}")
    # A job's settings can exceed the limit on the length of an argument.
    return f"exec {escaped_command} {{log:q}} <<< {{params.job:q}}"


def start_job_server() -> None:
    """Start the server, unless it runs or cannot. The caller holds the project's lock.

    Without a server, each job starts an interpreter. macOS's libraries do not survive a fork, and
    some file systems have no sockets.
    """
    if _servers or sys.platform != "linux":
        return
    with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
        SOCKET_PATH.unlink(missing_ok=True)
        listener.bind(str(SOCKET_PATH))
        # No process can connect before `listen`, and afterwards only this user's.
        SOCKET_PATH.chmod(0o600)
        listener.listen(socket.SOMAXCONN)
        server = subprocess.Popen(
            [*_build_script_arguments(sys.executable), "--serve", str(listener.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=os.environ | dict.fromkeys(THREAD_VARIABLES, "1"),
        )
        _servers.append(server)
        os.environ[JOB_SERVER_VARIABLE] = str(SOCKET_PATH)


@atexit.register
def stop_job_server() -> None:
    """Wait for the server's jobs and end it, if this process started one. Disable its use."""
    os.environ.pop(JOB_SERVER_VARIABLE, None)
    while _servers:
        _servers.pop().communicate()
        SOCKET_PATH.unlink(missing_ok=True)
