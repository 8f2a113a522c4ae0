"""Print how the EER of an SVM after LDA and WCCN depends on its impostors.

    python benchmarks/papers_impostors.py VECTORS CORPUS DIVISIONS

VECTORS holds the embeddings of the corpus's utterances, as `ivecta embed` writes them. CORPUS holds
utterances.csv and trials.txt. A cell has the mean and standard deviation over DIVISIONS random
divisions of the training speakers.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ivecta.arrays import Array, Ragged
from ivecta.corpus.vectors.formats import read_vectors
from ivecta.metrics import ROC
from ivecta.scoring import Cohort, make_scorer, normalise
from ivecta.transforms import TRANSFORMS

SCORER_KINDS = ("cosine", "svm_cosine", "svm_linear")
# Half of the training speakers of the smallest corpus in docs/papers.md.
SMALL_SPEAKER_COUNT = 17


class Variant(NamedTuple):
    """One row. The masks select training vectors, and `scale` multiplies the impostors."""

    lda_mask: Array
    impostor_mask: Array
    scale: float = 1.0
    cost: float = 10.0
    cohort_mask: Array | None = None


def build_variants(speakers: Array, length_ratio: float, seed: int) -> dict[str, Variant]:
    """Return the rows, by their labels, for one random division of the training `speakers`."""
    ranks = np.random.default_rng(seed).permutation(speakers.max() + 1)[speakers]
    whole = ranks >= 0
    half = ranks <= ranks.max() // 2
    return {
        "All speakers": Variant(whole, whole),
        "Half": Variant(whole, half),
        f"{SMALL_SPEAKER_COUNT} speakers": Variant(whole, ranks < SMALL_SPEAKER_COUNT),
        "Half, with ZT-norm by the others": Variant(whole, half, cohort_mask=~half),
        "Half, with C = 0.1": Variant(whole, half, cost=0.1),
        "Half, scaled to the tests' length": Variant(whole, half, scale=length_ratio),
        "Half, which alone train LDA": Variant(half, half),
        "Half, and the others train LDA": Variant(~half, half),
    }


def compute_eers(
    variant: Variant, training: Array, speakers: Array, tests: Array, trials: pd.DataFrame
) -> list[float]:
    """Return the EER in percent of each of SCORER_KINDS. `trials` has row indices of `tests`."""
    for kind in ("lda", "wccn"):
        mask = variant.lda_mask
        step = TRANSFORMS[kind]().fit_projection(training[mask], speakers[mask])
        training = step(training)
        tests = step(tests)
    labels = (trials["label"] == "target").to_numpy()
    indices = trials["model"].to_numpy(), trials["test"].to_numpy()
    eers = []
    for kind in SCORER_KINDS:
        scorer = make_scorer(kind, {} if kind == "cosine" else {"C": variant.cost})
        scorer.fit(variant.scale * training[variant.impostor_mask])
        models = scorer.enrol(Ragged.singles(tests))
        scores = scorer.score(models, tests)[indices]
        if (mask := variant.cohort_mask) is not None:
            cohort = Cohort.enrol(scorer, training[mask], speakers[mask])
            model_moments = cohort.model_moments(scorer, models, top=len(cohort.vectors))
            test_moments = cohort.test_moments(scorer, tests, top=len(cohort.vectors))
            scores = normalise("zt", scores, model_moments, test_moments, *indices)
        eers.append(100 * ROC.of(scores, labels).eer())
    return eers


def print_error_rates(vectors_path: Path, corpus: Path, division_count: int) -> None:
    """Print a table row for each variant, with a column for each of SCORER_KINDS."""
    ids, vectors = read_vectors(vectors_path)
    table = pd.read_csv(corpus / "utterances.csv", dtype=str).set_index("utterance").loc[ids]
    is_training = (table["set"] == "train").to_numpy()
    training = vectors[is_training].astype(float)
    tests = vectors[~is_training].astype(float)
    speakers = pd.factorize(table["speaker"][is_training], sort=True)[0]
    trials = pd.read_csv(
        corpus / "trials.txt", sep=" ", names=["model", "test", "label"], dtype=str
    )
    for column in ("model", "test"):
        trials[column] = table.index[~is_training].get_indexer(trials[column])
    length_ratio = np.linalg.norm(tests, axis=1).mean() / np.linalg.norm(training, axis=1).mean()
    print(f"The tests' mean length is {length_ratio:.2f} of the training vectors'.")
    divisions = [build_variants(speakers, length_ratio, seed) for seed in range(division_count)]
    for label in divisions[0]:
        eers = [compute_eers(item[label], training, speakers, tests, trials) for item in divisions]
        cells = (f"{np.mean(column):.1f} ± {np.std(column, ddof=1):.1f}" for column in zip(*eers))
        print(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    print_error_rates(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
