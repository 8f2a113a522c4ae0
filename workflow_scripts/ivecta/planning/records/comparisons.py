"""The record of the job in rules/comparisons.smk."""

from dataclasses import dataclass
from pathlib import Path

from ivecta.metrics import Cost
from ivecta.planning.records.base import ResultRecord
from ivecta.planning.records.systems import ScoringJob, SubsystemScores


@dataclass(frozen=True)
class SystemScoring:
    """What computes one system's final scores."""

    scoring: ScoringJob
    subsystems: list[SubsystemScores]


@dataclass(frozen=True)
class WriteComparison(ResultRecord):
    """Write the trials and every system's scores, for `ivecta diff`.

    Attributes
    ----------
    order, labels, names
        The manifests of all trials, of their labels, and of each list's ids.
    manifests, scores
        The manifests and the other files that `systems` name.
    calibrated
        The recommended system.
    """

    output_pattern = "results/comparison.h5"

    order: Path
    labels: Path
    names: list[Path]
    manifests: list[Path]
    scores: list[Path]
    calibrated: Path
    systems: dict[str, SystemScoring]
    costs: dict[str, Cost]
    seed: int
