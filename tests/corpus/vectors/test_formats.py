"""Imported vectors, in the file formats and array shapes of other tools."""

import h5py
import kaldi_native_io
import numpy as np
import pandas as pd
import pytest

from ivecta.corpus.vectors.formats import read_vector_files, read_vectors, write_vectors
from ivecta.corpus.vectors.sources import find_files
from ivecta.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

IDS = ["007", "NA", "a/b", "说话人1"]
VECTORS = np.array([[0.25, 0.5, 0], [1.5, 2.5, 0], [-4, 5.5, 0], [2**-10, 7, 0]], np.float32)
VECTORS_BY_ID = dict(zip(IDS, VECTORS))
NUMBERED_TABLE = pd.DataFrame(VECTORS, IDS)
NAMED_TABLE = NUMBERED_TABLE.add_prefix("dim_").assign(speaker=[3, 4, 5, 6], seconds=1.5, utt=IDS)
RECORDS = np.array(
    [(vector, name.encode(), 1) for name, vector in VECTORS_BY_ID.items()],
    [("embedding", "f4", 3), ("filename", "S20"), ("label", int)],
)


def assert_expected_vectors(result):
    ids, vectors = result
    assert dict(zip(ids, vectors.tolist())) == dict(zip(IDS, VECTORS.tolist()))


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array


def make_group(prefix, embedding, filename, label):
    arrays = {"embedding": embedding, "filename": filename, "label": label}
    return {prefix + name: array for name, array in arrays.items()}


def make_utterance_groups(group_names, filenames):
    arrays = {}
    for group_name, vector, filename in zip(group_names, VECTORS, filenames):
        arrays |= make_group(f"{group_name}/", vector, filename, "speaker")
    return arrays


ARRAY_LAYOUTS = {
    "keyed": VECTORS_BY_ID,
    "keyed with batch axes": {name: vector[None, None] for name, vector in VECTORS_BY_ID.items()},
    "keyed groups": {f"{name}/embedding": vector for name, vector in VECTORS_BY_ID.items()},
    "with speakers": {"ids": IDS, "embeddings": VECTORS[:, None], "speakers": IDS[::-1]},
    "float16": {"keys": IDS, "Embeddings": VECTORS[None].astype(np.float16)},
    "unknown names": {"segset": IDS, "stat1": VECTORS, "stat0": np.ones(4)},
    "integer labels": make_group("", VECTORS, IDS, [0, 0, 1, 1]),
    "text labels": make_group("", VECTORS, IDS, [*"aabb"]),
    "one group": make_group("data/", VECTORS, IDS, [*"aabb"]),
    "subset groups": make_group("train/", VECTORS[:3], IDS[:3], [*"aab"])
    | make_group("test/", VECTORS[3:], IDS[3:], ["b"]),
    "numbered groups": make_utterance_groups(range(4), IDS),
    "groups named by id": make_utterance_groups(IDS, "wxyz"),
    "compound dtype": {"table": RECORDS},
}
array_formats = pytest.mark.parametrize(
    ("filename", "save"), [("x.npz", np.savez), ("x.h5", save_hdf5)]
)


@array_formats
@pytest.mark.parametrize("arrays", ARRAY_LAYOUTS.values(), ids=ARRAY_LAYOUTS)
def test_array_layouts_are_read(tmp_path, filename, save, arrays):
    save(tmp_path / filename, **arrays)
    assert_expected_vectors(read_vectors(tmp_path / filename))


@array_formats
def test_repeated_filenames_are_prefixed_by_their_labels(tmp_path, filename, save):
    save(tmp_path / filename, **make_group("", VECTORS, ["1.wav", "2.wav"] * 2, [*"aabb"]))
    ids, _ = read_vectors(tmp_path / filename)
    assert ids.tolist() == ["a/1.wav", "a/2.wav", "b/1.wav", "b/2.wav"]


def test_variable_length_hdf5_rows_are_read(tmp_path):
    save_hdf5(tmp_path / "x.h5", filename=IDS, label=[*"aabb"])
    with h5py.File(tmp_path / "x.h5", "a") as file:
        dataset = file.create_dataset("embedding", (4,), h5py.vlen_dtype(np.float32))
        for index, vector in enumerate(VECTORS):
            dataset[index] = vector
    assert_expected_vectors(read_vectors(tmp_path / "x.h5"))


