"""The windows of speech in a recording."""

from dataclasses import dataclass, replace

import numpy as np

from ivecta.arrays import Array
from ivecta.frontend.signal_analysis import SignalAnalysis

FRAMES_PER_SECOND = 100
MIN_RELIABLE_VOICED_SECONDS = 0.3
LOUD_WINDOW_QUANTILE = 0.9
QUIET_DB = 8
# One side of a call typically has 0.1, and with a television in its pauses 0.6.
MAX_QUIET_FRACTION = 0.4
WINDOW_FIELDS = ("spans", "speech_seconds", "voiced_seconds", "levels_db", "is_repeat")


@dataclass(frozen=True)
class Windows:
    """Disjoint windows of speech, in order of time.

    Attributes
    ----------
    spans : (n_windows, 2)
        Starts and ends in seconds.
    speech_seconds : (n_windows,)
        The duration of each window without its pauses.
    voiced_seconds : (n_windows,)
        The duration of each window's loud, voiced frames.
    levels_db : (n_windows,)
        The mean power of those frames or, without any, of all the window's.
    is_repeat : (n_windows,)
        Whether each window is in a loop of audio, after its first period.
    speech_mask : (n_frames,)
        The frames of the whole recording that the VAD keeps.
    music_seconds : float
        The duration of the music that the VAD keeps. It is in no window.
    quiet_seconds : float
        The duration of the quiet windows, including those that were dropped as music or noise.
    analysis : SignalAnalysis
        That of the block with the most speech. Its bandwidth applies to every window.
    """

    spans: Array
    speech_seconds: Array
    voiced_seconds: Array
    levels_db: Array
    is_repeat: Array
    speech_mask: Array
    music_seconds: float
    quiet_seconds: float
    analysis: SignalAnalysis

    @property
    def is_reliable(self) -> Array:
        """Whether each window has enough voiced speech to represent a voice, shape (n_windows,)."""
        return self.voiced_seconds >= MIN_RELIABLE_VOICED_SECONDS

    @property
    def is_core(self) -> Array:
        """Whether each window is to be clustered. The others only join the nearest cluster.

        In a loop, the copies of each phrase would be a tight cluster, and pass for a voice.
        """
        return self.is_reliable & ~self.is_repeat

    @property
    def loud_level_db(self) -> float:
        """The level that the loud, reliable windows reach, or minus infinity without any."""
        levels_db = self.levels_db[self.is_reliable]
        return float(np.quantile(levels_db, LOUD_WINDOW_QUANTILE)) if len(levels_db) else -np.inf

    @property
    def is_quiet(self) -> Array:
        """Whether each window is far below the loud ones, shape (n_windows,)."""
        return self.levels_db < self.loud_level_db - QUIET_DB

    @property
    def has_background(self) -> bool:
        """Whether too much of what the VAD keeps is quiet to be one person's speech.

        It may be a television that is heard in the pauses, even if the windows are too few, too
        mixed or too faint to show a second voice.
        """
        sound_seconds = self.speech_mask.sum() / FRAMES_PER_SECOND
        return bool(self.quiet_seconds > MAX_QUIET_FRACTION * sound_seconds)

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, rows: Array | slice) -> Windows:
        return replace(self, **{name: getattr(self, name)[rows] for name in WINDOW_FIELDS})
