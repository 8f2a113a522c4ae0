"""The methods of `System` that sort speech by voice."""

from collections.abc import Sequence

from ivecta.arrays import Array
from ivecta.diarisation import Voice
from ivecta.inference.grouping import group_recordings
from ivecta.inference.recordings import ProgressCallback, RecordingInput, select_group
from ivecta.inference.system_base import SystemBase
from ivecta.inference.voices import diarise_recording, resolve_speakers


class DiarisationMethods(SystemBase):
    """Diarisation of one recording, and clustering of many."""

    def diarise(
        self,
        recording: RecordingInput,
        speakers: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> list[Voice]:
        """Find who speaks when in a recording.

        Parameters
        ----------
        recording
        speakers : int, optional
            The number of voices. By default, it is estimated.
        progress : callable, optional
            Called now and then with the seconds of audio read and their total, in two passes.

        Returns
        -------
        list of Voice
            In order of first appearance, with times in seconds of the file. It is empty if the
            recording holds no speech.
        """
        (resolved,) = resolve_speakers(self.model, [recording])
        return diarise_recording(self.model, resolved, speakers, progress)

    def cluster(
        self,
        *recordings: RecordingInput,
        speakers: int | None = None,
        group: str | None = None,
        skip_bad: bool = False,
    ) -> Array:
        """Group recordings by voice. Each is taken to hold one voice.

        Parameters
        ----------
        *recordings
        speakers : int, optional
            The number of clusters. By default, it is estimated.
        group, skip_bad
            As for `embed`. A skipped recording gets the cluster 0.

        Returns
        -------
        (n_recordings,) int array
            Each recording's cluster: 1, 2 and so on, in order of first appearance.
        """
        clusters, _ = self.cluster_many(recordings, speakers, group, skip_bad)
        return clusters

    def cluster_many(
        self,
        recordings: Sequence[RecordingInput],
        speakers: int | None = None,
        group: str | None = None,
        skip_bad: bool = False,
        progress: ProgressCallback | None = None,
    ) -> tuple[Array, dict[int, str]]:
        """Return what `cluster` does, and the skipped recordings as `embed_many` does."""
        resolved = resolve_speakers(self.model, recordings)
        group_model = self.model.groups[select_group(self.model, resolved, group)]
        return group_recordings(self.model, group_model, resolved, speakers, skip_bad, progress)
