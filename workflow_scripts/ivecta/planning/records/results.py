"""Records of the jobs in rules/results.smk."""

from dataclasses import dataclass
from pathlib import Path

from ivecta.corpus.trial_labels import ListSpan
from ivecta.planning.records.base import ResultRecord
from ivecta.planning.records.systems import ScoringJob, SubsystemScores
from ivecta.reporting.records import DataOverview, Provenance, ReportSettings


@dataclass(frozen=True)
class WriteScores(ScoringJob, ResultRecord):
    """Write one system's scores for the list `span`, whose ids are in `names`."""

    output_pattern = "results/scores/{system}.txt"

    names: Path
    subsystems: list[SubsystemScores]
    span: ListSpan


@dataclass(frozen=True)
class WriteRatios(ResultRecord):
    """Write one system's likelihood ratios for the list `span`, whose ids are in `names`."""

    output_pattern = "results/ratios/{system}.txt"

    names: Path
    calibrated: Path
    span: ListSpan


@dataclass(frozen=True)
class WriteLists(ResultRecord):
    """Write the drawn split and trials, whose text is in `manifest`."""

    output_pattern = "results/corpus"

    manifest: Path


@dataclass(frozen=True)
class ExportSystem(ResultRecord):
    """Write the recommended system. `threshold` is the natural-log ratio at which it accepts."""

    output_pattern = "results/system.h5"

    calibrated: Path
    selection: Path
    threshold: float


@dataclass(frozen=True)
class EvaluationFiles:
    """The metrics of one config, and the values of its swept settings if it is a sweep point."""

    measures: list[Path]
    calibrated: Path
    selection: Path
    swept_values: dict[str, str]


@dataclass(frozen=True)
class WriteTables(ResultRecord):
    """Write the tables of the config's own `evaluation`, and of the points of its `sweep`."""

    output_pattern = "results/tables"

    measures: list[Path]
    calibrated: list[Path]
    selections: list[Path]
    errors: Path | None
    evaluation: EvaluationFiles
    sweep: list[EvaluationFiles]
    choices: ReportSettings
    threshold: float


@dataclass(frozen=True)
class WriteReport(WriteTables):
    """Write the report.

    Attributes
    ----------
    plan_keys
        The manifest of the plan's keys, whose jobs' timings the report shows.
    audio_paths
        The manifest of each utterance's present path, if bad audio is skipped.
    models_by_embedding
        The UBM and the extractor of each i-vector embedding, for the convergence plot.
    """

    output_pattern = "results/report.html"

    plan_keys: Path
    audio_paths: Path | None
    ivector_models: list[Path]
    models_by_embedding: dict[str, list[Path]]
    overview: DataOverview
    provenance: Provenance
