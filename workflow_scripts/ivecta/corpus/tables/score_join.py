"""Joining a score file to a trial list on the two ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ivecta.arrays import Array
from ivecta.corpus.tables.labels import SPOOF
from ivecta.corpus.tables.matching import ABSENT, match_names
from ivecta.corpus.tables.trials import TrialList, read_trials
from ivecta.errors import InputError
from ivecta.utils.paths import get_skipped_trials_path


@dataclass(frozen=True)
class ScoreJoin:
    """The listed trials that have scores.

    Attributes
    ----------
    trials
        The trial list without the trials that ivecta skipped.
    score_indices : (n_trials,)
        Each trial's row in the score file.
    warnings
        Counts of the trials and the scores that were left out.
    """

    trials: TrialList
    score_indices: Array
    warnings: list[str]


def join_scores(scored: TrialList, trials: TrialList) -> ScoreJoin:
    """Find each of `trials` among the rows of a score file.

    Contradictory labels raise an InputError, and so do missing scores that ivecta did not skip.
    """
    score_indices = _find_trials(trials, scored)
    has_score = score_indices != ABSENT
    warnings = []
    if not has_score.all():
        skipped_path = _find_skipped_file(scored.path, trials, ~has_score)
        warnings.append(
            f"{(~has_score).sum():,} of {len(trials):,} trials were skipped by the run that wrote "
            f"the scores ({skipped_path}), and were left out"
        )
        trials = trials.select_trials(has_score)
        score_indices = score_indices[has_score]
    _check_labels_agree(scored, trials, score_indices)
    unused_count = len(scored) - len(trials)
    if unused_count:
        warnings.append(
            f"{unused_count:,} scores are of trials that are not listed, and were left out"
        )
    return ScoreJoin(trials, score_indices, warnings)


def find_all_scores(scored: TrialList, trials: TrialList) -> Array:
    """Return each trial's row in a score file, shape (n_trials,).

    Contradictory labels raise an InputError, and so does any missing score.
    """
    score_indices = _find_trials(trials, scored)
    is_missing = score_indices == ABSENT
    if is_missing.any():
        raise InputError(_describe_missing_scores(scored.path, trials, is_missing))
    _check_labels_agree(scored, trials, score_indices)
    return score_indices


def encode_classes(targets: Array, spoofs: Array | None) -> Array:
    """Return NONTARGET, TARGET or SPOOF for each trial, shape (n_trials,)."""
    if spoofs is None:
        return targets.astype(np.int8)
    return np.where(spoofs, np.int8(SPOOF), targets)


def _find_skipped_file(scores_path: Path, trials: TrialList, is_missing: Array) -> Path:
    """Return the list of skipped trials that accounts for all missing scores, or raise."""
    sidecar = get_skipped_trials_path(scores_path)
    if sidecar.is_file():
        is_missing = is_missing & (_find_trials(trials, read_trials(sidecar)) == ABSENT)
        if not is_missing.any():
            return sidecar
    else:
        # A list under another name belongs to these scores only if it matches exactly.
        for path in _list_skipped_files(scores_path):
            if np.array_equal(_find_trials(trials, read_trials(path)) != ABSENT, is_missing):
                return path
    raise InputError(
        f"{_describe_missing_scores(scores_path, trials, is_missing)} If ivecta skipped them, keep "
        f"its {sidecar.name} beside the scores."
    )


def _describe_missing_scores(scores_path: Path, trials: TrialList, is_missing: Array) -> str:
    first = int(is_missing.argmax())
    return (
        f"{scores_path}: scores are missing for {is_missing.sum():,} of {len(trials):,} trials, "
        f"first for {trials.describe(first)} ({trials.path}, line {trials.lines[first]}). "
        "Score them, or remove them from the list."
    )


def _list_skipped_files(scores_path: Path) -> Iterator[Path]:
    """Yield the skipped-trial lists beside a file, and for ratios/ those in scores/."""
    directory = scores_path.absolute().parent
    yield from sorted(directory.glob("*.skipped.tsv"))
    for ancestor in (directory, directory.parent):
        if ancestor.name == "ratios":
            scores_directory = ancestor.with_name("scores") / directory.relative_to(ancestor)
            yield from sorted(scores_directory.glob("*.skipped.tsv"))


def _check_labels_agree(scored: TrialList, trials: TrialList, score_indices: Array) -> None:
    if scored.targets is None or trials.targets is None:
        return
    scored_classes = encode_classes(scored.targets, scored.spoofs)[score_indices]
    differs = scored_classes != encode_classes(trials.targets, trials.spoofs)
    if differs.any():
        raise InputError(
            f"{scored.path}, line {scored.lines[score_indices[differs.argmax()]]}: the label "
            f"contradicts {trials.path}. Such labels: {differs.sum():,}. Correct one of the two "
            "files."
        )


def _find_trials(requested: TrialList, available: TrialList) -> Array:
    """Return the index in `available` of each requested trial, or ABSENT."""
    enrol_codes = _translate_codes(requested.enrol, available.enrol)
    test_codes = _translate_codes(requested.test, available.test)
    requested_pairs = enrol_codes * len(available.test.categories) + test_codes
    requested_pairs[(enrol_codes == ABSENT) | (test_codes == ABSENT)] = ABSENT
    available_pairs = available.encode_pairs()
    available_order = np.argsort(available_pairs)
    # Sorted queries make the binary search cache-friendly.
    requested_order = np.argsort(requested_pairs)
    ranks = np.searchsorted(available_pairs[available_order], requested_pairs[requested_order])
    indices = np.empty(len(requested), np.intp)
    indices[requested_order] = available_order[ranks.clip(max=len(available) - 1)]
    indices[available_pairs[indices] != requested_pairs] = ABSENT
    return indices


def _translate_codes(requested: pd.Categorical, available: pd.Categorical) -> Array:
    matches = match_names(requested.categories.tolist(), available.categories.tolist())
    return matches[requested.codes]
