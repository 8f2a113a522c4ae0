"""Error rates under resampling of speakers.

Trials share speakers, so resampling trials would give intervals that are far too narrow.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ivecta.arrays import Array, iter_blocks
from ivecta.metrics.detection import COSTS, ROC, Cost
from ivecta.metrics.trial_speakers import TrialSpeakers

RESAMPLE_COUNT = 1000
RESAMPLES_PER_BLOCK = 64
MAX_THRESHOLDS = 400


class SpeakerBootstrap:
    """A bootstrap that draws speakers with replacement.

    A target trial counts once per draw of its speaker, and a non-target trial once per pair of
    draws of its two speakers. The draws depend only on the speakers and the seed, so differences
    between systems are paired.

    Parameters
    ----------
    speakers
        The speakers of each trial.
    targets : (n_trials,)
        True for target trials.
    seed
        Seed of the draws.
    """

    def __init__(self, speakers: TrialSpeakers, targets: Array, seed: int = 0) -> None:
        self.speakers = speakers
        self.targets = targets
        self._draw_counts = np.zeros((speakers.count, RESAMPLE_COUNT), np.uint8)
        rng = np.random.default_rng(seed)
        # Stratify by whether a speaker has target trials, so that every resample has some.
        target_speakers = speakers.find_target_speakers(targets)
        other_speakers = np.setdiff1d(np.arange(speakers.count), target_speakers)
        for stratum in (target_speakers, other_speakers):
            if not len(stratum):
                continue
            for resample in range(RESAMPLE_COUNT):
                draws = rng.integers(len(stratum), size=len(stratum))
                self._draw_counts[stratum, resample] = np.bincount(draws, minlength=len(stratum))

    @cached_property
    def nontarget_pair_count(self) -> int:
        """Number of unordered speaker pairs that have non-target trials."""
        return self.speakers.count_nontarget_pairs(self.targets)

    def resample_error_rates(
        self, scores: Array, roc: ROC, costs: Iterable[Cost] = ()
    ) -> tuple[Array, Array]:
        """Compute the error rates of each resample at a subset of the ROC's thresholds.

        Parameters
        ----------
        scores : (n_trials,)
        roc
            The ROC of `scores`.
        costs
            Costs whose optimal thresholds must be in the subset, as those of `COSTS` always are.

        Returns
        -------
        misses, false_alarms : (n_thresholds, RESAMPLE_COUNT)
            Error rates, as fractions.
        """
        from scipy.sparse import csr_array

        thresholds = _select_thresholds(roc, {*COSTS.values(), *costs})
        bin_count = len(thresholds) - 1
        bins = np.searchsorted(thresholds, scores, side="right") - 1
        speaker_count = self.speakers.count
        model = self.speakers.model
        targets = self.targets
        ones = np.ones(len(scores), np.float32)
        target_counts = csr_array(
            (ones[targets], (bins[targets], model[targets])), (bin_count, speaker_count)
        )
        # Non-targets are grouped by (bin, model speaker), with one column per test speaker.
        group_keys, group_indices = np.unique(
            bins[~targets] * speaker_count + model[~targets], return_inverse=True
        )
        group_bins, group_models = np.divmod(group_keys, speaker_count)
        group_count = len(group_keys)
        nontarget_counts = csr_array(
            (ones[~targets], (group_indices, self.speakers.test[~targets])),
            (group_count, speaker_count),
        )
        groups_to_bins = csr_array(
            (ones[:group_count], (group_bins, np.arange(group_count))), (bin_count, group_count)
        )

        target_histograms = np.zeros((bin_count + 1, RESAMPLE_COUNT))
        nontarget_histograms = np.zeros_like(target_histograms)
        for resamples in iter_blocks(RESAMPLE_COUNT, RESAMPLES_PER_BLOCK):
            draw_counts = self._draw_counts[:, resamples].astype(np.float32)
            group_weights = nontarget_counts @ draw_counts
            group_weights *= draw_counts[group_models]
            target_histograms[1:, resamples] = target_counts @ draw_counts
            nontarget_histograms[1:, resamples] = groups_to_bins @ group_weights
        rejected_targets = np.cumsum(target_histograms, axis=0)
        rejected_nontargets = np.cumsum(nontarget_histograms, axis=0)
        # A resample of a single speaker has no non-targets: set its false-alarm rate to 0.
        rejected_nontargets[1:, rejected_nontargets[-1] == 0] = 1
        misses = rejected_targets / rejected_targets[-1]
        false_alarms = 1 - rejected_nontargets / rejected_nontargets[-1]
        return misses, false_alarms


def _select_thresholds(roc: ROC, costs: Iterable[Cost]) -> Array:
    """Return about MAX_THRESHOLDS thresholds that include the EER's and each DCF's optimum."""
    if len(roc.thresholds) <= MAX_THRESHOLDS:
        return roc.thresholds
    steps = np.linspace(0, 1, MAX_THRESHOLDS // 2)
    eer_index = np.searchsorted(roc.misses - roc.false_alarms, 0)
    min_dcf_indices = [
        np.argmin(roc.misses + np.exp(cost.compute_threshold(prior)) * roc.false_alarms)
        for cost in costs
        for prior in cost.priors
    ]
    indices = np.concatenate(
        [
            np.array([0, len(roc.thresholds) - 1, eer_index - 1, eer_index, *min_dcf_indices]),
            np.searchsorted(roc.misses, steps**2),
            np.searchsorted(-roc.false_alarms, -(steps**4)),
        ]
    )
    return roc.thresholds[np.unique(indices)]
