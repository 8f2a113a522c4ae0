"""Records of the jobs in rules/ivectors.smk."""

from dataclasses import dataclass
from pathlib import Path

from ivecta.frontend import FrontEnd
from ivecta.ivector import ExtractorTrainer
from ivecta.ivector.diagonal_steps import ApproximationPlan
from ivecta.planning.records.base import JobRecord
from ivecta.planning.records.embeddings import AudioJob


@dataclass(frozen=True)
class ExtractFeatures(AudioJob):
    """Compute one shard's features. `front_end` holds the settings and the filter banks."""

    output_pattern = "work/{front_end}/features/{shard}.{augment}.h5"

    front_end: Path


@dataclass(frozen=True)
class ImportFeatures(JobRecord):
    """Read one shard's frames from Kaldi's archives, and apply `front_end`'s last steps to them.

    `skip_bad_audio` is as for `AudioJob`.
    """

    output_pattern = ExtractFeatures.output_pattern

    manifest: Path
    front_end: FrontEnd
    skip_bad_audio: bool


@dataclass(frozen=True)
class TrainUbm(JobRecord):
    """Initialise the UBM and run `iterations` of EM: none if rounds of jobs follow."""

    output_pattern = "work/{front_end}/{ubm}/ubm.h5"

    features: list[Path]
    components: int
    iterations: int
    use_shortlists: bool
    seed: int


@dataclass(frozen=True)
class AccumulateUbm(JobRecord):
    """Run the UBM's E-step on some shards."""

    output_pattern = "work/{front_end}/{ubm}/sums/{part}.h5"

    ubm: Path
    features: list[Path]


@dataclass(frozen=True)
class UpdateUbm(JobRecord):
    """Run the UBM's M-step on the sums of one round."""

    output_pattern = TrainUbm.output_pattern

    previous: Path
    sums: list[Path]
    use_shortlists: bool


@dataclass(frozen=True)
class CollectStatistics(JobRecord):
    """Compute one shard's Baum-Welch statistics, the second-order ones only if asked."""

    output_pattern = "work/{front_end}/{ubm}/{statistics}/{shard}.{augment}.h5"

    features: Path
    ubm: Path
    needs_second_order: bool


@dataclass(frozen=True)
class TrainExtractor(JobRecord):
    """Initialise T and run `iterations` of EM: none if rounds of jobs follow."""

    output_pattern = "work/{front_end}/{ubm}/{statistics}/{extractor}/extractor.h5"

    statistics: list[Path]
    rank: int
    iterations: int
    schedule: ApproximationPlan
    trainer: ExtractorTrainer
    seed: int


@dataclass(frozen=True)
class AccumulateExtractor(JobRecord):
    """Run T's E-step on some shards."""

    output_pattern = "work/{front_end}/{ubm}/{statistics}/{extractor}/sums/{part}.h5"

    extractor: Path
    statistics: list[Path]
    trainer: ExtractorTrainer


@dataclass(frozen=True)
class UpdateExtractor(JobRecord):
    """Run T's M-step on the sums of one round."""

    output_pattern = TrainExtractor.output_pattern

    previous: Path
    sums: list[Path]
    trainer: ExtractorTrainer


@dataclass(frozen=True)
class ExtractIvectors(JobRecord):
    """Compute one shard's i-vectors."""

    output_pattern = "work/{front_end}/{ubm}/{statistics}/{extractor}/vectors/{shard}.{augment}.h5"

    statistics: Path
    extractor: Path
