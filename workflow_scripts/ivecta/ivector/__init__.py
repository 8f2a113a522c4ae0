"""From features to i-vectors: the UBM, its statistics and the total variability model."""

from ivecta.ivector.extractor import Extractor
from ivecta.ivector.extractor_training import ExtractorSums, ExtractorTrainer
from ivecta.ivector.gmm import DiagonalGMM, GMMSums
from ivecta.ivector.gmm_training import grow_gmm, reestimate_gmm

__all__ = [
    "DiagonalGMM",
    "Extractor",
    "ExtractorSums",
    "ExtractorTrainer",
    "GMMSums",
    "grow_gmm",
    "reestimate_gmm",
]
