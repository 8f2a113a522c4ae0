"""The report as one HTML file.

Templates receive only strings, numbers, lists and dicts, so they depend on no Python class.
"""

import os
import platform
from collections.abc import Sequence
from importlib.metadata import version
from math import exp, log, nan
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ivecta import __version__
from ivecta.reporting.comparison_tables import (
    FormattedTable,
    build_table,
    get_decimals,
    get_metric_title,
)
from ivecta.reporting.det_plots import MAX_DET_CURVES
from ivecta.reporting.evaluation_results import ALL_TRIALS, RECOMMENDED, ResultSet
from ivecta.reporting.group_tables import (
    THRESHOLD_NOTE,
    build_group_table,
    describe_ungrouped_trials,
)
from ivecta.reporting.recording_tables import (
    Redactor,
    TextTable,
    build_errors_section,
    format_number,
    tabulate_skipped,
)
from ivecta.reporting.report_data import ReportData, Timing, format_interval
from ivecta.reporting.sweeps import SweepTable

LIBRARIES = ("snakemake", "numpy", "scipy", "scikit-learn", "numba", "soundfile", "soxr", "h5py")


def render_template(template_name: str, **context: object) -> str:
    """Return a template of this package as HTML, with the text in `context` escaped."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template_name).render(**context)


def render_page(
    report: ReportData,
    figures: dict[str, Markup],
    title: str = "Speaker verification report",
    private_paths: Sequence[str | os.PathLike[str]] | None = None,
    hides_speakers: bool = False,
) -> str:
    """Return the report as a self-contained HTML page.

    Parameters
    ----------
    report
        The data to show.
    figures
        The SVG of each figure, by name.
    title
        The heading of the page.
    private_paths
        The paths that messages may mention. If this is passed, tables and messages show file
        names without directories.
    hides_speakers
        Whether to omit speaker labels, because they may be the names of directories.
    """
    results = report.results
    choices = results.settings
    overview = report.overview
    redactor = Redactor(private_paths, hides_speakers)
    return render_template(
        "report.html",
        title=title,
        figures=figures,
        conclusion=report.format_conclusion(),
        warnings=[redactor.format_message(text) for text in report.list_warnings()],
        is_synthetic=overview.is_synthetic,
        has_labels=bool(results.trial_lists),
        system={
            "heading": "The recommended system" if choices.tables else "The system",
            "subsystems": report.list_subsystems(),
            "candidate_count": len(report.candidate_names)
            if choices.is_selected_on_development
            else None,
            "table": _tabulate_recommended_system(results),
            "spoof_notes": results.list_spoof_notes(),
        },
        groups=_build_groups_section(results),
        conditions=_build_conditions_section(report),
        comparisons=_build_comparison_sections(results),
        max_det_curves=MAX_DET_CURVES,
        sweep=_build_sweep_section(report),
        calibration=_build_calibration_section(report),
        errors=build_errors_section(report, redactor),
        data={
            "sets": overview.sets,
            "trials": overview.trials,
            "notes": [redactor.format_message(text) for text in overview.notes],
            "skipped": tabulate_skipped(report.skipped_trials.skipped, redactor),
        },
        sizes=overview.sizes,
        timings=_tabulate_timings(report.timings) if report.timings else None,
        config=report.provenance.config,
        versions=_tabulate_versions(),
        hashes=[["input", "hash"], *report.provenance.hashes],
    )


def _tabulate_recommended_system(results: ResultSet) -> TextTable:
    titles = [get_metric_title(metric) for metric in results.primary_metrics]
    rows = [["trials", *titles, "speakers", "targets", "non-targets"]]
    development_lists = [
        subset for subset in results.development_lists if subset not in results.reported_subsets
    ]
    for subset in results.reported_subsets + development_lists:
        metrics = results.get_metrics(RECOMMENDED, subset)
        row = [subset.title]
        for name in results.primary_metrics:
            decimals = get_decimals(name)
            row.append(f"{metrics[name]:.{decimals}f} ({format_interval(metrics, name, decimals)})")
        row += [f"{metrics[name]:,}" for name in ("speakers", "targets", "nontargets")]
        rows.append(row)
    return rows


def _build_groups_section(results: ResultSet) -> dict[str, object] | None:
    table = _tabulate_groups(results, [RECOMMENDED])
    if table is None:
        return None
    return table | {"threshold_note": THRESHOLD_NOTE, "notes": describe_ungrouped_trials(results)}


def _tabulate_groups(results: ResultSet, systems: list[str]) -> dict[str, object] | None:
    table = build_group_table(results, "", systems)
    if table is None:
        return None
    return {"table": [table.header, *table.rows], "label_count": table.label_count}


def _build_conditions_section(report: ReportData) -> dict[str, object] | None:
    summary = report.exported_system.calibration_summary
    if summary is None or not summary.conditions:
        return None
    rate_titles = ["answered %", "targets accepted %", "non-targets accepted %", "EER of ratios %"]
    rows = [["condition", "targets", "non-targets", *rate_titles, "Cllr"]]
    for condition in summary.list_conditions():
        rates = (
            condition.answered_fraction,
            *condition.compute_acceptance_rates(report.threshold),
            condition.eer,
        )
        row = [condition.name, f"{condition.targets:,}", f"{condition.nontargets:,}"]
        row += [format_number(100 * rate, 1) for rate in rates]
        row.append(format_number(condition.cllr, 2))
        rows.append(row)
    return {"source": summary.source, "threshold_ratio": exp(report.threshold), "table": rows}


def _build_comparison_sections(results: ResultSet) -> list[dict[str, object]]:
    """Return, for each table of the config, its formatted form on each trial subset."""
    if not results.trial_lists:
        return []
    group_prefix = f"{results.settings.split_by}="
    sections: list[dict[str, object]] = []
    for name, systems in results.settings.tables.items():
        subsets = []
        for subset in results.reported_subsets:
            table = build_table(results, name, [subset], all_intervals=True)
            subsets.append(
                {
                    "title": subset.title,
                    "is_collapsible": subset.title != ALL_TRIALS,
                    "is_open": subset.is_whole_list or subset.condition.startswith(group_prefix),
                    "caption": table.caption,
                    "table": _merge_interval_columns(table),
                    "label_count": table.label_count,
                }
            )
        sections.append(
            {
                "name": name,
                "system_count": len(systems),
                "subsets": subsets,
                "groups": _tabulate_groups(results, systems),
            }
        )
    return sections


def _merge_interval_columns(table: FormattedTable) -> TextTable:
    """Return the table with each interval in its metric's cell, so that it fits the page."""
    rows = [[title for title in table.header if title != "interval"]]
    for row in table.rows:
        cells: list[str] = []
        for title, cell in zip(table.header, row):
            if title == "interval":
                cells[-1] += f" [{cell.strip('[]')}]"
            else:
                cells.append(cell)
        rows.append(cells)
    return rows


