"""Reading a score file of any tool, with its labels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ivecta.arrays import Array
from ivecta.corpus.tables.column_names import LABEL_NAMES, LINEAR_LR_NAMES, LOG_LR_NAMES
from ivecta.corpus.tables.labels import read_labels
from ivecta.corpus.tables.list_columns import ListColumns
from ivecta.corpus.tables.list_layout import detect_score_layout
from ivecta.corpus.tables.log_bases import resolve_log_base
from ivecta.corpus.tables.rows import read_rows
from ivecta.corpus.tables.score_columns import detect_score_columns
from ivecta.corpus.tables.score_join import encode_classes, join_scores
from ivecta.corpus.tables.text import TextLayout, iter_numbered_lines
from ivecta.corpus.tables.trials import MAX_TRIALS, TrialList, build_trial_list
from ivecta.errors import ErrorCollector, InputError

# A longer headerless file whose scores are all 0 or 1 is taken for a trial list.
MAX_BINARY_SCORES = 3
MAX_QUOTED_CHARS = 200


@dataclass(frozen=True)
class LabelledScores:
    """The scores of a file, in the order of the trial list if there is one.

    Attributes
    ----------
    scores : (n_trials,)
        As written in the file. They may be infinite, but not NaN.
    log_base
        As `resolve_log_base` returns it.
    targets : (n_trials,)
    spoofs : (n_trials,) or None
        None without spoof trials.
    trials
        None if the file has no ids.
    warnings
    """

    scores: Array
    log_base: str | None
    targets: Array
    spoofs: Array | None
    trials: TrialList | None
    warnings: list[str]


@dataclass(frozen=True)
class ScoreFile:
    """The rows of a score file, in its own order.

    Attributes
    ----------
    scores : (n_rows,)
    log_base
        As `resolve_log_base` returns it.
    trials
        Each row's ids and any label. None if the file has no ids.
    labels
        The label cells of a file without ids, indexed by line number; None if there are none.
    warnings
    """

    scores: Array
    log_base: str | None
    trials: TrialList | None
    labels: pd.Series | None
    warnings: list[str]


def read_score_file(
    path: Path, trials: TrialList | None, errors: ErrorCollector, log_base: str | None = None
) -> ScoreFile:
    """Read a score file, and add NaN and duplicate scores to `errors`.

    The ids of `trials` help to find its id columns. `log_base` is as in `read_scores`.
    """
    layout = detect_score_layout(path)
    columns = detect_score_columns(layout, trials)
    assert columns.score is not None
    log_base = resolve_log_base(layout, columns.score, log_base)
    rows = read_rows(layout, MAX_TRIALS, {columns.score: float})
    scores = rows[columns.score].to_numpy()
    warnings = _describe_column_choices(layout, columns)
    if len(scores) > MAX_BINARY_SCORES and np.isin(scores, (0, 1)).all() and not layout.header:
        raise InputError(
            f"{path}: every score is 0 or 1, as in a trial list. Give the score file first; if "
            "these are scores, add a header: enrol test score"
        )
    with errors.collect():
        _check_no_nan(path, rows.index[np.isnan(scores)])
    if columns.ids is None:
        labels = None if columns.label is None else rows[columns.label]
        return ScoreFile(scores, log_base, None, labels, warnings)
    scored = build_trial_list(path, rows, columns)
    with errors.collect():
        scored.check_no_duplicates(noun="scores")
    return ScoreFile(scores, log_base, scored, None, warnings)


def read_scores(
    path: Path, trials: TrialList | None, log_base: str | None = None
) -> LabelledScores:
    """Read a score file and label its scores.

    Parameters
    ----------
    path
    trials
        The trials to evaluate. If None, the file must have labels.
    log_base
        "10" or "e", for a file that does not state its base.

    Returns
    -------
    LabelledScores
    """
    errors = ErrorCollector()
    file = read_score_file(path, trials, errors, log_base)
    scores = file.scores
    warnings = list(file.warnings)
    scored = file.trials
    if scored is None:
        errors.raise_if_any()
        targets, spoofs = _read_labels_without_ids(path, file.labels, trials)
        labelled_trials = None
    else:
        labelled_trials = scored if trials is None else trials
        if labelled_trials.targets is None:
            raise InputError(
                f"{labelled_trials.path}: there are no labels. Give a trial list that has them, "
                "or name their column `label`."
            )
        if trials is not None:
            with errors.collect():
                trials.check_no_duplicates()
            with errors.collect():
                join = join_scores(scored, trials)
                labelled_trials = join.trials
                scores = scores[join.score_indices]
                warnings += join.warnings
        errors.raise_if_any()
        assert labelled_trials.targets is not None
        targets = labelled_trials.targets
        spoofs = labelled_trials.spoofs
    return LabelledScores(
        scores=scores,
        log_base=file.log_base,
        targets=targets,
        spoofs=spoofs,
        trials=labelled_trials,
        warnings=warnings,
    )


def _check_no_nan(path: Path, nan_lines: pd.Index) -> None:
    if not len(nan_lines):
        return
    row = next((line for number, line in iter_numbered_lines(path) if number == nan_lines[0]), "")
    raise InputError(
        f"{path}, line {nan_lines[0]}: the score in {row[:MAX_QUOTED_CHARS]!r} is missing, NaN or "
        f"not a plain number. Such scores: {len(nan_lines):,}. Write them as in -1234.5, or score "
        "those trials again."
    )


def _describe_column_choices(layout: TextLayout, columns: ListColumns) -> list[str]:
    """Return a warning for each named column that was selected where another was possible."""
    header = layout.header
    if not header:
        return []
    warnings = []
    score_like_count = sum(
        "score" in name or "llr" in name or name in (*LOG_LR_NAMES, *LINEAR_LR_NAMES)
        for name in header
    )
    if columns.score is not None and score_like_count > 1:
        warnings.append(f"the scores are those of the column {header[columns.score]}")
    if columns.label is not None and header[columns.label] not in LABEL_NAMES:
        warnings.append(
            f"no column is named label, so the labels are from {header[columns.label]!r}"
        )
    return warnings


def _read_labels_without_ids(
    path: Path, labels: pd.Series | None, trials: TrialList | None
) -> tuple[Array, Array | None]:
    """Return the file's target and spoof masks, whose counts must equal those of `trials`."""
    if labels is None:
        raise InputError(
            f"{path}: the scores have neither two ids nor a label. Write `enrol test score` or "
            "`score label`, or name those columns in a header."
        )
    targets, spoofs = read_labels(path, labels)
    if trials is None:
        return targets, spoofs
    class_counts = np.bincount(encode_classes(targets, spoofs))
    if trials.targets is None or not np.array_equal(
        class_counts, np.bincount(encode_classes(trials.targets, trials.spoofs))
    ):
        raise InputError(
            f"{path}: its {len(targets):,} rows of `score label` do not match the labels of "
            f"the {len(trials):,} trials in {trials.path}. Give scores as `enrol test score`."
        )
    return targets, spoofs
