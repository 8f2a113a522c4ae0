"""Checks that span the utterance table, the trials and the training sets."""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd

from ivecta.arrays import Array
from ivecta.config.schema import Config, Data
from ivecta.corpus.audio.spans import Span, intersect_spans, parse_spans
from ivecta.corpus.resolved_trials import Trials
from ivecta.corpus.trial_conditions import MAX_GROUP_COUNT
from ivecta.corpus.utterances import COLUMNS, DIGEST_COLUMNS, get_row_location, report_rows
from ivecta.errors import MAX_MESSAGES_PER_KIND, ErrorCollector, format_suggestion

MIN_TRAINING_SPEAKERS = 20
# Bounds the search for overlapping spans of one file, which is otherwise quadratic.
MAX_OPEN_SPANS = 50


def resolve_split_by(setting: str | None, table: pd.DataFrame) -> tuple[str | None, list[str]]:
    """Return the column that `split_by` stands for, or None, and any warning about that choice."""
    if setting != "auto":
        return setting, []
    if (table["gender"][table["USED"]] != "").any():
        return "gender", []
    return None, [
        "No utterance has a gender, so `split_by: auto` trains one set of models for all."
    ]


def assign_groups(
    config: Config,
    split_by: str | None,
    table: pd.DataFrame,
    trials: Trials | None,
    location: str,
    errors: ErrorCollector,
) -> None:
    """Add the column GROUP with each row's `split_by` value, and check that column."""
    if not split_by or not _check_split_column(table, split_by, location, errors):
        table["GROUP"] = pd.Series("", table.index, object)
        return
    table["GROUP"] = table[split_by]
    groups = table["GROUP"].to_numpy()
    report_rows(
        errors,
        table,
        table["USED"].to_numpy() & (groups == ""),
        lambda row: f"{row.utterance} has no {split_by}, which split_by needs. Fill it in.",
    )
    if trials is not None:
        _check_trials_within_groups(trials, groups, split_by, errors)


def check_training(
    table: pd.DataFrame, roles: dict[str, Array], errors: ErrorCollector
) -> list[str]:
    """Report supervised training rows without a speaker, and return warnings."""
    is_supervised = np.zeros(len(table), bool)
    for role in roles.keys() & {"backend", "impostors"}:
        is_supervised |= roles[role]
    report_rows(
        errors,
        table,
        is_supervised & (table["speaker"] == "").to_numpy(),
        lambda row: (
            f"{row.utterance} is in the training set {row['set']} but has no speaker. "
            "Give it in a column named `speaker`, or in Kaldi's utt2spk."
        ),
    )
    if not is_supervised.any():
        return []
    speaker_count = table[is_supervised].groupby("GROUP")["speaker"].nunique().min()
    if speaker_count >= MIN_TRAINING_SPEAKERS:
        return []
    noun = "speaker" if speaker_count == 1 else "speakers"
    return [
        f"Only {speaker_count} training {noun}: too few to estimate between-speaker variation. "
        f"Expect many errors. Use at least {MIN_TRAINING_SPEAKERS}, and hundreds if you can."
    ]


def check_separation(
    data: Data, table: pd.DataFrame, trials: Trials, roles: dict[str, Array], errors: ErrorCollector
) -> None:
    """Report speakers and audio that leak between training, development and evaluation."""
    masks = {"evaluation": trials.get_utterance_mask(trials.evaluation, len(table))}
    if trials.development is not None:
        masks["development"] = trials.get_utterance_mask(trials.development.rows, len(table))
    if roles:
        masks["training"] = np.logical_or.reduce(list(roles.values()))
    for first, second in combinations(masks, 2):
        if not data.allow_speaker_overlap:
            _check_disjoint_speakers(table, masks, first, second, errors)
        if second == "training" or not data.allow_speaker_overlap:
            _check_disjoint_audio(table, masks, first, second, errors)


def _check_split_column(
    table: pd.DataFrame, column: str, location: str, errors: ErrorCollector
) -> bool:
    """Return whether `column` can group the utterances, and report it otherwise."""
    text_columns = [
        name for name in table if table[name].dtype == object and name not in ("file", "path")
    ]
    if column not in text_columns or (table[column] == COLUMNS.get(column, "")).all():
        hint = format_suggestion(column, [name for name in text_columns if name != column])
        errors.add(
            f"{location}: split_by is {column!r}, but no utterance has a value in such a column."
            f"{hint} Add the column, or remove split_by."
        )
        return False
    value_count = table[column][table["USED"]].nunique()
    if value_count > MAX_GROUP_COUNT:
        errors.add(
            f"{location}: split_by is {column!r}, which has {value_count:,} values. The limit is "
            f"{MAX_GROUP_COUNT}; use a coarser column."
        )
        return False
    return True


