"""The methods of `System` that read a trial list."""

from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

from ivecta import storage
from ivecta.arrays import Array
from ivecta.errors import InputError
from ivecta.inference.recordings import ListOptions, PathArgument
from ivecta.inference.system_base import SystemBase
from ivecta.storage.formats import save_versioned
from ivecta.utils.paths import get_skipped_trials_path

if TYPE_CHECKING:
    from ivecta.inference.case_conditions import ConditionOptions
    from ivecta.inference.recalibration import CalibrationOptions
    from ivecta.inference.validation import Validation


class TrialListMethods(SystemBase):
    """Scoring, validation and calibration."""

    def score(
        self,
        trials: PathArgument,
        audio: PathArgument,
        out: PathArgument | None = None,
        ratios: bool = False,
        **options: Unpack[ListOptions],
    ) -> Array:
        """Score a trial list.

        Parameters
        ----------
        trials : path
            Lines of `enrol test`, or any other layout of trial list.
        audio : path
            An utterance table, a Kaldi directory or a directory of audio files.
        out : path, optional
            Where to write lines of `enrol test score`.
        ratios : bool
            Whether to give base-10 log likelihood ratios in place of scores.
        **options
            `enrolment`: the path of an enrolment map. `channel`: "a", "b" or "mix". `turns`:
            turn files; each utterance is then only the turns of its `speaker`. `skip_bad`:
            whether to omit the trials with a missing, damaged or silent recording. `progress`: as
            for `embed_many`. `warn`: a function that is called with lists of warnings.

        Returns
        -------
        (n_trials,) array
            In list order. A skipped trial is NaN, and a withheld ratio is 0.
        """
        from ivecta.inference.list_scoring import score_trial_list

        if ratios and self.model.calibrator is None:
            raise InputError(f"{self.name}: {self.model.uncalibrated_reason}")
        output_path = Path(out) if out else None
        if output_path:
            inputs = (self.name, trials, audio, options.get("enrolment"))
            storage.check_output_path(output_path, *inputs)
            storage.check_output_path(get_skipped_trials_path(output_path), *inputs)
        return score_trial_list(
            self.model, trials, audio, output_path, ratios, options, self.moved_paths
        )

    def validate(
        self,
        trials: PathArgument,
        audio: PathArgument,
        out: PathArgument,
        **options: "Unpack[ConditionOptions]",  # noqa: UP037
    ) -> "Validation":  # noqa: UP037  (inspect.signature would evaluate an unquoted name.)
        """Measure the unchanged system on labelled trials, and write a report.

        Parameters
        ----------
        trials, audio, **options
            As for `score`. The trials must have labels, and no recording that the system was
            fitted to. The options may also have the codecs and durations of `calibrate`.
        out : path
            The directory for metrics.tsv, report.html and the error analysis.

        Returns
        -------
        Validation
        """
        from ivecta.inference.validation import validate_system

        return validate_system(
            self.model, self.name, trials, audio, Path(out), options, self.moved_paths
        )

    def calibrate(
        self,
        trials: PathArgument,
        audio: PathArgument,
        out: PathArgument,
        reference: PathArgument | None = None,
        **options: "Unpack[CalibrationOptions]",  # noqa: UP037  (As for `validate`.)
    ) -> Self:
        """Write a copy of the system whose ratios are fitted to labelled trials.

        Parameters
        ----------
        trials, audio, **options
            As for `score`. At least 10 speakers must have usable target trials.
        out : path
            The new system file. A different file at this path is set aside.
        reference : path, optional
            At least 50 usable recordings of other speakers, which replace the cohort.
        degraded_copies : bool
            Whether to fit degraded copies too, for conditions that the trials lack. It excludes
            the codec and duration options.
        population_margin : bool
            False gives ratios their full strength, which holds only for the trials' population.
        questioned_codec, questioned_seconds, known_codec, known_seconds : optional
            The codec and the speech duration to give that side of every trial, and the reference.

        Returns
        -------
        System
            The new system. It can use this one's galleries.
        """
        from ivecta.inference.recalibration import recalibrate_model

        inputs = (self.name, trials, audio, reference, options.get("enrolment"))
        storage.check_output_path(Path(out), *inputs)
        model = recalibrate_model(self.model, trials, audio, reference, options)
        with storage.write_with_backup(Path(out), self.moved_paths) as temporary_path:
            save_versioned(temporary_path, "system", model)
        return type(self)(model, str(out))
