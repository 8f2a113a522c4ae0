"""The features of trials from which their likelihood ratios are computed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ivecta.arrays import Array, Ragged, iter_blocks
from ivecta.embeddings import Embeddings
from ivecta.quality import get_quality_column
from ivecta.utils.parallel import parallel_map
from ivecta.utils.stored_names import stored_as

ROWS_PER_BLOCK = 1024
TRIALS_PER_BLOCK = 1 << 16
# Galleries of format version 2 have these measures too.
CHECKSUM_MEASURES = ("seconds", "bass_db", "snr_db", "offset")


@dataclass(frozen=True)
class PldaDistance:
    """The space of a PLDA model, in which one embedding's raw vectors are measured.

    Attributes
    ----------
    mean : (dim,)
        The mean of the training vectors.
    axes : (dim, dim)
        PLDA's axes, as columns.
    between_speaker_fractions : (dim,)
        The fraction of the variance on each axis that is between speakers.
    """

    mean: Array
    axes: Array
    between_speaker_fractions: Array = field(metadata=stored_as("speaker_shares"))

    @classmethod
    def make_euclidean(cls, dim: int) -> PldaDistance:
        """Return the Euclidean distance, for an embedding without a PLDA model."""
        return cls(np.zeros(dim), np.eye(dim), np.ones(dim))

    def compute_log_lengths(self, vectors: Array) -> Array:
        """Return the log squared distance of each vector from the mean, shape (n_vectors,)."""
        squared_lengths = self.map_centred(vectors, lambda rows: np.square(rows).sum(axis=1))
        return np.log(squared_lengths + 1e-20)

    def map_centred(self, vectors: Array, function: Callable[[Array], Array]) -> Array:
        """Apply `function` to centred blocks of rows, to avoid a float64 copy of all `vectors`."""
        row_blocks = iter_blocks(max(1, len(vectors)), ROWS_PER_BLOCK)
        parts = parallel_map(lambda rows: function(vectors[rows] - self.mean), row_blocks)
        return np.concatenate(parts)


@dataclass(frozen=True)
class TrialFeatures:
    """Features of trials. Trial i compares the recordings `models[model[i]]` with `test[i]`.

    Attributes
    ----------
    scores : (n_trials,)
    distances : (n_trials, 0) or (n_trials, 2)
        Empty, except for the calibrator of format version 2.
    identical : (n_trials,)
        Whether the test recording is one of the model's recordings.
    model : (n_trials,)
        Indices into `models`.
    test : (n_trials,)
        Indices of recordings.
    models
        The indices of each model's recordings.
    quality : (n_recordings, n_measures)
    lengths : (n_recordings, n_embeddings)
        Each recording's log squared length in each embedding.
    """

    scores: Array
    distances: Array
    identical: Array
    model: Array
    test: Array
    models: Ragged
    quality: Array
    lengths: Array

    @classmethod
    def from_scores(
        cls,
        scores: Array,
        spaces: Sequence[tuple[PldaDistance, Embeddings]],
        models: Ragged,
        model: Array,
        test: Array,
    ) -> TrialFeatures:
        """Return the features of scored trials.

        `spaces` has each embedding's distance, and the vectors of all recordings in it. The other
        parameters are the attributes of the same names.
        """
        log_lengths = [
            distance.compute_log_lengths(embeddings.vectors) for distance, embeddings in spaces
        ]
        _, first_embeddings = spaces[0]
        return cls(
            scores=scores,
            distances=np.zeros((len(scores), 0)),
            identical=_find_identical_trials(first_embeddings, models, model, test),
            model=model,
            test=test,
            models=models,
            quality=first_embeddings.quality,
            lengths=np.column_stack(log_lengths),
        )

    @classmethod
    def join(cls, parts: Sequence[TrialFeatures]) -> TrialFeatures:
        """Return the concatenation of `parts`, with their recordings and models renumbered."""
        row_offsets = np.cumsum([0, *(len(part.quality) for part in parts)])
        model_offsets = np.cumsum([0, *(len(part.models) for part in parts)])
        renumbered_models = [
            part.models.with_values(part.models.values + offset)
            for part, offset in zip(parts, row_offsets)
        ]
        return cls(
            scores=np.concatenate([part.scores for part in parts]),
            distances=np.concatenate([part.distances for part in parts]),
            identical=np.concatenate([part.identical for part in parts]),
            model=np.concatenate(
                [part.model + offset for part, offset in zip(parts, model_offsets)]
            ),
            test=np.concatenate([part.test + offset for part, offset in zip(parts, row_offsets)]),
            models=Ragged.join(renumbered_models),
            quality=np.concatenate([part.quality for part in parts]),
            lengths=np.concatenate([part.lengths for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, trials: Array | slice) -> TrialFeatures:
        return replace(
            self,
            scores=self.scores[trials],
            distances=self.distances[trials],
            identical=self.identical[trials],
            model=self.model[trials],
            test=self.test[trials],
        )

    def iter_blocks(self) -> Iterable[slice]:
        """Return slices of the trials that are small enough for a matrix of features."""
        return iter_blocks(len(self), TRIALS_PER_BLOCK)

    def average_by_model(self, features: Array) -> Array:
        """Return the mean of each model's rows of `features`, shape (n_recordings, n_features)."""
        return self.models.with_values(features[self.models.values]).means()

    def find_trials_with(self, recording_mask: Array) -> Array:
        """Return whether each trial uses a recording in `recording_mask`, shape (n_trials,)."""
        models = self.models
        model_mask = np.logical_or.reduceat(recording_mask[models.values], models.offsets[:-1])
        return model_mask[self.model] | recording_mask[self.test]

    def list_recording_indices(self) -> Array:
        """Return the sorted indices of the recordings that these trials use."""
        return np.union1d(self.test, self.models.take(np.unique(self.model)).values)


def _find_identical_trials(
    embeddings: Embeddings, models: Ragged, model_indices: Array, test_indices: Array
) -> Array:
    """Return whether each trial's test recording equals one of its model's, shape (n_trials,)."""
    # Equal audio has bit-identical quality measures, whereas vectors vary with their batch.
    measures = [get_quality_column(embeddings.quality, name) for name in CHECKSUM_MEASURES]
    checksums = np.sum(measures, axis=0)
    rows_without_audio = np.flatnonzero(np.isnan(checksums))
    coefficients = np.cos(np.arange(embeddings.vectors.shape[1]))
    for block in iter_blocks(len(rows_without_audio), ROWS_PER_BLOCK):
        rows = rows_without_audio[block]
        checksums[rows] = (embeddings.vectors[rows] * coefficients).sum(axis=1)
    _, content_ids = np.unique(checksums, return_inverse=True)
    id_count = len(content_ids)
    enrolment_models = np.repeat(np.arange(len(models)), models.counts)
    enrolment_keys = enrolment_models * id_count + content_ids[models.values]
    trial_keys = model_indices.astype(np.int64) * id_count + content_ids[test_indices]
    return np.isin(trial_keys, enrolment_keys)
