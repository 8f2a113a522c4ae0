"""The quality measures of a recording."""

from math import nan
from typing import NamedTuple

import numpy as np

from ivecta.arrays import Array


class Quality(NamedTuple):
    """A recording's measures, which are NaN if it has no audio.

    A quality matrix has a row for each recording and a column for each field. Galleries store such
    matrices, so a change to the fields' order or number needs a migration.

    Attributes
    ----------
    seconds
        The duration of the speech, including its short pauses.
    bandwidth_hz
        The frequency at which the spectrum ends.
    bass_db
        The level below 200 Hz relative to 300 to 1,000 Hz. A telephone line gives about −25.
    snr_db
        The level of the loud frames relative to the quiet ones.
    tone_seconds
        The duration of tones or music that are about as loud as the speech.
    offset
        The DC offset relative to the speech's amplitude.
    is_speech
        1, or 0 for music, tones and noise.
    total_seconds
        The duration, including non-speech.
    flux_db
        The mean change of a band's level between frames. Reverberation and noise lower it.
    loud_fraction
        The fraction of the speech within 20 dB of its loud frames. Clipping, compression and a
        second talker raise it.
    ripple_db
        The fine structure of the long-term spectrum. An echo, a room and hum raise it.
    treble_db
        The level from 4,500 to 7,500 Hz relative to the speech band, or NaN for narrowband audio.
        Aliasing and hiss raise it.
    kurtosis
        That of the loudest frames' samples, as a geometric mean. Clipping lowers it.
    pitch_hz
        The median pitch.
    """

    seconds: float
    bandwidth_hz: float
    bass_db: float
    snr_db: float
    tone_seconds: float
    offset: float
    is_speech: float
    total_seconds: float
    flux_db: float = nan
    loud_fraction: float = nan
    ripple_db: float = nan
    treble_db: float = nan
    kurtosis: float = nan
    pitch_hz: float = nan


def make_unknown_quality(count: int) -> Array:
    """Return a quality matrix of NaN for `count` recordings."""
    return np.full((count, len(Quality._fields)), np.nan)


def get_quality_column(qualities: Array, name: str) -> Array:
    """Return the measure `name` from a quality matrix, shape (n_recordings,)."""
    return qualities[:, Quality._fields.index(name)]
