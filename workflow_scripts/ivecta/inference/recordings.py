"""Recordings in the forms that callers pass to `System`, and their embeddings."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from numbers import Real
from typing import TypedDict

import numpy as np

from ivecta import storage
from ivecta.arrays import Array, Ragged, iter_blocks
from ivecta.corpus.audio.source import (
    END_TOLERANCE_SECONDS,
    Source,
    SpeakerSource,
    UnselectedChannelError,
    convert_samples_to_clip,
)
from ivecta.corpus.audio.spans import format_spans
from ivecta.errors import BadAudioError, InputError
from ivecta.frontend.clip import Clip
from ivecta.frontend.signal_analysis import EMPTY_ANALYSIS
from ivecta.inference.enrolled_speakers import EmbeddedRecordings, RecordingOrigins
from ivecta.inference.extraction import extract_embeddings
from ivecta.inference.system_model import NamedEmbedder, SystemModel
from ivecta.quality import Quality, get_quality_column, make_unknown_quality

# A path; a `Source`, which also gives a channel or spans; or samples and their rate. For a system
# built on imported vectors: a mapping from each embedding's name to its vector.
RecordingInput = str | os.PathLike[str] | Source | Clip | tuple[Array, int] | dict[str, Array]
# Called after each batch with the number of recordings done and their total.
ProgressCallback = Callable[[int, int], None]
PathArgument = str | os.PathLike[str]
SKIP_HINT = "To go on without unusable recordings, use --skip-bad."
RECORDINGS_PER_BATCH = 128
MAX_RECORDINGS_FOR_GROUP_SELECTION = 10


class ListOptions(TypedDict, total=False):
    """The keyword options of the methods that read a trial list. `System.score` describes them."""

    enrolment: PathArgument | None
    turns: PathArgument | Sequence[PathArgument] | None
    channel: str | None
    skip_bad: bool
    progress: ProgressCallback | None
    warn: Callable[[list[str]], None]


@dataclass(frozen=True)
class EmbeddedInputs:
    """The embeddings of a caller's recordings, less those that were skipped.

    Attributes
    ----------
    recordings : EmbeddedRecordings
    input_indices : (n_recordings,)
        Each recording's index among the caller's.
    speech_seconds : (n_recordings,)
        The speech duration that was embedded. It is NaN for imported vectors.
    checksums : (n_recordings,)
        Each recording's `Clip.checksum`, or 0 for imported vectors.
    skip_reasons : dict
        By input index, the cause of each skipped recording.
    skip_messages : dict
        By input index, a sentence with the recording's label, the cause and the fix.
    """

    recordings: EmbeddedRecordings
    input_indices: Array
    speech_seconds: Array
    checksums: Array
    skip_reasons: dict[int, str]
    skip_messages: dict[int, str]


def get_source(recording: RecordingInput) -> Source | None:
    """Return the recording's file, channel and span, or None for samples and vectors."""
    if isinstance(recording, str | os.PathLike):
        return Source(os.fspath(recording))
    return recording if isinstance(recording, Source) else None


def format_label(recording: RecordingInput, index: int) -> str:
    """Return a recording's name in messages: its path, or else its number counted from 1."""
    source = get_source(recording)
    if isinstance(source, SpeakerSource):
        return f"{source.path}#speaker={source.speaker}"
    return source.path if source else f"recording {index + 1}"


def describe_bad_audio(recording: RecordingInput, index: int, reason: str) -> str:
    """Return the message for an unusable recording: its label, the `reason` and the fix."""
    return f"{format_label(recording, index)}: {reason}. Use another recording."


def describe_unselected_channel(error: UnselectedChannelError) -> str:
    """Return the message of `error`, with the fix."""
    return f"{error} Choose one: --channel a, b or mix."


def load_clip(recording: RecordingInput) -> Clip:
    """Return the recording's decoded samples."""
    if isinstance(recording, Clip):
        return recording
    source = get_source(recording)
    if source:
        _check_span(source)
        return source.read()
    if (
        isinstance(recording, tuple)
        and len(recording) == 2
        and np.ndim(recording[0])
        and np.isscalar(recording[1])
    ):
        return convert_samples_to_clip(*recording)
    raise InputError(
        f"Expected a recording as a path or (samples, rate), got {type(recording).__name__}. "
        "Pass several recordings as separate arguments."
    )


