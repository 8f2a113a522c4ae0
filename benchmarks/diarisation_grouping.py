"""Measure `System.cluster` on random sets of speakers, without giving their number.

python benchmarks/diarisation_grouping.py SYSTEM CORPUS_DIRECTORY [SET_COUNT]
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import pair_confusion_matrix

from conversations import read_rows
from ivecta import System

SPEAKER_COUNT = 8
RECORDINGS_PER_SPEAKER = 4


def measure_set(system, corpus, seed):
    """Return the cluster count, adjusted Rand index and fraction of joined pairs that are wrong."""
    rng = np.random.default_rng(seed)
    rows = list(rng.permutation(read_rows(corpus)))
    speakers = rng.choice(sorted({row["speaker"] for row in rows}), SPEAKER_COUNT, replace=False)
    selected_rows = [
        row
        for speaker in speakers
        for row in [row for row in rows if row["speaker"] == speaker][:RECORDINGS_PER_SPEAKER]
    ]
    clusters = system.cluster(*(corpus / row["path"] for row in selected_rows))
    labels = [row["speaker"] for row in selected_rows]
    wrong_count, right_count = pair_confusion_matrix(labels, clusters)[:, 1]
    wrong_fraction = wrong_count / max(wrong_count + right_count, 1)
    return clusters.max(), adjusted_rand_score(labels, clusters), wrong_fraction


if __name__ == "__main__":
    loaded_system = System.load(sys.argv[1])
    seeds = range(int(sys.argv[3]) if len(sys.argv) > 3 else 6)
    counts, rand_indices, wrong_fractions = zip(
        *(measure_set(loaded_system, Path(sys.argv[2]), seed) for seed in seeds)
    )
    print(f"Clusters for {SPEAKER_COUNT} speakers:", *counts)
    print(f"Adjusted Rand index: mean {np.mean(rand_indices):.2f}, least {min(rand_indices):.2f}")
    print(f"Joined pairs that are of different speakers: {np.mean(wrong_fractions):.1%}")
