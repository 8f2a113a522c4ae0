"""The command that exports a project's intermediate results."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ivecta.cli.messages import print_warnings
from ivecta.cli.projects import (
    ConfigFileOption,
    DirectoryOption,
    OverridesOption,
    parse_overrides,
)


class ExportKind(StrEnum):
    """What `ivecta export` can write."""

    FEATURES = "features"
    STATISTICS = "statistics"
    VECTORS = "vectors"
    MODELS = "models"


def export_intermediates(
    kind: Annotated[ExportKind, typer.Argument(case_sensitive=False)],
    out: Annotated[Path, typer.Option(help="An .npz or .h5 file, or an .ark, with its .scp.")],
    directory: DirectoryOption = Path(),
    embedding: Annotated[str | None, typer.Option(help="By default the first.")] = None,
    system: Annotated[
        str | None,
        typer.Option(help="A name in metrics.tsv. Vectors then pass through its transforms."),
    ] = None,
    ids: Annotated[
        list[str] | None,
        typer.Option("--id", help="An utterance or a model. Repeat it for more; by default all."),
    ] = None,
    group: Annotated[
        str | None, typer.Option("--group", "--gender", help="One value of split_by.")
    ] = None,
    config_file: ConfigFileOption = None,
    overrides: OverridesOption = None,
) -> None:
    """Write the features, Baum-Welch statistics, vectors or speaker models of a project's run."""
    from ivecta.export.files import list_output_paths
    from ivecta.export.project import Project

    warnings: list[str] = []
    project = Project(directory, config_file, parse_overrides(overrides or []), warnings.append)
    exported_ids = project.export(
        kind.value, out, ids or None, embedding=embedding, system=system, group=group
    )
    print_warnings(warnings)
    file_names = " and ".join(map(str, list_output_paths(out)))
    noun = "model" if kind == ExportKind.MODELS else "utterance"
    print(f"Wrote {file_names}: {len(exported_ids):,} {noun}{'s' * (len(exported_ids) != 1)}.")
