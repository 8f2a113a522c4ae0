"""The methods of `System` that use a gallery."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ivecta import storage
from ivecta.inference import gallery_management
from ivecta.inference.enrolment import EnrolmentOptions, EnrolmentResult, enrol_in_gallery
from ivecta.inference.galleries import Gallery
from ivecta.inference.rebuilding import rebuild_gallery
from ivecta.inference.recordings import PathArgument, ProgressCallback, RecordingInput
from ivecta.inference.system_base import SystemBase
from ivecta.inference.verdicts import Verdict, rank_speakers
from ivecta.inference.voices import embed_with_voices, resolve_speakers


class GalleryMethods(SystemBase):
    """Enrolment, verification and identification."""

    list_speakers = staticmethod(gallery_management.list_speakers)
    remove = staticmethod(gallery_management.remove_speaker)
    rename = staticmethod(gallery_management.rename_speaker)

    def enrol(
        self,
        gallery: str | Path,
        name: str,
        *recordings: RecordingInput,
        group: str | None = None,
        replace: bool = False,
        force: bool = False,
        skip_bad: bool = False,
    ) -> EnrolmentResult:
        """Add a speaker to a gallery, or add recordings to an enrolled speaker.

        Parameters
        ----------
        gallery : path
            The gallery file, which is created if it does not exist.
        name : str
            Printable text in any script. Its Unicode form and whitespace are normalised.
        *recordings
        group : str, optional
            The speaker's value of `split_by`. By default, the likeliest group.
        replace : bool
            Whether to discard the speaker's earlier recordings.
        force : bool
            Whether to accept recordings that seem to be of different speakers, or to hold several
            voices.
        skip_bad : bool
            Whether to omit missing, damaged and silent recordings, and those with several voices.

        Returns
        -------
        EnrolmentResult
        """
        return self.enrol_many(gallery, {name: recordings}, group, replace, force, skip_bad)[0]

    def enrol_many(
        self,
        gallery: str | Path,
        speakers: Mapping[str, Sequence[RecordingInput]],
        group: str | None = None,
        replace: bool = False,
        force: bool = False,
        skip_bad: bool = False,
        progress: ProgressCallback | None = None,
    ) -> list[EnrolmentResult]:
        """Enrol several speakers: all of them or, after an error, none.

        Parameters
        ----------
        gallery, group, replace, force, skip_bad
            As for `enrol`.
        speakers : mapping
            Each speaker's recordings, by name.
        progress : callable, optional
            As for `embed_many`.

        Returns
        -------
        list of EnrolmentResult
            One for each speaker, ordered by group.
        """
        options = EnrolmentOptions(
            group_name=group,
            replace_existing=replace,
            force=force,
            skip_bad=skip_bad,
            progress=progress,
        )
        return enrol_in_gallery(self.model, self.name, gallery, speakers, options)

    def verify(
        self, gallery: str | Path, name: str, recording: RecordingInput, speakers: int | None = None
    ) -> Verdict:
        """Compare a recording with one enrolled speaker.

        Parameters
        ----------
        gallery : path
        name : str
            The enrolled speaker.
        recording
            The questioned recording.
        speakers : int, optional
            As for `compare`.

        Returns
        -------
        Verdict
        """
        loaded_gallery = Gallery.open(gallery)
        model = loaded_gallery.match_model(self.model, self.name)
        group_index, speaker = loaded_gallery.get_speaker(name)
        speaker = loaded_gallery.refresh_speakers(model, group_index, speaker)
        group = model.groups[group_index]
        recordings = resolve_speakers(model, [recording])
        test, voices = embed_with_voices(
            model, group, recordings, suggest_skipping=False, speaker_counts=[speakers]
        )
        (verdict,) = next(rank_speakers(model, group, speaker, test, voices))
        return verdict

    def identify(
        self,
        gallery: str | Path,
        recording: RecordingInput,
        top: int | None = None,
        speakers: int | None = None,
    ) -> list[Verdict]:
        """Rank a gallery's speakers for a recording.

        Parameters
        ----------
        gallery : path
        recording
            The questioned recording.
        top : int, optional
            The maximum number of verdicts. By default, one for every speaker.
        speakers : int, optional
            As for `compare`.

        Returns
        -------
        list of Verdict
            By descending score of the recording's best voice.
        """
        rankings, _ = self.identify_many(gallery, [recording], top, speakers=speakers)
        return rankings[0]

    def identify_many(
        self,
        gallery: str | Path,
        recordings: Sequence[RecordingInput],
        top: int | None = None,
        skip_bad: bool = False,
        speakers: int | None = None,
    ) -> tuple[list[list[Verdict]], dict[int, str]]:
        """Rank a gallery's speakers for each of several recordings.

        Parameters
        ----------
        gallery, top, speakers
            As for `identify`.
        recordings : sequence
        skip_bad : bool
            Whether a missing, damaged or silent recording gives an empty ranking, not an error.

        Returns
        -------
        rankings : list of list of Verdict
            One for each recording.
        skipped : dict
            The error message of each skipped recording, by its index.
        """
        loaded_gallery = Gallery.open(gallery)
        model = loaded_gallery.match_model(self.model, self.name)
        loaded_gallery.refresh_models(model)
        rankings: list[list[Verdict]] = [[] for _ in recordings]
        skipped: dict[int, str] = {}
        recordings = resolve_speakers(model, recordings)
        for group, enrolled in zip(model.groups, loaded_gallery.groups):
            if enrolled is None:
                continue
            tests, voices = embed_with_voices(
                model, group, recordings, skip_bad, speaker_counts=[speakers] * len(recordings)
            )
            skipped |= tests.skip_messages
            group_rankings = rank_speakers(model, group, enrolled, tests, voices, top)
            for index, verdicts in zip(tests.input_indices, group_rankings):
                merged = sorted(rankings[index] + verdicts, key=lambda verdict: -verdict.best_score)
                rankings[index] = merged[:top]
        return rankings, skipped

    def rebuild(
        self,
        gallery: PathArgument,
        out: PathArgument,
        skip_bad: bool = False,
        progress: ProgressCallback | None = None,
    ) -> list[EnrolmentResult]:
        """Enrol the speakers of another system's gallery, from the audio files that it names.

        Parameters
        ----------
        gallery : path
            The existing gallery, which is not changed.
        out : path
            The new gallery. A different file at this path is set aside.
        skip_bad : bool
            Whether to omit the recordings whose files are missing, changed or unusable.
        progress : callable, optional
            As for `embed_many`.

        Returns
        -------
        list of EnrolmentResult
            One for each speaker. The first also has the warnings about missing and changed files.
        """
        storage.check_output_path(Path(out), gallery, self.name)
        return rebuild_gallery(
            self.model, Path(gallery), Path(out), skip_bad, progress, self.moved_paths
        )
