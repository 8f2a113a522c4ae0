"""Commands that sort speech by voice: diarise and cluster."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ivecta.cli.messages import create_progress_printer, print_backup_paths, print_warnings
from ivecta.cli.options import (
    AudioArguments,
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
from ivecta.errors import BadAudioError, InputError
from ivecta.utils.text_columns import format_count

if TYPE_CHECKING:
    from ivecta.corpus.audio.source import Source


def diarise_recordings(
    system: SystemArgument,
    audio: AudioArguments,
    out: Annotated[Path, typer.Option(help="The RTTM file to write.")],
    speakers: Annotated[
        int | None, typer.Option(min=1, help="The number of voices in each file, if it is known.")
    ] = None,
    skip_bad: SkipBadOption = False,
    channel: ChannelOption = None,
    start: StartOption = 0,
    end: EndOption = None,
    front_end: FrontEndOption = None,
    vad: VadOption = None,
    plugins: PluginsOption = None,
) -> None:
    """Write who speaks when in each recording. Speakers are 1, 2, ... within each file."""
    from ivecta import storage
    from ivecta.diarisation.rttm import format_rttm
    from ivecta.inference.voices import format_voices

    sources = resolve_sources(audio, channel, start, end)
    check_output(out, system, plugins, *(source.path for source in sources))
    sources_by_id = _index_by_file_id(sources)
    loaded_system = load_system(system, plugins, front_end, vad)
    texts = []
    for file_id, source in sources_by_id.items():
        progress = create_progress_printer("seconds, in two passes", print_final_line=False)
        try:
            voices = loaded_system.diarise(source, speakers, progress)
        except BadAudioError as error:
            if not skip_bad:
                raise
            print_warnings(error.messages)
            continue
        texts.append(format_rttm(file_id, voices))
        print(f"{source.path}: {format_voices(voices) or 'no speech'}", flush=True)
    if not any(texts):
        raise InputError("No recording holds usable speech, so there are no turns to write.")
    backup_paths: list[Path] = []
    with storage.write_with_backup(out, backup_paths) as temporary_path:
        temporary_path.write_text("".join(texts), encoding="utf-8", errors="backslashreplace")
    print_backup_paths(backup_paths)
    print(f"Wrote {out}.")


def cluster_recordings(
    system: SystemArgument,
    audio: AudioArguments,
    out: Annotated[Path, typer.Option(help="The table to write: recording and cluster.")],
    speakers: Annotated[
        int | None, typer.Option(min=1, help="The number of voices in all, if it is known.")
    ] = None,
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
    """Write which recordings share a voice. Each is taken to hold one voice."""
    from ivecta import storage

    sources = resolve_sources(audio, channel, start, end, load_turns(turns, audio))
    check_output(out, system, plugins, *(turns or []), *(source.path for source in sources))
    loaded_system = load_system(system, plugins, front_end, vad)
    clusters, errors_by_index = loaded_system.cluster_many(
        sources, speakers, group, skip_bad, create_progress_printer()
    )
    print_warnings(errors_by_index.values())
    rows = [
        (_format_recording(source), cluster)
        for source, cluster in zip(sources, clusters.tolist())
        if cluster
    ]
    backup_paths: list[Path] = []
    with (
        storage.write_with_backup(out, backup_paths) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerows([("recording", "cluster"), *rows])
    print_backup_paths(backup_paths)
    cluster_text = format_count(int(clusters.max()), "cluster")
    print(f"Wrote {out}: {format_count(len(rows), 'recording')} in {cluster_text}.")


def _index_by_file_id(sources: list[Source]) -> dict[str, Source]:
    """Return `sources` by their RTTM ids. Raise InputError if two have the same id."""
    from ivecta.corpus.turns import get_file_id

    sources_by_id: dict[str, Source] = {}
    for source in sources:
        file_id = get_file_id(source.path)
        if file_id in sources_by_id:
            raise InputError(
                f"{sources_by_id[file_id].path} and {source.path} would both have the RTTM id "
                f"{file_id!r}. Rename one, or diarise them into separate files."
            )
        sources_by_id[file_id] = source
    return sources_by_id


def _format_recording(source: Source) -> str:
    """Return the audio argument for `source`, in a form that is no spreadsheet formula."""
    from ivecta.corpus.audio.source import SpeakerSource

    if isinstance(source, SpeakerSource):
        selections = [f"speaker={source.speaker}"]
    else:
        selections = [
            f"t={start:.10g},{end:.10g}".removesuffix(",inf")
            for start, end in source.selected_spans
            if (start, end) != (0, float("inf"))
        ]
    if source.channel:
        selections.append(f"channel={source.channel}")
    path = f"./{source.path}" if source.path.lstrip().startswith(tuple("=+-@")) else source.path
    return f"{path}#{'&'.join(selections)}" if selections else path
