"""`Project`: the Python interface to a project's intermediate results."""

import json
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from ivecta import storage
from ivecta.arrays import Array
from ivecta.corpus import caches
from ivecta.corpus.reading import list_input_files
from ivecta.errors import InputError
from ivecta.export.files import Export, Record, list_output_paths, write_export
from ivecta.export.models import export_models
from ivecta.export.utterances import export_features, export_statistics, export_vectors, read_ubm
from ivecta.export.work_directory import Request, WorkDirectory, build_run_error
from ivecta.runtime.project import open_study

type Ids = str | Sequence[str] | None

EXPORTERS: dict[str, Callable[[WorkDirectory, Request], Export]] = {
    "features": export_features,
    "statistics": export_statistics,
    "vectors": export_vectors,
    "models": export_models,
}


class Project:
    """A project's directory, from which the results of a run's stages can be read.

    Each call plans the config and the data as they are then, and raises InputError with the
    command to run if a file is not computed. A call changes the working directory until it
    returns, so no other thread may use relative paths meanwhile.

    The methods share these parameters. `ids` names utterances or models; by default all are read,
    sorted by id. `embedding` and `system` are names from the config and its tables; by default
    the first. `group` is a value of `split_by`.

    Parameters
    ----------
    directory
        The project's directory.
    config_file
        In place of its config.yaml.
    overrides
        Settings that replace the config's, as `--config` gives them.
    warn
        Receives the messages about omitted ids and default choices.
    """

    def __init__(
        self,
        directory: str | Path = ".",
        config_file: str | Path | None = None,
        overrides: Mapping[str, Any] | None = None,
        warn: Callable[[str], object] = warnings.warn,
    ) -> None:
        self._directory = Path(os.path.abspath(directory))
        self._config_path = Path(os.path.abspath(config_file or self._directory / "config.yaml"))
        self._overrides = dict(overrides or {})
        self._warn = warn
        self._run_arguments = ["-d", str(directory)]
        if config_file:
            self._run_arguments += ["--configfile", str(config_file)]
        if overrides:
            entries = (f"{key}={json.dumps(item, default=str)}" for key, item in overrides.items())
            self._run_arguments += ["--config", *entries]

    def read_features(
        self, ids: Ids = None, *, embedding: str | None = None, group: str | None = None
    ) -> dict[str, Array]:
        """Return each utterance's normalised speech frames, shape (n_frames, dim)."""
        records = self._read_records("features", _make_request(ids, embedding, None, group))
        return {name: record["features"] for name, record in records.items()}

    def read_statistics(
        self, ids: Ids = None, *, embedding: str | None = None, group: str | None = None
    ) -> dict[str, Record]:
        """Return each utterance's Baum-Welch statistics.

        `zeroth` is N, shape (n_components,). `first` and `second` are F and S about the UBM's
        means, and `uncentred_first` is F about zero, each of shape (n_components, dim).
        """
        return self._read_records("statistics", _make_request(ids, embedding, None, group))

    def read_ubm(self, *, embedding: str | None = None, group: str | None = None) -> Record:
        """Return `weights` (n_components,), and `means` and `variances` (n_components, dim)."""
        with self._open_work_directory() as work:
            return read_ubm(work, Request(None, embedding, None, group))

    def read_vectors(
        self,
        ids: Ids = None,
        *,
        embedding: str | None = None,
        system: str | None = None,
        group: str | None = None,
    ) -> dict[str, Array]:
        """Return each utterance's vector, shape (dim,): raw, or transformed as by `system`."""
        records = self._read_records("vectors", _make_request(ids, embedding, system, group))
        return {name: record["vectors"] for name, record in records.items()}

    def read_models(
        self,
        ids: Ids = None,
        *,
        embedding: str | None = None,
        system: str | None = None,
        group: str | None = None,
    ) -> dict[str, Record]:
        """Return each enrolled model's arrays, whose names depend on the scorer."""
        return self._read_records("models", _make_request(ids, embedding, system, group))

    def export(
        self,
        kind: str,
        out: str | Path,
        ids: Ids = None,
        *,
        embedding: str | None = None,
        system: str | None = None,
        group: str | None = None,
    ) -> list[str]:
        """Write a file as `ivecta export` does, in bounded memory, and return its ids.

        `kind` is "features", "statistics", "vectors" or "models". `out` ends in .npz, .h5 or .ark.
        """
        if kind not in EXPORTERS:
            raise InputError(f"kind: expected one of {', '.join(EXPORTERS)}, got {kind!r}.")
        output_paths = list_output_paths(Path(os.path.abspath(out)))
        with self._open_work_directory() as work:
            input_paths = [self._config_path, *_list_inputs(work)]
            for path in output_paths:
                storage.check_output_path(path, *input_paths)
            export = EXPORTERS[kind](work, _make_request(ids, embedding, system, group))
            for path in write_export(output_paths[0], export):
                work.warnings.append(f"A different file of that name is kept as {path}.")
        return list(export.ids)

    def _read_records(self, kind: str, request: Request) -> dict[str, Record]:
        with self._open_work_directory() as work:
            export = EXPORTERS[kind](work, request)
            return dict(zip(export.ids, export.records, strict=True))

    @contextmanager
    def _open_work_directory(self) -> Iterator[WorkDirectory]:
        if not (self._config_path.is_file() and self._directory.is_dir()):
            raise InputError(
                f"{self._config_path}: there is no such project. Name its directory with -d."
            )
        with chdir(self._directory):
            study = open_study([self._config_path], self._overrides)
            if study.find_pending_corpus_rules():
                raise build_run_error("The corpus does not exist yet", self._run_arguments)
            try:
                systems = study.plan().system_planners[0]
            finally:
                caches.save_caches()
            work = WorkDirectory(systems, self._run_arguments)
            yield work
        for message in work.warnings:
            self._warn(message)


def _make_request(
    ids: Ids, embedding: str | None, system: str | None, group: str | None
) -> Request:
    if isinstance(ids, str):
        ids = [ids]
    return Request(None if ids is None else list(map(str, ids)), embedding, system, group)


def _list_inputs(work: WorkDirectory) -> list[Path]:
    """Return the user's files that the config names, and the files of the plan."""
    config = work.systems.config
    vector_paths = [path for item in config.embeddings.values() for path in item.vectors or []]
    feats = [item.feats for item in config.embeddings.values() if item.feats]
    sources = [path for item in feats for path in item.locations]
    sources += [path for paths in config.data.utterances.values() for path in paths]
    work_paths = map(Path, work.systems.plan.jobs)
    return [*list_input_files(config.data), *sources, *vector_paths, *work_paths]
