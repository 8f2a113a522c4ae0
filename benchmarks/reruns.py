"""CPU seconds of reruns and of `ivecta diff`, summed over all processes.

    python benchmarks/reruns.py edit|sweep PROJECT
    python benchmarks/reruns.py diff

PROJECT is a finished run of the default recipe, whose results this replaces. To measure another
release, put its package on PYTHONPATH.
"""

import json
import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from random import uniform

from measure import time_command, write_config

SWEEP_POINT_COUNT = 20


def print_usage(label, seconds, megabytes):
    """Print one row of the table."""
    print(f"| {label} | {seconds:.1f} | {megabytes:,.0f} |", flush=True)


def print_cpu_row(label, *arguments):
    """Run `ivecta`, and print its CPU seconds and its largest process's peak memory."""
    start = os.times()
    _, megabytes = time_command(*arguments)
    end = os.times()
    seconds = end.children_user + end.children_system - start.children_user - start.children_system
    print_usage(label, seconds, megabytes)


def draw_shrinkage():
    """Return a value of which work/ has no files."""
    return round(uniform(0.1, 0.5), 6)


def benchmark_edit(project):
    """Time a change of PLDA's shrinkage to a new report, and a run with nothing to do."""
    override = f"scorers={{plda: {{shrinkage: {draw_shrinkage()}}}}}"
    arguments = ("run", "-d", project, "--cores", 1, "--config", override)
    print_cpu_row("A change of PLDA's shrinkage", *arguments)
    print_cpu_row("Nothing to do", *arguments)


def benchmark_sweep(project):
    """Time a sweep of PLDA's shrinkage."""
    values = json.dumps([draw_shrinkage() for _ in range(SWEEP_POINT_COUNT)])
    override = f"sweep={{scorers.plda.shrinkage: {values}}}"
    arguments = ("run", "-d", project, "--cores", 1, "--config", override)
    print_cpu_row(f"A sweep of {SWEEP_POINT_COUNT} shrinkages", *arguments)


def benchmark_diff():
    """Time `diff` on two runs of PLDA, cosine and `recommended`, which is that PLDA."""
    from inputs import write_vector_corpus  # An earlier release lacks the modules that it imports.

    rows = [{"transform": "length_norm", "scorer": "plda"}, {"scorer": "cosine"}]
    for test_count, trial_count in ((400, 20_000), (18_000, 3_500_000)):
        directory = f"trials{trial_count}"
        config = write_vector_corpus(directory, 32, 4000, 200, test_count, trial_count)
        for name, shrinkage in (("a", 0.1), ("b", 0.9)):
            scorers = {"plda": {"shrinkage": shrinkage}}
            write_config(
                directory, **config, tables={"main": rows}, scorers=scorers, results_directory=name
            )
            time_command("run", "-d", directory, "--cores", 1, f"{name}/comparison.h5")
        log = Path(directory, "work/logs/write_comparison.log")
        usage = json.loads(log.read_text())
        label = f"{trial_count:,} trials"
        print_usage(f"`write_comparison`, {label}", usage["cpu_seconds"], usage["peak_mb"])
        print_cpu_row(f"`ivecta diff`, {label}", "diff", f"{directory}/a", f"{directory}/b")


if __name__ == "__main__":
    print("| What | CPU seconds | Peak MB |\n|---|--:|--:|")
    match sys.argv[1:]:
        case ["edit", project]:
            benchmark_edit(project)
        case ["sweep", project]:
            benchmark_sweep(project)
        case ["diff"]:
            with tempfile.TemporaryDirectory() as temporary, chdir(temporary):
                benchmark_diff()
        case _:
            sys.exit(__doc__)
