"""comparison.h5: all that `ivecta diff` needs to measure a run's systems on any of its trials."""

from dataclasses import dataclass

import numpy as np

from ivecta.arrays import Array
from ivecta.corpus.trial_labels import ListSpan, TrialNames
from ivecta.metrics import Cost, TrialSpeakers

COMPARISON_FILE_NAME = "comparison.h5"
# The file's array of shape (n_systems, n_trials), with the results of `rank_scores`.
RANKS_NAME = "ranks"
NO_SCORE = -1


@dataclass(frozen=True)
class ComparedTrials:
    """A run's trials, and the names of its systems.

    Attributes
    ----------
    systems
        The name of each row of the ranks.
    lists, names
        The range and the ids of each trial list.
    kinds : (n_trials,)
        As in `TrialLabels`.
    speakers
        The speaker on each side of each trial.
    costs
        The config's detection costs, by name.
    seed
        The seed of the run's bootstrap.
    """

    systems: list[str]
    lists: list[ListSpan]
    names: list[TrialNames]
    kinds: Array
    speakers: TrialSpeakers
    costs: dict[str, Cost]
    seed: int


def rank_scores(scores: Array) -> Array:
    """Return each score's rank among the distinct scores, or NO_SCORE for NaN, as int32.

    Ranks have the same EER and minDCF as the scores, exactly, in half the bytes.
    """
    _, ranks = np.unique(scores, return_inverse=True)
    return np.where(np.isnan(scores), NO_SCORE, ranks).astype(np.int32)
