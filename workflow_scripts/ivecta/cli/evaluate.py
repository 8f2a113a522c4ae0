"""The `ivecta evaluate` command."""

import json
import sys
from math import isfinite, isnan, nan
from pathlib import Path
from typing import Annotated, Literal

import typer

from ivecta.cli.options import JsonOption
from ivecta.utils.text_columns import format_table

PERCENT_METRICS = ("eer", "rocch_eer", "spoof_eer", "spoofs_accepted")


def evaluate(
    scores: Annotated[Path, typer.Argument(help="`enrol test score`, or another usual form.")],
    trials: Annotated[
        Path | None, typer.Argument(help="Not needed if the scores have labels.")
    ] = None,
    log_base: Annotated[
        Literal["10", "e"] | None,
        typer.Option(
            help="Base of the log likelihood ratios, for Cllr and actual DCF. By default the base "
            "that the file states, or else e."
        ),
    ] = None,
    cost: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SETTINGS",
            help="A further cost, as name=bank,miss=1,false_alarm=20,prior=0.05. Repeatable.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Print every metric of a score file."""
    from ivecta.reporting.score_files import evaluate_file

    custom_costs = None
    if cost:
        from ivecta.config.cost_option import parse_cost_options

        custom_costs = parse_cost_options(cost)
    metrics, warnings = evaluate_file(scores, trials, log_base, custom_costs)
    for warning in warnings:
        print(f"Warning: {warning}.", file=sys.stderr)
    print(_format_json(metrics) if as_json else _format_table(metrics))


def _format_json(metrics: dict[str, float]) -> str:
    # JSON has no NaN or infinity.
    return json.dumps({name: value if isfinite(value) else None for name, value in metrics.items()})


def _format_table(metrics: dict[str, float]) -> str:
    rows = [["figure", "value", "95% interval"]]
    for name, value in metrics.items():
        stem, _, suffix = name.rpartition("_")
        if (suffix in ("low", "high") and stem in metrics) or isnan(value):
            continue
        title = f"{name} (%)" if name in PERCENT_METRICS else name
        value_text = f"{value:,}" if isinstance(value, int) else f"{value:#.4g}"
        low = metrics.get(f"{name}_low", nan)
        high = metrics.get(f"{name}_high", nan)
        interval_text = "" if isnan(low) else f"{low:#.4g} to {high:#.4g}"
        rows.append([title, value_text, interval_text])
    return format_table(rows)
