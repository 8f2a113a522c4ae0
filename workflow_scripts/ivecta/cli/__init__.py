"""The `ivecta` command. Each subcommand imports its dependencies when it runs, to start fast."""

import sys
from typing import Annotated

import typer

from ivecta import __version__
from ivecta.cli import (
    diarisation,
    embeddings,
    evaluate,
    export,
    galleries,
    projects,
    recordings,
    run_comparison,
    trial_lists,
)
from ivecta.errors import InputError, format_os_error
from ivecta.utils.interrupts import exit_on_interrupt

_PASS_THROUGH_SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("init")(projects.init_project)
app.command("check")(projects.check_project)
app.command("run", context_settings=_PASS_THROUGH_SETTINGS)(projects.run_workflow)
app.command("clean")(projects.clean_project_files)
app.command("diff")(run_comparison.diff_runs)
app.command("export")(export.export_intermediates)
app.command("evaluate")(evaluate.evaluate)
app.command("compare")(recordings.compare_recordings)
app.command("enrol")(recordings.enrol_speakers)
app.command("verify")(recordings.verify_speaker)
app.command("identify")(recordings.identify_speakers)
app.command("embed")(embeddings.embed_recordings)
app.command("diarise")(diarisation.diarise_recordings)
app.command("cluster")(diarisation.cluster_recordings)
app.command("score")(trial_lists.score_trials)
app.command("validate")(trial_lists.validate_system)
app.command("calibrate")(trial_lists.calibrate_system)
app.add_typer(galleries.app, name="gallery")


@app.callback(invoke_without_command=True)
def handle_global_options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Run speaker verification experiments: speech in; error rates, a report and a system out."""
    if version:
        print(f"ivecta {__version__}")
        raise typer.Exit


def main() -> None:
    """Run the command line. Bad input, OS errors and Ctrl-C end it without a traceback."""
    try:
        with exit_on_interrupt():
            app(prog_name="ivecta")
    except InputError as error:
        sys.exit("\n".join(f"Error: {message}" for message in error.messages))
    except OSError as error:
        sys.exit(f"Error: {format_os_error(error)}")
