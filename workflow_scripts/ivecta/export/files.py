"""Writing arrays of utterances or models to .npz, .h5, or .ark with .scp, one record at a time."""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from zipfile import ZipFile

import numpy as np

from ivecta import storage
from ivecta.arrays import Array
from ivecta.corpus.vectors.kaldi_objects import encode_object
from ivecta.errors import InputError

# The arrays of one utterance or model, by name.
type Record = dict[str, Array]

SUFFIXES = (".npz", ".h5", ".ark")


@dataclass(frozen=True)
class Export:
    """The content of one exported file.

    Attributes
    ----------
    ids
        The utterances or models.
    records
        One for each id. It may be a generator.
    to_kaldi
        Returns a record as one vector or matrix, for an ark.
    ragged_names
        The arrays whose number of rows differs between records.
    shared_arrays
        Arrays that apply to all records, such as the UBM. An ark omits them.
    is_keyed_by_id
        Whether an .npz holds the result of `to_kaldi` under each id.
    """

    ids: Sequence[str]
    records: Iterable[Record]
    to_kaldi: Callable[[Record], Array]
    ragged_names: Collection[str] = ()
    shared_arrays: dict[str, Array] = field(default_factory=dict)
    is_keyed_by_id: bool = False

    @classmethod
    def from_vectors(cls, ids: Sequence[str], vectors: Iterable[Array]) -> Export:
        """Return the export of one vector for each id."""
        records = ({"vectors": vector} for vector in vectors)
        return cls(ids, records, lambda record: record["vectors"])


def list_output_paths(path: Path) -> list[Path]:
    """Return the files that an export to `path` writes. Raise InputError for an unknown suffix."""
    suffix = path.suffix.casefold()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: --out must end in .npz, .h5 or .ark.")
    return [path, path.with_suffix(".scp")] if suffix == ".ark" else [path]


def check_ids(path: Path, ids: Iterable[str]) -> None:
    """Raise InputError if the format of `path` cannot hold one of `ids`."""
    if path.suffix.casefold() != ".ark":
        return
    for name in ids:
        if name.split() != [name]:
            raise InputError(f"The id {name!r} contains a space, which ark forbids. Use .npz.")


def write_export(path: Path, export: Export) -> list[Path]:
    """Write `export` atomically with mode 600, and return the backups of any replaced files."""
    check_ids(path, export.ids)
    suffix = path.suffix.casefold()
    backup_paths: list[Path] = []
    with ExitStack() as stack:
        # They are renamed in reverse order, so that an scp never precedes its ark.
        *scp_paths, temporary_path = (
            stack.enter_context(storage.write_with_backup(output_path, backup_paths, private=True))
            for output_path in reversed(list_output_paths(path))
        )
        if suffix == ".ark":
            _write_ark(temporary_path, scp_paths[0], os.path.abspath(path), export)
        elif suffix == ".h5":
            _write_hdf5(temporary_path, export)
        else:
            _write_npz(temporary_path, export)
    if len(backup_paths) == 2:
        _redirect_scp(backup_paths[1], path, backup_paths[0])
    return backup_paths


def _write_ark(ark_path: Path, scp_path: Path, final_ark_path: str, export: Export) -> None:
    offset = 0
    with ark_path.open("wb") as ark_file, scp_path.open("wb") as scp_file:
        for name, record in zip(export.ids, export.records, strict=True):
            offset += ark_file.write(f"{name} ".encode())
            scp_file.write(os.fsencode(f"{name} {final_ark_path}:{offset}\n"))
            offset += ark_file.write(encode_object(export.to_kaldi(record)))


def _redirect_scp(scp_path: Path, old_ark_path: Path, new_ark_path: Path) -> None:
    """Make the backup of an scp file refer to the backup of its ark."""
    old_text, new_text = (
        os.fsencode(f" {os.path.abspath(path)}:") for path in (old_ark_path, new_ark_path)
    )
    with storage.write_atomically(scp_path) as temporary_path:
        temporary_path.write_bytes(scp_path.read_bytes().replace(old_text, new_text))


def _write_hdf5(path: Path, export: Export) -> None:
    with storage.open_writer(path) as writer:
        for name, rows in _iter_rows(export):
            writer.append(name, rows)
        writer.tree |= {"ids": np.array(export.ids, object), **export.shared_arrays}


def _write_npz(path: Path, export: Export) -> None:
    with ZipFile(path, "w") as archive, ExitStack() as stack:

        def open_member(name: str) -> IO[bytes]:
            return archive.open(f"{name}.npy", "w", force_zip64=True)

        def write_arrays(arrays: Iterable[tuple[str, Array]]) -> None:
            for name, array in arrays:
                with open_member(name) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)

        if export.is_keyed_by_id:
            write_arrays(zip(export.ids, map(export.to_kaldi, export.records), strict=True))
            return
        write_arrays([("ids", np.array(export.ids, str)), *export.shared_arrays.items()])
        # A zip file takes one member at a time, so the arrays are first gathered on disk.
        spools: dict[str, IO[bytes]] = {}
        first_rows = {}
        row_counts: dict[str, int] = defaultdict(int)
        for name, rows in _iter_rows(export):
            if name not in spools:
                spools[name] = stack.enter_context(TemporaryFile(dir=path.parent))
                first_rows[name] = rows
            spools[name].write(rows.astype(first_rows[name].dtype, copy=False).tobytes())
            row_counts[name] += len(rows)
        for name, spool in spools.items():
            header = {
                "descr": np.lib.format.dtype_to_descr(first_rows[name].dtype),
                "fortran_order": False,
                "shape": (row_counts[name], *first_rows[name].shape[1:]),
            }
            spool.seek(0)
            with open_member(name) as member:
                np.lib.format.write_array_header_1_0(member, header)
                shutil.copyfileobj(spool, member)
            spool.close()


def _iter_rows(export: Export) -> Iterator[tuple[str, Array]]:
    """Yield each array's name with rows to append to it, and then each ragged array's offsets."""
    row_shapes: dict[str, tuple[int, ...]] = {}
    offsets = {name: [0] for name in export.ragged_names}
    for record_id, record in zip(export.ids, export.records, strict=True):
        for name, array in record.items():
            rows = array if name in offsets else array[None]
            if row_shapes.setdefault(name, rows.shape[1:]) != rows.shape[1:]:
                raise InputError(
                    f"{name} has shape {row_shapes[name]} for {export.ids[0]} and "
                    f"{rows.shape[1:]} for {record_id}, since split_by gave them different "
                    "models. Export each --group to its own file."
                )
            if name in offsets:
                offsets[name].append(offsets[name][-1] + len(rows))
            yield name, rows
    for name, values in offsets.items():
        yield f"{name}_offsets", np.array(values, np.int64)
