"""The value of each `auto` setting. Model sizes depend on the training sets alone."""

from bisect import bisect_left
from math import log2, sqrt

from ivecta.arrays import Array
from ivecta.ivector.shortlists import MIN_SHORTLIST_FRAMES

PAPER_COMPONENTS = 1024
PAPER_RANK = 400
MIN_FRAMES_PER_COMPONENT = 30


def choose_sample_rate(file_rates: Array) -> int:
    """Return 16,000 Hz if 90% of the training files have at least that rate, otherwise 8,000."""
    is_wideband = file_rates[file_rates > 0] >= 16000
    return 16000 if is_wideband.size and is_wideband.mean() >= 0.9 else 8000


def choose_component_count(hours: float) -> int:
    """Return a power of two that grows with the root of `hours`: 64 for 2, and 1,024 from 256."""
    return min(PAPER_COMPONENTS, max(4, 2 ** round(log2(45 * sqrt(max(hours, 1e-4))))))


def choose_rank(segment_count: int) -> int:
    """Return a rank that grows with the root of the segments: 150 from 2,000, 400 from 14,000."""
    rank = min(PAPER_RANK, 3.4 * sqrt(segment_count), segment_count / 3)
    return max(2, int(rank if rank < 25 else rank // 25 * 25))


def should_use_shortlists(components: int, frames_per_segment: float) -> bool:
    """Return whether aligning long segments is costly enough to justify the small error."""
    return components >= 512 and frames_per_segment >= MIN_SHORTLIST_FRAMES


def choose_exact_iterations(components: int, rank: int, iterations: int) -> int:
    """Return how many of T's iterations are exact: all, unless they are both slow and many."""
    return 1 if components * rank**2 >= 10_000_000 and iterations > 2 else iterations


def choose_subset_count(segment_count: int, rank: int) -> int:
    """Return 2 if half of the segments determine T, so that diagonal steps can alternate."""
    return 2 if segment_count >= 6 * rank else 1


def should_use_conjugate_gradients(segment_count: int, rank: int) -> bool:
    """Return whether T's last iteration may be approximate.

    With fewer segments an exact iteration is quick, and its posterior covariances matter more.
    """
    return segment_count >= 4 * rank


def choose_audio_shard_count(hours: float, utterance_count: int) -> int:
    """Return the number of shards for a set. Coarse steps let added files keep most shards."""
    workload = max(hours, utterance_count / 2000)
    step = bisect_left((1, 30, 80, 320, 1280, 5120, 20480), workload)
    return (1, 2, 4, 16, 64, 256, 1024, 4096)[step]


def choose_model_shard_count(model_count: int, trial_count: int, trains_models: bool) -> int:
    """Return the number of shards of models. Models that need training are sharded sooner."""
    workload = max(model_count / (500 if trains_models else 3000), trial_count / 2_000_000)
    return (1, 2, 8, 32, 128, 512)[bisect_left((1, 12, 48, 192, 768), workload)]


def choose_em_job_count(segment_count: int) -> int:
    """Return the jobs per EM iteration. Each needs about 25,000 segments to repay scheduling."""
    if segment_count < 100_000:
        return 1
    return min(64, 2 ** int(log2(segment_count / 25_000)))
