"""The command of every rule: python -S run_job.py PACKAGE_ROOT LOG < JOB.

It passes the job to the run's job server if there is one, and otherwise runs it. PACKAGE_ROOT is
where to find ivecta if this interpreter lacks it, as that of a conda environment does. With
`--serve` in place of LOG, it is the job server.

The imports are few and `site` is deferred, because the start of this script is most of the cost
of a short job.
"""

import os
import signal
import socket
import sys

# As in ivecta.utils.environment, which is not yet importable.
JOB_SERVER_VARIABLE = "IVECTA_JOB_SERVER"


def submit_job(connection: socket.socket, log_path: str) -> int:
    """Send the job to the server, and return its exit status. `ivecta.jobs.server` reads this."""
    fields = [log_path, *(f"{name}={value}" for name, value in os.environ.items())]
    request = b"\0".join([sys.stdin.buffer.read(), *map(os.fsencode, fields)])
    connection.sendall(len(request).to_bytes(8) + request)
    if interrupt_handler != signal.SIG_IGN:
        # The job receives Ctrl-C itself. Wait for it to clean up.
        signal.signal(signal.SIGINT, lambda *_: connection.shutdown(socket.SHUT_WR))
    # A job that was killed sends no status.
    return int(connection.recv(1) or 1)


def run_in_this_process(package_root: str, argument: str) -> int:
    """Run the job or the server, and return the exit status."""
    import site

    site.main()
    sys.path.append(package_root)
    if argument == "--serve":
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        from ivecta.jobs.server import serve_jobs

        serve_jobs(int(sys.argv[3]), interrupt_handler)
        return 0

    from ivecta.jobs.runner import run_job

    return run_job(sys.stdin.read(), argument, interrupt_handler)


# Ctrl-C during the imports ends the process at once, without a traceback.
interrupt_handler = signal.getsignal(signal.SIGINT)
if interrupt_handler != signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.SIG_DFL)

if address := os.environ.get(JOB_SERVER_VARIABLE):
    with socket.socket(socket.AF_UNIX) as server_connection:
        if server_connection.connect_ex(address) == 0:
            sys.exit(submit_job(server_connection, sys.argv[2]))
sys.exit(run_in_this_process(*sys.argv[1:3]))