def _build_sweep_section(report: ReportData) -> dict[str, object] | None:
    if not report.sweep:
        return None
    sweep = SweepTable(report.sweep)
    return {
        "has_development": sweep.has_development,
        "figure_count": len(sweep.settings),
        "table": sweep.format_rows(),
        "label_count": 1 + len(sweep.non_seed_settings),
    }


def _build_calibration_section(report: ReportData) -> dict[str, object] | None:
    results = report.results
    if not results.trial_lists:
        return None
    titles = {"ratio_eer": "EER of ratios %", "cllr": "Cllr", "min_cllr": "min Cllr of scores"}
    titles |= {f"act_dcf_{cost}": f"actual DCF {cost}" for cost in results.costs}
    rows = [["system", *titles.values()]]
    for subset in results.trial_lists:
        for system in results.systems:
            metrics = results.get_summary(system, subset).metrics
            cells = [
                format_number(metrics.get(name, nan), 2 if name == "ratio_eer" else 3)
                for name in titles
            ]
            rows.append([f"{system} {subset.trials}".strip(), *cells])
    return {
        "source": results.get_result(RECOMMENDED, results.trial_lists[0]).calibration,
        "log10_bounds": [bound / log(10) for bound in report.exported_system.bounds or ()],
        "table": rows,
    }


def _tabulate_timings(timings: dict[str, list[Timing]]) -> TextTable:
    rows = [["stage", "jobs", "seconds, summed", "CPU seconds", "largest job (MB)"]]
    for stage, jobs in timings.items():
        seconds = sum(job.seconds for job in jobs)
        cpu_seconds = sum(job.cpu_seconds for job in jobs)
        peak_mb = max(job.peak_mb for job in jobs)
        rows.append(
            [stage, str(len(jobs)), f"{seconds:,.1f}", f"{cpu_seconds:,.1f}", f"{peak_mb:,.0f}"]
        )
    return rows


def _tabulate_versions() -> TextTable:
    return [
        ["software", "version"],
        ["ivecta", __version__],
        ["Python", platform.python_version()],
        *([library, version(library)] for library in LIBRARIES),
    ]
