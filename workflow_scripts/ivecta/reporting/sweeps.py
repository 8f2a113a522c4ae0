"""A sweep's metrics on the first trial list, with mean and standard deviation over seeds."""

from collections import defaultdict
from itertools import product

import numpy as np

from ivecta.arrays import Array
from ivecta.reporting.comparison_tables import get_decimals, get_metric_title
from ivecta.reporting.evaluation_results import RECOMMENDED, ResultSet

MAX_ROWS = 300
DEVELOPMENT = "development"
EVALUATION = "evaluation"


class SweepTable:
    """The results of a sweep, from the swept settings' values and the results at each point.

    Attributes
    ----------
    settings
        The dotted paths of the swept settings.
    non_seed_settings
        The same, without `seed`.
    metrics
        The names of the reported metrics: the EER and the first minDCF.
    systems
        The names of the systems at any point.
    has_development
        Whether there are development trials. The plots then show those alone, since a setting
        that is chosen on the evaluation trials biases their error rates.
    """

    def __init__(self, points: list[tuple[dict[str, str], ResultSet]]) -> None:
        first_values, first_results = points[0]
        self._points = points
        self.settings = list(first_values)
        self.non_seed_settings = [setting for setting in self.settings if setting != "seed"]
        self.metrics = first_results.primary_metrics[:2]
        systems = [system for _, results in points for system in results.systems]
        self.systems = list(dict.fromkeys([RECOMMENDED, *systems]))
        self.has_development = any(results.development_lists for _, results in points)
        has_evaluation = any(results.list_subsets(development=False) for _, results in points)
        is_present = {DEVELOPMENT: self.has_development, EVALUATION: has_evaluation}
        self._list_names = [name for name in is_present if is_present[name]]

    @property
    def plotted_title(self) -> str:
        """The title of the trials that `compute_curve` reports."""
        return f"{self._list_names[0].capitalize()} trials"

    def list_values(self, setting: str) -> list[str]:
        """Return the distinct values of `setting`, in sweep order."""
        return list(dict.fromkeys(values[setting] for values, _ in self._points))

    def compute_curve(self, setting: str, system: str, metric: str) -> tuple[Array, Array]:
        """Return the mean and the standard deviation over seeds, each of shape (n_values,).

        Both are averaged over the other swept settings. They are NaN where `system` is absent.
        """
        other_settings = [other for other in self.non_seed_settings if other != setting]
        groups = self._group_by_settings(
            system, self._list_names[0], metric, [setting, *other_settings]
        )
        curve = []
        for value in self.list_values(setting):
            statistics = [
                (np.mean(samples), _compute_deviation(samples))
                for key, samples in groups.items()
                if key[0] == value
            ]
            curve.append(np.mean(statistics, axis=0) if statistics else [np.nan, np.nan])
        means, deviations = np.array(curve).T
        return means, deviations

    def format_rows(self) -> list[list[str]]:
        """Return a header, and a row for each system and combination of settings."""
        columns = list(product(self._list_names, self.metrics))
        rows = []
        for system in self.systems:
            groups_by_column = {
                column: self._group_by_settings(system, *column, self.non_seed_settings)
                for column in columns
            }
            keys = [key for groups in groups_by_column.values() for key in groups]
            for key in dict.fromkeys(keys):
                cells = [
                    _format_samples(groups.get(key, []), get_decimals(metric))
                    for (_, metric), groups in groups_by_column.items()
                ]
                rows.append([system, *key, *cells])
        titles = [f"{list_name} {get_metric_title(metric)}" for list_name, metric in columns]
        header = ["system", *self.non_seed_settings, *titles]
        return [header, *rows[:MAX_ROWS]]

    def _group_by_settings(
        self, system: str, list_name: str, metric: str, settings: list[str]
    ) -> dict[tuple[str, ...], list[float]]:
        groups = defaultdict(list)
        for values, results in self._points:
            subsets = results.list_subsets(development=list_name == DEVELOPMENT)
            if subsets and results.has_result(system, subsets[0]):
                key = tuple(values[setting] for setting in settings)
                groups[key].append(results.get_metrics(system, subsets[0])[metric])
        return groups


def _compute_deviation(samples: list[float]) -> float:
    return float(np.std(samples, ddof=1)) if len(samples) > 1 else 0.0


def _format_samples(samples: list[float], decimals: int) -> str:
    if not samples:
        return ""
    mean = f"{np.mean(samples):.{decimals}f}"
    if len(samples) == 1:
        return mean
    return f"{mean} ± {_compute_deviation(samples):.{decimals}f}"
