"""Tables that compare systems, laid out as in a paper, and their Markdown and LaTeX forms."""

import re
from dataclasses import dataclass
from math import isnan

from ivecta.reporting.evaluation_results import AXES, ResultSet, TrialSubset
from ivecta.reporting.report_data import SYNTHETIC_SPEECH_NOTE, TOO_FEW_TRIALS, get_interval
from ivecta.utils.text_columns import align_columns

_LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "Δ": r"$\Delta$",
    **{character: "\\" + character for character in "&%$#_{}"},
}
# Markup characters, the end of a link's text, and an underscore at a word boundary.
_MARKDOWN_SPECIAL = re.compile(r"[\\|<>*`&~$#]|\](?=[(\[])|(?<!\w)_|_(?!\w)")
# Without graphicx, a wide table overhangs both margins equally instead.
_LATEX_SHRINK_TO_FIT = (
    r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
)


@dataclass(frozen=True)
class FormattedTable:
    """A table of text cells.

    `column_groups` has the title and width of each group of columns after the label columns.
    It is empty if there is only one group.
    """

    caption: str
    label_count: int
    column_groups: list[tuple[str, int]]
    header: list[str]
    rows: list[list[str]]


def get_metric_title(metric: str) -> str:
    """Return the column title of `eer` or of a `min_dcf_*` metric."""
    return "EER %" if metric == "eer" else f"minDCF {metric.removeprefix('min_dcf_')}"


def get_decimals(metric: str) -> int:
    """Return the number of decimals with which `metric` is displayed."""
    return 2 if metric == "eer" else 3


def build_row_labels(results: ResultSet, systems: list[str]) -> tuple[list[int], list[list[str]]]:
    """Return the indices of the AXES on which `systems` differ, and each system's values there.

    A system without components has its name instead. If none has any, there are no indices.
    """
    components = results.settings.systems
    defined_systems = [system for system in systems if system in components]
    if not defined_systems:
        return [], [[system] for system in systems]
    axis_indices = [
        index
        for index in range(len(AXES))
        if len({components[system][index] for system in defined_systems}) > 1
    ]
    axis_indices = axis_indices or list(range(len(AXES)))
    labels = []
    for system in systems:
        if system in components:
            labels.append([components[system][index] for index in axis_indices])
        else:
            labels.append([system] + [""] * (len(axis_indices) - 1))
    return axis_indices, labels


def build_table(
    results: ResultSet, name: str, subsets: list[TrialSubset], all_intervals: bool
) -> FormattedTable:
    """Return the config's table `name`, with a group of columns for each of `subsets`.

    With `all_intervals`, every metric has its interval and its difference from the first row.
    Otherwise only the EER of a whole list has them.
    """
    systems = results.settings.tables[name]
    axis_indices, rows = build_row_labels(results, systems)
    header = [AXES[index] for index in axis_indices] or ["system"]
    label_count = len(header)
    column_groups = []
    for subset in subsets:
        columns = []
        for metric in results.primary_metrics:
            with_intervals = all_intervals or (metric == "eer" and subset.is_whole_list)
            columns += _build_columns(results, systems, subset, metric, with_intervals)
        for title, cells in columns:
            header.append(title)
            for row, cell in zip(rows, cells):
                row.append(cell)
        column_groups.append((subset.title, len(columns)))
    return FormattedTable(
        caption=_format_caption(results, name, axis_indices, subsets[0].development),
        label_count=label_count,
        column_groups=column_groups if len(column_groups) > 1 else [],
        header=header,
        rows=rows,
    )


def format_markdown(table: FormattedTable) -> str:
    """Return the caption and the table as Markdown, with all markup in the cells escaped."""
    header = list(table.header)
    group_titles = [title for title, width in table.column_groups for _ in range(width)]
    for index, group_title in enumerate(group_titles, table.label_count):
        header[index] += f" ({group_title})"
    cells = [[_escape_markdown(cell) for cell in row] for row in (header, *table.rows)]
    rule = ["-" * max(3, *map(len, column)) for column in zip(*cells)]
    lines = align_columns([cells[0], rule, *cells[1:]], " | ")
    return _escape_markdown(table.caption) + "\n\n" + "".join(f"| {line} |\n" for line in lines)


