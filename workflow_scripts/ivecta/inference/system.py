"""`System`, the Python interface to a trained system."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ivecta import storage
from ivecta.arrays import Array
from ivecta.embedders.hub import is_network
from ivecta.errors import InputError
from ivecta.inference.bare_network import load_bare_network
from ivecta.inference.comparison import compare_recordings
from ivecta.inference.migrations.loading import load_system_file
from ivecta.inference.recordings import (
    ProgressCallback,
    RecordingInput,
    embed_recordings,
    get_source,
    select_group,
)
from ivecta.inference.system_diarisation import DiarisationMethods
from ivecta.inference.system_galleries import GalleryMethods
from ivecta.inference.system_trial_lists import TrialListMethods
from ivecta.inference.verdicts import Verdict
from ivecta.inference.voices import resolve_speakers

if TYPE_CHECKING:
    from ivecta.inference.case_file import CaseInput


class System(GalleryMethods, DiarisationMethods, TrialListMethods):
    """A trained speaker verification system. Open one with `System.load`.

    A recording is a path, a `Source` (a path with a channel or a span) or `(samples, rate)`. For
    a system built on imported vectors, it is a dict from each embedding's name to its vector.
    Every method raises `InputError` for bad input.

    The methods that read trial lists or draw figures import their modules when they are called,
    because pandas and matplotlib take longer to load than a comparison takes to run.

    Attributes
    ----------
    model : SystemModel
    name : str
        The path or network name that the system was loaded from.
    moved_paths : list of Path
        The new paths of the files that its methods have set aside rather than overwritten.
    """

    @classmethod
    def load(
        cls, system: str | Path, front_end: str | None = None, vad: str | None = None
    ) -> System:
        """Open a system file or a pretrained network.

        Parameters
        ----------
        system : path or str
            A system.h5, or a network's preset name, `hf://` address or ONNX file. A network scores
            by cosine, and gives no ratios until it is calibrated.
        front_end : str, optional
            The network's family of input features, if its file does not state one.
        vad : {"speech", "none"}, optional
            Whether a network embeds only the speech, which is the default, or the whole recording.

        Returns
        -------
        System
        """
        name = str(system)
        if is_network(name):
            return cls(load_bare_network(name, front_end, vad), name)
        if vad is not None:
            raise InputError(
                f"{name}: --vad applies only to a bare network, and a system file stores its own "
                "setting. Leave out --vad."
            )
        return cls(load_system_file(system), name)

    @property
    def split_by(self) -> str | None:
        """The column whose values name the system's groups, such as "gender", or None."""
        return self.model.split_by

    def embed(
        self,
        *recordings: RecordingInput,
        embedding: str | None = None,
        group: str | None = None,
        skip_bad: bool = False,
    ) -> Array:
        """Extract raw embeddings.

        Parameters
        ----------
        *recordings
        embedding : str, optional
            One embedding's name. By default, all embeddings are concatenated.
        group : str, optional
            The value of `split_by` whose models to use. By default, the likeliest group.
        skip_bad : bool
            Whether a missing, damaged or silent recording gives a row of NaN, not an error.

        Returns
        -------
        (n_recordings, dim) array
        """
        vectors, _ = self.embed_many(recordings, embedding, group, skip_bad)
        return vectors

    def embed_many(
        self,
        recordings: Sequence[RecordingInput],
        embedding: str | None = None,
        group: str | None = None,
        skip_bad: bool = False,
        progress: ProgressCallback | None = None,
    ) -> tuple[Array, dict[int, str]]:
        """Extract raw embeddings, and report the skipped recordings.

        Parameters
        ----------
        recordings, embedding, group, skip_bad
            As for `embed`.
        progress : callable, optional
            Called after each batch with the number of recordings done and their total.

        Returns
        -------
        vectors : (n_recordings, dim) array
        skipped : dict
            The error message of each skipped recording, by its index.
        """
        recordings = resolve_speakers(self.model, recordings)
        embedders = self.model.groups[select_group(self.model, recordings, group)].embedders
        selected = [named for named in embedders if embedding in (None, named.name)]
        if not selected:
            names = ", ".join(named.name for named in embedders)
            raise InputError(f"There is no embedding {embedding!r}. Choose from: {names}.")
        embedded = embed_recordings(selected, recordings, skip_bad, progress, measure_quality=False)
        valid_vectors = np.hstack(embedded.recordings.vectors)
        vectors = np.full((len(recordings), valid_vectors.shape[1]), np.nan, valid_vectors.dtype)
        vectors[embedded.input_indices] = valid_vectors
        return vectors, embedded.skip_messages

    def compare(
        self,
        *recordings: RecordingInput,
        group: str | None = None,
        force: bool = False,
        record: str | Path | None = None,
        speakers: int | None = None,
        case: "CaseInput | None" = None,  # noqa: UP037  (As for `validate`.)
    ) -> Verdict:
        """Compare a questioned recording with recordings of a known speaker.

        Parameters
        ----------
        *recordings
            One or more of the known speaker, followed by the questioned one.
        group : str, optional
            The known speaker's value of `split_by`. By default, the likeliest group.
        force : bool
            Whether to accept known recordings that seem to be of different speakers, or to hold
            several voices.
        record : path, optional
            Where to write a printable HTML record of the case.
        speakers : int, optional
            The number of voices in the questioned recording. By default, it is estimated.
        case : path or mapping, optional
            A case file, or its content, with the case's details for the record.

        Returns
        -------
        Verdict
        """
        if len(recordings) < 2:
            raise InputError("A comparison needs a known recording and then a questioned one.")
        if record:
            audio_paths = [source.path for source in map(get_source, recordings) if source]
            storage.check_output_path(Path(record), self.name, *audio_paths)
        case_details = None
        if case is not None:
            from ivecta.inference.case_file import read_case

            case_details = read_case(case)
            case_details.check_comparison(self.model, self.name, recordings, record)
        model = self.model
        resolved = resolve_speakers(model, recordings)
        group_model = model.groups[select_group(model, resolved[:-1], group)]
        verdict, features = compare_recordings(model, group_model, resolved, force, speakers)
        if record:
            from ivecta.inference.case_record import write_case_record

            write_case_record(
                model,
                self.name,
                group_model,
                resolved,
                verdict,
                force,
                Path(record),
                self.moved_paths,
                case=case_details,
                features=features,
                speaker_count=speakers,
            )
        return verdict
