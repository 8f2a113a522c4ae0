"""The names of the tables and figures in results/, which are known before any data is read."""

from typing import NamedTuple

from ivecta.config.grid import Grid
from ivecta.config.schema import Config

TABLE_SUFFIXES = ("md", "tex", "tsv")


class ResultFiles(NamedTuple):
    """Paths as in results/. The `optional` files and `optional_tables` depend on the data."""

    tables: list[str]
    figures: list[str]
    optional: list[str]
    optional_tables: list[str]


def list_result_files(config: Config, grid: Grid, has_evaluation_labels: bool) -> ResultFiles:
    """Return the files that `write_tables` and `write_report` write for a config."""
    tables = []
    sweep_tables = []
    figures = []
    if has_evaluation_labels:
        tables += ["metrics.tsv", "speakers.tsv", "errors.tsv", "suspects.tsv"]
        sweep_tables.append("sweep.tsv")
    if config.data.dev_trials:
        tables.append("dev_metrics.tsv")
        sweep_tables.append("dev_sweep.tsv")
    if tables:
        tables += [f"tables/{name}.{suffix}" for name in grid.tables for suffix in TABLE_SUFFIXES]
        tables += ["conditions.tsv", "det.tsv"]
        figures = ["scores", "tippett", "calibration", *(f"det_{name}" for name in grid.tables)]
    if config.sweep:
        tables += sweep_tables
    sweep_figures = [f"sweep_{index}" for index in range(len(config.sweep))]
    optional_figures = ["convergence", "durations", *sweep_figures]
    return ResultFiles(
        tables=[f"results/{name}" for name in tables],
        figures=[f"results/figures/{name}.pdf" for name in figures],
        optional=[
            "results/skipped.tsv",
            *(f"results/figures/{name}.pdf" for name in optional_figures),
        ],
        optional_tables=[
            f"results/tables/{name}.groups.{suffix}"
            for name in grid.tables
            for suffix in TABLE_SUFFIXES
        ],
    )
