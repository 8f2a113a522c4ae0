"""Data augmentation: speed perturbation, cropping, random filters, and recorded sounds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Ge, Le

from ivecta.arrays import Array
from ivecta.frontend.clip import Clip
from ivecta.frontend.conditions.effects import apply_filter, draw_response
from ivecta.frontend.corruption import LEVEL_FRAME_SECONDS, compute_frame_powers, find_active_frames
from ivecta.frontend.filter_matrices import FilterMatrices
from ivecta.frontend.front_end import FrontEnd
from ivecta.frontend.samples import Samples, iter_chunks, resample_chunks
from ivecta.utils.setting_types import Auto


class _AutoSettings(NamedTuple):
    """What `auto` means for a training set of up to `max_hours`."""

    max_hours: float
    speeds: tuple[float, ...]
    variations: int


AUTO_SETTINGS = (
    _AutoSettings(max_hours=1, speeds=(0.8, 0.9, 1.1, 1.2), variations=1),
    _AutoSettings(max_hours=12, speeds=(0.9, 1.1), variations=1),
    _AutoSettings(max_hours=100, speeds=(), variations=1),
    _AutoSettings(max_hours=np.inf, speeds=(), variations=0),
)
# Limits of `crop_seconds: auto`: the length of a crop, and the number in the training set.
MIN_AUTO_CROP_SECONDS = 5.0
MAX_AUTO_CROP_COUNT = 4000
# The range of a variation's length, as a fraction of its crop's.
VARIATION_FRACTIONS = (0.4, 0.8)
MIN_CROP_FRAMES = 50
# The number of cepstra that a random filter offsets.
FILTER_ORDER = 8
# Longer recordings are analysed one speed at a time, to bound the memory.
MAX_JOINT_ANALYSIS_SECONDS = 600
# The settings of the copies that get the user's noises and impulse responses.
SOUND_SETTINGS = ("noises", "impulse_responses", "corrupted_copies", "snr_db")
AUTO_CORRUPTED_COPIES = 2
# With less sound than this in the clean crop, a corrupted one would hold only the noise.
MIN_ACTIVE_SECONDS = 0.5

# Returns samples at a rate with random reverberation, or noise within a range of SNRs in decibels.
type Corrupt = Callable[[Samples, int, tuple[float, float], np.random.Generator], Samples]
Decibels = Annotated[float, Ge(-10), Le(60)]


class Segment(NamedTuple):
    """The features of one augmented crop.

    Attributes
    ----------
    speed
        Speed factor. Each counts as a separate speaker.
    variation
        Whether it is a filtered excerpt or a corrupted copy of a crop. T is not trained on these,
        so they show the back end how the i-vectors of unseen speech are distributed.
    features
        Shape (n_frames, n_features).
    """

    speed: float
    variation: bool
    features: Array


@dataclass(frozen=True)
class Augmentation:
    """Augmented copies of the speech that trains the UBM, the extractor and the back end.

    Parameters
    ----------
    speeds
        Playback speeds to add. Each counts as a new speaker.
    crop_seconds
        Recordings are cut into crops at least this long. `null` leaves them uncut.
    variations
        Extra segments for each crop: 40% to 80% of it, through another filter. Only the back end
        trains on them, so that it sees i-vectors of speech that T was not trained on.
    filter_db
        The magnitude of the random smooth filter on every augmented copy.
    noises
        Directories of noise, music or babble to add, such as MUSAN.
    impulse_responses
        Directories of room impulse responses to convolve with, such as RIRS_NOISES.
    corrupted_copies
        Extra copies of each recording with those sounds. Only the back end trains on them. `auto`
        is 2 if there is a directory.
    snr_db
        The range from which each noisy copy's signal-to-noise ratio is drawn.
    """

    speeds: tuple[Annotated[float, Ge(0.5), Le(2)], ...] | Auto = "auto"
    crop_seconds: Annotated[float, Ge(0.5)] | Auto | None = "auto"
    variations: Annotated[int, Ge(0), Le(10)] | Auto = "auto"
    filter_db: Annotated[float, Ge(0), Le(20)] = 4.0
    noises: str | tuple[str, ...] = ()
    impulse_responses: str | tuple[str, ...] = ()
    corrupted_copies: Annotated[int, Ge(0), Le(20)] | Auto = "auto"
    snr_db: tuple[Decibels, Decibels] = (5.0, 20.0)

    @property
    def has_sounds(self) -> bool:
        """Whether copies are made from directories of noises or impulse responses."""
        return bool(self.noises or self.impulse_responses) and self.corrupted_copies != 0

    def resolve_auto(self, durations: Array, speaker_count: int) -> Augmentation:
        """Return a copy with a value for every `auto`.

        Parameters
        ----------
        durations
            Of the training recordings in seconds, shape (n_recordings,).
        speaker_count
            The number of training speakers.
        """
        auto = next(row for row in AUTO_SETTINGS if durations.sum() <= 3600 * row.max_hours)
        speeds = auto.speeds if self.speeds == "auto" else self.speeds
        crop_seconds = self.crop_seconds
        if crop_seconds == "auto":
            crop_seconds = _choose_crop_seconds(durations, speaker_count)
        corrupted_copies = self.corrupted_copies if self.has_sounds else 0
        return replace(
            self,
            corrupted_copies=AUTO_CORRUPTED_COPIES
            if corrupted_copies == "auto"
            else corrupted_copies,
            snr_db=(min(self.snr_db), max(self.snr_db)),
            speeds=tuple(sorted(set(speeds) - {1})),
            crop_seconds=crop_seconds,
            variations=auto.variations if self.variations == "auto" else self.variations,
        )

    @property
    def speed_factors(self) -> tuple[float, ...]:
        """Every speed factor, starting with 1."""
        assert self.speeds != "auto"
        return (1.0, *self.speeds)

    @property
    def corrupted_count(self) -> int:
        """The number of corrupted copies of each recording, which is 0 until `auto` is resolved."""
        return 0 if self.corrupted_copies == "auto" else self.corrupted_copies

    @property
    def segments_per_crop(self) -> int:
        """The number of segments made from each crop."""
        return len(self.speed_factors) * (1 + int(self.variations)) + self.corrupted_count

    def count_crops(self, durations: Array) -> Array:
        """Return the number of crops of recordings with these `durations`, in seconds."""
        assert self.crop_seconds != "auto"
        return np.maximum(1, durations // (self.crop_seconds or np.inf)).astype(int)

    def segments(
        self,
        front_end: FrontEnd,
        clip: Clip,
        rng: np.random.Generator,
        matrices: FilterMatrices | None = None,
        corrupt: Corrupt | None = None,
    ) -> Iterator[Segment]:
        """Yield the augmented segments of `clip`, as normalised features.

        Parameters
        ----------
        front_end
            Computes the features.
        clip
            The recording.
        rng
            Draws the excerpts and the filters.
        matrices
            `front_end.build_matrices(self.speed_factors)`. By default they are built on first use.
        corrupt
            Makes the corrupted copies. Without it there are none.
        """
        rate = front_end.get_filter_bank(clip.rate).rate
        samples = clip.stream(rate)
        crop_count = int(self.count_crops(np.array(len(samples) / rate)))
        if clip.seconds < MAX_JOINT_ANALYSIS_SECONDS:
            speed_groups = [self.speed_factors]
        else:
            speed_groups = [(speed,) for speed in self.speed_factors]
        features_by_speed = (
            features
            for speeds in speed_groups
            for features in front_end.iter_features_by_speed(
                samples, rate, clip.analysis, speeds, matrices
            )
        )
        for speed in self.speed_factors:
            frames = next(features_by_speed)
            for crop in _split_frames(frames, crop_count):
                if speed == 1:
                    full_crop = crop.copy()
                else:
                    full_crop = self._apply_random_filter(crop, front_end, rate, rng)
                yield Segment(speed, False, front_end.normalise_in_place(full_crop))
                for _ in range(int(self.variations)):
                    excerpt = _draw_excerpt(crop, rng, MIN_CROP_FRAMES)
                    excerpt = self._apply_random_filter(excerpt, front_end, rate, rng)
                    yield Segment(speed, True, front_end.normalise_in_place(excerpt))
            # Release this speed's features before computing the next: they may cover hours.
            del frames, crop, full_crop
        if corrupt is None:
            return
        # A detector could take added music or babble for the speaker, so the clean frames count.
        speech_mask = front_end.compute_speech_mask(clip, matrices)
        for _ in range(self.corrupted_count):
            corrupted = corrupt(samples, rate, self.snr_db, rng)
            (frames,) = front_end.iter_features_by_speed(
                corrupted, rate, clip.analysis, (1.0,), matrices, speech_mask
            )
            for crop in _split_frames(frames, crop_count):
                yield Segment(1.0, True, front_end.normalise_in_place(crop))

    def iter_clips(
        self, clip: Clip, rng: np.random.Generator, corrupt: Corrupt | None = None
    ) -> Iterator[tuple[float, bool, Clip]]:
        """Yield (speed, is_variation, audio) for each segment, for embedders that take audio."""
        crop_count = int(self.count_crops(np.array(clip.seconds)))
        for speed in self.speed_factors:
            chunks = resample_chunks(iter_chunks(clip.samples), clip.rate * speed, clip.rate)
            for crop in np.array_split(np.concatenate(list(chunks)), crop_count):
                yield speed, False, Clip(crop, clip.rate)
                for _ in range(int(self.variations)):
                    excerpt = _draw_excerpt(crop, rng, clip.rate // 2)
                    response = draw_response(rng, self.filter_db)
                    yield speed, True, Clip(apply_filter(excerpt, clip.rate, response), clip.rate)
        if corrupt is None:
            return
        is_active = find_active_frames(compute_frame_powers(clip.samples, clip.rate))
        active_counts = [mask.sum() for mask in np.array_split(is_active, crop_count)]
        for _ in range(self.corrupted_count):
            corrupted = corrupt(clip.samples, clip.rate, self.snr_db, rng)
            crops = np.array_split(Clip(corrupted, clip.rate).at(clip.rate), crop_count)
            for crop, active_count in zip(crops, active_counts):
                if active_count * LEVEL_FRAME_SECONDS >= MIN_ACTIVE_SECONDS:
                    yield 1.0, True, Clip(crop, clip.rate)

    def _apply_random_filter(
        self, frames: Array, front_end: FrontEnd, rate: int, rng: np.random.Generator
    ) -> Array:
        """Return a filtered copy. A gain in each band adds a constant to the cepstra."""
        orders = np.arange(1, min(1 + FILTER_ORDER, front_end.n_mfcc))
        offset_per_decibel = np.log(10) / 10 * np.sqrt(front_end.get_filter_bank(rate).bands / 2)
        offsets = np.zeros(frames.shape[1], np.float32)
        offsets[orders] = rng.normal(0, self.filter_db * offset_per_decibel / orders)
        return frames + offsets


def _choose_crop_seconds(durations: Array, speaker_count: int) -> float:
    crop_seconds = max(MIN_AUTO_CROP_SECONDS, durations.sum() / MAX_AUTO_CROP_COUNT)
    if len(durations) < 2 * speaker_count:
        # With one recording a speaker, only crops show the within-speaker variability.
        crop_seconds = min(crop_seconds, max(2.0, float(np.median(durations)) / 3))
    half_octaves = round(2 * np.log2(crop_seconds))
    return round(2 ** (half_octaves / 2), 1)


def _split_frames(frames: Array, crop_count: int) -> list[Array]:
    return np.array_split(frames, max(1, min(crop_count, len(frames) // MIN_CROP_FRAMES)))


def _draw_excerpt(values: Array, rng: np.random.Generator, min_length: int) -> Array:
    fraction = rng.uniform(*VARIATION_FRACTIONS)
    length = max(min(len(values), min_length), int(len(values) * fraction))
    start = rng.integers(len(values) - length + 1)
    return values[start : start + length]