def _check_trials_within_groups(
    trials: Trials, groups: Array, column: str, errors: ErrorCollector
) -> None:
    group_codes = pd.factorize(groups)[0]
    model_rows = trials.model_rows
    model_codes = group_codes[model_rows]
    model_of_member = np.repeat(np.arange(len(model_rows)), trials.enrolment.counts)
    is_mismatched = group_codes[trials.enrolment.values] != model_codes[model_of_member]
    mixed_models = np.unique(model_of_member[is_mismatched])
    messages = [
        f"the model {trials.model_names[model]} has utterances of more than one {column}. Correct "
        "the enrolment map, or remove split_by."
        for model in mixed_models[:MAX_MESSAGES_PER_KIND]
    ]
    errors.add_truncated(messages, len(mixed_models))

    crossing_trials = np.flatnonzero(model_codes[trials.model] != group_codes[trials.test])
    messages = [
        f"{trials.describe_trial(trial)} is cross-{column} "
        f"({groups[model_rows[trials.model[trial]]]} "
        f"against {groups[trials.test[trial]]}), and split_by trains separate models for each "
        f"{column}. Remove such trials, or remove split_by."
        for trial in crossing_trials[:MAX_MESSAGES_PER_KIND]
    ]
    errors.add_truncated(messages, len(crossing_trials))


def _check_disjoint_speakers(
    table: pd.DataFrame, masks: dict[str, Array], first: str, second: str, errors: ErrorCollector
) -> None:
    speakers = table["speaker"]
    is_shared = masks[first] & speakers.isin(speakers[masks[second]].unique()) & (speakers != "")
    is_first_row_of_speaker = ~speakers.where(is_shared).duplicated()
    report_rows(
        errors,
        table,
        (is_shared & is_first_row_of_speaker).to_numpy(),
        lambda row: (
            f"the speaker {row.speaker} is in both {second} and {first}. Remove them from one, or "
            "if the overlap is deliberate set data.allow_speaker_overlap: true."
        ),
    )


def _check_disjoint_audio(
    table: pd.DataFrame, masks: dict[str, Array], first: str, second: str, errors: ErrorCollector
) -> None:
    pairs = _find_shared_audio(table, masks[first], masks[second])
    ids = table["utterance"]
    messages = [
        f"{get_row_location(table, first_row)}: {ids.iat[first_row]} ({first}) is the same audio "
        "as "
        f"{ids.iat[second_row]} ({second}; {get_row_location(table, second_row)}). A file may not "
        "be shared between them: remove one."
        for first_row, second_row in pairs[:MAX_MESSAGES_PER_KIND]
    ]
    errors.add_truncated(messages, len(pairs))


def _find_shared_audio(
    table: pd.DataFrame, first_mask: Array, second_mask: Array
) -> list[tuple[int, int]]:
    """Return pairs of rows, one from each mask, that overlap in one channel of equal files."""
    pairs = {row: row for row in np.flatnonzero(first_mask & second_mask).tolist()}
    if DIGEST_COLUMNS[0] not in table:
        return list(pairs.items())
    # 64 bits suffice here: a collision would only report an overlap that does not exist.
    digest_column = table[DIGEST_COLUMNS[0]]
    digests = digest_column.to_numpy()
    start = table["start"].to_numpy()
    end = table["end"].to_numpy()
    channels = table["channel"].to_numpy()
    is_in_both = digest_column.isin(digests[first_mask]) & digest_column.isin(digests[second_mask])
    is_readable = (table["FAULT"] == "").to_numpy() & (digests != 0)
    rows = np.flatnonzero(is_in_both.to_numpy() & is_readable & (first_mask | second_mask))

    @cache
    def get_spans(row: int) -> list[Span]:
        return parse_spans(table["spans"].iat[row]) or [(start[row], end[row])]

    open_rows: list[int] = []
    for row in rows[np.lexsort((start[rows], digests[rows]))].tolist():
        open_rows = [
            earlier
            for earlier in open_rows[-MAX_OPEN_SPANS:]
            if digests[earlier] == digests[row] and end[earlier] > start[row]
        ]
        for earlier in open_rows:
            pair_channels = {channels[row] or "a", channels[earlier] or "a"}
            if len(pair_channels) > 1 and "mix" not in pair_channels:
                continue
            if not intersect_spans(get_spans(row), get_spans(earlier)):
                continue
            if first_mask[row] and second_mask[earlier]:
                pairs[row] = earlier
            if first_mask[earlier] and second_mask[row]:
                pairs[earlier] = row
        open_rows.append(row)
    return list(pairs.items())
