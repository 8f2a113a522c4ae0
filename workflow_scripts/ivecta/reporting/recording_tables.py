"""The report's tables that name recordings or speakers, with their paths redacted."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan

from ivecta.reporting.error_analysis import (
    FALSE_ALARM,
    MISS,
    ListErrors,
    SpeakerErrors,
    SuspectLabel,
)
from ivecta.reporting.report_data import ReportData
from ivecta.utils.paths import redact_path, strip_directories

MAX_SKIPPED_ROWS = 200
MAX_ERROR_ROWS = 10

# Rows of cells. The first row is the header.
type TextTable = list[list[str]]


@dataclass(frozen=True)
class Redactor:
    """Shortens paths for display. With `private_paths`, it removes every directory name."""

    private_paths: Sequence[str | os.PathLike[str]] | None
    hides_speakers: bool

    def format_speaker(self, errors: SpeakerErrors, index: int) -> str:
        """Return the name of the speaker in row `index` of speakers.tsv, counted from 0."""
        if self.hides_speakers:
            return f"row {index + 1} of speakers.tsv"
        return errors.speaker or f"speaker of {self.format_id(errors.example_utterance)}"

    def format_path(self, path: str) -> str:
        """Return a recording's path without the directories that the page must not show."""
        return redact_path(path) if self.private_paths is None else os.path.basename(path)

    def format_id(self, utterance: str) -> str:
        """Return an utterance id, which may be a path."""
        return utterance if self.private_paths is None else os.path.basename(utterance)

    def format_message(self, text: str) -> str:
        """Return a message without the directories of `private_paths`."""
        return text if self.private_paths is None else strip_directories(text, self.private_paths)


def format_number(value: float, decimals: int) -> str:
    """Return `value` with `decimals` decimal places, or empty text for NaN."""
    return "" if isnan(value) else f"{value:.{decimals}f}"


def build_errors_section(report: ReportData, redactor: Redactor) -> dict[str, TextTable] | None:
    """Return the tables of the first list's errors by name, or None without an analysis."""
    if report.errors is None:
        return None
    first_list = report.errors.lists[0]
    return {
        "speakers": _tabulate_speaker_errors(first_list, redactor),
        "worst_trials": _tabulate_worst_trials(first_list, redactor),
        "suspect_labels": _tabulate_suspect_labels(report.errors.suspect_labels, redactor),
    }


def _tabulate_speaker_errors(list_errors: ListErrors, redactor: Redactor) -> TextTable:
    target_titles = ["targets", "misses", "missed %"]
    nontarget_titles = ["non-targets", "false alarms", "accepted %"]
    rows = [["speaker", *target_titles, *nontarget_titles, "% of all errors"]]
    rows += [
        [
            redactor.format_speaker(errors, index),
            f"{errors.targets:,}",
            f"{errors.misses:,}",
            format_number(errors.miss_percent, 1),
            f"{errors.nontargets:,}",
            f"{errors.false_alarms:,}",
            format_number(errors.false_alarm_percent, 1),
            format_number(errors.percent_of_errors, 1),
        ]
        for index, errors in enumerate(list_errors.speakers[:MAX_ERROR_ROWS])
        if errors.percent_of_errors
    ]
    return rows


def _tabulate_worst_trials(list_errors: ListErrors, redactor: Redactor) -> TextTable:
    rows = [["error", "enrolment", "test", "seconds", "seconds", "score"]]
    for error_type in (MISS, FALSE_ALARM):
        trials = [trial for trial in list_errors.worst_trials if trial.error_type == error_type]
        for trial in trials[:MAX_ERROR_ROWS]:
            sides = (trial.enrolment, trial.test)
            names = [
                redactor.format_path(side.path) if side.path else redactor.format_id(side.utterance)
                for side in sides
            ]
            durations = [format_number(side.seconds, 1) for side in sides]
            rows.append([error_type, *names, *durations, format_number(trial.score, 2)])
    return rows


def _tabulate_suspect_labels(labels: list[SuspectLabel], redactor: Redactor) -> TextTable:
    cosine_titles = ["cosine to the label's other recordings", "to the other speaker's"]
    rows = [["recording", "path", "labelled", "sounds like", *cosine_titles]]
    rows += [
        [
            redactor.format_id(label.utterance),
            redactor.format_path(label.path) if label.path else "",
            label.labelled_speaker,
            label.nearest_speaker,
            format_number(label.labelled_cosine, 2),
            format_number(label.nearest_cosine, 2),
        ]
        for label in labels[:MAX_ERROR_ROWS]
    ]
    return rows


def tabulate_skipped(skipped: list[list[str]], redactor: Redactor) -> TextTable:
    """Return the table of the first skipped recordings."""
    rows = [["utterance", "path", "reason"]]
    rows += [
        [redactor.format_id(utterance), redactor.format_path(path), redactor.format_message(reason)]
        for utterance, path, reason in skipped[:MAX_SKIPPED_ROWS]
    ]
    return rows
