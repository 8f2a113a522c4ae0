"""Building each trial's ground truth, and checking it against the utterance table."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ivecta.arrays import Array
from ivecta.corpus.resolved_trials import Trials
from ivecta.corpus.tables.trials import check_self_trials
from ivecta.corpus.trial_conditions import Grouping, build_conditions
from ivecta.corpus.trial_labels import NONTARGET, TARGET, TrialLabels
from ivecta.errors import MAX_MESSAGES_PER_KIND, ErrorCollector
from ivecta.metrics import TrialSpeakers

MAX_CONTRADICTIONS_IN_MESSAGE = 5


def build_labels(
    table: pd.DataFrame,
    trials: Trials,
    groupings: Iterable[Grouping | str],
    multi_speaker: bool = False,
) -> TrialLabels:
    """Return each trial's kind, speakers, and group under each of `groupings`.

    `multi_speaker` says that a test may hold several speakers.
    """
    model_rows = trials.model_rows[trials.model]
    # Each named speaker is one node, and so is each unnamed utterance. Target trials merge nodes.
    rows = np.flatnonzero(trials.get_utterance_mask(slice(None), len(table)))
    speaker_ids = table["speaker"].to_numpy()[rows]
    utterance_ids = table["utterance"].to_numpy()[rows]
    is_named = speaker_ids != ""
    speaker_codes, speaker_names = pd.factorize(speaker_ids[is_named], sort=True)
    utterance_codes = pd.factorize(utterance_ids[~is_named], sort=True)[0]
    nodes = np.zeros(len(table), np.int32)
    nodes[rows[is_named]] = speaker_codes
    nodes[rows[~is_named]] = len(speaker_names) + utterance_codes
    model_nodes = nodes[model_rows]
    test_nodes = nodes[trials.test]
    if multi_speaker:
        # A conversation must not merge its speakers. It counts as the model's speaker in a target
        # trial, and as the first of its target speakers in any other.
        is_mixed_target = (trials.kinds == TARGET) & ~trials.find_enrolled_tests()
        mixed_rows = trials.test[is_mixed_target]
        nodes[mixed_rows] = np.iinfo(nodes.dtype).max
        np.minimum.at(nodes, mixed_rows, model_nodes[is_mixed_target])
        test_nodes = np.where(is_mixed_target, model_nodes, nodes[trials.test])
    speakers = TrialSpeakers.from_target_trials(
        model_nodes, test_nodes, trials.kinds == TARGET, len(speaker_names)
    )
    return TrialLabels(trials.kinds, speakers, build_conditions(table, trials, groupings))


def check_labels(
    table: pd.DataFrame, trials: Trials, errors: ErrorCollector, multi_speaker: bool = False
) -> list[str]:
    """Report trials that would bias or invert the metrics, and return warnings about others."""
    recordings = _identify_recordings(table)
    _check_test_not_in_enrolment(trials, recordings, errors)
    has_one_utterance = trials.enrolment.counts[trials.model] == 1
    model_recordings = recordings[trials.model_rows][trials.model]
    is_self_trial = has_one_utterance & (model_recordings == recordings[trials.test])

    speakers = pd.factorize(table["speaker"].to_numpy())[0].astype(np.int32)
    speakers[table["speaker"] == ""] = -1
    model_speakers = speakers[trials.model_rows][trials.model]
    test_speakers = speakers[trials.test]
    is_checkable = (model_speakers >= 0) & (test_speakers >= 0) & (trials.kinds >= NONTARGET)
    if multi_speaker:  # The table can name only one of a test's speakers.
        is_checkable &= (trials.kinds == NONTARGET) | trials.find_enrolled_tests()
    contradicts = is_checkable & ((model_speakers == test_speakers) != (trials.kinds == TARGET))

    warnings = []
    for span, trial_list in trials.lists.items():
        with errors.collect():
            self_trial_warnings = check_self_trials(trial_list, is_self_trial[span.rows])
            warnings += [f"{warning}." for warning in self_trial_warnings]
        indices = np.flatnonzero(contradicts[span.rows])
        if not len(indices):
            continue
        lines = ", ".join(map(str, trial_list.lines[indices[:MAX_CONTRADICTIONS_IN_MESSAGE]]))
        message = (
            f"{trials.describe_trial(span.start + indices[0])} has a label that contradicts the "
            f"`speaker` column. Such labels: {len(indices):,}, first on lines {lines}."
        )
        kinds = trials.kinds[span.rows]
        checkable_counts = np.bincount(kinds[is_checkable[span.rows]], minlength=2)
        contradiction_counts = np.bincount(kinds[indices], minlength=2)
        if (2 * contradiction_counts > checkable_counts).all():
            errors.add(
                f"{message} The labels look swapped: target, or 1, must mean the same speaker."
            )
        else:
            warnings.append(f"{message} Correct the labels or the speakers.")
    return warnings


def _check_test_not_in_enrolment(trials: Trials, recordings: Array, errors: ErrorCollector) -> None:
    """Report trials whose test recording is one of its model's several enrolment recordings."""
    counts = trials.enrolment.counts
    stride = np.int64(len(recordings))
    model_of_member = np.repeat(np.arange(len(counts)), counts)
    enrolled_pairs = model_of_member * stride + recordings[trials.enrolment.values]
    candidates = np.flatnonzero(counts[trials.model] != 1)
    tested_pairs = trials.model[candidates] * stride + recordings[trials.test[candidates]]
    leaking_trials = candidates[np.isin(tested_pairs, enrolled_pairs)]
    messages = [
        f"{trials.describe_trial(trial)} tests a recording that is also in its model's enrolment, "
        "which would bias the metrics. Remove it from one of the two."
        for trial in leaking_trials[:MAX_MESSAGES_PER_KIND]
    ]
    errors.add_truncated(messages, len(leaking_trials))


def _identify_recordings(table: pd.DataFrame) -> Array:
    """Return for each row the first row with the same spans and channel of the same file."""
    rows = np.arange(len(table))
    if "IDENTITY" not in table:
        return rows
    has_file = table["IDENTITY"] != 0
    if table["IDENTITY"][has_file].is_unique:
        return rows
    key_columns = ["IDENTITY", "start", "end", "spans", "channel"]
    groups = table.groupby(key_columns, sort=False).ngroup().to_numpy()
    first_rows = np.unique(groups, return_index=True)[1]
    return np.where(has_file, first_rows[groups], rows)
