"""Records of the jobs in rules/recommendation.smk. Their outputs read as `CalibrateSystem`'s."""

from dataclasses import dataclass
from pathlib import Path

from ivecta.metrics import Cost
from ivecta.planning.records.systems import ScoringJob, SubsystemScores


@dataclass(frozen=True)
class CalibrateScores(ScoringJob):
    """Fuse, calibrate and measure a system that has external scores, and so has no model."""

    output_pattern = "work/fusions/{calibrated}.h5"

    labels: Path | None
    subsystems: list[SubsystemScores]
    seed: int
    custom_costs: dict[str, Cost]


@dataclass(frozen=True)
class SweepCandidate:
    """The recommended system of one sweep point. The config itself has no `swept_values`."""

    calibrated: Path
    swept_values: dict[str, str]
    subsystem_names: list[str]


@dataclass(frozen=True)
class SelectSweepPoint(ScoringJob):
    """Select the candidate with the lowest development EER. The first is the config's own."""

    output_pattern = "work/selected/{calibrated}.h5"

    labels: Path
    calibrated: list[Path]
    candidates: list[SweepCandidate]
    seed: int
    custom_costs: dict[str, Cost]
