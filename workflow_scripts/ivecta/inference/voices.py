"""The voices in a caller's recordings: finding, selecting and embedding them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ivecta.arrays import Array
from ivecta.corpus.audio.source import SpeakerSource, UnselectedChannelError
from ivecta.corpus.audio.spans import locate_spans
from ivecta.diarisation import Diariser, Voice
from ivecta.errors import BadAudioError, InputError
from ivecta.frontend.clip import Clip
from ivecta.inference.enrolled_speakers import EmbeddedRecordings
from ivecta.inference.recordings import (
    EmbeddedInputs,
    ProgressCallback,
    RecordingInput,
    describe_bad_audio,
    describe_unselected_channel,
    embed_recordings,
    format_label,
    get_source,
    load_clip,
)
from ivecta.inference.system_model import GroupModel, SystemModel

EXAMPLE_TURN_COUNT = 2


@dataclass(frozen=True)
class EmbeddedVoice:
    """A voice, with its spans in the time of the file, and its confident speech as one recording.

    `speech_seconds` is the duration that was embedded.
    """

    voice: Voice
    recording: EmbeddedRecordings
    speech_seconds: float


# The voices of those recordings that are not judged whole, by the recording's row.
VoicesByRow = dict[int, list[EmbeddedVoice]]


def build_diariser(group: GroupModel) -> Diariser:
    """Return the diariser that uses the embedders of `group`."""
    return Diariser(
        [named.embedder for named in group.embedders], [named.distance for named in group.embedders]
    )


def check_speaker_count(speaker_count: int | None) -> None:
    """Raise InputError unless `speaker_count` is None or a positive integer."""
    is_valid = isinstance(speaker_count, int | np.integer) and speaker_count > 0
    if speaker_count is not None and not is_valid:
        raise InputError(f"speakers: expected an integer of at least 1, got {speaker_count!r}.")


def diarise_recording(
    model: SystemModel,
    recording: RecordingInput,
    speaker_count: int | None = None,
    progress: ProgressCallback | None = None,
) -> list[Voice]:
    """Return the voices of `recording`, with their spans in the time of its file.

    A system with `split_by` uses its first group, so that labels depend on the recording alone.
    """
    check_speaker_count(speaker_count)
    if isinstance(recording, dict):
        raise InputError("Expected audio to diarise, got vectors. Pass a path or (samples, rate).")
    try:
        voices = build_diariser(model.groups[0]).diarise(
            load_clip(recording), speaker_count, progress
        )
    except UnselectedChannelError as error:
        raise InputError(describe_unselected_channel(error)) from None
    except BadAudioError as error:
        raise BadAudioError(describe_bad_audio(recording, 0, str(error))) from None
    return [_convert_to_file_time(voice, recording) for voice in voices]


def resolve_speakers(
    model: SystemModel, recordings: Sequence[RecordingInput]
) -> list[RecordingInput]:
    """Return `recordings` with each unresolved `FILE#speaker=N` set to that voice's spans."""
    resolved = list(recordings)
    for index, recording in enumerate(recordings):
        if not isinstance(recording, SpeakerSource) or recording.is_resolved:
            continue
        voices = diarise_recording(model, recording.all_speakers)
        matches = [voice for voice in voices if voice.label == recording.speaker]
        if not matches:
            raise InputError(
                f"{recording.path}: there is no speaker {recording.speaker!r}. Diarisation found "
                f"{format_voices(voices) or 'no speech'}. Choose one of these, or give your own "
                "labels with --turns."
            )
        resolved[index] = recording.with_turns(matches[0].confident_spans)
    return resolved


