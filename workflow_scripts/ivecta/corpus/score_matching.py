"""Matching the score files of an external system to all trials of a study."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ivecta.arrays import Array
from ivecta.corpus.resolved_trials import Trials
from ivecta.corpus.tables.log_bases import LINEAR, convert_to_natural_log
from ivecta.corpus.tables.score_join import find_all_scores
from ivecta.corpus.tables.scores import read_score_file
from ivecta.corpus.trial_labels import NONTARGET, TARGET, ListSpan
from ivecta.errors import ErrorCollector, InputError
from ivecta.utils.paths import get_display_name

# Calibration squares the scores, and a larger value is a placeholder rather than a score.
MAX_ABSOLUTE_SCORE = 1e30


def match_score_files(paths: Mapping[ListSpan, Path], trials: Trials) -> tuple[Array, list[str]]:
    """Read one system's scores.

    Parameters
    ----------
    paths
        The score file of each list. Lists may share a file.
    trials

    Returns
    -------
    scores : (n_trials,)
        As written, but the natural log of a column of plain likelihood ratios. They are NaN for a
        list that is not in `paths`.
    warnings
        Sentences, without directory names.
    """
    spans_by_path = defaultdict(list)
    for span, path in paths.items():
        spans_by_path[path].append(span)
    errors = ErrorCollector()
    scores = np.full(len(trials.model), np.nan)
    warnings = []
    paths_by_base = {}
    for path, spans in spans_by_path.items():
        with errors.collect():
            log_base, file_warnings = _fill_scores(scores, path, spans, trials)
            paths_by_base["e" if log_base in (None, LINEAR) else log_base] = path
            warnings += [f"{get_display_name(path)}: {warning}." for warning in file_warnings]
    if len(paths_by_base) > 1:
        first, second, *_ = paths_by_base.values()
        errors.add(
            f"{first} and {second} hold one system's scores, but do not state the same log base. "
            "Write both on one scale, and give their score columns the same name."
        )
    errors.raise_if_any()
    return scores, warnings


def _fill_scores(
    scores: Array, path: Path, spans: list[ListSpan], trials: Trials
) -> tuple[str | None, list[str]]:
    """Copy one file's scores into the lists `spans` of `scores`. Return its base and warnings."""
    errors = ErrorCollector()
    file = read_score_file(path, trials.lists[spans[0]], errors)
    if file.trials is None:
        raise InputError(
            f"{path}: the scores have no ids, so they cannot be paired with other systems'. Write "
            "`enrol test score`, or name those columns in a header."
        )
    rows_by_span = {}
    for span in spans:
        with errors.collect():
            rows_by_span[span] = find_all_scores(file.trials, trials.lists[span])
    errors.raise_if_any()

    values = file.scores
    if file.log_base == LINEAR:
        values = convert_to_natural_log(path, values, LINEAR)
    is_used = _mark_used_rows(path, len(values), rows_by_span, trials)
    is_too_large = is_used & (np.abs(values) > MAX_ABSOLUTE_SCORE)
    if is_too_large.any():
        row = is_too_large.argmax()
        raise InputError(
            f"{path}, line {file.trials.lines[row]}: the value {file.scores[row]:g} cannot be "
            f"calibrated or fused. Such values: {is_too_large.sum():,}. Limit them to the range of "
            "the other scores."
        )
    warnings = list(file.warnings)
    if not is_used.all():
        # Development lists are read without their spoofs.
        spoofs = " or are development spoofs" if any(span.development for span in spans) else ""
        warnings.append(
            f"{(~is_used).sum():,} scores are of trials that are not listed{spoofs}, and were "
            "left out"
        )
    for span, rows in rows_by_span.items():
        scores[span.rows] = values[rows]
    if any(_is_reversed(scores[span.rows], trials.kinds[span.rows]) for span in spans):
        warnings.append(
            "non-targets score higher than targets, so the scores look like distances. A higher "
            "score must mean the same speaker: negate them"
        )
    return file.log_base, warnings


def _mark_used_rows(
    path: Path, row_count: int, rows_by_span: dict[ListSpan, Array], trials: Trials
) -> Array:
    """Return the mask of the rows that some list uses. Raise if one stands for two models."""
    model_of_row = np.full(row_count, -1, np.int32)
    for span, rows in rows_by_span.items():
        models = trials.model[span.rows]
        earlier_models = model_of_row[rows]
        is_ambiguous = (earlier_models >= 0) & (earlier_models != models)
        if is_ambiguous.any():
            raise InputError(
                f"{trials.describe_trial(span.start + int(is_ambiguous.argmax()))} is also in "
                f"another list, with other enrolment utterances, but {path} has one score for "
                "both. Give each list its own score file."
            )
        model_of_row[rows] = models
    return model_of_row >= 0


def _is_reversed(scores: Array, kinds: Array) -> bool:
    """Return whether a labelled list's median target score is below its median non-target's."""
    if not ((kinds == TARGET).any() and (kinds == NONTARGET).any()):
        return False
    return bool(np.median(scores[kinds == TARGET]) < np.median(scores[kinds == NONTARGET]))
