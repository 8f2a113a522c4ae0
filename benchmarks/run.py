"""Time every feature through every interface, on small and large inputs.

    python benchmarks/run.py [GROUP...]

Inputs are synthetic, and are made in a temporary directory that needs about 10 GB. Each row has
seconds, peak memory, and where there is one, a peer or a lower bound from operation counts.
"""

import sys
import tempfile
from contextlib import chdir

import api
import commands
import exchange
import workflows

GROUPS = {
    "audio": api.benchmark_audio,
    "features": api.benchmark_features,
    "ivectors": api.benchmark_ivectors,
    "transforms": api.benchmark_transforms,
    "scorers": api.benchmark_scorers,
    "metrics": api.benchmark_metrics,
    "commands": commands.benchmark_commands,
    "evaluate": commands.benchmark_evaluate,
    "export": exchange.benchmark_export,
    "lhotse": exchange.benchmark_lhotse,
    "sounds": exchange.benchmark_sounds,
    "embed_table": exchange.benchmark_embed_table,
    "svms": workflows.benchmark_svms,
    "vectors": workflows.benchmark_vectors,
    "study": workflows.benchmark_study,
    "clips": workflows.benchmark_clips,
    "million": workflows.benchmark_million,
    "calls": workflows.benchmark_calls,
    "large": workflows.benchmark_large,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(GROUPS):
        sys.exit(f"No group {unknown.pop()}. Choose from: {' '.join(GROUPS)}")
    print(
        "| What | Seconds | Peak MB | Compared with | Seconds | Ratio |\n|---|--:|--:|---|--:|--:|"
    )
    for name in sys.argv[1:] or GROUPS:
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            GROUPS[name]()
