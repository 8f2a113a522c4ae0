"""The user's noises and impulse responses, as a job draws and applies them."""

from dataclasses import dataclass

import numpy as np

from ivecta.arrays import Array
from ivecta.corpus.audio.source import Source
from ivecta.corpus.file_digests import compute_current_digest
from ivecta.errors import BadAudioError, InputError
from ivecta.frontend.corruption import add_noise, apply_impulse_response
from ivecta.frontend.samples import Samples

# A longer recording gets its noise repeated.
MAX_EXCERPT_SECONDS = 60.0
MAX_DRAWS = 20
# Whether a copy gets reverberation, and whether it gets noise.
EFFECTS = ((True, False), (False, True), (True, True))
# The amplitude of the least significant bit of 16-bit audio.
MIN_PEAK = 2.0**-15


@dataclass(frozen=True)
class SoundFiles:
    """Audio files in the order of their digests, so that their names and directories do not count.

    Attributes
    ----------
    paths, seconds : (n_files,)
    digests : (n_files, 2)
    """

    paths: Array
    seconds: Array
    digests: Array

    def draw_excerpt(self, rate: int, seconds: float, rng: np.random.Generator) -> Array:
        """Return up to `seconds` of a random file's first channel at `rate`. It is not silent."""
        for _ in range(MAX_DRAWS):
            index = rng.integers(len(self.paths))
            path = self.paths[index]
            if compute_current_digest(path) != tuple(self.digests[index]):
                raise InputError(f"{path} changed or moved after the run began. Run again.")
            start = rng.uniform(0, max(0, self.seconds[index] - seconds))
            try:
                clip = Source(path, "a", start, start + seconds).read()
                clip.check_samples()
            except BadAudioError as error:
                # A BadAudioError would be attributed to the utterance, which may be skipped.
                raise InputError(f"{path}: {error}. Replace or remove this file.") from None
            samples = clip.at(rate)
            if np.abs(samples).max(initial=0) > MIN_PEAK:
                return samples
        raise InputError(
            f"augment: {MAX_DRAWS} random excerpts of the sounds were silent, such as one of "
            f"{path}. Remove the silent files."
        )


@dataclass(frozen=True)
class SoundLibrary:
    """The files of an augmentation. At least one of the two kinds has some."""

    noises: SoundFiles
    impulse_responses: SoundFiles

    def corrupt_samples(
        self, samples: Samples, rate: int, snr_db: tuple[float, float], rng: np.random.Generator
    ) -> Samples:
        """Return `samples` with reverberation, noise or both, which are equally likely.

        The noise's level is uniform in the range `snr_db`.
        """
        has_reverberation = len(self.impulse_responses.paths) > 0
        has_noise = len(self.noises.paths) > 0
        if has_reverberation and has_noise:
            has_reverberation, has_noise = EFFECTS[rng.integers(len(EFFECTS))]
        if has_reverberation:
            response = self.impulse_responses.draw_excerpt(rate, MAX_EXCERPT_SECONDS, rng)
            samples = apply_impulse_response(samples, rate, response)
        if has_noise:
            seconds = min(len(samples) / rate, MAX_EXCERPT_SECONDS)
            noise = self.noises.draw_excerpt(rate, seconds, rng)
            samples = add_noise(samples, rate, noise, rng.uniform(*snr_db))
        return samples
