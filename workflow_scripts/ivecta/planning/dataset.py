"""The validated corpus of a config, and the manifests that jobs read from it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ivecta.arrays import Array
from ivecta.config.grid import Grid
from ivecta.config.schema import Config
from ivecta.corpus.degraded_copies import plan_calibration_copies
from ivecta.corpus.label_checks import build_labels, check_labels
from ivecta.corpus.reading import add_audio_metadata, read_corpus
from ivecta.corpus.resolved_trials import Trials
from ivecta.corpus.trial_conditions import Grouping
from ivecta.corpus.trial_labels import TARGET, UNLABELLED, TrialLabels
from ivecta.corpus.turns.utterances import restrict_to_turns
from ivecta.corpus.utterances import DIGEST_COLUMNS
from ivecta.errors import ErrorCollector, InputError
from ivecta.frontend import Augmentation
from ivecta.planning import checks
from ivecta.planning.imported import ImportedVectors, load_imports
from ivecta.planning.imported_features import ImportedFeatures
from ivecta.planning.plan import Manifest
from ivecta.planning.shards import Shard, shard_degraded_copies
from ivecta.planning.sounds import plan_sounds
from ivecta.planning.training_roles import (
    build_role_masks,
    list_optional_roles,
    list_required_roles,
)
from ivecta.planning.trial_layout import TrialLayout
from ivecta.reporting.records import UtteranceDetails
from ivecta.utils.paths import make_project_relative


@dataclass
class Dataset:
    """The utterances and trials of one config.

    Attributes
    ----------
    table
        Every utterance. USED marks the sets that are trained on or appear in trials, and GROUP
        holds the value of `split_by`.
    trials
        None if they could not be resolved, in which case planning only collects more errors.
    roles
        For each key of `train_on` that some system needs, the mask of its rows.
    augmented_sets
        The training sets that `augment` applies to, independent of which systems there are.
    imported
        The imported vectors, by embedding name.
    imported_features
        Kaldi's features, by embedding name.
    stated_quality : (n_utterances, n_quality_measures)
        The measures that the table states, for imported data. It has no rows if there is none.
    is_required : (n_utterances,)
        The mask of the rows that train or appear in trials.
    has_drawn_trials
        Whether the trials were drawn from the seed, and so are written to the results.
    warnings
        Messages for the terminal and the report.
    split_by
        The column whose values get separate models, with `auto` resolved.
    report_by
        The columns by which metrics are broken down.
    seed
        The config's seed.
    has_multi_speaker_tests
        Whether the test recordings are diarised.
    """

    table: pd.DataFrame
    trials: Trials | None
    roles: dict[str, Array]
    augmented_sets: set[str]
    imported: dict[str, ImportedVectors]
    imported_features: dict[str, ImportedFeatures]
    stated_quality: Array
    is_required: Array
    has_drawn_trials: bool
    warnings: list[str]
    split_by: str | None
    report_by: list[Grouping | str]
    seed: int
    has_multi_speaker_tests: bool
    _simulations: dict[str, tuple[Manifest | None, list[Shard]]] = field(default_factory=dict)
    _sounds: dict[object, Manifest] = field(default_factory=dict)

    @property
    def skipped_vectors(self) -> list[list[str]]:
        """The id, file name and reason for each utterance without a valid imported vector."""
        return [row for imported in self.imported.values() for row in imported.skipped]

    @cached_property
    def layout(self) -> TrialLayout:
        """The trials, divided into shards of models."""
        assert self.trials is not None
        return TrialLayout(self.table, self.trials)

    @cached_property
    def evaluation_is_labelled(self) -> bool:
        """Whether any evaluation trial has a label."""
        trials = self.layout.trials
        return bool((trials.kinds[trials.evaluation] != UNLABELLED).any())

    @cached_property
    def labels(self) -> Manifest | None:
        """The manifest of all trials' ground truth, or None if no trial has a label."""
        if (self.layout.trials.kinds == UNLABELLED).all():
            return None
        return Manifest.from_content("labels", self._labels)

    @cached_property
    def development_labels(self) -> Manifest | None:
        """The manifest of the development trials' target mask, if there are such trials."""
        trials = self.layout.trials
        if trials.development is None:
            return None
        return Manifest.from_content(
            "labels", {"targets": trials.kinds[trials.development.rows] == TARGET}
        )

    @cached_property
    def training_ids(self) -> Manifest:
        """The manifest of the sorted ids of all training utterances."""
        ids = np.sort(self.table["utterance"].to_numpy()[self._is_training])
        return Manifest.from_content("training", {"ids": ids})

    @cached_property
    def _is_training(self) -> Array:
        return np.logical_or.reduce([np.zeros(len(self.table), bool), *self.roles.values()])

    @cached_property
    def details(self) -> Manifest:
        """The manifest that describes trial and back-end utterances in the error analysis."""
        is_training = self.roles.get("backend", np.zeros(len(self.table), bool))
        mask = is_training | self._is_in_trials
        rows = self.table[mask]
        seconds = rows["SECONDS"].to_numpy() if "SECONDS" in rows else np.full(len(rows), np.nan)
        details = UtteranceDetails(
            utterance=rows["utterance"].to_numpy(),
            path=make_project_relative(rows["path"]),
            speaker=rows["speaker"].to_numpy(),
            seconds=seconds,
            training=is_training[mask],
        )
        return Manifest.from_content("details", details)

    def get_sounds(self, augmentation: Augmentation) -> Manifest:
        """Return the manifest of an augmentation's sounds. Each directory is scanned once."""
        directories = (augmentation.noises, augmentation.impulse_responses)
        if directories not in self._sounds:
            trial_digests = self.table[DIGEST_COLUMNS[0]][self.is_required & ~self._is_training]
            self._sounds[directories] = plan_sounds(augmentation, trial_digests.to_numpy())
        return self._sounds[directories]

    def get_trial_rows(self, group: str) -> Array:
        """Return the indices of the rows of `group` that appear in trials."""
        return np.flatnonzero(self._is_in_trials & (self.table["GROUP"] == group).to_numpy())

    def get_training_rows(self, group: str) -> Array:
        """Return the indices of the rows of `group` that train any part of a system."""
        return np.flatnonzero(self._is_training & (self.table["GROUP"] == group).to_numpy())

    def get_simulation(self, group: str) -> tuple[Manifest | None, list[Shard]]:
        """Return the trials between degraded copies that calibrate `group`, and their shards.

        The manifest is None, and there are no shards, if the labelled trials allow none.
        """
        if group not in self._simulations:
            self._simulations[group] = self._plan_simulation(group)
        return self._simulations[group]

    def _plan_simulation(self, group: str) -> tuple[Manifest | None, list[Shard]]:
        if self.labels is None:
            return None, []
        trials = self.layout.trials
        span = trials.development.rows if trials.development else slice(None)
        indices = np.arange(len(trials.test))[span]
        is_in_group = (self.table["GROUP"] == group).to_numpy()
        indices = indices[is_in_group[trials.test[indices]]]
        if self.has_multi_speaker_tests:
            # An excerpt of a conversation may hold another speaker than the label's.
            indices = indices[trials.find_enrolled_tests()[indices]]
        model_rows = trials.model_rows[trials.model[indices]]
        copies = plan_calibration_copies(
            self.table, model_rows, trials.test[indices], self._labels[indices], self.seed
        )
        if copies is None:
            return None, []
        manifest, source_rows, simulated_trials = copies
        shards = shard_degraded_copies("trial_copies", self.table, group, manifest, source_rows)
        return Manifest.from_content("simulated", simulated_trials), shards

    @cached_property
    def _is_in_trials(self) -> Array:
        return self.layout.trials.get_utterance_mask(slice(None), len(self.table))

    @cached_property
    def _labels(self) -> TrialLabels:
        return build_labels(
            self.table, self.layout.trials, self.report_by, self.has_multi_speaker_tests
        )