def _check_span(source: Source) -> None:
    if source.selected_spans == [(0, np.inf)]:
        return
    header = source.read_header()
    duration = header.frames / header.rate
    limit = duration + END_TOLERANCE_SECONDS
    for index, (start, end) in enumerate(source.selected_spans):
        starts_inside = 0 <= start < min(end, limit if index else duration)
        if limit < end < np.inf or not starts_inside:
            span_text = f"{start:g} s to {end:g} s"
            if isinstance(source, SpeakerSource) and source.turns_path:
                span_text = f"the turn from {span_text} in {source.turns_path}"
            raise BadAudioError(f"{span_text} is not a span of its {duration:.2f} s")


def build_origins(recordings: Sequence[RecordingInput]) -> RecordingOrigins:
    """Return each recording's absolute path, SHA-256, channel and spans, dated now."""
    sources = [get_source(recording) or Source("") for recording in recordings]
    paths = [
        os.path.abspath(source.path) if source.path and not source.command else ""
        for source in sources
    ]
    digests = {path: storage.compute_sha256(path) for path in set(paths) if path}
    date = datetime.now(UTC).isoformat(timespec="seconds")
    selections = [source.selected_spans for source in sources]
    return RecordingOrigins(
        path=np.array(paths, object),
        sha256=np.array([digests.get(path, "") for path in paths], object),
        channel=np.array([str(source.channel) for source in sources], object),
        start=np.array([spans[0][0] for spans in selections], float),
        end=np.array([spans[-1][1] for spans in selections], float),
        date=np.full(len(sources), date, object),
        spans=np.array(
            [format_spans(spans) if len(spans) > 1 else "" for spans in selections], object
        ),
    )


def select_group(model: SystemModel, recordings: Sequence[RecordingInput], name: str | None) -> int:
    """Return the index of the group called `name`, or else of the likeliest for `recordings`."""
    group_names = [group.name for group in model.groups]
    if name and model.split_by is None:
        raise InputError("This system was trained without split_by. Leave out --group.")
    if not name and len(group_names) == 1:
        return 0
    if name in group_names:
        return group_names.index(name)

    log_likelihoods = np.zeros(len(group_names))
    audio_inputs = [] if name else [item for item in recordings if not isinstance(item, dict)]
    usable_count = 0
    for recording in audio_inputs:
        try:
            clip = load_clip(recording)
            log_likelihoods += [
                sum(named.embedder.compute_log_likelihood(clip) for named in group.embedders)
                for group in model.groups
            ]
        except InputError:
            continue  # Embedding this recording will report the error, or skip it.
        usable_count += 1
        if usable_count == MAX_RECORDINGS_FOR_GROUP_SELECTION:
            break
    if audio_inputs and not usable_count:
        return 0
    if not log_likelihoods.any():
        raise InputError(
            f"Give the {model.split_by} with --group, as one of: {', '.join(group_names)}."
        )
    return int(log_likelihoods.argmax())


