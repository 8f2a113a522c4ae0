"""Kaldi's serialisation of one vector or matrix: binary, compressed or text."""

import re
import struct
from typing import BinaryIO, NamedTuple

import numpy as np

from ivecta.arrays import Array

BINARY_MARKER = b"\0B"
TEXT_OBJECT = re.compile(rb"\s*\[([^\]]*)\]")
# Kaldi writes an integer's size in one byte before its value.
VECTOR_HEADER = struct.Struct("<xI")
MATRIX_HEADER = struct.Struct("<xIxI")
# The minimum and the range of the values, and the numbers of rows and columns.
COMPRESSED_HEADER = struct.Struct("<ffII")
# For each type token: its header, and the type of the values that follow.
FORMATS: dict[bytes, tuple[struct.Struct, np.dtype]] = {
    b"FV": (VECTOR_HEADER, np.dtype("<f4")),
    b"DV": (VECTOR_HEADER, np.dtype("<f8")),
    b"FM": (MATRIX_HEADER, np.dtype("<f4")),
    b"DM": (MATRIX_HEADER, np.dtype("<f8")),
    b"CM": (COMPRESSED_HEADER, np.dtype("u1")),
    b"CM2": (COMPRESSED_HEADER, np.dtype("<u2")),
    b"CM3": (COMPRESSED_HEADER, np.dtype("u1")),
}
MAX_HEADER_BYTES = len(b"\0BCM2 ") + COMPRESSED_HEADER.size
MAX_OBJECT_BYTES = 1 << 31
TEXT_BLOCK_BYTES = 1 << 14
# In the format CM, each column has four 16-bit quantiles, which these byte values stand for.
QUANTILE_CODES = np.array([0, 64, 192, 255])
QUANTILE_BYTES = 2 * len(QUANTILE_CODES)
# The weights of those quantiles in the value of every byte, shape (4, 256).
QUANTILE_WEIGHTS = np.array(
    [np.interp(np.arange(256), QUANTILE_CODES, row) for row in np.eye(4)], np.float32
)


class _BinaryHeader(NamedTuple):
    """A binary object's type token and header fields, and the byte range of its data."""

    token: bytes
    fields: tuple[int, ...]
    start: int
    stop: int


def encode_object(values: Array) -> bytes:
    """Return a vector or a matrix in Kaldi's binary float32 form."""
    if values.ndim == 1:
        header = b"FV \4" + struct.pack("<i", len(values))
    else:
        header = b"FM " + struct.pack("<bibi", 4, values.shape[0], 4, values.shape[1])
    return BINARY_MARKER + header + values.astype("<f4", copy=False).tobytes()


def decode_object(content: bytes, offset: int = 0) -> tuple[Array, int]:
    """Return the vector or the matrix that starts at `offset`, and the offset after it.

    Text always gives a matrix. Raise ValueError if there is no complete object.
    """
    if not content.startswith(BINARY_MARKER, offset):
        return _decode_text(content, offset)
    token, fields, start, stop = _parse_header(content, offset)
    header, dtype = FORMATS[token]
    values = np.frombuffer(content, dtype, (stop - start) // dtype.itemsize, start)
    if header is COMPRESSED_HEADER:
        return _decompress_matrix(token, values, *fields), stop
    return values.reshape(fields), stop


def get_object_shape(content: bytes) -> tuple[int, ...]:
    """Return the shape of the result of `decode_object`, from the header if there is one."""
    if content.startswith(BINARY_MARKER):
        return _parse_header(content, 0).fields[-2:]
    return _decode_text(content, 0)[0].shape


def read_object_bytes(file: BinaryIO, offset: int) -> bytes:
    """Return the bytes of the object at `offset` of a file, for `decode_object`."""
    file.seek(offset)
    prefix = file.read(MAX_HEADER_BYTES)
    if prefix.startswith(BINARY_MARKER):
        size = _parse_header(prefix, 0).stop
        content = prefix[:size] + file.read(max(0, size - len(prefix)))
        if len(content) < size:
            raise ValueError(f"the file is cut short: expected {size} bytes, got {len(content)}")
        return content
    if not prefix.lstrip().startswith(b"["):
        raise ValueError("expected a binary marker or an opening bracket")
    blocks = [prefix]
    while b"]" not in blocks[-1] and blocks[-1]:
        blocks.append(file.read(TEXT_BLOCK_BYTES))
    text, bracket, _ = b"".join(blocks).partition(b"]")
    return text + bracket


def _parse_header(content: bytes, offset: int) -> _BinaryHeader:
    prefix = content[offset + len(BINARY_MARKER) : offset + MAX_HEADER_BYTES]
    token, _, rest = prefix.partition(b" ")
    if token not in FORMATS or len(rest) < FORMATS[token][0].size:
        raise ValueError(f"expected the header of a vector or a matrix, got {prefix!r}")
    header, dtype = FORMATS[token]
    fields = header.unpack_from(rest)
    byte_count = dtype.itemsize * fields[-1] * (1 if header is VECTOR_HEADER else fields[-2])
    if token == b"CM":
        byte_count += QUANTILE_BYTES * fields[-1]
    if byte_count > MAX_OBJECT_BYTES:
        raise ValueError(f"expected at most {MAX_OBJECT_BYTES} bytes, got {byte_count}")
    start = offset + len(BINARY_MARKER) + len(token) + 1 + header.size
    return _BinaryHeader(token, fields, start, start + byte_count)


def _decompress_matrix(
    token: bytes, codes: Array, minimum: float, extent: float, row_count: int, column_count: int
) -> Array:
    """Return a float32 matrix, shape (row_count, column_count)."""
    quantile_byte_count = QUANTILE_BYTES * column_count if token == b"CM" else 0
    integers = codes[:quantile_byte_count].view("<u2") if token == b"CM" else codes
    values = integers * np.float32(extent / (256**integers.itemsize - 1))
    values += np.float32(minimum)
    if token != b"CM":
        return values.reshape(row_count, column_count)
    lookup_tables = values.reshape(column_count, len(QUANTILE_CODES)) @ QUANTILE_WEIGHTS
    # This format stores one column after another.
    value_codes = codes[quantile_byte_count:].reshape(column_count, row_count).T
    return lookup_tables.take(value_codes + np.arange(0, lookup_tables.size, 256))


def _decode_text(content: bytes, offset: int) -> tuple[Array, int]:
    match = TEXT_OBJECT.match(content, offset)
    if match is None:
        raise ValueError("expected numbers in brackets")
    rows = [line.split() for line in match[1].strip().splitlines()]
    return np.array(rows, float, ndmin=2), match.end()
