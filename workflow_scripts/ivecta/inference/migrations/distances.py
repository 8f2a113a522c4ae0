"""The distances between a trial's vectors, which the calibrator of format version 2 takes."""

from collections.abc import Sequence

import numpy as np

from ivecta.arrays import Array, Ragged, iter_blocks
from ivecta.calibration.trial_features import ROWS_PER_BLOCK, PldaDistance, TrialFeatures
from ivecta.embeddings import Embeddings
from ivecta.utils.parallel import parallel_map


def compute_trial_distances(
    spaces: Sequence[tuple[PldaDistance, Embeddings]], trials: TrialFeatures
) -> Array:
    """Return the log squared distances of `trials`, averaged over the embeddings in `spaces`.

    Returns
    -------
    (n_trials, 2)
        With equal weights on the axes, and weighted by their between-speaker fractions.
    """
    log_distances = [
        _compute_log_distances(space, embeddings.vectors, trials.models, trials.model, trials.test)
        for space, embeddings in spaces
    ]
    return np.asarray(sum(log_distances)) / len(spaces)


def _compute_log_distances(
    space: PldaDistance, vectors: Array, models: Ragged, model_indices: Array, test_indices: Array
) -> Array:
    """Return the log of each trial's squared distance, averaged over the model's vectors."""
    projected = space.map_centred(vectors, lambda rows: (rows @ space.axes).astype(np.float32))
    axis_weights = np.column_stack([np.ones(len(space.axes)), space.between_speaker_fractions])
    axis_weights = axis_weights.astype(np.float32)
    centroids = models.with_values(projected[models.values]).means().astype(np.float32)
    deviations = projected[models.values] - np.repeat(centroids, models.counts, axis=0)
    model_variances = models.with_values(np.square(deviations) @ axis_weights).means()

    def compute_block(rows: slice) -> Array:
        differences = centroids[model_indices[rows]]
        differences -= projected[test_indices[rows]]
        np.square(differences, out=differences)
        return differences @ axis_weights + model_variances[model_indices[rows]]

    parts = parallel_map(compute_block, iter_blocks(max(1, len(model_indices)), ROWS_PER_BLOCK))
    return np.log(np.concatenate(parts) + 1e-20)
