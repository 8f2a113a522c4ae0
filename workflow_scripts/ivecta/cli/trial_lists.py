"""Commands on trial lists: score, validate and calibrate."""

from math import log
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ivecta.cli.messages import create_progress_printer, print_backup_paths, print_warnings
from ivecta.cli.options import (
    ChannelChoice,
    ChannelOption,
    FrontEndOption,
    PluginsOption,
    SkipBadOption,
    SystemArgument,
    TableTurnsOption,
    VadOption,
    check_output,
    load_system,
)
from ivecta.utils.text_columns import format_table

if TYPE_CHECKING:
    from ivecta.inference.recordings import ListOptions
    from ivecta.reporting.evaluation_results import CalibrationSummary

TrialsArgument = Annotated[Path, typer.Argument(help="Lines of `enrol test [target|nontarget]`.")]
CorpusOption = Annotated[
    Path, typer.Option("--audio", help="A table, a Kaldi directory or any directory of files.")
]
EnrolmentOption = Annotated[Path | None, typer.Option(help="Lines of `model utterance...`.")]
CodecOption = Annotated[
    str | None,
    typer.Option(help="Encode this side with mu-law, a-law, gsm, adpcm, mp3 or vorbis."),
]
SecondsOption = Annotated[float | None, typer.Option(help="Cut this side to this much speech.")]


def score_trials(
    system: SystemArgument,
    trials: TrialsArgument,
    audio: CorpusOption,
    out: Annotated[Path, typer.Option(help="For lines of `enrol test score`, in trial order.")],
    ratios: Annotated[
        bool, typer.Option("--ratios", help="Write log10 likelihood ratios instead.")
    ] = False,
    population_margin: Annotated[
        bool, typer.Option(help="Lower strong ratios, in case a case is from another population.")
    ] = True,
    enrolment: EnrolmentOption = None,
    turns: TableTurnsOption = None,
    channel: ChannelOption = None,
    skip_bad: SkipBadOption = False,
    front_end: FrontEndOption = None,
    vad: VadOption = None,
    plugins: PluginsOption = None,
) -> None:
    """Score a trial list."""
    import numpy as np

    check_output(out, system, plugins, *(turns or []))
    loaded_system = load_system(system, plugins, front_end, vad)
    options = _build_list_options(enrolment, turns, channel, skip_bad)
    values = loaded_system.score(trials, audio, out, ratios, **options)
    print_backup_paths(loaded_system.moved_paths)
    scored_count = np.count_nonzero(~np.isnan(values))
    print(f"Wrote {out}: {scored_count:,} {'ratios' if ratios else 'scores'}.")
    if loaded_system.model.calibrator is None:
        print(loaded_system.model.uncalibrated_reason)


def validate_system(
    system: SystemArgument,
    trials: TrialsArgument,
    audio: CorpusOption,
    out: Annotated[Path, typer.Option(help="A directory for metrics.tsv and report.html.")],
    known_codec: CodecOption = None,
    known_seconds: SecondsOption = None,
    questioned_codec: CodecOption = None,
    questioned_seconds: SecondsOption = None,
    enrolment: EnrolmentOption = None,
    turns: TableTurnsOption = None,
    channel: ChannelOption = None,
    skip_bad: SkipBadOption = False,
    front_end: FrontEndOption = None,
    vad: VadOption = None,
    plugins: PluginsOption = None,
) -> None:
    """Evaluate a system, unchanged, on your own labelled trials."""
    loaded_system = load_system(system, plugins, front_end, vad)
    options = _build_list_options(enrolment, turns, channel, skip_bad)
    validation = loaded_system.validate(
        trials,
        audio,
        out,
        known_codec=known_codec,
        known_seconds=known_seconds,
        questioned_codec=questioned_codec,
        questioned_seconds=questioned_seconds,
        **options,
    )
    print_backup_paths(loaded_system.moved_paths)
    print("\n".join(validation.conclusion))
    print(f"Wrote {out / 'report.html'}, {out / 'metrics.tsv'} and {out / 'validation.json'}.")


def calibrate_system(
    system: SystemArgument,
    trials: TrialsArgument,
    audio: CorpusOption,
    out: Annotated[Path, typer.Option(help="The new system.")],
    reference: Annotated[
        Path | None,
        typer.Option(help="Other speakers of your population, labelled or not, for the cohort."),
    ] = None,
    known_codec: CodecOption = None,
    known_seconds: SecondsOption = None,
    questioned_codec: CodecOption = None,
    questioned_seconds: SecondsOption = None,
    degraded_copies: Annotated[
        bool,
        typer.Option("--degraded-copies", help="Also cover simulated noise, rooms and lines."),
    ] = False,
    population_margin: Annotated[
        bool, typer.Option(help="Lower strong ratios, in case a case is from another population.")
    ] = True,
    enrolment: EnrolmentOption = None,
    turns: TableTurnsOption = None,
    channel: ChannelOption = None,
    skip_bad: SkipBadOption = False,
    front_end: FrontEndOption = None,
    vad: VadOption = None,
    plugins: PluginsOption = None,
) -> None:
    """Write a new system whose ratios are fitted to your own labelled trials."""
    check_output(out, system, plugins, *(turns or []))
    loaded_system = load_system(system, plugins, front_end, vad)
    options = _build_list_options(enrolment, turns, channel, skip_bad)
    model = loaded_system.calibrate(
        trials,
        audio,
        out,
        reference,
        known_codec=known_codec,
        known_seconds=known_seconds,
        questioned_codec=questioned_codec,
        questioned_seconds=questioned_seconds,
        degraded_copies=degraded_copies,
        population_margin=population_margin,
        **options,
    ).model
    print_backup_paths(loaded_system.moved_paths)
    assert model.calibration_summary is not None
    assert model.calibrator is not None
    _print_calibration_table(model.calibration_summary, model.threshold)
    lower_bound, upper_bound = (bound / log(10) for bound in model.calibrator.bounds)
    print(
        f"Wrote {out}. Its {model.calibration_summary.speaker_count:,} speakers support log10 "
        f"ratios from {lower_bound:.1f} to {upper_bound:.1f}."
    )
    if not degraded_copies:
        print("It withholds the ratio for recordings that are unlike those of these trials.")


def _build_list_options(
    enrolment: Path | None, turns: list[Path] | None, channel: ChannelChoice | None, skip_bad: bool
) -> ListOptions:
    return {
        "enrolment": enrolment,
        "turns": turns,
        "channel": channel.value if channel else None,
        "skip_bad": skip_bad,
        "progress": create_progress_printer(),
        "warn": print_warnings,
    }


def _print_calibration_table(summary: CalibrationSummary, threshold: float) -> None:
    """Print the cross-validated metrics of each condition. `threshold` is a natural-log ratio."""
    rows = [["cross-validated by speaker", "answered", "non-targets accepted", "EER", "Cllr"]]
    for condition in summary.list_conditions():
        _, false_alarm_rate = condition.compute_acceptance_rates(threshold)
        rates = (condition.answered_fraction, false_alarm_rate, condition.eer)
        rows.append([condition.name, *(f"{rate:.1%}" for rate in rates), f"{condition.cllr:.3f}"])
    print(format_table(rows))
