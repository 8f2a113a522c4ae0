"""Terminal messages before and during a run."""

import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ivecta.errors import InputError, format_os_error
from ivecta.planning.resources import ResourceEstimate
from ivecta.reporting.records import DataOverview
from ivecta.runtime.ledger import LEDGER_FILE
from ivecta.runtime.locking import ProjectLockedError
from ivecta.utils.text_columns import format_table

RUN_STOPPED = "The run stopped. Finished jobs are kept: run the same command to resume."


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Exit with a message in place of the traceback that Snakemake would print."""
    try:
        yield
    except InputError as error:
        lines = [f"Error: {problem}" for problem in error.messages]
        if LEDGER_FILE.exists() and not isinstance(error, ProjectLockedError):
            lines.append("Nothing was run. The results are still those of the last run.")
        sys.exit("\n".join(lines))
    except OSError as error:
        sys.exit(f"Error: {format_os_error(error)}")
    except KeyboardInterrupt:
        sys.exit("The run was interrupted.")


def format_overview(overview: DataOverview) -> str:
    """Return the tables of sets, trials and model sizes, followed by notes and warnings."""
    paragraphs = [
        format_table(overview.sets),
        format_table(overview.trials),
        format_table(overview.sizes),
    ]
    paragraphs += [f"  {note}" for note in overview.notes]
    paragraphs += [f"  Warning: {warning}" for warning in overview.warnings]
    return "\n\n".join(paragraphs)


def format_run_estimate(estimates: Collection[ResourceEstimate]) -> str:
    """Return the job count, disk space and memory of a run that starts with an empty work/."""
    # The constant covers results/, manifests and logs.
    disk_gigabytes = sum(estimate.disk for estimate in estimates) / 1e9 + 0.01
    memory_gigabytes = max(estimate.megabytes for estimate in estimates) / 1e3
    return (
        f"  A whole run is up to {len(estimates):,} jobs. It needs about "
        f"{disk_gigabytes:,.2f} GB of disk, and up to {memory_gigabytes:,.1f} GB of memory for "
        "each job that runs at once."
    )


def format_withdrawal(directory: Path, paths: Iterable[Path]) -> str:
    """Return the message that names the outdated entries removed from a results directory."""
    names = ", ".join(sorted({path.relative_to(directory).parts[0] for path in paths}))
    return (
        f"  Removed from {directory}/, as outdated: {names}.\n"
        "  Running the earlier config writes them again."
    )


def format_outdated_results(notice_path: Path) -> str:
    """Return the message for a results directory that holds an earlier run's files."""
    return f"{notice_path.parent}/ still holds an earlier run's results. {notice_path} lists them."


def print_damaged_file(path: Path, renamed_path: Path | None) -> None:
    """Report a damaged work file, and `renamed_path` if its content was kept there."""
    message = f"{path} is damaged, and will be recomputed."
    if renamed_path:
        message += f" Its content is not in ivecta's format, so it is kept as {renamed_path}."
    print(message, file=sys.stderr)
