"""Printing verdicts."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING

from ivecta.utils.text_columns import format_table

if TYPE_CHECKING:
    from ivecta.inference.verdicts import Verdict, VoiceVerdict

SEVERAL_VOICES_NOTE = (
    "The questioned recording holds {} voices. A ratio beside a name is the mean of theirs, for "
    '"this speaker is one of them". The score beside it is that of the whole recording.'
)
MUSIC_NOTE = "Music or quiet background in the questioned recording is left out of the ratio."


def print_verdict(verdict: Verdict, as_json: bool, show_decision: bool = True) -> None:
    """Print one verdict as a table or as JSON."""
    if as_json:
        print(json.dumps(asdict(verdict)))
    else:
        print_verdict_table([verdict], show_decision)


def print_verdict_table(verdicts: list[Verdict], show_decision: bool = True) -> None:
    """Print a row for each verdict and each separate voice, and then each distinct note."""
    rows = [["name", "score", "log10 LR", "decision", "speech"]]
    notes = []
    for verdict in verdicts:
        decision = {None: "withheld", True: "accept", False: "reject"}[verdict.accept]
        rows.append(_format_row(verdict.name, verdict, decision, show_decision))
        notes.append(verdict.withheld)
        if len(verdict.speakers) > 1:
            notes.append(SEVERAL_VOICES_NOTE.format(len(verdict.speakers)))
            for speaker in verdict.speakers:
                rows.append(_format_row(f"  speaker {speaker.label}", speaker, "", False))
                if speaker.withheld and speaker.withheld != verdict.withheld:
                    notes.append(f"Speaker {speaker.label}: {speaker.withheld}")
        elif any(speaker.spans for speaker in verdict.speakers):
            notes.append(MUSIC_NOTE)
    print(format_table(rows if show_decision else [[*row[:3], *row[4:]] for row in rows]))
    for note in dict.fromkeys(filter(None, notes)):
        print(f"  {note}")


def _format_row(
    name: str, result: Verdict | VoiceVerdict, decision: str, show_decision: bool
) -> list[str]:
    no_ratio = "none" if show_decision else "withheld"
    ratio = no_ratio if result.log10_lr is None else f"{result.log10_lr:.2f}"
    return [name, f"{result.score:.4f}", ratio, decision, f"{result.speech_seconds:.1f} s"]
