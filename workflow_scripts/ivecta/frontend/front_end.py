"""The cepstral front end: resampling, cepstra, deltas, frame selection and normalisation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le

from ivecta.arrays import Array, iter_blocks
from ivecta.errors import BadAudioError, InputError
from ivecta.frontend.cepstra import FilterBank, compute_deltas
from ivecta.frontend.clip import Clip
from ivecta.frontend.filter_matrices import FilterMatrices, build_filter_matrices, get_analyser
from ivecta.frontend.frame_selection import MIN_SPEECH_FRAMES, detect_speech
from ivecta.frontend.samples import Samples, iter_chunks, resample_chunks
from ivecta.frontend.signal_analysis import SignalAnalysis, analyse_signal
from ivecta.utils.setting_types import Auto, NonNegative, Percent, Positive, Proportion

# Features are stored, and always used, at this precision. It halves the disk space and changes no
# error rate.
STORED_DTYPE = np.float16
# About the power of the least significant bit of 16-bit audio.
SILENCE_POWER = 1e-10
# Band energies are floored at this fraction of their mean over the speech frames.
ENERGY_FLOOR = 1e-8
# A low-pass filter's transition band starts about this far below the measured bandwidth.
TRANSITION_HZ = 100
# Missing bands are filled only if the recording has at least this many.
MIN_COMPLETE_BANDS = 8
# Audio whose zeroth cepstrum has a smaller range is a constant signal.
MIN_C0_RANGE = 0.05
WARP_COLUMNS_PER_BLOCK = 16


@dataclass(frozen=True)
class FrontEnd:
    """Cepstral features. None depends on the recording's level, and there is no dither.

    Parameters
    ----------
    sample_rate
        Audio is resampled to this rate, in hertz.
    n_mfcc
        Number of cepstra, the zeroth included.
    bands
        Number of filters. `auto` is 24 at 8 kHz and 40 above, or 1.25 times `n_mfcc` if that is
        more.
    scale
        The scale on which the filters are evenly spaced.
    low_hz
        Where the lowest filter starts.
    high_hz
        Where the highest filter ends: in hertz, or as a percentage of the Nyquist frequency, such
        as `70%`. `auto` is 95%.
    window_ms
        The length of each Hamming window.
    hop_ms
        The step between windows.
    pre_emphasis
        The fraction of each sample that is subtracted from the next.
    deltas
        Orders of five-frame deltas. They are computed before any frame is removed.
    remove_offset
        Subtract each frame's mean, so that a constant (DC) offset changes nothing.
    fill_missing_bands
        Give the bands above a recording's bandwidth the level of its highest complete ones.
    compression
        Above 0, band energies are raised to this power instead of taking their log.
    vad
        The speech detector. `energy` keeps frames that are 6 dB above the local background and
        within 50 dB of the loud frames, and 0.2 s around them. `speech` also rejects tones, hum and
        music. `g7231` is the kernel paper's.
    drop_quietest
        The fraction of the detector's frames to drop.
    normalise
        Steps in order. `cms` subtracts the mean of every cepstrum, `level` only that of the zeroth,
        and `warp` maps each to a normal distribution.
    warp_seconds
        The window of `warp`. A shorter utterance is one window.
    """

    sample_rate: Annotated[int, Ge(4000), Le(48000)] | Auto = "auto"
    n_mfcc: Annotated[int, Ge(1), Le(100)] = 20
    bands: Annotated[int, Ge(2), Le(160)] | Auto = "auto"
    scale: Literal["mel", "linear"] = "mel"
    low_hz: NonNegative = 20.0
    high_hz: Positive | Percent = "auto"
    window_ms: Annotated[float, Ge(5), Le(100)] = 25.0
    hop_ms: Annotated[float, Ge(2), Le(50)] = 10.0
    pre_emphasis: Proportion = 0.97
    deltas: Annotated[int, Ge(0), Le(2)] = 2
    remove_offset: bool = True
    fill_missing_bands: bool = True
    compression: Annotated[float, Ge(0), Le(0.5)] = 0.0
    vad: Literal["speech", "energy", "g7231", "none"] = "speech"
    drop_quietest: Annotated[float, Ge(0), Le(0.9)] = 0.0
    normalise: tuple[Literal["cms", "level", "warp"], ...] = ("cms",)
    warp_seconds: Annotated[float, Ge(0.2), Le(60)] = 3.0

    @property
    def dim(self) -> int:
        """The number of features in a frame."""
        return self.n_mfcc * (1 + self.deltas)

    def __call__(
        self,
        samples: Samples,
        rate: float,
        analysis: SignalAnalysis | None = None,
        matrices: FilterMatrices | None = None,
    ) -> Array:
        """Return the normalised features of the speech frames.

        Parameters
        ----------
        samples
            Mono samples at full scale 1.
        rate
            Their sample rate in hertz.
        analysis
            The signal analysis of `samples`, if it is already known.
        matrices
            The result of `build_matrices`. By default they are built on first use.

        Returns
        -------
        Array
            Float32, shape (n_speech_frames, dim).

        Raises
        ------
        BadAudioError
            If the samples contain no speech, or are not finite.
        """
        features = next(self.iter_features_by_speed(samples, rate, analysis, (1.0,), matrices))
        return self.normalise_in_place(features)

    def get_filter_bank(self, audio_rate: float) -> FilterBank:
        """Return the analysis geometry. `audio_rate` matters only if `sample_rate` is `auto`."""
        rate = int(audio_rate) if self.sample_rate == "auto" else self.sample_rate
        return _make_filter_bank(self, rate)

    def build_matrices(
        self, speeds: tuple[float, ...] = (1.0,), audio_rate: float = 0
    ) -> FilterMatrices:
        """Return the filter and DCT matrices, for storing. This imports librosa and SciPy.

        Parameters
        ----------
        speeds
            Every speed factor at which features will be computed.
        audio_rate
            The audio's sample rate in hertz. Required if `sample_rate` is `auto`.
        """
        return build_filter_matrices(self.get_filter_bank(audio_rate), self.n_mfcc, tuple(speeds))

    def compute_stored_features(self, clip: Clip, matrices: FilterMatrices | None = None) -> Array:
        """Return the features of `clip` in `STORED_DTYPE`, shape (n_speech_frames, dim)."""
        rate = self.get_filter_bank(clip.rate).rate
        return self(clip.stream(rate), rate, clip.analysis, matrices).astype(STORED_DTYPE)

    def compute_speech_mask(self, clip: Clip, matrices: FilterMatrices | None = None) -> Array:
        """Return the mask of the frames of `clip` that become features, shape (n_frames,)."""
        bank = self.get_filter_bank(clip.rate)
        matrices = matrices or self.build_matrices(audio_rate=clip.rate)
        samples = clip.stream(bank.rate)
        analyser = get_analyser(matrices, bank, self.n_mfcc, (1.0,))
        _, power = analyser.compute_energies(iter_chunks(samples))
        return self._select_frames(samples, bank.rate, power, bank, clip.analysis)

    def iter_features_by_speed(
        self,
        samples: Samples,
        rate: float,
        analysis: SignalAnalysis | None,
        speeds: tuple[float, ...],
        matrices: FilterMatrices | None = None,
        speech_mask: Array | None = None,
    ) -> Iterator[Array]:
        """Yield unnormalised features at each of `speeds`, shape (n_speech_frames, dim).

        All speeds share one FFT and one frame selection, which `speech_mask` replaces if it is
        given. The other parameters are `__call__`'s.
        """
        bank = self.get_filter_bank(rate)
        matrices = matrices or self.build_matrices(speeds, rate)
        analyser = get_analyser(matrices, bank, self.n_mfcc, speeds)
        energies, power = analyser.compute_energies(
            resample_chunks(iter_chunks(samples), rate, bank.rate)
        )
        if not np.isfinite(power).all():
            raise BadAudioError("the samples hold NaN or infinity")
        if len(power) < MIN_SPEECH_FRAMES or power.max() < SILENCE_POWER:
            raise BadAudioError("no speech: the audio is silent or shorter than a syllable")
        if analysis is None and (self.vad == "speech" or self.fill_missing_bands):
            analysis = analyse_signal(samples, rate)
        if speech_mask is None:
            speech_mask = self._select_frames(samples, rate, power, bank, analysis)

        # Large arrays are released as early as possible, since a recording may last hours.
        energies_by_speed = np.hsplit(energies, len(speeds))
        del energies
        for speed in speeds:
            coefficients = self._compress_energies(
                np.ascontiguousarray(energies_by_speed.pop(0)),
                speech_mask,
                self._count_complete_bands(bank, analysis, speed),
            )
            coefficients = coefficients @ matrices.dct
            features = np.empty((speech_mask.sum(), self.dim), np.float32)
            for order in range(1 + self.deltas):
                if order:
                    coefficients = compute_deltas(
                        coefficients if speed == 1 else speed * coefficients
                    )
                columns = slice(order * self.n_mfcc, (order + 1) * self.n_mfcc)
                features[:, columns] = coefficients.compress(speech_mask, axis=0)
            if speed == 1 and np.ptp(features[:, 0]) < MIN_C0_RANGE:
                raise BadAudioError("no speech: the signal's level is constant")
            del coefficients
            yield features

    def normalise_in_place(self, features: Array) -> Array:
        """Apply the steps of `normalise` to `features`, shape (n_frames, dim), and return them."""
        for step in self.normalise:
            if step == "warp":
                from ivecta.frontend.warping import warp_features

                window = round(1000 * self.warp_seconds / self.hop_ms)
                for columns in iter_blocks(self.dim, WARP_COLUMNS_PER_BLOCK):
                    features[:, columns] = warp_features(features[:, columns], window)
            else:
                mean = np.ones(len(features), np.float32) @ features / len(features)
                centred_count = self.n_mfcc if step == "cms" else 1
                mean[centred_count:] = 0
                features -= mean
        return features

    def _count_complete_bands(
        self, bank: FilterBank, analysis: SignalAnalysis | None, speed: float
    ) -> int:
        """Return the number of bands that keep their measured energies. The rest are filled."""
        if analysis is None or not self.fill_missing_bands:
            return bank.bands
        bandwidth_hz = analysis.quality.bandwidth_hz
        # Resampled audio ends just above the highest band, which is still complete.
        if speed * bandwidth_hz < bank.high_hz:
            bandwidth_hz -= TRANSITION_HZ
        return int((bank.edges[2:] <= speed * bandwidth_hz).sum())

    def _compress_energies(self, energies: Array, speech_mask: Array, complete_count: int) -> Array:
        """Return log or root-compressed energies, shape (n_frames, n_bands), computed in place."""
        level = (speech_mask.astype(np.float32) @ energies).mean() / speech_mask.sum()
        energies += ENERGY_FLOOR * level
        logs = np.log(energies, out=energies)
        # Bands above the bandwidth describe only the channel, so they repeat the highest two.
        if MIN_COMPLETE_BANDS <= complete_count < logs.shape[1]:
            highest_two = logs[:, complete_count - 2, None] + logs[:, complete_count - 1, None]
            logs[:, complete_count:] = highest_two / 2
        # A root gives less weight than the log to low-energy detail, which is mostly the channel's.
        if self.compression:
            logs -= np.log(level)
            logs *= self.compression
            np.exp(logs, out=logs)
            logs -= 1
            logs /= self.compression
        return logs

    def _select_frames(
        self,
        samples: Samples,
        rate: float,
        power: Array,
        bank: FilterBank,
        analysis: SignalAnalysis | None,
    ) -> Array:
        """Return the mask of the frames to keep, shape (n_frames,)."""
        speech_mask = detect_speech(self.vad, samples, rate, power, bank, analysis)
        if self.drop_quietest and speech_mask.any():
            speech_mask &= power >= np.quantile(power[speech_mask], self.drop_quietest)
        if speech_mask.sum() < MIN_SPEECH_FRAMES:
            raise BadAudioError(f"no speech: the {self.vad} detector found only steady sound")
        return speech_mask


@cache
def _make_filter_bank(front_end: FrontEnd, rate: int) -> FilterBank:
    """Resolve the `auto` settings at `rate`, and validate the result."""
    default_band_count = max(24 if rate <= 8000 else 40, 5 * front_end.n_mfcc // 4)
    band_count = default_band_count if front_end.bands == "auto" else front_end.bands
    high_hz = "95%" if front_end.high_hz == "auto" else front_end.high_hz
    if isinstance(high_hz, str):
        high_hz = float(high_hz[:-1]) / 200 * rate
    if front_end.n_mfcc > band_count:
        raise InputError(
            f"n_mfcc is {front_end.n_mfcc}, but {band_count} bands allow {band_count} at most. "
            "Lower n_mfcc, or raise bands."
        )
    if high_hz > rate / 2:
        raise InputError(
            f"high_hz is {high_hz:g}, but a sample rate of {rate} allows {rate // 2} at most. "
            "Lower it, or use auto."
        )
    if front_end.low_hz + 500 > high_hz:
        raise InputError(
            f"low_hz is {front_end.low_hz:g}, but must be at least 500 Hz below high_hz, "
            f"{high_hz:g}. Lower low_hz, or raise high_hz."
        )
    if front_end.hop_ms > front_end.window_ms:
        raise InputError(
            f"hop_ms is {front_end.hop_ms:g}, but must not exceed window_ms, "
            f"{front_end.window_ms:g}. Lower hop_ms, or raise window_ms."
        )
    return FilterBank(
        rate=rate,
        window=round(rate * front_end.window_ms / 1000),
        hop=round(rate * front_end.hop_ms / 1000),
        bands=band_count,
        low_hz=front_end.low_hz,
        high_hz=high_hz,
        mel=front_end.scale == "mel",
        pre_emphasis=front_end.pre_emphasis,
        remove_offset=front_end.remove_offset,
    )