def test_structured_npy_is_read(tmp_path):
    np.save(tmp_path / "x.npy", RECORDS)
    assert_expected_vectors(read_vectors(tmp_path / "x.npy"))


@pytest.mark.parametrize("new_name", ["y", "y.txt", "y.ark", "y.npz"])
@pytest.mark.parametrize("filename", ["x.ark", "x.npz"])
@pytest.mark.parametrize("count", [1, 4])
def test_written_vectors_are_read_after_renaming(tmp_path, count, filename, new_name):
    expected_ids = ["a,b", *IDS][:count]
    write_vectors(tmp_path / filename, expected_ids, VECTORS[:count])
    ids, vectors = read_vectors((tmp_path / filename).rename(tmp_path / new_name))
    assert ids.tolist() == expected_ids
    np.testing.assert_array_equal(vectors, VECTORS[:count])


@pytest.mark.parametrize("pattern", ["", "**/*.npy"])
def test_one_file_per_utterance_is_read(tmp_path, pattern):
    directory = tmp_path / "run [1]"
    (directory / "a").mkdir(parents=True)
    for (name, vector), shape in zip(VECTORS_BY_ID.items(), [(3,), (1, 3), (1, 1, 3), (3, 1)]):
        np.save(directory / f"{name}.npy", vector.reshape(shape))
    (directory / "._007.npy").write_text("macOS metadata")
    assert_expected_vectors(read_vectors(directory / pattern))
    np.save(directory / "frames.npy", VECTORS)
    with pytest.raises(InputError, match=r"frames.npy: this is a matrix of shape \(4, 3\)"):
        read_vectors(directory / pattern)


def test_several_files_are_concatenated_and_checked(tmp_path):
    for name, rows in (("x.1.ark", slice(1)), ("x.2.ark", slice(1, 3)), ("y.npz", slice(3, 4))):
        write_vectors(tmp_path / name, IDS[rows], VECTORS[rows])
    patterns = [tmp_path / "x.*.ark", tmp_path / "y.npz"]
    assert_expected_vectors(read_vector_files(find_files(patterns)))
    write_vectors(tmp_path / "y.npz", IDS[2:], VECTORS[2:])
    with pytest.raises(InputError, match=r"x.2.ark and .*y.npz: 1 ids are duplicates, such as a/b"):
        read_vector_files(find_files(patterns))
    write_vectors(tmp_path / "y.npz", IDS[3:], VECTORS[3:, :2])
    with pytest.raises(InputError, match="y.npz has 2 dimensions"):
        read_vector_files(find_files(patterns))
    with pytest.raises(InputError, match="no file matches"):
        read_vectors(tmp_path / "*.scp")


@pytest.mark.parametrize(
    ("filename", "header", "row"),
    [("x.txt", "", "{}"), ("ids.txt", "", "{} spk"), ("ids.csv", "speaker,utterance\n", "s,{}")],
)
def test_matrix_takes_ids_from_a_sibling_file(tmp_path, filename, header, row):
    np.save(tmp_path / "x.npy", VECTORS[:, None])
    (tmp_path / filename).write_text(header + "\n".join(map(row.format, IDS)))
    assert_expected_vectors(read_vectors(tmp_path / "x.npy"))
    assert_expected_vectors(read_vectors(tmp_path))


def test_matrix_takes_ids_from_a_configured_file(tmp_path):
    matrix_path = tmp_path / "x.txt"
    id_path = tmp_path / "order.npy"
    np.savetxt(matrix_path, VECTORS)
    np.save(id_path, IDS)
    assert_expected_vectors(read_vector_files(find_files([matrix_path], [id_path])))
    np.save(id_path, IDS[1:])
    with pytest.raises(InputError, match=r"3 ids, but .* has shape \(4, 3\)"):
        read_vector_files(find_files([matrix_path], [id_path]))


TEXT_TABLES = {
    "index": NUMBERED_TABLE.to_csv(),
    "named index": NUMBERED_TABLE.to_csv(index_label="id"),
    "no header": NUMBERED_TABLE.to_csv(header=False),
    "spaces": NUMBERED_TABLE.to_csv(header=False, sep=" "),
    "decimal commas": "Vectors of May\n\n"
    + NUMBERED_TABLE.to_csv(sep=";", decimal=",", index_label="rec"),
    "other columns": NAMED_TABLE.reset_index(drop=True).to_csv(sep="\t"),
    "shuffled": NAMED_TABLE[["dim_2", "utt", "dim_0", "dim_1"]].to_csv(index=False),
    "letters": NUMBERED_TABLE.set_axis([*"xyz"], axis=1).to_csv(index_label="recording"),
    "lists": pd.DataFrame({"id": IDS, "embedding": VECTORS.tolist()}).to_csv(),
    "lists without a header": pd.Series(VECTORS.tolist(), IDS).to_csv(header=False),
    "multiline lists": pd.DataFrame(
        {"rec": IDS, "x": [f"[{x} {y}\n {z}]" for x, y, z in VECTORS.tolist()]}
    ).to_csv(index=False),
}


