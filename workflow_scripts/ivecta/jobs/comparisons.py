"""The job of rules/comparisons.smk."""

from pathlib import Path

from ivecta import storage
from ivecta.corpus.trial_labels import TrialLabels, TrialNames
from ivecta.jobs.final_scores import ScoreReader
from ivecta.planning.manifests import TrialOrder
from ivecta.planning.records.comparisons import WriteComparison
from ivecta.reporting.compared_scores import RANKS_NAME, ComparedTrials, rank_scores
from ivecta.reporting.evaluation_results import RECOMMENDED
from ivecta.storage.publishing import Publisher


def write_comparison(job: WriteComparison, output: Path) -> None:
    """Write the trials, and the rank of each system's score of each trial."""
    labels = storage.read(job.labels, TrialLabels)
    trials = ComparedTrials(
        systems=[*job.systems, RECOMMENDED],
        lists=storage.read(job.order, TrialOrder).lists,
        names=[storage.read(path, TrialNames) for path in job.names],
        kinds=labels.kinds,
        speakers=labels.speakers,
        costs=job.costs,
        seed=job.seed,
    )
    with (
        Publisher(job.key, job.results_directory).write_atomically(output) as temporary_path,
        storage.open_writer(temporary_path) as writer,
    ):
        writer.tree.update(storage.get_stored_fields(trials))
        for system in job.systems.values():
            scores = ScoreReader(system.scoring).compute_scores(system.subsystems).scores
            writer.append(RANKS_NAME, rank_scores(scores)[None])
        scores = storage.load(job.calibrated, "scores")["scores"]
        writer.append(RANKS_NAME, rank_scores(scores)[None])
