"""Commands on a project's directory: init, check, run and clean."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from ivecta.cli.project_config import render_config
from ivecta.cli.snakemake_command import build_snakemake_command
from ivecta.errors import InputError
from ivecta.utils.environment import COMMAND_VARIABLE
from ivecta.utils.paths import RECIPE_PATHS, SCHEMA_PATH

DirectoryOption = Annotated[
    Path, typer.Option("-d", "--directory", help="The project's directory.")
]
ConfigFileOption = Annotated[
    Path | None, typer.Option("--configfile", help="In place of its config.yaml.")
]
OverridesOption = Annotated[
    list[str] | None,
    typer.Option("--config", "-C", help="KEY=VALUE, as for a run. Repeat it for more."),
]


def init_project(
    directory: Annotated[Path, typer.Argument(help="The project's directory; created if missing.")],
    recipe: Annotated[str, typer.Option(help=", ".join(RECIPE_PATHS))] = "default",
    utterances: Annotated[
        Path | None, typer.Option(help="A table, a Kaldi directory or a directory of speakers.")
    ] = None,
    trials: Annotated[Path | None, typer.Option(help="Without it, trials are drawn.")] = None,
    network: Annotated[
        str | None, typer.Option(help="An .onnx file, hf://OWNER/REPO/FILE, or a preset's name.")
    ] = None,
) -> None:
    """Write a commented config.yaml. Without --utterances it uses the synthetic demo corpus."""
    config_path = directory / "config.yaml"
    if config_path.exists():
        raise InputError(f"{config_path} already exists. Edit it, or choose another directory.")
    config_text = render_config(directory, recipe, utterances, trials, network)
    directory.mkdir(parents=True, exist_ok=True)
    schema_path = directory / SCHEMA_PATH.name
    if not schema_path.exists():
        schema_path.write_bytes(SCHEMA_PATH.read_bytes())
    config_path.write_text(config_text, "utf-8")
    print(f"Wrote {config_path}. Next: ivecta run -d {shlex.quote(str(directory))}")


def check_project(
    directory: DirectoryOption = Path(),
    config_file: ConfigFileOption = None,
    overrides: OverridesOption = None,
) -> None:
    """List every problem in the config, its plugins and the data, without running a job."""
    from ivecta.corpus import caches
    from ivecta.runtime import messages
    from ivecta.runtime.project import open_study
    from ivecta.runtime.run_plan import RunPlan

    config_path = _enter_project(directory, config_file)
    study = open_study([config_path], parse_overrides(overrides or []))
    if study.find_pending_corpus_rules():
        print("The config has no problems. Its corpus does not exist yet: the first run makes it.")
        return
    try:
        plan = RunPlan(study)
    finally:
        caches.save_caches()
    paragraphs = [
        messages.format_overview(plan.planned_results.overview),
        messages.format_run_estimate(plan.list_estimates()),
    ]
    if study.config.plugins:
        from ivecta.cli.plugin_checks import check_plugin_components

        names = check_plugin_components(plan.planned_results.system_planners)
        paragraphs.append(f"Plugin components checked: {', '.join(names) or 'none is used'}.")
    print("\n\n".join([*paragraphs, "No problems found."]))


def run_workflow(
    context: typer.Context,
    directory: DirectoryOption = Path(),
    config_file: ConfigFileOption = None,
) -> None:
    """Run the workflow, on all cores by default. Other arguments go to Snakemake.

    A target is a file, or a stage: features, statistics, vectors or scores.
    """
    config_path = find_config(directory, config_file)
    command = build_snakemake_command(directory, config_path if config_file else None, context.args)
    if config_file:
        from ivecta.config.loading import read_yaml

        # Snakemake's message for a syntax error would not give the line.
        read_yaml(config_path)
    os.environ[COMMAND_VARIABLE] = json.dumps(sys.argv[1:])
    os.execv(command[0], command)


def clean_project_files(
    extra_overrides: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
    directory: DirectoryOption = Path(),
    config_file: ConfigFileOption = None,
    overrides: OverridesOption = None,
    include_exports: Annotated[
        bool,
        typer.Option(
            "--systems", help="Also the exports in results/systems/. Galleries may need them."
        ),
    ] = False,
    compact: Annotated[
        bool,
        typer.Option(
            "--compact", help="Also the features and statistics. Back-end edits need neither."
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", "--list", "-n", help="Only list them.")
    ] = False,
) -> None:
    """Remove the intermediates in work/ that ivecta wrote and no results directory needs."""
    from ivecta.runtime.cleaning import clean_project
    from ivecta.runtime.project import open_study
    from ivecta.runtime.shared_work import read_other_keys

    # Snakemake accepts several entries after one --config, so this command does too.
    entries = (overrides or []) + (extra_overrides or [])
    study = open_study([_enter_project(directory, config_file)], parse_overrides(entries))
    file_sizes = clean_project(
        study, include_exports=include_exports, compact=compact, dry_run=dry_run
    )
    if dry_run:
        for path in file_sizes:
            print(path)
    action = "Would remove" if dry_run else "Removed"
    print(f"{action} {len(file_sizes):,} files, {sum(file_sizes.values()) / 1e6:,.1f} MB.")
    if other_directories := read_other_keys(Path(study.config.results_directory)):
        names = ", ".join(map(str, other_directories))
        print(f"Kept what the last run into each of these directories needs: {names}.")


def parse_overrides(entries: list[str]) -> dict[str, object]:
    """Return the settings of `--config` entries, whose values are YAML."""
    import yaml

    overrides = {}
    for entry in entries:
        try:
            key, value = entry.split("=", 1)
            overrides[key] = yaml.safe_load(value)
        except ValueError, yaml.YAMLError:
            raise InputError(
                f"--config: expected key=value or 'outer={{inner: value}}', got {entry!r}."
            ) from None
    return overrides


def find_config(directory: Path, config_file: Path | None) -> Path:
    """Return the absolute path of the config, which must exist."""
    config_path = Path(os.path.abspath(config_file or directory / "config.yaml"))
    if not config_path.is_file():
        raise InputError(
            f"{config_path}: there is no such config. Name the project's directory with -d, or "
            "start one with `ivecta init`."
        )
    return config_path


def _enter_project(directory: Path, config_file: Path | None) -> Path:
    """Change to the project's directory, and return the absolute path of its config."""
    config_path = find_config(directory, config_file)
    directory.mkdir(parents=True, exist_ok=True)
    os.chdir(directory)
    return config_path