def format_latex(table: FormattedTable) -> str:
    """Return a LaTeX `table` environment that needs no package."""
    header_rows = [[_escape_latex(title) for title in table.header]]
    if table.column_groups:
        group_cells = [
            rf"\multicolumn{{{width}}}{{c}}{{{_escape_latex(title)}}}"
            for title, width in table.column_groups
        ]
        header_rows.insert(0, [""] * table.label_count + group_cells)
    body_rows = [[_escape_latex(cell) for cell in row] for row in table.rows]
    alignment = "l" * table.label_count + "r" * (len(table.header) - table.label_count)
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{_escape_latex(table.caption)}}}",
        r"\sbox0{" + rf"\begin{{tabular}}{{{alignment}}}",
        r"\hline",
        *(" & ".join(row) + r" \\" for row in header_rows),
        r"\hline",
        *(" & ".join(row) + r" \\" for row in body_rows),
        r"\hline",
        r"\end{tabular}}",
        _LATEX_SHRINK_TO_FIT,
        r"\makebox[\linewidth]{\usebox0}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _format_caption(
    results: ResultSet, name: str, axis_indices: list[int], is_development: bool
) -> str:
    choices = results.settings
    defined_systems = [system for system in choices.tables[name] if system in choices.systems]
    components = choices.systems[defined_systems[0]] if defined_systems else []
    common_components = [
        f"{AXES[index]} {value}"
        for index, value in enumerate(components)
        if index not in axis_indices
    ]
    sentences = [f"{name}: {', '.join(common_components)}." if common_components else f"{name}."]
    external = [system for system in choices.tables[name] if system in choices.external]
    if external:
        sentences.append(f"External scores: {', '.join(external)}.")
    if is_development:
        sentences.append("The figures are of the development trials.")
    sentences.append(
        "minDCF is not normalised." if choices.unnormalised else "minDCF is normalised."
    )
    sentences.append(
        "Intervals are 95%, from resampling speakers. Δ is the difference from the first row, "
        "and a star marks one whose paired interval excludes zero."
    )
    if choices.is_synthetic:
        sentences.append(SYNTHETIC_SPEECH_NOTE)
    return " ".join(sentences)


def _build_columns(
    results: ResultSet, systems: list[str], subset: TrialSubset, metric: str, with_intervals: bool
) -> list[tuple[str, list[str]]]:
    """Return the title and the cells of each column on `metric`."""
    title = get_metric_title(metric)
    metric_rows = [results.get_metrics(system, subset) for system in systems]
    if metric != "eer" and results.settings.unnormalised:
        return [(title, [f"{row[f'unnormalised_{metric}']:.4f}" for row in metric_rows])]
    decimals = get_decimals(metric)
    columns = [(title, [f"{row[metric]:.{decimals}f}" for row in metric_rows])]
    if not with_intervals:
        return columns
    columns.append(("interval", [_format_interval(row, metric) for row in metric_rows]))
    if len(systems) > 1:
        differences = [
            _format_difference(
                *results.compute_difference(system, systems[0], subset, metric), decimals
            )
            for system in systems[1:]
        ]
        columns.append((f"Δ {title.split()[0]}", ["", *differences]))
    return columns


def _format_interval(metrics: dict[str, float], metric: str) -> str:
    interval = get_interval(metrics, metric)
    if interval is None:
        return TOO_FEW_TRIALS
    low, high = interval
    decimals = get_decimals(metric)
    return f"[{low:.{decimals}f}, {high:.{decimals}f}]"


def _format_difference(difference: float, low: float, high: float, decimals: int) -> str:
    interval = "" if isnan(low) else f"[{low:+.{decimals}f}, {high:+.{decimals}f}]"
    significance_mark = " *" if low > 0 or high < 0 else ""
    return f"{difference:+.{decimals}f} {interval}{significance_mark}"


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def _escape_latex(text: str) -> str:
    return "".join(_LATEX_ESCAPES.get(character, character) for character in " ".join(text.split()))
