"""Comparing two runs: their settings, and each system's change with a paired interval."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ivecta import storage
from ivecta.arrays import Array
from ivecta.corpus.trial_labels import ListSpan
from ivecta.errors import InputError
from ivecta.metrics import SpeakerBootstrap, Summary, summarise
from ivecta.metrics.summary import compute_paired_difference
from ivecta.reporting.compared_scores import COMPARISON_FILE_NAME, NO_SCORE
from ivecta.reporting.run_records import (
    NOTICE_NAME,
    RUN_RECORD_NAME,
    list_differences,
    read_run_record,
)
from ivecta.reporting.trial_pairing import (
    PairedTrials,
    RunScores,
    match_lists,
    merge_speakers,
    pair_trials,
)


@dataclass(frozen=True)
class MetricChange:
    """One metric of one system in runs A and B. `low` and `high` bound B − A with 95% confidence.

    `metric` is a column of metrics.tsv. The bounds are NaN with too few speakers.
    """

    system: str
    metric: str
    a: float
    b: float
    change: float
    low: float
    high: float


@dataclass(frozen=True)
class ListComparison:
    """The changes on the trials that one list of each run share."""

    trials: str
    targets: int
    nontargets: int
    changes: list[MetricChange]


@dataclass
class RunComparison:
    """How run B differs from run A. Each of `settings` is a name, its value in A, and that in B."""

    settings: list[list[str]]
    lists: list[ListComparison] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def compare_runs(first_directory: Path, second_directory: Path) -> RunComparison:
    """Return the comparison of the runs A and B, given their results directories."""
    directories = (first_directory, second_directory)
    records = [read_run_record(directory) for directory in directories]
    comparison = RunComparison(list_differences(*records))
    first, second = (
        _open_scores(directory, record, comparison.warnings)
        for directory, record in zip(directories, records)
    )
    if first is None or second is None:
        return comparison

    span_pairs = match_lists(first.list_labelled_spans(), second.list_labelled_spans())
    for index, (label, run, other) in enumerate((("A", first, second), ("B", second, first))):
        systems = [name for name in run.trials.systems if name not in other.trials.systems]
        if systems:
            comparison.warnings.append(f"Systems only in {label}: {', '.join(systems)}.")
        paired_spans = [pair[index] for pair in span_pairs]
        spans = [span for span in run.list_labelled_spans() if span not in paired_spans]
        if spans:
            titles = ", ".join(map(_format_list_title, spans))
            comparison.warnings.append(f"Labelled lists only in {label}: {titles}.")
    for first_span, second_span in span_pairs:
        _compare_lists(first, first_span, second, second_span, comparison)
    return comparison


def _open_scores(directory: Path, record: dict[str, Any], warnings: list[str]) -> RunScores | None:
    """Return the scores of the run of `record`, or None with a warning if it wrote none."""
    if (directory / NOTICE_NAME).exists():
        warnings.append(
            f"{directory / NOTICE_NAME} lists outdated results. This compares the run in "
            f"{RUN_RECORD_NAME}, which may not be of the present config."
        )
    path = directory / COMPARISON_FILE_NAME
    expected_hash = record["results"].get(COMPARISON_FILE_NAME)
    if expected_hash is None or not path.is_file():
        warnings.append(
            f"{directory} has no {COMPARISON_FILE_NAME}, so no system is compared. A run without "
            "a target writes it, if the trials have labels."
        )
        return None
    if storage.compute_sha256(path) != expected_hash:
        raise InputError(
            f"{path}: its SHA-256 is not the one in {RUN_RECORD_NAME}, so it is damaged or of "
            "another run. Delete it, and run its config again."
        )
    return RunScores(path)


def _compare_lists(
    first: RunScores,
    first_span: ListSpan,
    second: RunScores,
    second_span: ListSpan,
    comparison: RunComparison,
) -> None:
    """Add the changes on one pair of lists to `comparison`, or a warning that says why not."""
    title = " and ".join(dict.fromkeys(map(_format_list_title, (first_span, second_span))))
    paired = pair_trials(first, first_span, second, second_span)
    paired_count = len(paired.targets)
    target_count = int(paired.targets.sum())
    if paired.relabelled_count:
        comparison.warnings.append(
            f"{title}: trials with different labels in A and B, which are left out: "
            f"{paired.relabelled_count:,}. Check that an id means the same recording in both."
        )
    if target_count in (0, paired_count):
        comparison.warnings.append(
            f"{title}: A and B share {target_count:,} target and {paired_count - target_count:,} "
            "non-target trials, so their systems cannot be compared. Run both on one list."
        )
        return
    first_count = int(first.is_usable[first_span.rows].sum())
    second_count = int(second.is_usable[second_span.rows].sum())
    if paired_count < max(first_count, second_count):
        comparison.warnings.append(
            f"{title}: A has {first_count:,} trials and B has {second_count:,}. Both are measured "
            f"on the {paired_count:,} that they share, so the figures differ from their reports."
        )
    changes, warnings = _measure_changes(first, second, paired)
    comparison.warnings += [f"{title}: {warning}." for warning in warnings]
    comparison.lists.append(
        ListComparison(title, target_count, paired_count - target_count, changes)
    )


def _measure_changes(
    first: RunScores, second: RunScores, paired: PairedTrials
) -> tuple[list[MetricChange], list[str]]:
    """Return the changes of the systems that both runs have, and the warnings on them."""
    speakers = merge_speakers(
        first.trials.speakers.select_trials(paired.first),
        second.trials.speakers.select_trials(paired.second),
    )
    bootstrap = SpeakerBootstrap(speakers, paired.targets, first.trials.seed)
    # Both runs are measured with one definition of each cost.
    costs = {**first.trials.costs, **second.trials.costs, **first.trials.costs}
    summary_by_digest: dict[str, Summary] = {}

    def summarise_once(ranks: Array) -> Summary:
        digest = storage.compute_digest(ranks, 16)
        if digest not in summary_by_digest:
            summary_by_digest[digest] = summarise(ranks.astype(float), None, bootstrap, costs)
        return summary_by_digest[digest]

    changes = []
    warnings = []
    for system in (name for name in first.trials.systems if name in second.trials.systems):
        ranks = (first.read_ranks(system)[paired.first], second.read_ranks(system)[paired.second])
        if any((run_ranks == NO_SCORE).any() for run_ranks in ranks):
            warnings.append(f"{system} lacks scores for some trials, and is left out")
            continue
        before, after = map(summarise_once, ranks)
        warnings += before.warnings + after.warnings
        for metric in ("eer", *(f"min_dcf_{name}" for name in costs)):
            change, low, high = compute_paired_difference(after, before, metric)
            values = (before.metrics[metric], after.metrics[metric], change, low, high)
            changes.append(MetricChange(system, metric, *map(float, values)))
    return changes, list(dict.fromkeys(warnings))


def _format_list_title(span: ListSpan) -> str:
    return "development" if span.development else span.name or "evaluation"
