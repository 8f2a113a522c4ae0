"""Sets of time spans, as (start, end) pairs in seconds. An infinite end is the end of the file."""

from collections.abc import Iterable, Sequence
from math import inf

from ivecta.errors import InputError

Span = tuple[float, float]


def merge_spans(spans: Iterable[Sequence[float]]) -> list[Span]:
    """Return the union of `spans`, sorted and disjoint. Raise InputError for an invalid span."""
    try:
        pairs = sorted((float(start), float(end)) for start, end in spans)
    except TypeError, ValueError:
        raise InputError(
            f"spans: expected pairs of seconds such as [(1, 2), (5, 9)], got {spans!r}."
        ) from None
    merged: list[Span] = []
    for start, end in pairs:
        if not 0 <= start < end:
            raise InputError(f"spans: expected 0 <= start < end, got ({start:g}, {end:g}).")
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def intersect_spans(first: Sequence[Span], second: Sequence[Span]) -> list[Span]:
    """Return the intersection of two sequences of sorted, disjoint spans."""
    common = []
    first_index = 0
    second_index = 0
    while first_index < len(first) and second_index < len(second):
        first_start, first_end = first[first_index]
        second_start, second_end = second[second_index]
        start = max(first_start, second_start)
        end = min(first_end, second_end)
        if start < end:
            common.append((start, end))
        if first_end < second_end:
            first_index += 1
        else:
            second_index += 1
    return common


def sum_span_seconds(spans: Iterable[Span], file_seconds: float = inf) -> float:
    """Return the total duration of disjoint `spans` within a file of `file_seconds`."""
    return sum(max(0.0, min(end, file_seconds) - start) for start, end in spans)


def locate_spans(
    selected_spans: Sequence[Span], clip_spans: Iterable[Sequence[float]]
) -> list[Span]:
    """Return the file times of `clip_spans`, which are times in the join of `selected_spans`.

    A span that crosses a join is split. The result is sorted and disjoint.
    """
    merged = merge_spans(clip_spans)
    located = []
    offset = 0.0
    for start, end in selected_spans:
        for clip_start, clip_end in intersect_spans(merged, [(offset, offset + end - start)]):
            located.append((start + clip_start - offset, min(end, start + clip_end - offset)))
        offset += end - start
    return [(start, end) for start, end in located if start < end]


def format_spans(spans: Iterable[Span]) -> str:
    """Return the exact text form that tables, manifests and galleries store: "1.0,2.5 5.0,9.0"."""
    return " ".join(f"{start},{end}" for start, end in spans)


def parse_spans(text: str) -> list[Span]:
    """Return the spans that `format_spans` wrote."""
    return merge_spans(pair.split(",") for pair in text.split())  # type: ignore[misc]
