"""A run that is killed, interrupted or out of disk space loses no finished work."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from helpers import Experiment, assert_same_scores, limit_file_size

TARGET = "results/scores/recommended.txt"


def start_run(experiment):
    command = [sys.executable, "-m", "ivecta", "run", "-d", experiment.directory, "-c", "2", TARGET]
    return subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background jobs start with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def find_job(run, rule_name):
    """Return the process that the server forked for a job of this rule, or None."""
    processes = psutil.Process(run.pid).children(recursive=True)
    for client in processes:
        if any(argument.startswith(f"work/logs/{rule_name}/") for argument in client.cmdline()):
            # A forked job has started its work once it has its second thread.
            for job in processes:
                is_forked = "--serve" in job.parent().cmdline()
                if is_forked and job.create_time() >= client.create_time():
                    return job if job.num_threads() > 1 else None
    return None


def wait_for_job(run, rule_name):
    while run.poll() is None:
        # Any process may exit at any moment.
        with suppress(psutil.Error, AttributeError):
            if job := find_job(run, rule_name):
                return job
        time.sleep(0.005)
    raise AssertionError(run.stderr.read())


def test_killed_runs_resume_and_concurrent_run_is_refused(tmp_path, corpus, plain_scores):
    experiment = Experiment(tmp_path, corpus)
    run = start_run(experiment)
    job = wait_for_job(run, "train_ubm")
    job.suspend()
    concurrent_stderr = experiment.run_snakemake(check=False).stderr
    job.kill()
    assert "another run is using this directory" in concurrent_stderr
    assert "it was killed" in run.communicate()[1]
    assert run.returncode

    run = start_run(experiment)
    wait_for_job(run, "train_extractor")
    os.killpg(run.pid, signal.SIGKILL)
    run.communicate()
    assert not (tmp_path / TARGET).exists()
    experiment.run_snakemake(TARGET)
    assert_same_scores(plain_scores, experiment.read_scores())


def test_failed_write_leaves_no_output(tmp_path, corpus, plain_scores):
    experiment = Experiment(tmp_path, corpus)
    process = experiment.run_snakemake(TARGET, check=False, **limit_file_size(150_000))
    assert "the disk is full" in process.stderr
    assert not list(tmp_path.glob("work/*/features/*"))
    experiment.compute(TARGET.removeprefix("results/"))
    assert_same_scores(plain_scores, experiment.read_scores())


def test_interrupt_prints_one_line(tmp_path, corpus):
    experiment = Experiment(tmp_path, corpus)
    run = start_run(experiment)
    wait_for_job(run, "train_ubm")
    os.killpg(run.pid, signal.SIGINT)
    stderr = run.communicate()[1]
    assert run.returncode
    assert "Traceback" not in stderr
    assert stderr.count("interrupted") == 1
