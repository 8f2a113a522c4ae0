"""The settings and the processing of frames that Kaldi computed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le, MinLen

from ivecta.arrays import Array
from ivecta.errors import BadAudioError
from ivecta.frontend.cepstra import compute_deltas
from ivecta.frontend.front_end import FrontEnd

# Larger values would overflow the float32 sums of their squares.
MAX_MAGNITUDE = 1e12


@dataclass(frozen=True)
class KaldiFeatures:
    """Features to import in place of a front end's. By default only the VAD is applied to them.

    Parameters
    ----------
    scp
        Files such as `feats.scp`, or Kaldi directories that hold one.
    vad
        Keep only the speech frames of a `vad.scp` beside the scp file, if there is one.
    deltas
        Orders of five-frame deltas to append. They are computed before any frame is removed.
    normalise
        Steps in order, as for `features`. `cms` subtracts the mean of every imported feature.
    hop_ms
        The step between frames, which gives their duration.
    """

    scp: Path | Annotated[list[Path], MinLen(1)]
    vad: bool = True
    deltas: Annotated[int, Ge(0), Le(2)] = 0
    normalise: tuple[Literal["cms", "level", "warp"], ...] = ()
    hop_ms: Annotated[float, Ge(1), Le(1000)] = 10.0

    @property
    def locations(self) -> list[Path]:
        """The files and directories of `scp`."""
        paths = self.scp if isinstance(self.scp, list) else [self.scp]
        return [path.expanduser() for path in paths]

    def build_front_end(self, dim: int) -> FrontEnd:
        """Return the front end whose last steps apply to frames of `dim` imported features."""
        return FrontEnd(
            n_mfcc=dim, deltas=self.deltas, normalise=self.normalise, hop_ms=self.hop_ms
        )


def process_frames(frames: Array, speech_mask: Array | None, front_end: FrontEnd) -> Array:
    """Return the normalised speech frames with their deltas, shape (n_speech_frames, dim).

    Raise BadAudioError if `frames`, shape (n_frames, n_mfcc), are not finite or do not vary.
    """
    if not np.abs(frames).max() < MAX_MAGNITUDE:
        raise BadAudioError(f"the features hold NaN, infinity or values above {MAX_MAGNITUDE:g}")
    if (frames == frames[0]).all():
        raise BadAudioError("no speech: the features are constant")
    orders = [frames]
    for _ in range(front_end.deltas):
        orders.append(compute_deltas(orders[-1]))
    features = np.hstack(orders)
    return front_end.normalise_in_place(features if speech_mask is None else features[speech_mask])
