"""What an export may select from a project's plan, and whether its files are computed."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ivecta import storage
from ivecta.arrays import Array
from ivecta.config.grid import RECOMMENDED, SystemSpec
from ivecta.errors import MAX_MESSAGES_PER_KIND, ErrorCollector, InputError, format_suggestion
from ivecta.planning.systems import SystemPlanner

MAX_LISTED_NAMES = 20
MAX_SUGGESTION_CANDIDATES = 5000


@dataclass(frozen=True)
class Request:
    """The options of `ivecta export`. None selects all ids or groups, or the default name."""

    ids: Sequence[str] | None = None
    embedding: str | None = None
    system: str | None = None
    group: str | None = None


class WorkDirectory:
    """The plan of a project's current config and data. Paths count from the working directory.

    Every planned path holds a hash of all that its content depends on, so a file that exists is
    current.

    Parameters
    ----------
    systems
        The planner of the config.
    run_arguments
        The arguments of `ivecta run` that select this project and config.

    Attributes
    ----------
    warnings
        Messages about what an export omits or chose by default.
    """

    def __init__(self, systems: SystemPlanner, run_arguments: list[str]) -> None:
        self.systems = systems
        self.table = systems.dataset.table
        self.groups = systems.dataset.layout.groups
        self.warnings: list[str] = []
        self._run_arguments = run_arguments

    def require_files(self, paths: Iterable[Path | None], target: str) -> None:
        """Raise InputError, with the command that makes `target`, unless all `paths` are intact."""
        for path in filter(None, paths):
            if path.is_file() and storage.has_valid_checksum(path):
                continue
            cause = "is damaged" if path.is_file() else "is not computed for this config and data"
            raise build_run_error(f"{path} {cause}", [target, *self._run_arguments])

    def select_embedding(self, request: Request) -> str:
        """Return the name of the requested embedding, or else of the first."""
        names = list(self.systems.embeddings)
        if request.embedding is not None:
            _check_name("--embedding", request.embedding, names, "no system uses the embedding")
            return request.embedding
        return self._select_first("--embedding", names)

    def select_system(self, request: Request) -> SystemSpec:
        """Return the requested system, or else the first recommended one of the embedding."""
        specs = {spec.name: spec for spec in self.systems.backends}
        if request.embedding is not None:
            embedding = self.select_embedding(request)
            specs = {name: spec for name, spec in specs.items() if spec.embedding == embedding}
        recommended = [spec.name for spec in self.systems.grid.recommended if spec.name in specs]
        if request.system is None:
            return specs[self._select_first("--system", recommended or list(specs))]
        if request.system != RECOMMENDED:
            subject = f"the embedding {request.embedding}" if request.embedding else "the config"
            _check_name("--system", request.system, list(specs), f"{subject} has no system")
            return specs[request.system]
        if len(recommended) != 1 or self.systems.grid.selects_on_dev:
            raise InputError(
                f"--system: {RECOMMENDED} is not a single back end. Choose from: "
                f"{_format_names(recommended or list(specs))}."
            )
        return specs[recommended[0]]

    def select_groups(self, request: Request) -> list[str]:
        """Return the requested value of `split_by`, or else all values."""
        if request.group is None:
            return self.groups
        if self.systems.dataset.split_by is None:
            raise InputError("--group: the config has no split_by. Remove the option.")
        _check_name("--group", request.group, self.groups, "there is no group")
        return [request.group]

    def select_utterances(self, request: Request) -> Array:
        """Return the table rows of the requested ids in order, or of all used ones sorted by id."""
        row_groups = self.table["GROUP"].to_numpy()
        is_used = self.table["USED"].to_numpy() & np.isin(row_groups, self.groups)
        ids = self.table["utterance"].to_numpy()
        return self.select_ids(request, "utterance", ids, row_groups, is_used)

    def select_ids(
        self, request: Request, noun: str, ids: Array, groups: Array, is_used: Array
    ) -> Array:
        """Return the indices of the requested `ids`. The arrays have shape (n_ids,)."""
        is_in_group = np.isin(groups, self.select_groups(request))
        if request.ids is None:
            indices = np.flatnonzero(is_used & is_in_group)
            return indices[np.argsort(ids[indices])]
        if not len(request.ids):
            raise InputError("ids: expected at least one id, or None for all.")

        def describe_error(name: str, index: int) -> str:
            if index < 0:
                hint = format_suggestion(name, ids[:MAX_SUGGESTION_CANDIDATES].tolist())
                return f"there is no {noun} {name!r}.{hint}"
            if not is_used[index]:
                return f"no system uses the set of {name}. `ivecta embed` takes any recording."
            if not is_in_group[index]:
                return f"{name} is in the group {groups[index]}. Correct --group."
            return f"{name} is given more than once. Remove the repeats."

        indices = pd.Index(ids, dtype=object).get_indexer(request.ids)
        counts = Counter(request.ids)
        invalid = {
            name: index
            for name, index in zip(request.ids, indices)
            if index < 0 or not is_used[index] or not is_in_group[index] or counts[name] > 1
        }
        listed = list(invalid.items())[:MAX_MESSAGES_PER_KIND]
        errors = ErrorCollector()
        errors.add_truncated([f"--id: {describe_error(*item)}" for item in listed], len(invalid))
        errors.raise_if_any()
        return indices

    def report_skipped(self, request: Request, reasons: dict[str, str], total_count: int) -> None:
        """Raise InputError if a named id, or every id, was skipped. Otherwise add warnings."""
        messages = [f"{name} was skipped by the run: {reason}." for name, reason in reasons.items()]
        collector = ErrorCollector()
        collector.add_truncated(messages, len(messages))
        if request.ids is not None or len(reasons) == total_count:
            collector.raise_if_any()
        if messages:
            self.warnings += [f"{len(reasons):,} of {total_count:,} ids are omitted."]
            self.warnings += collector.messages

    def list_groups(self, row_groups: Array) -> list[tuple[int, Array]]:
        """Return the index and the mask of each group in `row_groups`, and warn of several."""
        masks = [(index, row_groups == group) for index, group in enumerate(self.groups)]
        masks = [(index, mask) for index, mask in masks if mask.any()]
        if len(masks) > 1:
            self.warnings.append(
                f"Each {self.systems.dataset.split_by} has its own models, so values of different "
                "groups are not comparable. --group selects one."
            )
        return masks

    def describe_groups(self, group_indices: Sequence[int]) -> dict[str, Array]:
        """Return the arrays that give each record's group, or none if all are of one group."""
        if len(set(group_indices)) == 1:
            return {}
        return {"group_names": np.array(self.groups, str), "group_index": np.array(group_indices)}

    def _select_first(self, option: str, names: list[str]) -> str:
        if not names:
            raise InputError("The config has only external scores, so there is nothing to export.")
        if len(names) > 1:
            self.warnings.append(
                f"{option} defaults to {names[0]}. The others are: {_format_names(names[1:])}."
            )
        return names[0]


def build_run_error(cause: str, run_arguments: list[str]) -> InputError:
    """Return an error that gives the `ivecta run` command with these arguments as its fix."""
    return InputError(f"{cause}. First run: {shlex.join(['ivecta', 'run', *run_arguments])}")


def _check_name(option: str, name: str, names: list[str], cause: str) -> None:
    if name not in names:
        hint = format_suggestion(name, names) or f" Choose from: {_format_names(names)}."
        raise InputError(f"{option}: {cause} {name!r}.{hint}")


def _format_names(names: list[str]) -> str:
    suffix = ", ..." if len(names) > MAX_LISTED_NAMES else ""
    return ", ".join(names[:MAX_LISTED_NAMES]) + suffix
