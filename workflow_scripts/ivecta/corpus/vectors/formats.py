"""Reading and writing speaker vectors as ids and one matrix. Nothing is unpickled or run."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ivecta import storage
from ivecta.arrays import Array
from ivecta.corpus.vectors.arks import is_ark, read_ark, read_scp
from ivecta.corpus.vectors.array_files import (
    RawVectors,
    decode_id,
    read_hdf5,
    read_npy,
    read_npz,
    reshape_to_rows,
)
from ivecta.corpus.vectors.kaldi_objects import encode_object
from ivecta.corpus.vectors.sources import VectorFile, find_files
from ivecta.errors import InputError

type Reader = Callable[[Path], RawVectors]

READERS_BY_MAGIC: dict[bytes, Reader] = {
    b"PK\x03\x04": read_npz,
    b"\x93NUMPY": read_npy,
    b"\x89HDF": read_hdf5,
}
READERS_BY_SUFFIX: dict[str, Reader] = {
    ".ark": read_ark,
    ".scp": read_scp,
    ".npy": read_npy,
    ".npz": read_npz,
    ".h5": read_hdf5,
    ".hdf5": read_hdf5,
    ".hdf": read_hdf5,
}
PICKLE_SUFFIXES = (".pt", ".pth", ".pkl", ".pickle", ".joblib")
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip", ".zst")
PREFIX_SIZE = 4096


def read_vectors(path: Path) -> tuple[Array, Array]:
    """Return the ids (n_vectors,) and vectors (n_vectors, dim) of a file, pattern or directory."""
    return read_vector_files(find_files([Path(path)]))


def read_vector_files(files: Sequence[VectorFile]) -> tuple[Array, Array]:
    """Return the concatenated ids (n_vectors,) and vectors (n_vectors, dim) of `files`.

    Duplicate ids and unequal dimensions raise an InputError.
    """
    id_lists, matrices = zip(*map(_read_file, files))
    _check_equal_dims({str(file.path): matrix.shape[1] for file, matrix in zip(files, matrices)})
    _check_unique_ids(files, id_lists)
    ids = np.array([name for names in id_lists for name in names], object)
    return ids, matrices[0] if len(matrices) == 1 else np.concatenate(matrices)


def write_vectors(path: Path, ids: Sequence[str], vectors: Array, suffix: str = "") -> None:
    """Write an .npz file, or else a binary float32 ark. `suffix` overrides that of `path`."""
    with storage.write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        if (suffix or path.suffix).casefold() == ".npz":
            np.savez(file, ids=np.array(ids, str), vectors=vectors)
            return
        for name, vector in zip(ids, vectors):
            file.write(name.encode() + b" " + encode_object(vector))


def _read_file(file: VectorFile) -> tuple[list[str], Array]:
    path = file.path
    try:
        ids, raw_vectors = _select_reader(path)(path)
        if isinstance(raw_vectors, list):
            raw_vectors = _stack_vectors(path, ids or range(len(raw_vectors)), raw_vectors)
        vectors = reshape_to_rows(path, raw_vectors, None if ids is None else len(ids))
        if ids is None:
            ids = [file.name] if len(vectors) == 1 else _read_id_list(file, vectors.shape)
        return [decode_id(name) for name in ids], vectors
    except InputError:
        raise
    except (KeyError, OSError, ValueError, TypeError, EOFError, BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: cannot be read ({error}). Check its format, or copy it again."
        ) from None


def _select_reader(path: Path) -> Reader:
    """Return the reader for a file's content, so that it can be renamed, or else its suffix."""
    suffix = path.suffix.casefold()
    if suffix in PICKLE_SUFFIXES:
        raise InputError(
            f"{path}: this is a pickle, which could run code and is never opened. Save the vectors "
            "as .npz."
        )
    if suffix in COMPRESSED_SUFFIXES:
        raise InputError(f"{path}: this file is compressed. Unpack it first.")
    with path.open("rb") as file:
        prefix = file.read(PREFIX_SIZE)
    for magic, reader in READERS_BY_MAGIC.items():
        if prefix.startswith(magic):
            return reader
    if is_ark(prefix):
        return read_ark
    if suffix in READERS_BY_SUFFIX:
        return READERS_BY_SUFFIX[suffix]
    from ivecta.corpus.vectors.table_files import read_csv, read_parquet  # Loads pandas.

    if suffix in (".parquet", ".pq"):
        return read_parquet
    if suffix in (".csv", ".tsv", ".txt"):
        return read_csv
    raise InputError(
        f"{path}: vectors must be in .ark, .scp, .npy, .npz, .h5, .csv, .tsv, .txt or .parquet "
        "files."
    )


def _stack_vectors(path: Path, ids: Sequence[object], vectors: list[Array]) -> Array:
    """Return one matrix. An empty vector becomes NaN, to be reported with other invalid ones."""
    dims = {str(name): vector.size for name, vector in zip(ids, vectors) if vector.size}
    if not dims:
        raise InputError(f"{path}: there are no vectors. Correct the path.")
    _check_equal_dims(dims, f"{path}: ")
    nan_vector = np.full(next(iter(dims.values())), np.nan, np.float32)
    return np.array([vector.ravel() if vector.size else nan_vector for vector in vectors])


def _check_equal_dims(dims: dict[str, int], message_prefix: str = "") -> None:
    first_name, first_dim = next(iter(dims.items()))
    for name, dim in dims.items():
        if dim != first_dim:
            raise InputError(
                f"{message_prefix}{name} has {dim} dimensions and {first_name} has {first_dim}. "
                "Keep one extractor's vectors in each embedding."
            )


def _check_unique_ids(files: Sequence[VectorFile], id_lists: Sequence[list[str]]) -> None:
    first_paths: dict[str, Path] = {}
    duplicates = []
    for file, ids in zip(files, id_lists):
        for name in ids:
            if name in first_paths:
                duplicates.append((name, file.path))
            else:
                first_paths[name] = file.path
    if duplicates:
        name, path = duplicates[0]
        location = path if path == first_paths[name] else f"{first_paths[name]} and {path}"
        raise InputError(
            f"{location}: {len(duplicates):,} ids are duplicates, such as {name}. Keep one of each."
        )


def _read_id_list(file: VectorFile, shape: tuple[int, ...]) -> list[object]:
    from ivecta.corpus.vectors.table_files import read_ids  # Loads pandas.

    if len(file.id_lists) != 1:
        candidates = " or ".join(map(str, file.id_lists))
        cause = f"could be in {candidates}" if candidates else "are missing"
        raise InputError(
            f"{file.path}: this is a matrix of shape {shape}, whose ids {cause}. Name a list with "
            "one id for each row as `ids`, beside `vectors`. An utterance's own file holds one "
            "vector."
        )
    (id_path,) = file.id_lists
    ids = read_ids(id_path)
    if len(ids) != shape[0]:
        raise InputError(
            f"{id_path}: there are {len(ids):,} ids, but {file.path} has shape {shape}. "
            "Give one id for each row."
        )
    return ids
