"""Prior-weighted logistic calibration and fusion."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np

from ivecta.arrays import Array
from ivecta.metrics.bounds import compute_llr_bounds
from ivecta.metrics.logistic import LogisticProblem
from ivecta.metrics.trial_speakers import TrialSpeakers

# More trials do not improve a fit of a few parameters.
MAX_TRIALS_PER_CLASS = 200_000
MAX_FOLD_TRIALS_PER_CLASS = 20_000
MIN_SCORE_STD = 1e-12


@dataclass(frozen=True)
class Calibration:
    """An affine map from scores to natural-log likelihood ratios (LLRs), free of the prior.

    Attributes
    ----------
    weights : (n_inputs,)
    offset
    """

    weights: Array
    offset: float

    def __call__(self, scores: Array) -> Array:
        """Return the LLRs, shape (n_trials,), of scores (n_trials,) or (n_trials, n_inputs)."""
        return scores.reshape(len(scores), -1) @ self.weights + self.offset

    @classmethod
    def fit(
        cls,
        scores: Array,
        targets: Array,
        prior: float = 0.5,
        start: Calibration | None = None,
        importance: Array | None = None,
        ridge: float = 0.0,
        scales: Array | None = None,
    ) -> Calibration:
        """Fit by logistic regression.

        The labels are Platt's smoothed labels, as if each class had one mislabelled trial, so
        that separable scores give finite LLRs.

        Parameters
        ----------
        scores : (n_trials,) or (n_trials, n_inputs)
        targets : (n_trials,)
            True for target trials.
        prior
            Total weight of the target class, whatever the class counts.
        start
            A fit to similar trials, as a warm start. It does not change the optimum.
        importance : (n_trials,), optional
            Relative weight of each trial within its class.
        ridge
            L2 penalty on the weights, each multiplied by its input's scale.
        scales : (n_inputs,), optional
            The inputs' scales. The default is their standard deviations.

        Returns
        -------
        Calibration
        """
        scores = scores.reshape(len(scores), -1)
        indices = subsample_by_rank(scores[:, 0], targets, MAX_TRIALS_PER_CLASS)
        scores = scores[indices]
        targets = targets[indices]
        trial_weight = np.ones(len(indices)) if importance is None else importance[indices]
        class_weight = np.where(
            targets, prior / trial_weight[targets].sum(), (1 - prior) / trial_weight[~targets].sum()
        )
        target_label = 1 - 1 / (targets.sum() + 2)
        nontarget_label = 1 / ((~targets).sum() + 2)
        mean = scores.mean(axis=0)
        std = np.maximum(scores.std(axis=0) if scales is None else scales, MIN_SCORE_STD)
        problem = LogisticProblem(
            features=((scores - mean) / std).astype(float, copy=False),
            soft_labels=np.where(targets, target_label, nontarget_label),
            sample_weight=trial_weight * class_weight,
            ridge=ridge,
        )
        prior_log_odds = np.log(prior / (1 - prior))
        if start is None:
            start = cls(np.zeros(len(mean)), 0.0)
        intercept = start(mean[None])[0] + prior_log_odds
        parameters = problem.solve(np.append(start.weights * std, intercept))
        weights = parameters[:-1] / std
        return cls(weights, float(parameters[-1] - weights @ mean - prior_log_odds))


def subsample_by_rank(scores: Array, targets: Array, max_per_class: int) -> Array:
    """Return the indices of at most `max_per_class` trials per class, evenly spaced by rank."""
    class_indices = []
    for indices in (np.flatnonzero(targets), np.flatnonzero(~targets)):
        step = ceil(len(indices) / max_per_class)
        if step > 1:
            indices = indices[np.argsort(scores[indices])[step // 2 :: step]]
        class_indices.append(indices)
    return np.concatenate(class_indices)


def compute_llr_shrinkage(speaker_count: int) -> float:
    """Return the factor on LLRs that offsets overfitting to few speakers."""
    return speaker_count / (speaker_count + 1)


def fit_bounded_calibration(
    scores: Array,
    targets: Array,
    speakers: TrialSpeakers,
    prior: float = 0.5,
    start: Calibration | None = None,
) -> Callable[[Array], Array]:
    """Return a function from scores to natural-log LLRs, shrunk and clipped to the ELUB bounds.

    The parameters are those of `cross_validated` and `Calibration.fit`.
    """
    calibration = Calibration.fit(scores, targets, prior, start)
    if calibration.weights.sum() > 0:
        shrinkage = compute_llr_shrinkage(len(speakers.find_target_speakers(targets)))
    else:
        # Non-targets score higher than targets, so the scores are treated as uninformative.
        shrinkage = 0.0
    lower, upper = compute_llr_bounds(shrinkage * calibration(scores), targets, speakers)
    return lambda new_scores: np.clip(shrinkage * calibration(new_scores), lower, upper)


def cross_validated(
    scores: Array, targets: Array, speakers: TrialSpeakers, prior: float = 0.5
) -> Array | None:
    """Calibrate each trial on the folds that exclude both of its speakers.

    Parameters
    ----------
    scores : (n_trials,)
    targets : (n_trials,)
        True for target trials.
    speakers
        The speakers of each trial.
    prior
        Total weight of the target class in each fit.

    Returns
    -------
    (n_trials,) or None
        Natural-log LLRs, or None if a training split lacks target or non-target trials.
    """
    sample = subsample_by_rank(scores, targets, MAX_FOLD_TRIALS_PER_CLASS)
    # The warm start leaks nothing: each fit is convex and converges to its own optimum.
    start = Calibration.fit(scores[sample], targets[sample], prior)
    llrs = np.empty(len(scores))
    for held_out, is_training_speaker in speakers.iter_splits(speakers.assign_folds(targets)):
        is_training_trial = (
            is_training_speaker[speakers.model[sample]] & is_training_speaker[speakers.test[sample]]
        )
        training = sample[is_training_trial]
        if targets[training].all() or not targets[training].any():
            return None
        calibrate = fit_bounded_calibration(
            scores[training], targets[training], speakers.select_trials(training), prior, start
        )
        llrs[held_out] = calibrate(scores[held_out])
    return llrs
