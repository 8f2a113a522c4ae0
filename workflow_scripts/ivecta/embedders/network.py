"""A pretrained speaker network as an embedder."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import ceil, inf
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np

from ivecta.arrays import Array
from ivecta.calibration.limits import MAX_TONE_SECONDS, MIN_SPEECH_FRACTION, RecordingLimits
from ivecta.embedders.embedder import Embedder, register_embedder
from ivecta.embedders.hub import locate_network
from ivecta.embedders.network_inspection import (
    determine_family,
    find_embedding_output,
    read_feature_options,
)
from ivecta.embedders.onnx_session import Device, OnnxSession, check_gpu_provider
from ivecta.errors import BadAudioError, InputError
from ivecta.frontend.clip import Clip
from ivecta.frontend.front_end import SILENCE_POWER
from ivecta.frontend.network_inputs import (
    SAMPLE_RATE,
    Family,
    FeatureOptions,
    build_mel_bank,
    compute_log_mels,
    normalise_features,
)
from ivecta.frontend.network_vad import find_nearest_frames, select_speech_frames
from ivecta.frontend.samples import iter_chunks, split_rows
from ivecta.utils.parallel import parallel_map
from ivecta.utils.setting_types import Auto
from ivecta.utils.stored_names import stored_as

Vad = Literal["speech", "none"]
VAD_NAMES: tuple[str, ...] = get_args(Vad)
# A network's memory grows with its input, so longer input is split into equal segments. Without a
# VAD the limit is high, because the makers' vectors are of whole files.
MAX_SEGMENT_SECONDS = {"speech": 40, "none": 300}
MIN_SECONDS = 0.2
# The number of frames in MIN_SECONDS.
MIN_FRAME_COUNT = 18
# Without a VAD, a segment is weighted by its frames within this many nats of the loud ones.
ACTIVE_RANGE_NATS = 6
# The limit of protobuf.
MAX_MODEL_BYTES = 2**31 - 1
NOT_A_SETTING = {"setting": False}
_session_lock = threading.Lock()


class NetworkSummary(NamedTuple):
    """A recording's embedding, and its seconds of speech if the VAD measured them."""

    vector: Array
    speech_seconds: float | None


