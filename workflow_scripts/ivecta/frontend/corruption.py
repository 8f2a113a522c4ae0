"""Reverberation and additive noise from recorded sounds, applied in bounded memory."""

from collections.abc import Iterable, Iterator

import numpy as np

from ivecta.arrays import Array
from ivecta.frontend.samples import Samples, Spool, iter_chunks

LEVEL_FRAME_SECONDS = 0.02
# A frame is active if its power is within 30 dB of this quantile of the frames' powers.
LOUD_QUANTILE = 0.99
ACTIVE_POWER_RATIO = 1e-3
# An impulse response is kept from this long before its peak to this long after it.
LEAD_SECONDS = 0.001
MAX_TAIL_SECONDS = 3.0


def apply_impulse_response(samples: Samples, rate: int, impulse_response: Array) -> Spool:
    """Return `samples` convolved with a response whose peak is moved to the start.

    The length and the timing stay the same, and the response is scaled to unit energy.
    """
    peak = int(np.abs(impulse_response).argmax())
    start = max(0, peak - round(LEAD_SECONDS * rate))
    response = impulse_response[start : peak + round(MAX_TAIL_SECONDS * rate)]
    return Spool(_convolve_chunks(iter_chunks(samples), response / np.linalg.norm(response)))


def add_noise(samples: Samples, rate: int, noise: Array, snr_db: float) -> Spool:
    """Return `samples` plus `noise`, which is repeated if it is shorter.

    `snr_db` is the ratio of their mean powers over the active frames of each, so that neither
    pauses nor sparse noises change it.
    """
    noise = noise[: len(samples)]
    power_ratio = compute_active_power(samples, rate) / compute_active_power(noise, rate)
    scaled_noise = noise * np.float32(np.sqrt(power_ratio) * 10 ** (-snr_db / 20))
    result = Spool()
    for chunk in iter_chunks(samples):
        offset = len(result) % len(noise)
        result.append(chunk + np.resize(np.roll(scaled_noise, -offset), len(chunk)))
    return result


def compute_active_power(samples: Samples, rate: int) -> float:
    """Return the mean power of the active frames."""
    powers = compute_frame_powers(samples, rate)
    return float(powers[find_active_frames(powers)].mean())


def compute_frame_powers(samples: Samples, rate: int) -> Array:
    """Return the mean square of every LEVEL_FRAME_SECONDS, shape (n_frames,)."""
    length = round(LEVEL_FRAME_SECONDS * rate)
    powers = []
    remainder = np.zeros(0, np.float32)
    for chunk in iter_chunks(samples):
        values = np.concatenate([remainder, chunk])
        frames, remainder = np.split(values, [len(values) - len(values) % length])
        frames = frames.reshape(-1, length)
        powers.append(np.vecdot(frames, frames) / length)
    return np.concatenate([*powers, [remainder @ remainder / length]])


def find_active_frames(powers: Array) -> Array:
    """Return the mask of the frames that are not pauses, shape (n_frames,)."""
    audible = powers[powers > 0]
    loud_power = np.quantile(audible, LOUD_QUANTILE) if len(audible) else 0.0
    return powers >= ACTIVE_POWER_RATIO * loud_power


def _convolve_chunks(chunks: Iterable[Array], response: Array) -> Iterator[Array]:
    """Yield the convolution by overlap-add, in chunks of the same lengths."""
    from scipy.fft import irfft, next_fast_len, rfft

    tail = np.zeros(0, np.float32)
    spectra = {}
    for chunk in chunks:
        length = len(chunk) + len(response) - 1
        fft_size = next_fast_len(length, real=True)
        if fft_size not in spectra:
            spectra[fft_size] = rfft(response, fft_size)
        output = irfft(rfft(chunk, fft_size) * spectra[fft_size], fft_size)[:length]
        output[: len(tail)] += tail
        tail = output[len(chunk) :]
        yield output[: len(chunk)]
