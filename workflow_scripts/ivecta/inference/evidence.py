"""The strength of a comparison's evidence in words, for the terminal and the case record."""

from math import isclose, log
from typing import TYPE_CHECKING

from ivecta.calibration.population_margin import UNCONDITIONAL_LLR
from ivecta.inference.system_model import SystemModel
from ivecta.inference.verdicts import Verdict

if TYPE_CHECKING:
    from ivecta.inference.case_file import Case


def format_ratio(log10_lr: float) -> str:
    """Return the ratio or its reciprocal, whichever is at least 1, to two significant digits."""
    ratio = _round_ratio(log10_lr)
    return f"{ratio:,.{1 if ratio < 10 else 0}f}"


def describe_evidence(verdict: Verdict, model: SystemModel, case: Case | None = None) -> list[str]:
    """Return sentences on the likelihood ratio and its meaning, or on why it was withheld.

    They state no decision, which would depend on prior odds and costs.
    """
    if verdict.log10_lr is None or model.calibrator is None:
        return [f"No likelihood ratio is given. {verdict.withheld}"]
    log10_lr = verdict.log10_lr
    if _round_ratio(log10_lr) == 1:
        return ["The evidence favours neither the same speaker nor a different one."]
    hypotheses = [
        "the known speaker is the one in the questioned recording",
        "the questioned speaker is someone else like the calibration's speakers",
    ]
    if len(verdict.speakers) > 1:
        hypotheses = [
            f"the known speaker is one of the {len(verdict.speakers)} questioned voices",
            "the questioned voices are all of other people like the calibration's speakers",
        ]
    names = ["same-speaker", "different-speaker"]
    if log10_lr < 0:
        names.reverse()
        hypotheses.reverse()
    sentences = [
        f"What was measured is about {format_ratio(log10_lr)} times as likely if {hypotheses[0]} "
        f"as it is if {hypotheses[1]}."
    ]
    if any(isclose(log10_lr * log(10), bound, abs_tol=1e-6) for bound in model.calibrator.bounds):
        sentences.append("That is the most that the calibration data can support.")
    elif isclose(log10_lr * log(10), UNCONDITIONAL_LLR, abs_tol=1e-6):
        sentences.append(
            "The score supports more only if both speakers are of the calibration's population."
        )
    if case and case.details.verbal_scale:
        sentences.append(_describe_step(case.details.verbal_scale, log10_lr, *names))
    return sentences


def _round_ratio(log10_lr: float) -> float:
    return float(f"{10 ** abs(log10_lr):.2g}")


def _describe_step(scale: dict[float, str], log10_lr: float, favoured: str, other: str) -> str:
    """Return the ratio's step on `scale`, which maps ascending lowest ratios to phrases."""
    phrases = [phrase for lowest, phrase in scale.items() if lowest <= _round_ratio(log10_lr)]
    if not phrases:
        return f"That is below the verbal scale's first step, which starts at {min(scale):g}."
    return (
        f"On the verbal scale, that is {phrases[-1]} for the {favoured} proposition rather than "
        f"the {other} proposition."
    )