def embed_with_voices(
    model: SystemModel,
    group: GroupModel,
    recordings: Sequence[RecordingInput],
    skip_bad: bool = False,
    progress: ProgressCallback | None = None,
    suggest_skipping: bool = True,
    speaker_counts: Sequence[int | None] | None = None,
) -> tuple[EmbeddedInputs, VoicesByRow]:
    """Embed each recording whole and, if it has more than one voice's speech, voice by voice.

    Parameters
    ----------
    model : SystemModel
    group : GroupModel
        The group whose embedders to use.
    recordings, skip_bad, progress, suggest_skipping
        As for `embed_recordings`.
    speaker_counts : sequence, optional
        The number of voices in each recording, or None where it is unknown.

    Returns
    -------
    embedded : EmbeddedInputs
        The whole recordings.
    voices : dict
        The voices of those that are not to be judged whole, by their row in `embedded`.
    """
    for speaker_count in speaker_counts or ():
        check_speaker_count(speaker_count)
    diariser = build_diariser(model.groups[0])
    voices_by_index = {}

    def embed_voices(index: int, clip: Clip) -> None:
        recording = recordings[index]
        # Splitting a voice that diarisation selected would leave no way to select it.
        if isinstance(recording, SpeakerSource) and not recording.turns_path:
            return
        voices = diariser.split_voices(clip, speaker_counts[index] if speaker_counts else None)
        if not voices:
            return
        clips = [voice.extract_clip(clip) for voice in voices]
        embedded = embed_recordings(group.embedders, clips, skip_bad=True)
        voices_by_index[index] = [
            EmbeddedVoice(
                voice=_convert_to_file_time(voices[voice_index], recording),
                recording=embedded.recordings[np.array([row])],
                speech_seconds=float(embedded.speech_seconds[row]),
            )
            for row, voice_index in enumerate(embedded.input_indices.tolist())
        ]

    embedded = embed_recordings(
        group.embedders,
        recordings,
        skip_bad,
        progress,
        suggest_skipping=suggest_skipping,
        inspect_clip=embed_voices,
    )
    rows = enumerate(embedded.input_indices.tolist())
    return embedded, {
        row: voices_by_index[index] for row, index in rows if index in voices_by_index
    }


def select_single_voices(
    embedded: EmbeddedInputs, voices_by_row: VoicesByRow, recordings: Sequence[RecordingInput]
) -> EmbeddedInputs:
    """Return `embedded` without music or background, and with those of several voices skipped."""
    parts = [embedded.recordings]
    source_rows = np.arange(len(embedded.recordings))
    skip_reasons = dict(embedded.skip_reasons)
    skip_messages = dict(embedded.skip_messages)
    for row, voices in voices_by_row.items():
        index = int(embedded.input_indices[row])
        if len(voices) > 1:
            skip_reasons[index] = f"it holds {len(voices)} voices"
            label = format_label(recordings[index], index)
            skip_messages[index] = describe_mixed_recording(label, voices)
        else:
            source_rows[row] = len(embedded.recordings) + len(parts) - 1
            parts.append(voices[0].recording)
    is_single = ~np.isin(embedded.input_indices, list(skip_reasons))
    return EmbeddedInputs(
        recordings=EmbeddedRecordings.concatenate(parts)[source_rows[is_single]],
        input_indices=embedded.input_indices[is_single],
        speech_seconds=embedded.speech_seconds[is_single],
        checksums=embedded.checksums[is_single],
        skip_reasons=skip_reasons,
        skip_messages=skip_messages,
    )


def describe_mixed_recording(label: str, voices: Sequence[EmbeddedVoice]) -> str:
    """Return why the known recording `label`, which has these voices, is unusable, and the fix."""
    return (
        f"{label} holds {len(voices)} voices: {format_voices([item.voice for item in voices])}. "
        "Choose one with FILE#speaker=N, or give your own turns with --turns. If it is one person, "
        "use --force."
    )


def format_voices(voices: Sequence[Voice]) -> str:
    """Return each voice's label, its speech duration and the times of its longest spans."""
    descriptions = []
    for voice in voices:
        spans = voice.confident_spans
        longest_rows = np.sort(np.argsort(spans[:, 0] - spans[:, 1])[:EXAMPLE_TURN_COUNT])
        examples = " and ".join(
            f"{_format_time(start)}-{_format_time(end)}" for start, end in spans[longest_rows]
        )
        descriptions.append(
            f"speaker {voice.label} ({voice.speech_seconds:.1f} s, as at {examples})"
        )
    return ", ".join(descriptions)


def _format_time(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    hours, minutes = divmod(minutes, 60)
    prefix = f"{hours}:{minutes:02}" if hours else str(minutes)
    return f"{prefix}:{tenths / 10:04.1f}"


def _convert_to_file_time(voice: Voice, recording: RecordingInput) -> Voice:
    """Return `voice`, whose spans count from the start of the decoded clip, in the file's time."""
    source = get_source(recording)
    if source is None:
        return voice

    def convert_spans(spans: Array) -> Array:
        return np.reshape(locate_spans(source.selected_spans, spans.tolist()), (-1, 2))

    return replace(
        voice,
        turns=convert_spans(voice.turns),
        confident_spans=convert_spans(voice.confident_spans),
    )
