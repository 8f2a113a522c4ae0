"""Jobs that the server forks behave as jobs in their own interpreter do."""

import json
import os
import socket
import stat
import subprocess
from pathlib import Path

import psutil
import pytest

from ivecta.runtime import job_launching
from ivecta.runtime.job_launching import SOCKET_PATH

# Reports the state of the job's process. The job then fails, since it has no inputs.
REPORTING_PLUGIN = """
import json, os, sys
from threadpoolctl import threadpool_info

state = {
    "is_forked": "--serve" in sys.argv,
    "threads": max(library["num_threads"] for library in threadpool_info()),
    "variable": os.environ.get("IVECTA_TEST"),
    "preloaded": "ivecta.jobs.selection" in sys.modules,
    "leaked": hasattr(os, "set_by_plugin"),
}
os.set_by_plugin = True
import ivecta.jobs.selection
open("state.json", "w").write(json.dumps(state))
"""


@pytest.fixture(autouse=True)
def enter_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SOCKET_PATH.parent.mkdir()
    yield
    job_launching.stop_job_server()


def start_client(plugin_source, **variables):
    Path("plugin.py").write_text(plugin_source)
    job = {
        "module": "ivecta.planning.records.systems",
        "record": "SelectTrials",
        "settings": json.dumps({"padding": "'$é" * 50_000}),
        "plugins": ["plugin.py"],
        "inputs": {},
        "output": "output.h5",
    }
    Path("job.json").write_text(json.dumps(job))
    command = job_launching.format_job_command(uses_conda=False)
    command = command.replace("{log:q} <<< {params.job:q}", "job.log < job.json")
    environment = os.environ | dict.fromkeys(job_launching.THREAD_VARIABLES, "1") | variables
    return subprocess.Popen(["bash", "-c", command], env=environment, stdout=subprocess.PIPE)


def report_job_state(**variables):
    with start_client(REPORTING_PLUGIN, **variables) as client:
        assert client.wait() == 1
    assert "KeyError: 'order'" in Path("job.log").read_text()
    return json.loads(Path("state.json").read_text())


def test_each_job_has_its_own_environment_threads_and_plugins():
    direct_state = report_job_state(IVECTA_TEST="a=b")
    assert not direct_state["is_forked"]
    job_launching.start_job_server()
    assert stat.S_IMODE(SOCKET_PATH.stat().st_mode) == 0o600
    with socket.socket(socket.AF_UNIX) as interrupted_client:
        interrupted_client.connect(str(SOCKET_PATH))

    assert report_job_state(IVECTA_TEST="a=b") == direct_state | {"is_forked": True}
    assert report_job_state(OMP_NUM_THREADS="2") == {
        "is_forked": True,
        "threads": 2,
        "variable": None,
        "preloaded": True,
        "leaked": False,
    }
    job_launching.stop_job_server()
    assert not SOCKET_PATH.exists()


def test_job_ends_when_its_client_is_killed():
    job_launching.start_job_server()
    os.mkfifo("pid")
    plugin = "import os, time\nwith open('pid', 'w') as file: print(os.getpid(), file=file)\n"
    with start_client(f"{plugin}time.sleep(600)") as client:
        job = psutil.Process(int(Path("pid").read_text()))
        client.kill()
    job_launching.stop_job_server()
    assert not job.is_running()
