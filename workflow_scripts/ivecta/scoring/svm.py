"""One support vector machine for each model, against a shared pool of impostors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from ivecta.arrays import Array, Ragged, iter_blocks, squared_distances
from ivecta.errors import InputError
from ivecta.scoring.kernels import Kernel
from ivecta.scoring.scorer import Models, Scorer
from ivecta.utils.parallel import parallel_map
from ivecta.utils.setting_types import Positive

# The median distance is estimated from at most this many impostors.
MAX_DISTANCE_SAMPLES = 2000
ROWS_PER_BLOCK = 256
TESTS_PER_BLOCK = 128
# A model with more enrolment vectors is first trained on this many of them.
INITIAL_POSITIVE_COUNT = 256


class _Solution(NamedTuple):
    """One trained SVM. `support` indexes the impostors that have non-zero `weights`."""

    support: Array
    weights: Array
    positive_weights: Array
    bias: float


@dataclass(eq=False)
class SVM(Scorer):
    """A soft-margin SVM with any kernel. A model's enrolment vectors are all its positive examples.

    Parameters
    ----------
    kernel : callable
        See `ivecta.scoring.kernels`.
    C : float
        The cost of a margin violation.
    tolerance : float
        The largest violation of the margin at which training stops, as in libsvm.

    Attributes
    ----------
    unit_ : float
        The impostors' median distance. Every vector is divided by it.
    impostors_
        Shape (n_impostors, dim).
    gram
        The impostors' kernel matrix, computed once for all models.
    """

    trains_on = "impostors"
    revision = 2
    # Large, because the models of a block share the impostors' kernel values.
    models_per_block = 8192
    kernel: Kernel = field(metadata={"setting": False})
    C: Positive = 10.0
    tolerance: Positive = 1e-4

    def fit(self, vectors: Array, speakers: Array | None = None) -> Self:
        """Take `vectors`, shape (n_impostors, dim), as the impostors; return `self`."""
        vectors = np.asarray(vectors, float)
        self.unit_ = _estimate_median_distance(vectors) or 1.0
        self.impostors_ = vectors / self.unit_
        self.gram = self._compute_gram()
        return self

    def enrol(self, groups: Ragged) -> Models:
        """Return an SVM for each group, trained with its vectors against the impostors."""
        from ivecta.scoring.smo import solve_dual

        if self.gram is None:
            self.gram = self._compute_gram()
        gram = self.gram
        gram_diagonal = gram.diagonal().copy()
        impostor_count = len(gram)
        offset = self._compute_offset()
        positives = groups.with_values(groups.values / self.unit_)

        def train_batch(batch: Ragged) -> list[_Solution]:
            cross_kernel = batch.with_values(
                np.empty((len(batch.values), impostor_count), np.float32)
            )
            self._fill_kernel(batch.values, self.impostors_, offset, cross_kernel.values)
            solutions = []
            for index in range(len(batch)):
                vectors = batch[index]
                rows = np.empty((len(vectors), impostor_count + len(vectors)), np.float32)
                rows[:, :impostor_count] = cross_kernel[index]
                self._fill_kernel(vectors, vectors, offset, rows[:, impostor_count:])
                weights, bias = solve_dual(gram, gram_diagonal, rows, self.C, self.tolerance)
                support = np.flatnonzero(weights[:impostor_count]).astype(np.int32)
                positive_weights = weights[impostor_count:].copy()
                solutions.append(_Solution(support, weights[support], positive_weights, bias))
            return solutions

        def train_span(span: slice) -> list[_Solution]:
            batch = positives.take(np.arange(span.start, span.stop))
            if batch.counts.max() <= INITIAL_POSITIVE_COUNT:
                return train_batch(batch)
            return [self._train_by_chunking(batch[i], train_batch) for i in range(len(batch))]

        spans = iter_blocks(len(groups), max(1, ROWS_PER_BLOCK // groups.counts.max()))
        solutions = list(chain.from_iterable(parallel_map(train_span, spans)))
        return {
            "support": Ragged.of([solution.support for solution in solutions]),
            "weights": Ragged.of([solution.weights for solution in solutions]),
            "positives": positives,
            "positive_weights": Ragged.of([solution.positive_weights for solution in solutions]),
            "bias": Ragged.singles(np.array([solution.bias for solution in solutions])),
        }

    def score(self, models: Models, tests: Array) -> Array:
        """Return the decision values, shape (n_models, n_tests)."""
        from scipy.sparse import csr_array

        tests = tests / self.unit_
        support = models["support"]
        positives = models["positives"]
        positive_weights = models["positive_weights"].values[:, None]
        impostor_weights = csr_array(
            (models["weights"].values, support.values, support.offsets),
            shape=(len(support), len(self.impostors_)),
        )
        scores = np.empty((len(support), len(tests)))
        # A block of tests at a time, so that their kernel values stay in the cache for all models.
        for span in iter_blocks(len(tests), TESTS_PER_BLOCK):
            positive_terms = self.kernel(positives.values, tests[span]) * positive_weights
            impostor_sums = impostor_weights @ self.kernel(self.impostors_, tests[span])
            scores[:, span] = positives.with_values(positive_terms).sums() + impostor_sums
        scores += models["bias"].values[:, None]
        return scores

    def _train_by_chunking(
        self, positives: Array, train_batch: Callable[[Ragged], list[_Solution]]
    ) -> _Solution:
        """Return the SVM of many `positives`, shape (n_positives, dim), without their Gram matrix.

        It is trained on an active subset, which the worst violators of the margin join until there
        are none. The subset at most doubles in each round.
        """
        active_mask = np.arange(len(positives)) < INITIAL_POSITIVE_COUNT
        while True:
            active = positives[active_mask]
            [solution] = train_batch(Ragged.of([active]))
            vectors = np.vstack([self.impostors_[solution.support], active])
            weights = np.concatenate([solution.weights, solution.positive_weights])
            scores = solution.bias + np.concatenate(
                [
                    weights @ self.kernel(vectors, positives[rows])
                    for rows in iter_blocks(len(positives), TESTS_PER_BLOCK)
                ]
            )
            violators = np.flatnonzero(~active_mask & (scores < 1 - self.tolerance))
            if not len(violators):
                positive_weights = np.zeros(len(positives))
                positive_weights[active_mask] = solution.positive_weights
                return solution._replace(positive_weights=positive_weights)
            active_mask[violators[np.argsort(scores[violators])[: len(active)]]] = True

    def _compute_offset(self) -> float:
        """Return a typical kernel value.

        The solver reads float32. Subtracting a constant from the kernel saves precision, and does
        not change the solution.
        """
        return float(self.kernel(self.impostors_[:1], self.impostors_).mean())

    def _fill_kernel(self, x: Array, y: Array, offset: float, out: Array) -> None:
        """Write kernel(x, y) - offset to `out`, in row blocks to bound float64 temporaries."""
        for rows in iter_blocks(len(x), ROWS_PER_BLOCK):
            values = self.kernel(x[rows], y) - offset
            if not np.abs(values).max() < np.finfo(np.float32).max:
                raise InputError(
                    f"the SVM kernel {self.kernel!r} gives NaN or overflows float32. Check its "
                    "settings."
                )
            out[rows] = values

    def _compute_gram(self) -> Array:
        impostors = self.impostors_
        offset = self._compute_offset()
        gram = np.empty((len(impostors), len(impostors)), np.float32)
        for rows in iter_blocks(len(impostors), ROWS_PER_BLOCK):
            columns = slice(rows.start, None)
            self._fill_kernel(impostors[rows], impostors[columns], offset, gram[rows, columns])
            gram[rows.stop :, rows] = gram[rows, rows.stop :].T
        return gram


def _estimate_median_distance(vectors: Array) -> float:
    """Return the median distance within an evenly spaced sample, or 0 for a single vector."""
    stride = -(-len(vectors) // MAX_DISTANCE_SAMPLES)
    sample = vectors[::stride]
    distances = squared_distances(sample, sample)[np.triu_indices(len(sample), 1)]
    return float(np.median(np.sqrt(distances))) if len(distances) else 0.0
