"""The threshold at which spoofs are counted, and ASVspoof 5's a-DCF."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ivecta.metrics.detection import find_eer_threshold
from ivecta.metrics.spoofing import compute_spoof_metrics

tied_scores = st.lists(st.integers(-5, 5), min_size=1, max_size=20)


@given(tied_scores, tied_scores)
def test_eer_threshold_brings_the_two_rates_closest(targets, nontargets):
    def compute_gap(threshold):
        return abs(np.mean(np.less(targets, threshold)) - np.mean(~np.less(nontargets, threshold)))

    scores = np.array(targets + nontargets, float)
    threshold = find_eer_threshold(scores, np.arange(len(scores)) < len(targets))
    assert compute_gap(threshold) == pytest.approx(min(map(compute_gap, scores)))


@given(tied_scores, tied_scores, tied_scores)
def test_min_a_dcf_equals_an_exhaustive_search(targets, nontargets, spoofs):
    spoof_prior = 0.05
    target_prior = (1 - spoof_prior) * 0.99
    nontarget_prior = (1 - spoof_prior) * 0.01
    costs = [
        target_prior * np.mean(np.array(targets) < threshold)
        + 10 * nontarget_prior * np.mean(np.array(nontargets) > threshold)
        + 10 * spoof_prior * np.mean(np.array(spoofs) > threshold)
        for threshold in np.arange(-5.5, 6)
    ]
    kinds = np.repeat([0, 1, 2], [len(targets), len(nontargets), len(spoofs)])
    scores = np.array(targets + nontargets + spoofs, float)
    actual = compute_spoof_metrics(scores, kinds == 0, kinds == 2)["min_a_dcf"]
    assert actual == pytest.approx(min(costs) / min(costs[0], costs[-1]))
