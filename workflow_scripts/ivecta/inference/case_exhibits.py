"""The recordings of a case record: their facts, their figures, and the command that reads them."""

import os
from collections import defaultdict
from math import inf
from pathlib import Path

import soundfile

from ivecta import storage
from ivecta.corpus.audio.source import Source, SpeakerSource
from ivecta.frontend.clip import Clip
from ivecta.inference.case_file import Case
from ivecta.utils.paths import get_display_name
from ivecta.utils.text_columns import format_count

MAX_LISTED_SPANS = 8

type Span = tuple[float, float]


def list_roles(recording_count: int) -> list[str]:
    """Return the role of each recording of a comparison. The last is the questioned one."""
    if recording_count == 2:
        return ["Known", "Questioned"]
    return [*(f"Known {number}" for number in range(1, recording_count)), "Questioned"]


def read_spans(source: Source) -> tuple[list[Span], float]:
    """Return the spans of `source` and the duration of its whole file, in seconds."""
    header = source.read_header()
    duration = header.frames / header.rate
    return [(start, min(end, duration)) for start, end in source.selected_spans], duration


def describe_file(source: Source | None, case: Case | None) -> dict[str, str]:
    """Return the exhibit, the name, the hash, the format and the spans of a file, by row title."""
    if source is None:
        return {"File": "Samples given through the Python API"}
    facts = {}
    hash_note = ""
    if case:
        exhibit = case.find_exhibit(source.path)
        facts["Exhibit"] = ": ".join(filter(None, [exhibit.label, exhibit.description]))
        if exhibit.sha256:
            hash_note = ", as the case file states"
    header = source.read_header()
    format_name = Path(source.path).suffix.lstrip(".").upper()
    if header.reader == "soundfile" and not header.patched_header:
        file_info = soundfile.info(source.path)
        format_name = f"{file_info.format}, {file_info.subtype}"
    spans, duration = read_spans(source)
    channels = format_count(header.channels, "channel")
    facts["File"] = get_display_name(source.path)
    facts["SHA-256 of the whole file"] = storage.compute_sha256(source.path) + hash_note
    facts["Format"] = f"{format_name}, {header.rate:,} Hz, {channels}, {duration:.2f} s"
    facts["Selected"] = format_spans(spans)
    if source.channel:
        facts["Selected"] += f", channel {source.channel}"
    if isinstance(source, SpeakerSource):
        origin = "ivecta's diarisation"
        if source.turns_path:
            sha256 = storage.compute_sha256(source.turns_path)
            origin = f"{get_display_name(source.turns_path)} (SHA-256 {sha256})"
        facts["Turns"] = f"Those of speaker {source.speaker} in {origin}"
    return facts


def format_spans(spans: list[Span]) -> str:
    """Return the times of a few spans, or else their count and extent."""
    if len(spans) <= MAX_LISTED_SPANS:
        return ", ".join(f"{start:.2f} s to {end:.2f} s" for start, end in spans)
    seconds = sum(end - start for start, end in spans)
    return (
        f"{len(spans):,} spans between {spans[0][0]:.2f} s and {spans[-1][1]:.2f} s, "
        f"{seconds:.1f} s in all"
    )


def describe_signal(clip: Clip) -> dict[str, str]:
    """Return the speech duration and the quality measures of `clip`, by row title."""
    quality = clip.analysis.quality
    speech = "None: it sounds like music, tones or noise"
    if quality.is_speech:
        speech = f"{quality.seconds:.1f} s"
    return {
        "Speech": speech,
        "Quality": (
            f"bandwidth {quality.bandwidth_hz:,.0f} Hz, {quality.snr_db:.0f} dB above its "
            f"background, bass {quality.bass_db:.0f} dB, tones {quality.tone_seconds:.1f} s, "
            f"pitch {quality.pitch_hz:.0f} Hz"
        ),
    }


def format_audio_arguments(sources: list[Source]) -> list[str]:
    """Return each source as a file name and a fragment.

    Different files of one name are prefixed with their roles, as in KNOWN/a.wav. Otherwise the
    command would compare a file with itself.
    """
    paths_by_name = defaultdict(set)
    for source in sources:
        paths_by_name[get_display_name(source.path)].add(os.path.realpath(source.path))
    arguments = []
    for role, source in zip(list_roles(len(sources)), sources):
        name = get_display_name(source.path)
        if len(paths_by_name[name]) > 1:
            name = f"{role.upper().replace(' ', '_')}/{name}"
        arguments.append(escape_leading_dash(name) + _format_fragment(source))
    return arguments


def _format_fragment(source: Source) -> str:
    fields = []
    for start, end in source.selected_spans:
        if end < inf:
            fields.append(f"t={start:.10g},{end:.10g}")
        elif start:
            fields.append(f"t={start:.10g},")
    if source.channel:
        fields.append(f"channel={source.channel}")
    return "#" + "&".join(fields) if fields else ""


def escape_leading_dash(file_name: str) -> str:
    """Return `file_name` in a form that is not parsed as an option."""
    return f"./{file_name}" if file_name.startswith("-") else file_name
