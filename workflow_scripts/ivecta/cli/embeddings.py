"""The command that writes recordings' vectors."""

import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ivecta.cli.corpus_arguments import is_corpus_argument, read_corpus_arguments
from ivecta.cli.messages import create_progress_printer, print_backup_paths, print_warnings
from ivecta.cli.options import (
    AUDIO_HELP,
    ChannelChoice,
    ChannelOption,
    EndOption,
    FrontEndOption,
    GroupOption,
    PluginsOption,
    SkipBadOption,
    StartOption,
    SystemArgument,
    TurnsOption,
    VadOption,
    check_output,
    load_system,
    load_turns,
    resolve_sources,
)
from ivecta.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from ivecta.arrays import Array
    from ivecta.corpus.audio.source import Source
    from ivecta.inference.recordings import ListOptions
    from ivecta.inference.system import System

CORPUS_HELP = "Or utterance tables, Kaldi directories or lhotse manifests."


def embed_recordings(
    system: SystemArgument,
    out: Annotated[Path, typer.Option(help="An .npz or .h5 file, or an .ark, with its .scp.")],
    audio: Annotated[list[str] | None, typer.Argument(help=f"{AUDIO_HELP} {CORPUS_HELP}")] = None,
    corpus: Annotated[str | None, typer.Option("--audio", help="The same, as an option.")] = None,
    embedding: Annotated[str | None, typer.Option(help="By default all, concatenated.")] = None,
    skip_bad: SkipBadOption = False,
    channel: ChannelOption = None,
    start: StartOption = 0,
    end: EndOption = None,
    group: GroupOption = None,
    front_end: FrontEndOption = None,
    vad: VadOption = None,
    plugins: PluginsOption = None,
    turns: TurnsOption = None,
) -> None:
    """Write each recording's vector. Ids are a table's, or file names, or paths if names repeat."""
    from ivecta.export.files import Export, check_ids, list_output_paths, write_export

    output_paths = list_output_paths(out)
    arguments = [*(audio or []), *([corpus] if corpus else [])]
    if not arguments:
        raise InputError("AUDIO: expected files, directories or a table of utterances, got none.")
    table = _read_table(arguments, channel, turns, skip_bad, start != 0 or end is not None)
    if table is None:
        sources = resolve_sources(arguments, channel, start, end, load_turns(turns, arguments))
        ids = _assign_ids(sources)
    else:
        from ivecta.inference.trial_lists import list_sources

        sources = list_sources(table, table.index.to_numpy())
        ids = table["utterance"].tolist()
    input_paths = [*arguments, *map(str, turns or []), *(source.path for source in sources)]
    for path in output_paths:
        check_output(path, system, plugins, *input_paths)
    check_ids(out, ids)

    loaded_system = load_system(system, plugins, front_end, vad)
    vectors_by_index: dict[int, Array] = {}
    for group_name, indices in _split_by_group(loaded_system, table, group, len(ids)).items():
        vectors, errors = loaded_system.embed_many(
            [sources[index] for index in indices],
            embedding,
            group_name,
            skip_bad,
            create_progress_printer(),
        )
        print_warnings(errors.values())
        rows = enumerate(zip(indices, vectors))
        vectors_by_index |= {index: vector for row, (index, vector) in rows if row not in errors}
    valid_indices = sorted(vectors_by_index)
    valid_ids = [ids[index] for index in valid_indices]
    export = Export.from_vectors(valid_ids, map(vectors_by_index.__getitem__, valid_indices))
    print_backup_paths(write_export(out, export))
    print(f"Wrote {out}: {len(valid_ids):,} × {vectors.shape[1]} numbers.")


def _read_table(
    arguments: list[str],
    channel: ChannelChoice | None,
    turns: list[Path] | None,
    skip_bad: bool,
    has_span: bool,
) -> pd.DataFrame | None:
    """Return the utterance table if the arguments name corpora, or None if they name audio."""
    corpora = list(filter(is_corpus_argument, arguments))
    if not corpora:
        return None
    if len(corpora) < len(arguments):
        raise InputError(
            f"{corpora[0]} lists utterances, and other arguments are audio. Embed them separately."
        )
    if has_span:
        raise InputError(
            f"--start and --end do not apply to {corpora[0]}. Give each utterance its own span."
        )
    options: ListOptions = {
        "channel": channel.value if channel else None,
        "turns": turns,
        "skip_bad": skip_bad,
    }
    table, warnings = read_corpus_arguments(corpora, options)
    print_warnings(warnings)
    return table


def _split_by_group(
    system: System, table: pd.DataFrame | None, group: str | None, count: int
) -> dict[str | None, list[int]]:
    """Return the recordings' indices by the group that their rows name. None stands for no name."""
    split_by = system.model.split_by
    if group or table is None or split_by not in table:
        return {group: list(range(count))}
    group_names = {item.name for item in system.model.groups}
    indices_by_group = defaultdict(list)
    for index, name in enumerate(table[split_by]):
        indices_by_group[name if name in group_names else None].append(index)
    if len(indices_by_group) > 1:
        print_warnings([f"Each {split_by} has its own extractor. Compare vectors only within one."])
    return indices_by_group


def _assign_ids(sources: list[Source]) -> list[str]:
    """Return a unique id for each source: its stem, its relative path, or that and its span."""
    paths = [Path(source.path) for source in sources]
    ids = [path.stem for path in paths]
    if len(set(ids)) < len(ids):
        common_directory = os.path.commonpath([os.path.abspath(path.parent) for path in paths])
        ids = [os.path.relpath(path.with_suffix(""), common_directory) for path in paths]
    if len(set(ids)) < len(ids):
        ids = [f"{name}-{_format_selection(source)}" for name, source in zip(ids, sources)]
    id_counts = Counter(ids)
    for name, source in zip(ids, sources):
        if id_counts[name] > 1:
            raise InputError(
                f"{source.path} would get the same id as another recording. Rename or remove one."
            )
    return ids


def _format_selection(source: Source) -> str:
    """Return the channel of `source`, and its speaker or else its first and last second."""
    from ivecta.corpus.audio.source import SpeakerSource

    if isinstance(source, SpeakerSource):
        return f"{source.channel}{source.speaker}"
    spans = source.selected_spans
    return f"{source.channel}{spans[0][0]:g}-{spans[-1][1]:g}"
