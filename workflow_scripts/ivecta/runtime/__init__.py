"""The interface between the Snakefile and the planner. No other package depends on Snakemake."""

import gc
import os
from collections.abc import Mapping
from typing import Any

from ivecta.runtime.job_launching import stop_job_server
from ivecta.runtime.rule_view import RuleView, StoredPlan

JOB_ENVIRONMENT = {
    # OpenBLAS's idle threads would spin on the cores that the job's worker threads need.
    "OPENBLAS_THREAD_TIMEOUT": "8",
    # glibc would return temporary arrays to the kernel and page-fault them in again. Arrays over
    # 32 MB are still returned, because they would fragment the heap.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 34),
}


def open_plan(workflow: Any, config: Mapping[str, Any], checkpoints: Any) -> RuleView:
    """Return the plan as the rules see it, without writing any file.

    Parameters
    ----------
    workflow, config, checkpoints
        The Snakefile's global variables of these names.

    Returns
    -------
    RuleView
        In the main process, a new plan of the config and the data. In a cluster job, which parses
        the Snakefile again, the plan that the main process stored.
    """
    for name, value in JOB_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # A cluster job inherits the environment of the main process, but must not use its server.
    stop_job_server()
    # Exclude imported modules from garbage collection: a full collection over them takes 50 ms.
    gc.freeze()

    # These imports are deferred because `ivecta clean` needs no Snakemake, and a cluster job no
    # planner.
    from ivecta.runtime.snakemake_process import SnakemakeProcess

    process = SnakemakeProcess(workflow, checkpoints)
    if not process.is_main_process:
        return RuleView(StoredPlan.read(), process.uses_conda)

    from ivecta.runtime.main_process import MainProcessView

    return MainProcessView(process, config)
