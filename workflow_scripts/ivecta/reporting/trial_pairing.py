"""Finding the trials that two runs share, so that their systems are measured on the same ones."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ivecta import storage
from ivecta.arrays import Array
from ivecta.corpus.trial_labels import NONTARGET, TARGET, CategoricalColumn, ListSpan
from ivecta.metrics import TrialSpeakers
from ivecta.reporting.compared_scores import NO_SCORE, RANKS_NAME, ComparedTrials


class RunScores:
    """An open comparison.h5.

    Attributes
    ----------
    trials
        The run's trials and the names of its systems.
    is_usable : (n_trials,)
        True for a target or non-target trial that was not skipped.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.trials = storage.read(path, ComparedTrials)
        is_scored = np.zeros(len(self.trials.kinds), bool)
        for system in self.trials.systems:
            is_scored |= self.read_ranks(system) != NO_SCORE
        self.is_usable = is_scored & (self.trials.kinds >= NONTARGET)

    def read_ranks(self, system: str) -> Array:
        """Return the ranks of one system's scores, shape (n_trials,)."""
        index = self.trials.systems.index(system)
        with storage.RowReader(self._path) as reader:
            return reader.read_rows(RANKS_NAME, slice(index, index + 1))[0]

    def list_labelled_spans(self) -> list[ListSpan]:
        """Return the lists that have a usable trial."""
        return [span for span in self.trials.lists if self.is_usable[span.rows].any()]


@dataclass(frozen=True)
class PairedTrials:
    """The trials of two lists that have the same ids and the same label.

    Attributes
    ----------
    first, second : (n_paired,)
        Each trial's index among all trials of each run, in the first run's order.
    targets : (n_paired,)
        True for a target trial.
    relabelled_count
        The number of trials that are left out because the runs label them differently.
    """

    first: Array
    second: Array
    targets: Array
    relabelled_count: int


def match_lists(first: list[ListSpan], second: list[ListSpan]) -> list[tuple[ListSpan, ListSpan]]:
    """Pair two runs' lists by name. If each run has one evaluation list, names are ignored."""
    pairs = []
    for is_development in (False, True):
        first_spans = [span for span in first if span.development == is_development]
        second_spans = [span for span in second if span.development == is_development]
        are_single = len(first_spans) == len(second_spans) == 1
        pairs += [
            (first_span, second_span)
            for first_span in first_spans
            for second_span in second_spans
            if are_single or first_span.name == second_span.name
        ]
    return pairs


def pair_trials(
    first: RunScores, first_span: ListSpan, second: RunScores, second_span: ListSpan
) -> PairedTrials:
    """Return the usable trials that one list of each run share."""
    first_names = first.trials.names[first.trials.lists.index(first_span)]
    second_names = second.trials.names[second.trials.lists.index(second_span)]
    first_models, second_models = _encode_jointly(first_names.enrol, second_names.enrol)
    first_tests, second_tests = _encode_jointly(first_names.test, second_names.test)
    first_rows = np.flatnonzero(first.is_usable[first_span.rows])
    second_rows = np.flatnonzero(second.is_usable[second_span.rows])
    _, first_matches, second_matches = np.intersect1d(
        (first_models << 32 | first_tests)[first_rows],
        (second_models << 32 | second_tests)[second_rows],
        return_indices=True,
    )
    order = np.argsort(first_matches)
    first_trials = first_span.start + first_rows[first_matches[order]]
    second_trials = second_span.start + second_rows[second_matches[order]]
    kinds = first.trials.kinds[first_trials]
    has_same_label = kinds == second.trials.kinds[second_trials]
    return PairedTrials(
        first=first_trials[has_same_label],
        second=second_trials[has_same_label],
        targets=kinds[has_same_label] == TARGET,
        relabelled_count=int((~has_same_label).sum()),
    )


def merge_speakers(first: TrialSpeakers, second: TrialSpeakers) -> TrialSpeakers:
    """Return the speakers of the same trials, with those joined that either run takes for one."""
    first_sides = np.concatenate([first.model, first.test])
    second_sides = first.count + np.concatenate([second.model, second.test])
    # Each side of a trial links its speaker in one run to its speaker in the other.
    links = TrialSpeakers.from_target_trials(
        first_sides, second_sides, np.ones(len(first_sides), bool)
    )
    model, test = np.split(links.model, 2)
    return TrialSpeakers(model, test, links.count)


def _encode_jointly(first: CategoricalColumn, second: CategoricalColumn) -> tuple[Array, Array]:
    """Return each column's values as int64 codes that are equal for equal ids."""
    code_by_id = {name: code for code, name in enumerate({*first.names, *second.names})}

    def encode_column(column: CategoricalColumn) -> Array:
        return np.array([code_by_id[name] for name in column.names], np.int64)[column.codes]

    return encode_column(first), encode_column(second)
