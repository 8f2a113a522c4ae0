"""The margin for a population, or a shared condition, that the domain check cannot detect.

Speakers who are unlike the training speakers resemble one another, so their non-target scores are
higher than the calibration's. A single recording does not reveal that. So an LLR above
UNCONDITIONAL_LLR is that of a lower score, or UNCONDITIONAL_LLR if that is more.
"""

from math import log

import numpy as np

from ivecta.arrays import Array

# Weak support on ENFSI's scale, and below the default decision threshold.
UNCONDITIONAL_LLR = log(9)
# The rise of the non-target scores to allow for, in their standard deviations.
POPULATION_SHIFT = 3.0
# The fraction of the shifted non-targets that may exceed UNCONDITIONAL_LLR.
FALSE_ALARM_RATE = 0.05
# The fraction of the targets that the margin may hold at UNCONDITIONAL_LLR. It costs about
# 0.02 of Cllr. At least half of the targets above that LLR always stay above it.
MAX_HELD_FRACTION = 0.3


def fit_margin(llrs: Array, targets: Array) -> float:
    """Return the margin in nats for calibration trials with these LLRs, shape (n_trials,)."""
    nontarget_llrs = llrs[~targets]
    shifted_llr = np.quantile(nontarget_llrs, 1 - FALSE_ALARM_RATE)
    shifted_llr += POPULATION_SHIFT * nontarget_llrs.std()
    weak_fraction = np.mean(llrs[targets] <= UNCONDITIONAL_LLR)
    held_fraction = min(MAX_HELD_FRACTION, (1 - weak_fraction) / 2)
    max_llr = np.quantile(llrs[targets], weak_fraction + held_fraction)
    return max(0.0, float(min(shifted_llr, max_llr)) - UNCONDITIONAL_LLR)


def apply_margin(llrs: Array, margin: float) -> Array:
    """Return `llrs`, with up to `margin` taken off the part above UNCONDITIONAL_LLR."""
    return np.minimum(llrs, np.maximum(llrs - margin, UNCONDITIONAL_LLR))
