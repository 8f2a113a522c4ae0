"""The columns of an utterance table that state what imported data cannot show: duration and SNR."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ivecta.arrays import Array
from ivecta.corpus.tables.rows import parse_numbers
from ivecta.corpus.utterances import report_rows
from ivecta.errors import ErrorCollector
from ivecta.quality import get_quality_column, make_unknown_quality

# In order of precedence.
DURATION_COLUMNS = ("speech_seconds", "duration", "duration_s", "duration_(s)", "dur", "seconds")
SNR_COLUMNS = ("snr", "snr_db", "snr_(db)")
UNKNOWN_CELLS = ("", "na", "n/a", "nan", "null", "none", "-")


def read_stated_quality(table: pd.DataFrame, errors: ErrorCollector) -> tuple[Array, list[str]]:
    """Return a quality matrix with the used rows' `seconds` and `snr_db`, and any warnings.

    A row without a duration has that of its `start` and `end`. All other values are NaN.
    """
    quality = make_unknown_quality(len(table))
    seconds = get_quality_column(quality, "seconds")
    snr_db = get_quality_column(quality, "snr_db")
    spans = (table["end"] - table["start"]).to_numpy()
    np.copyto(seconds, spans, where=np.isfinite(spans) & (table["spans"] == "").to_numpy())
    warnings = [
        *_parse_column(table, DURATION_COLUMNS, 0, "seconds above 0", seconds, errors),
        *_parse_column(table, SNR_COLUMNS, -np.inf, "decibels", snr_db, errors),
    ]
    return quality, warnings


def _parse_column(
    table: pd.DataFrame,
    names: Sequence[str],
    lower_bound: float,
    unit: str,
    out: Array,
    errors: ErrorCollector,
) -> list[str]:
    """Write the numbers in the first column of `names` to `out`, and return any warning."""
    column = next((name for name in names if name in table), None)
    if column is None:
        return []
    cells = table[column]
    values = parse_numbers(cells)
    is_stated = table["USED"].to_numpy() & ~cells.str.casefold().isin(UNKNOWN_CELLS).to_numpy()
    if is_stated.any() and np.isnan(values[is_stated]).all():
        return [f"The column {column} holds no numbers of {unit}, so calibration ignores it."]
    is_valid = np.isfinite(values) & (values > lower_bound)
    report_rows(
        errors,
        table,
        is_stated & ~is_valid,
        lambda row: f"{column} is {row[column]!r}. Give it in {unit}, or leave it empty.",
    )
    np.copyto(out, values, where=is_stated & is_valid)
    return []