def embed_recordings(
    embedders: Sequence[NamedEmbedder],
    recordings: Sequence[RecordingInput],
    skip_bad: bool = False,
    progress: ProgressCallback | None = None,
    measure_quality: bool = True,
    suggest_skipping: bool = True,
    inspect_clip: Callable[[int, Clip], None] | None = None,
) -> EmbeddedInputs:
    """Embed a caller's recordings, or raise one error that names every unusable one.

    Parameters
    ----------
    embedders : sequence of NamedEmbedder
    recordings : sequence
        Either all audio or all imported vectors.
    skip_bad : bool
        Whether to omit missing, damaged and silent recordings, provided that one remains.
    progress : callable, optional
    measure_quality : bool
        Whether to compute the quality and the fingerprints, which only verdicts need.
    suggest_skipping : bool
        Whether the calling command has the option --skip-bad, which the error then mentions.
    inspect_clip : callable, optional
        Called on a worker thread with each recording's index and decoded samples.

    Returns
    -------
    EmbeddedInputs
    """
    if not len(recordings):
        raise InputError("There are no recordings. Give at least one.")
    vector_inputs = [recording for recording in recordings if isinstance(recording, dict)]
    if len(vector_inputs) == len(recordings):
        return _stack_vectors(embedders, vector_inputs)
    if vector_inputs:
        raise InputError("These are partly vectors and partly audio. Pass each kind separately.")

    channel_messages = {}

    def load_clips(index: int) -> Iterator[tuple[Clip, tuple[Quality, Array, int]]]:
        try:
            clip = load_clip(recordings[index])
        except UnselectedChannelError as error:
            channel_messages[index] = describe_unselected_channel(error)
            return
        analysis = clip.analysis if measure_quality else EMPTY_ANALYSIS
        if inspect_clip:
            inspect_clip(index, clip)
        yield clip, (analysis.quality, analysis.fingerprint, clip.checksum)

    def iterate_batches() -> Iterator[range]:
        for batch in iter_blocks(len(recordings), RECORDINGS_PER_BATCH):
            yield range(batch.start, batch.stop)
            if progress:
                progress(batch.stop, len(recordings))

    result = extract_embeddings(
        [named.embedder for named in embedders], iterate_batches(), load_clips
    )
    skip_messages = {
        index: describe_bad_audio(recordings[index], index, reason)
        for index, reason in result.errors.items()
    }
    if channel_messages:
        messages = skip_messages | channel_messages
        raise InputError(*(messages[index] for index in sorted(messages)))
    if skip_messages and not (skip_bad and result.metadata):
        hints = [SKIP_HINT] if suggest_skipping and not skip_bad else []
        raise BadAudioError(*skip_messages.values(), *hints)

    qualities, fingerprints, checksums = zip(*result.metadata)
    quality = np.array(qualities)
    detected_seconds = get_quality_column(quality, "seconds")
    origins = RecordingOrigins.create_unknown(len(quality))
    return EmbeddedInputs(
        recordings=EmbeddedRecordings(result.vectors, quality, Ragged.of(fingerprints), origins),
        input_indices=result.item_indices,
        speech_seconds=np.where(
            np.isnan(result.used_seconds), detected_seconds, result.used_seconds
        ),
        checksums=np.array(checksums, np.uint64),
        skip_reasons=result.errors,
        skip_messages=skip_messages,
    )


def _stack_vectors(
    embedders: Sequence[NamedEmbedder], vector_inputs: list[dict[str, Array]]
) -> EmbeddedInputs:
    """Return imported vectors as recordings whose quality is unknown, unless it is stated."""
    matrices = []
    for named in embedders:
        dim = named.embedder.dim
        vectors = [recording.get(named.name, np.empty(0)) for recording in vector_inputs]
        if any(np.shape(vector) != (dim,) or not np.isfinite(vector).all() for vector in vectors):
            raise InputError(f"The embedding {named.name} needs {dim} finite numbers.")
        matrices.append(np.array(vectors, float))
    count = len(vector_inputs)
    quality = make_unknown_quality(count)
    embedding_names = {named.name for named in embedders}
    for key, measure, lower_bound in (("duration", "seconds", 0), ("snr", "snr_db", -np.inf)):
        for row, recording in enumerate(vector_inputs):
            value = recording.get(key)
            if value is None or key in embedding_names:
                continue
            if not isinstance(value, Real) or not lower_bound < value < np.inf:
                raise InputError(f"{key}: expected a number above {lower_bound}, got {value!r}.")
            get_quality_column(quality, measure)[row] = value
    no_fingerprints = Ragged.from_counts(np.zeros(0, np.uint32), [0] * count)
    origins = RecordingOrigins.create_unknown(count)
    return EmbeddedInputs(
        recordings=EmbeddedRecordings(matrices, quality, no_fingerprints, origins),
        input_indices=np.arange(count),
        speech_seconds=get_quality_column(quality, "seconds"),
        checksums=np.zeros(count, np.uint64),
        skip_reasons={},
        skip_messages={},
    )
