"""The `ivecta diff` command."""

import sys
from itertools import takewhile
from math import isnan
from operator import eq
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ivecta.cli.options import JsonOption
from ivecta.errors import InputError
from ivecta.utils.text_columns import format_table

if TYPE_CHECKING:
    from ivecta.reporting.run_comparison import ListComparison, MetricChange

DIRECTORY_HELP = "A results directory, or a project's directory."
MAX_VALUE_LENGTH = 60


def diff_runs(
    first: Annotated[Path, typer.Argument(metavar="DIR_A", help=DIRECTORY_HELP)],
    second: Annotated[Path, typer.Argument(metavar="DIR_B", help=DIRECTORY_HELP)],
    as_json: JsonOption = False,
) -> None:
    """Show two runs' differing settings, and each system's change with a paired interval."""
    import msgspec

    from ivecta.reporting.run_comparison import compare_runs

    directories = [_find_results_directory(first), _find_results_directory(second)]
    comparison = compare_runs(*directories)
    if as_json:
        print(msgspec.json.encode(comparison).decode())
    else:
        paragraphs = ["A: {}\nB: {}".format(*directories), _format_settings(comparison.settings)]
        print("\n\n".join([*paragraphs, *map(_format_changes, comparison.lists)]))
    for warning in comparison.warnings:
        print(f"Warning: {warning}", file=sys.stderr)


def _find_results_directory(directory: Path) -> Path:
    """Return `directory` if it holds a run's record, or else its project's results directory."""
    from ivecta.reporting.run_records import RUN_RECORD_NAME

    if (directory / RUN_RECORD_NAME).is_file():
        return directory
    name = None
    if (directory / "config.yaml").is_file():
        from ivecta.config.loading import read_yaml

        name = read_yaml(directory / "config.yaml").get("results_directory")
    results_directory = directory / str(name or "results")
    if not (results_directory / RUN_RECORD_NAME).is_file():
        raise InputError(
            f"{directory}: there is no {RUN_RECORD_NAME} in it or in {results_directory}. Name a "
            "results directory. If its run did not finish, or is from an earlier release, run its "
            "config again."
        )
    return results_directory


def _format_settings(rows: list[list[str]]) -> str:
    if not rows:
        return "The settings, the inputs and the versions are the same."
    short_rows = [[name, *_shorten_values(first, second)] for name, first, second in rows]
    return format_table([["setting", "A", "B"], *short_rows])


def _shorten_values(first: str, second: str) -> list[str]:
    """Return both values cut to about MAX_VALUE_LENGTH characters around their first difference."""
    start = 0
    if max(len(first), len(second)) > MAX_VALUE_LENGTH:
        common_length = len(list(takewhile(bool, map(eq, first, second))))
        start = max(0, common_length - MAX_VALUE_LENGTH // 2)
    stop = start + MAX_VALUE_LENGTH
    prefix = "…" if start else ""
    return [
        prefix + value[start:stop] + ("…" if len(value) > stop else "") for value in (first, second)
    ]


def _format_changes(comparison: ListComparison) -> str:
    title = (
        f"{comparison.trials}: {comparison.targets:,} target and {comparison.nontargets:,} "
        "non-target trials"
    )
    header = ["system", "metric", "A", "B", "B - A", "paired 95% interval", ""]
    return f"{title}\n{format_table([header, *map(_format_change, comparison.changes)])}"


def _format_change(change: MetricChange) -> list[str]:
    is_eer = change.metric == "eer"
    digits = 2 if is_eer else 3
    conclusion = ""
    if change.high < 0:
        conclusion = "B is better"
    elif change.low > 0:
        conclusion = "B is worse"
    interval = f"{change.low:+.{digits}f} to {change.high:+.{digits}f}"
    return [
        change.system,
        "EER %" if is_eer else change.metric.replace("min_dcf_", "minDCF ", 1),
        f"{change.a:.{digits}f}",
        f"{change.b:.{digits}f}",
        f"{change.change:+.{digits}f}",
        "too few speakers" if isnan(change.low) else interval,
        conclusion,
    ]
