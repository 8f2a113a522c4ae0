"""DET plots, on probit axes that fit the curves."""

from functools import partial
from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ivecta.arrays import Array
from ivecta.reporting.comparison_tables import build_row_labels
from ivecta.reporting.det_curves import find_min_dcf_indices
from ivecta.reporting.drawing import LINE_CYCLE, PanelFigure
from ivecta.reporting.evaluation_results import ResultSet

MAX_DET_CURVES = len(LINE_CYCLE)
MAX_DET_PANELS = 3
TICKS_PERCENT = np.array([0.001, 0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80, 95])
# An axis extends to these rates at most, and covers at least the range of MIN_RATE_RANGE.
MAX_RATE_RANGE = (1e-5, 0.8)
MIN_RATE_RANGE = (0.005, 0.05)
PROBIT_MARGIN = 0.1


def plot_det(results: ResultSet, systems: list[str]) -> Figure:
    """Return DET curves with the first cost's minimum marked, in a panel for each first list."""
    subsets = results.trial_lists[:MAX_DET_PANELS]
    cost_name = results.costs[0]
    cost = results.get_cost(cost_name)
    _, row_labels = build_row_labels(results, systems)
    labels = [" ".join(filter(None, row)) for row in row_labels]
    layout = PanelFigure(4.5, [*labels, f"minDCF {cost_name}"], len(subsets))
    for axes, subset in zip(layout.panels, subsets):
        curves = [results.get_result(system, subset).curves.det for system in systems]
        minima = [curve[:, find_min_dcf_indices(curve, cost)] for curve in curves]
        limits = compute_axis_limits(curves, minima)
        lines = [axes.plot(*_compute_probit(curve), linewidth=1.2)[0] for curve in curves]
        plot_markers = partial(axes.plot, linestyle="", marker="o", markersize=4, clip_on=False)
        plot_markers([], [], color="black")  # The legend's entry.
        for line, points in zip(lines, minima):
            # A rate of 0 or 1 has no probit, so its marker lies on the frame.
            positions = np.clip(_compute_probit(points), limits[:, :1], limits[:, 1:])
            plot_markers(*positions, color=line.get_color())
        axes.axline((0, 0), slope=1, color="#bbbbbb", linewidth=0.7, linestyle=":")
        _format_axes(axes, limits, subset.trials)
    return layout.finish()


def compute_axis_limits(curves: list[Array], minima: list[Array]) -> Array:
    """Return the probit limits of the false alarm axis and of the miss axis, shape (2, 2).

    They enclose the curves within MAX_RATE_RANGE, and the points of `minima` even beyond it.
    """
    points = np.hstack(curves)
    points = np.clip(points[:, ((points > 0) & (points < 1)).all(axis=0)], *MAX_RATE_RANGE)
    limits = []
    for rates, marked in zip(points, np.hstack(minima)):
        covered = [*rates, *marked[(marked > 0) & (marked < 1)], *MIN_RATE_RANGE]
        limits.append([min(covered), max(covered)])
    return _compute_probit(np.array(limits)) + np.array([-PROBIT_MARGIN, PROBIT_MARGIN])


def _compute_probit(probabilities: Array) -> Array:
    return np.vectorize(NormalDist().inv_cdf)(np.clip(probabilities, 1e-9, 1 - 1e-9))


def _format_axes(axes: Axes, limits: Array, title: str) -> None:
    ticks = _compute_probit(TICKS_PERCENT / 100)
    tick_labels = [f"{percent:g}" for percent in TICKS_PERCENT]
    axes.set_xticks(ticks, tick_labels)
    axes.set_yticks(ticks, tick_labels)
    axes.set(
        xlim=limits[0], ylim=limits[1], xlabel="False alarms (%)", ylabel="Misses (%)", title=title
    )