@pytest.mark.parametrize("text", TEXT_TABLES.values(), ids=TEXT_TABLES)
def test_text_tables_are_read(tmp_path, text):
    (tmp_path / "x.csv").write_text(text)
    assert_expected_vectors(read_vectors(tmp_path / "x.csv"))


@pytest.mark.parametrize("header", [True, False])
def test_wide_table_keeps_numeric_ids_and_reads_empty_cells_as_nan(tmp_path, header):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 300)), range(11, 16))
    table.iloc[2] = np.nan
    table.to_csv(tmp_path / "x.csv", header=header)
    ids, vectors = read_vectors(tmp_path / "x.csv")
    assert ids.tolist() == ["11", "12", "13", "14", "15"]
    np.testing.assert_allclose(vectors, table)


@pytest.mark.parametrize(
    "table",
    [
        NAMED_TABLE.reset_index(drop=True),
        NUMBERED_TABLE.rename(columns=str),
        pd.DataFrame({"id": IDS, "speaker": 1, "embedding": list(VECTORS)}),
        pd.DataFrame({"rec": IDS, "x": VECTORS[:, None].tolist()}),
    ],
)
def test_parquet_tables_are_read(tmp_path, table):
    pytest.importorskip("pyarrow")
    table.to_parquet(tmp_path / "x.parquet")
    assert_expected_vectors(read_vectors(tmp_path / "x.parquet"))


def test_parquet_without_an_engine_names_the_package(tmp_path, monkeypatch):
    def raise_import_error(path):
        raise ImportError

    monkeypatch.setattr(pd, "read_parquet", raise_import_error)
    (tmp_path / "x.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match="pip install pyarrow"):
        read_vectors(tmp_path / "x.parquet")


@pytest.mark.parametrize(
    ("filename", "text", "message"),
    [
        ("x.csv", "a,3,0.5,1.5,2.5\nb,4,0.5,1.5,2.5\n", "cannot tell the ids and the vectors"),
        ("x.csv", "id,a0,a1,b0,b1\nu,1.5,2,3,4\n", "cannot tell which columns"),
        ("x.csv", "id,x,y,speaker\nu,1.5,2,3\n", "cannot tell which columns"),
        ("x.csv", "id,vector\nu,[1.5 2 ... 3 4]\n", "line 2: the vector was shortened"),
        pytest.param("x.csv", 'u,"[1\n' + "2\n" * 70_000, "quote is left open", id="open quote"),
        ("x.ark", "a [ 1 2\n 3 4 ]\n", "expected a vector, or a matrix of one row"),
        ("x.scp", "a x.ark:2[0:0,0:9]\n", "line 1: a has a range"),
        ("x.ark.gz", "", "compressed"),
        ("x.pt", "", "pickle"),
        *((f"x.{suffix}", "a,b", "cannot be read") for suffix in ("npy", "npz", "h5")),
    ],
)
def test_invalid_files_raise_with_their_cause(tmp_path, filename, text, message):
    (tmp_path / filename).write_text(text)
    with pytest.raises(InputError, match=message):
        read_vectors(tmp_path / filename)


def test_truncated_npy_raises(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, VECTORS)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match="copy it again"):
        read_vectors(path)


def test_compressed_ark_is_read(tmp_path):
    with kaldi_native_io.CompressedMatrixWriter(f"ark:{tmp_path}/x.ark") as writer:
        writer.write("a", VECTORS[:1], kaldi_native_io.CompressionMethod.kAutomaticMethod)
    np.testing.assert_allclose(read_vectors(tmp_path / "x.ark")[1], VECTORS[:1], atol=1e-3)


def test_saved_dictionary_is_not_unpickled(tmp_path):
    np.save(tmp_path / "x.npy", VECTORS_BY_ID)
    with pytest.raises(InputError, match="nothing is ever unpickled"):
        read_vectors(tmp_path / "x.npy")