@register_embedder("network")
@dataclass(frozen=True, eq=False)
class Network(Embedder):
    """A pretrained speaker network. Once prepared, it holds the file's bytes and not its name.

    Parameters
    ----------
    network
        An `.onnx` file, `hf://OWNER/REPO[@REVISION]/FILE`, or a preset's name.
    front_end
        Required unless the file declares it or is a preset's.
    device
        `gpu` requires a build of ONNX Runtime with a GPU provider. It is untested on a real GPU.
    drop_tones
        Drop ringing, hum and music. `auto` drops them unless `vad` is `none`.
    vad
        `speech` drops silence and background noise before the features are normalised. `none`
        embeds the whole file, as the network's maker does.
    """

    revision = 2

    network: str
    front_end: Family | None = None
    device: Device = "cpu"
    drop_tones: bool | Auto = "auto"
    model: Array | None = field(default=None, metadata=NOT_A_SETTING)
    mel_bank: Array | None = field(default=None, metadata=NOT_A_SETTING | stored_as("bank"))
    output_dim: int = field(default=0, metadata=NOT_A_SETTING | stored_as("size"))
    vad: Vad = "speech"
    feature_options: FeatureOptions | None = field(default=None, metadata=NOT_A_SETTING)
    # None in files of format version 2: see `get_output_name`.
    output_name: str | None = field(default=None, metadata=NOT_A_SETTING)
    max_segment_seconds: int = field(default=0, metadata=NOT_A_SETTING)

    @property
    def dim(self) -> int:
        """The dimension of the embedding."""
        return self.output_dim

    @property
    def limits(self) -> RecordingLimits:
        """The limits on whatever non-speech reaches the network."""
        return RecordingLimits(
            max_tone_seconds=inf if self.drop_tones else MAX_TONE_SECONDS,
            min_speech_fraction=MIN_SPEECH_FRACTION if self.vad == "none" else 0.0,
        )

    @property
    def session(self) -> OnnxSession:
        """The ONNX Runtime session, opened on first use."""
        with _session_lock:
            if "_session" not in vars(self):
                assert self.model is not None
                vars(self)["_session"] = OnnxSession(
                    self.model.tobytes(), self.device, "The network"
                )
        return vars(self)["_session"]

    def prepare(self) -> Self:
        """Return a copy that holds the file's bytes and everything that was read from them."""
        if self.device == "gpu":
            check_gpu_provider(self.network)
        path = locate_network(self.network)
        byte_count = path.stat().st_size
        if byte_count > MAX_MODEL_BYTES:
            raise InputError(
                f"{path}: expected a network of at most 2 GB, got {byte_count:,} bytes. Use a "
                "smaller network."
            )
        model = np.fromfile(path, np.uint8)
        # Inspect on the CPU: the machine that plans a cluster's jobs may have no GPU.
        session = OnnxSession(model.tobytes(), "cpu", str(path))
        family = determine_family(session, model, self.front_end, self.network)
        feature_options = read_feature_options(session.metadata, family, self.network)
        output_name, output_dim = find_embedding_output(session, family, self.network)
        network = replace(
            self,
            # Without the name, moving or renaming the file recomputes no vector.
            network="",
            front_end=family,
            drop_tones=self.vad != "none" if self.drop_tones == "auto" else self.drop_tones,
            model=model,
            mel_bank=build_mel_bank(family),
            output_dim=output_dim,
            feature_options=feature_options,
            output_name=output_name,
            max_segment_seconds=MAX_SEGMENT_SECONDS[self.vad],
        )
        if self.device == "cpu":
            vars(network)["_session"] = session
        return network

    def replace_settings(self, **changes: Any) -> Self:
        """Return a copy with other settings, which shares this network's session."""
        network = replace(self, **changes)
        vars(network)["_session"] = self.session
        return network

    def get_output_name(self) -> str:
        """Return the name of the embedding output, by format version 2's rule if none is stored."""
        if self.output_name is not None:
            return self.output_name
        names = self.session.output_names
        return next((name for name in ("embs", "embedding") if name in names), names[-1])

    def summarise(self, clip: Clip) -> NetworkSummary:
        """Return the embedding of `clip`. Raise BadAudioError if it has no speech."""
        clip.check_samples()
        samples = clip.stream(SAMPLE_RATE)
        is_too_short = len(samples) < MIN_SECONDS * SAMPLE_RATE
        if is_too_short or max(map(np.var, iter_chunks(samples))) < SILENCE_POWER / 100:
            raise BadAudioError("no speech: the audio is silent or shorter than a syllable")
        if self.vad == "none":
            return self._embed_whole_file(clip)
        return self._embed_speech(clip)

    def compute_vectors(self, summaries: Sequence[NetworkSummary]) -> Array:
        """Return the embeddings, shape (n_recordings, dim)."""
        return np.array([summary.vector for summary in summaries], np.float32)

    def get_speech_seconds(self, summary: NetworkSummary) -> float | None:
        """Return the seconds of speech, or None if the signal analysis has the only measure."""
        return summary.speech_seconds

    def select_frames(self, clip: Clip) -> Array:
        """Return which of some equal time steps of `clip` reach the network, shape (n_steps,)."""
        if self.vad == "speech":
            return select_speech_frames(clip, bool(self.drop_tones)).mask
        if self.drop_tones:
            quality = clip.analysis.quality
            if quality.is_speech and quality.tone_seconds > MAX_TONE_SECONDS:
                return ~clip.analysis.tonal
        return super().select_frames(clip)

    def embed_windows(self, clip: Clip, spans: Array) -> Array:
        """Return the embedding of each span of a short `clip` of speech, shape (n_spans, dim).

        `spans` holds starts and ends in seconds, shape (n_spans, 2). No VAD is applied.
        """
        assert self.front_end and self.feature_options and self.mel_bank is not None
        samples = np.concatenate(list(iter_chunks(clip.stream(SAMPLE_RATE))))
        features = [
            compute_log_mels(
                samples[start:end], self.front_end, self.feature_options, self.mel_bank
            )
            for start, end in np.rint(spans * SAMPLE_RATE).astype(int)
        ]
        return np.array(parallel_map(self._embed_segment, features), np.float32)

    def _embed_speech(self, clip: Clip) -> NetworkSummary:
        assert self.feature_options is not None
        frame_seconds = self.feature_options.hop_length / SAMPLE_RATE
        speech_mask, speech_seconds = select_speech_frames(clip, bool(self.drop_tones))
        if not speech_mask.any():
            raise BadAudioError("no speech: the VAD found only steady sound")
        expected_frame_count = ceil(speech_mask.mean() * clip.seconds / frame_seconds)
        segment_count = ceil(expected_frame_count * frame_seconds / self.max_segment_seconds)
        feature_blocks = (
            features[speech_mask.take(self._get_vad_indices(starts), mode="clip")]
            for features, starts in self._compute_features(clip)
        )
        segment_length = expected_frame_count // segment_count
        vectors = []
        frame_counts = []
        for features in split_rows(feature_blocks, segment_length, segment_count):
            if len(features) >= MIN_FRAME_COUNT:
                vectors.append(self._embed_segment(features))
                frame_counts.append(len(features))
        return NetworkSummary(_average(vectors, frame_counts), speech_seconds)

    def _embed_whole_file(self, clip: Clip) -> NetworkSummary:
        assert self.feature_options is not None
        vectors = []
        frame_levels = []
        step_mask = self.select_frames(clip)
        sample_count = len(clip.stream(SAMPLE_RATE))
        for all_features, starts in self._compute_features(clip):
            steps = (starts + self.feature_options.hop_length) * len(step_mask) // sample_count
            features = all_features[step_mask.take(steps, mode="clip")]
            if len(features) >= MIN_FRAME_COUNT:
                vectors.append(self._embed_segment(features))
                frame_levels.append(features.max(axis=1))
        weights = []
        if frame_levels:
            threshold = np.quantile(np.concatenate(frame_levels), 0.98) - ACTIVE_RANGE_NATS
            weights = [int((levels > threshold).sum()) for levels in frame_levels]
        # The analysis counts all of a steady sound as speech, and flags it separately.
        speech_seconds = None if clip.analysis.quality.is_speech else 0.0
        return NetworkSummary(_average(vectors, weights), speech_seconds)

    def _get_vad_indices(self, frame_starts: Array) -> Array:
        """Return the index of the VAD's frame that is nearest to each of the network's frames."""
        assert self.feature_options is not None
        # NeMo centres each window on its nominal start.
        centre_offset = 0 if self.front_end == "nemo" else self.feature_options.window_length // 2
        return find_nearest_frames(frame_starts + centre_offset)

    def _compute_features(self, clip: Clip) -> Iterator[tuple[Array, Array]]:
        """Yield the log mels of equal segments of `clip`, and each frame's start in samples."""
        assert self.front_end and self.feature_options and self.mel_bank is not None
        samples = clip.stream(SAMPLE_RATE)
        hop_length = self.feature_options.hop_length
        segment_count = ceil(len(samples) / (self.max_segment_seconds * SAMPLE_RATE))
        segment_length = len(samples) // segment_count
        segments = split_rows(iter_chunks(samples), segment_length, segment_count)
        for index, segment in enumerate(segments):
            features = compute_log_mels(
                segment[:segment_length], self.front_end, self.feature_options, self.mel_bank
            )
            yield features, index * segment_length + hop_length * np.arange(len(features))

    def _embed_segment(self, features: Array) -> Array:
        assert self.feature_options is not None
        features = normalise_features(features, self.feature_options.normalisation)
        (output,) = self.session.run(features, self.front_end == "nemo", [self.get_output_name()])
        return output.ravel()


def _average(vectors: list[Array], weights: list[int]) -> Array:
    if not vectors:
        raise BadAudioError(f"no speech: less than {MIN_SECONDS} s of it was detected")
    if not np.isfinite(vectors).all():
        raise BadAudioError("the network's output for it holds NaN or infinity")
    return np.average(vectors, axis=0, weights=weights)
