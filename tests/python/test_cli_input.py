"""The lamina command reads what NumPy writes, and says what is wrong with anything else."""

import io
import pickle
import struct

import numpy as np
import pytest

from command import Command, assert_identical, npy_bytes, random_array

COPY = ("einsum", "...->...")
MATRIX = np.arange(6.0).reshape(2, 3)


@pytest.fixture
def lamina(tmp_path):
    return Command(tmp_path)


def with_header(text, data=b""):
    header = text.encode("latin-1") + b"\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + data


def with_shape(shape, descr="<f8"):
    return with_header(f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}}}")


def npz_bytes():
    stream = io.BytesIO()
    np.savez(stream, a=MATRIX)
    return stream.getvalue()


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("code", "?bhiqBHIQefdFD")
def test_every_dtype_in_either_byte_order(lamina, code, byte_order):
    array = random_array((3, 5), code)
    stored = array.astype(array.dtype.newbyteorder(byte_order))
    assert_identical(lamina.result(*COPY, stored), array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version(lamina, version):
    assert_identical(lamina.result(*COPY, "-", input=npy_bytes(MATRIX, version)), MATRIX)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(), (1,), (0,), (3, 0, 2), (2, 3, 4), (1,) * 30 + (2, 3)])
def test_every_kind_of_shape(lamina, shape, order):
    array = random_array(shape).copy(order)
    assert_identical(lamina.result(*COPY, array), array)


@pytest.mark.parametrize(
    "header",
    [
        "{'shape': (2, 3), 'descr': '<f8', 'fortran_order': False}",
        "{'descr': '<f8', 'fortran_order': False, 'shape': (2L, 3L), }",
        '{"descr":"<f8","fortran_order":False,"shape":(2,3,)}',
        "{ 'descr' : '<f8' ,\n\t'fortran_order' : False , 'shape' : ( 2 , 3 ) }" + " " * 20000,
    ],
    ids=["key order", "python 2", "compact", "spacious"],
)
def test_other_spellings_of_a_header(lamina, header):
    content = with_header(header, MATRIX.astype("<f8").tobytes())
    assert_identical(lamina.result(*COPY, "-", input=content), MATRIX)


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_a_pipe_carries_several_large_arrays(lamina, name):
    a, x = random_array((700, 600)), random_array((600,))
    assert_identical(lamina.result("dot", name, name, input=npy_bytes(a) + npy_bytes(x)), a @ x)


BAD_FILES = {
    "empty": (b"", "is empty"),
    "text": (b"1,2,3\n4,5,6\n", "not a .npy file"),
    "short text": (b"1\n", "not a .npy file"),
    "npz": (npz_bytes(), ".npz"),
    "pickle": (pickle.dumps(MATRIX), "pickle"),
    "objects": (npy_bytes(np.array([{}, None])), "pickled"),
    "structured": (npy_bytes(np.zeros(2, [("x", "f4"), ("y", "i2")])), "structured"),
    "unicode": (npy_bytes(["one", "two"]), "strings"),
    "bytes": (npy_bytes([b"one"]), "strings"),
    "dates": (npy_bytes(np.zeros(2, "datetime64[s]")), "dates"),
    "long double": (with_shape((), "<f16"), "long double"),
    "complex long double": (with_shape((), "<c32"), "long double"),
    "control characters": (with_shape((), "\x1b[2J"), "'?[2J'"),
    "future version": (b"\x93NUMPY\x04\x00" + bytes(64), "version 4.0"),
    "huge header": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "header is too large"),
    "rank": (with_shape((1,) * 33), "limit of 32"),
    "negative length": (with_shape((-1, 2)), "negative"),
    "huge length": (with_shape((2**64,)), "overflows"),
    "huge count": (with_shape((2**32, 2**32)), "overflows"),
    "huge size": (with_shape((2**61,)), "overflows"),
    "huge but empty": (with_shape((0, 2**40, 2**40)), "overflows"),
    "more than the file": (with_shape((2**50,)) + bytes(8), "truncated"),
    "fractional length": (with_shape((2.5,)), "malformed"),
    "missing key": (with_header("{'descr': '<f8', 'shape': ()}"), "'fortran_order' is missing"),
    "repeated key": (with_header("{'shape': (), 'shape': ()}"), "'shape' appears twice"),
    "unknown key": (with_header("{'units': 'm'}"), "unknown key 'units'"),
    "open string": (with_header("{'descr"), "malformed"),
    "translated newlines": (npy_bytes(MATRIX).replace(b"\n", b"\r\n"), "malformed"),
}


@pytest.mark.parametrize("name", ["bad.npy", "/dev/stdin"])
@pytest.mark.parametrize(("content", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_named_with_its_cause(lamina, tmp_path, name, content, cause):
    (tmp_path / "bad.npy").write_bytes(content)
    message = lamina.error("dot", MATRIX, name, "-o", "out.npy", input=content)
    assert message.startswith(f"lamina: {name}: ")
    assert cause in message


@pytest.mark.parametrize("size", [1, 6, 8, 9, 10, 40, 127, 128, 175])
def test_a_file_cut_anywhere_is_truncated(lamina, tmp_path, size):
    (tmp_path / "cut.npy").write_bytes(npy_bytes(MATRIX)[:size])
    assert "cut.npy: truncated" in lamina.error(*COPY, "cut.npy")


def test_a_path_that_is_no_file(lamina, tmp_path):
    (tmp_path / "folder").mkdir()
    assert "folder: Is a directory" in lamina.error(*COPY, "folder")
    assert "absent.npy: No such file" in lamina.error(*COPY, "absent.npy")