def load_dataset(config: Config, grid: Grid, location: str, errors: ErrorCollector) -> Dataset:
    """Read and check the data that the systems of `grid` need.

    Errors are added to `errors`, and raised only where nothing more can be checked. `location`
    names the config in their messages.
    """
    data = config.data
    needs_audio = any(config.embeddings[name].reads_audio for name in grid.embeddings)
    if needs_audio and not (data.utterances or data.nist):
        raise InputError(f"{location}: data.utterances is missing. Name a table or a directory.")
    is_multi_speaker = data.multi_speaker == "tests"
    for name in grid.embeddings:
        if is_multi_speaker and not config.embeddings[name].reads_audio:
            errors.add(
                f"{location}: data.multi_speaker needs an embedder to diarise with, but "
                f"embeddings.{name} is imported vectors or features. Remove one of the two."
            )
    if not needs_audio:
        # No audio is read, so the commands that a corpus lists are never run.
        data = data.model_copy(update={"allow_commands": True})
    table, trials, is_drawn = read_corpus(data, config.seed, location, errors)
    in_trials = (
        trials.get_utterance_mask(slice(None), len(table)) if trials else np.zeros(len(table), bool)
    )
    trainable_sets = set(table["set"]) - set(table["set"][in_trials])
    role_names = list_required_roles(grid)
    role_names |= list_optional_roles(config, grid, table, needs_audio, trainable_sets)
    roles = build_role_masks(config, table, role_names, location, errors)
    is_required = np.logical_or.reduce([in_trials, *roles.values()])
    table["USED"] = table["set"].isin(table["set"][is_required].unique()) | (trials is None)
    split_by, warnings = checks.resolve_split_by(config.split_by, table)
    checks.assign_groups(config, split_by, table, trials, location, errors)
    if needs_audio:
        warnings += restrict_to_turns(table, data.turns, errors)
        add_audio_metadata(table, data, errors, compute_digests=True)
    warnings += checks.check_training(table, roles, errors)

    embeddings = {name: config.embeddings[name] for name in grid.embeddings}
    imports = load_imports(embeddings, table, is_required, data.on_bad_audio == "skip", errors)
    warnings += imports.warnings
    if trials is not None:
        checks.check_separation(data, table, trials, roles, errors)
        warnings += check_labels(table, trials, errors, is_multi_speaker)

    train_on = config.train_on
    report_by = ["gender"] if config.report_by is None else config.report_by
    return Dataset(
        table=table,
        trials=trials,
        roles=roles,
        augmented_sets=trainable_sets & {*train_on.ubm, *train_on.extractor, *train_on.backend},
        imported=imports.vectors,
        imported_features=imports.features,
        stated_quality=imports.stated_quality,
        is_required=is_required,
        has_drawn_trials=is_drawn,
        warnings=warnings,
        split_by=split_by,
        report_by=[split_by, *report_by] if split_by else list(report_by),
        seed=config.seed,
        has_multi_speaker_tests=is_multi_speaker,
    )
