"""Nothing that users rely on is removed or changed, and the check would notice if it were."""

import os
import shutil
import struct
import subprocess
import sys
import types
from pathlib import Path

import pytest

import lamina as lm
from command import Command
from interface import command_line, python_package, record

RECORDS = Path(__file__).with_name("interface")
INCLUDE = Path(__file__).resolve().parents[2] / "include"


@pytest.fixture(scope="module")
def c_library():
    pytest.importorskip("pycparser")
    if missing := [tool for tool in ("cc", "readelf") if not shutil.which(tool)]:
        pytest.skip(f"no {missing[0]}")
    if struct.calcsize("P") != 8:
        pytest.skip("the record is of 64-bit layouts")
    from interface import c_library

    return c_library


@pytest.fixture(scope="module")
def library():
    prefix = Path(os.environ["LAMINA_COMMAND"]).absolute().parents[1]
    return min([*prefix.glob("liblamina.so.*"), *prefix.glob("lib*/liblamina.so.*")])


@pytest.fixture(scope="module")
def helps(tmp_path_factory):
    lamina = Command(tmp_path_factory.mktemp("help"))
    names = ["", "bench", "info", *lamina.operations()]
    return {name: lamina.text(*name.split(), "--help") for name in names}


def test_the_c_library(c_library, library, tmp_path):
    entries = c_library.soname(library) | c_library.declarations(INCLUDE, library, tmp_path)
    record.check(RECORDS / "c.txt", entries)


def test_the_operation_table(c_library, library, tmp_path):
    record.check(RECORDS / "operations.txt", c_library.operations(INCLUDE, library, tmp_path))


def test_the_python_package():
    entries, absent = {}, []
    for module in python_package.public_modules(lm):
        try:
            entries |= python_package.entries(module)
        except ImportError as error:  # it needs an optional package
            recorded = record.read(RECORDS / "python.txt").items()
            entries |= {name: text for name, text in recorded if name.startswith(f"{module}.")}
            absent.append(str(error))
    record.check(RECORDS / "python.txt", entries, python_package.is_compatible)
    if absent:
        pytest.skip(f"all else is as recorded, but {'; '.join(absent)}")


def test_the_command(helps):
    record.check(RECORDS / "command.txt", command_line.entries(helps))


def names_broken(before, after, *is_compatible):
    return {line.split(": ")[0] for line in record.breaks(before, after, *is_compatible)}


@pytest.fixture(scope="module")
def declarations(c_library, library, tmp_path_factory):
    return c_library.declarations(INCLUDE, library, tmp_path_factory.mktemp("probe"))


C_CHANGES = {
    "removed function": ("LAM_API size_t lam_dtype_size(lam_dtype dtype);", "", "lam_dtype_size"),
    "result type": ("int64_t lam_failed_step", "int lam_failed_step", "lam_failed_step"),
    "parameter type": ("ctx, int threads)", "ctx, long threads)", "lam_set_threads"),
    "parameter order": (
        "*from, const lam_tensor *to",
        "*to, const lam_tensor *from",
        "lam_transfer",
    ),
    "field type": ("uint64_t id;", "int64_t id;", "lam_var.id"),
    "field order": ("min_inputs, max_inputs;", "max_inputs, min_inputs;", "lam_op.min_inputs"),
    "field in padding": ("lam_flags flags; ", "lam_flags flags, more; ", "lam_run"),
    "size": ("int64_t strides[LAM_MAX_RANK];", "int64_t strides[40];", "lam_tensor"),
    "enum value": ("LAM_SKIP = 2", "LAM_SKIP = 3", "LAM_SKIP"),
    "flag": ("LAM_FULL = 1 << 6", "LAM_FULL = 1 << 30", "LAM_FULL"),
    "macro": ("LAM_UNKNOWN (-1)", "LAM_UNKNOWN (-2)", "LAM_UNKNOWN"),
    "typedef": ("uint32_t lam_flags", "uint64_t lam_flags", "lam_flags"),
    "new enum value": ("LAM_SKIP = 2", "LAM_SKIP = 2, LAM_MORE", None),
    "growth that is allowed": ("} lam_op;", "int more; } lam_op;", None),
}


@pytest.mark.parametrize(("old", "new", "victim"), C_CHANGES.values(), ids=C_CHANGES)
def test_a_change_to_a_header(c_library, library, declarations, tmp_path, old, new, victim):
    include = shutil.copytree(INCLUDE, tmp_path / "include")
    for header in include.glob("lamina/*.h"):
        header.write_text(header.read_text().replace(old, new))
    after = c_library.declarations(include, library, tmp_path)
    assert after != declarations
    broken = names_broken(declarations, after)
    assert victim in broken if victim else not broken


def test_a_symbol_that_is_declared_but_not_exported(c_library, declarations, tmp_path):
    after = c_library.declarations(INCLUDE, "libm.so.6", tmp_path)
    assert "lam_potrf" in names_broken(declarations, after)


def test_a_change_to_the_operation_table(c_library, library, tmp_path):
    """A library in which potrf has lost its parameter, and every other operation is gone."""
    source = tmp_path / "other.c"
    source.write_text("""
        #include <lamina/lamina.h>
        static const lam_op potrf = {"potrf", .min_inputs = 1, 1, 1, .failure = ""};
        const lam_op *lam_op_at(size_t index) { return index ? NULL : &potrf; }
        const lam_op *lam_graph_op_find(const char *name) { return NULL; }
    """)
    other = tmp_path / "libother.so"
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{INCLUDE}", source, "-o", other], check=True)
    before = c_library.operations(INCLUDE, library, tmp_path)
    broken = names_broken(before, c_library.operations(INCLUDE, other, tmp_path))
    assert broken == before.keys() - {"potrf"} >= {"potrf parameter 0", "trsm", "eye"}


MODULE = """
__all__ = ["f", "C"]
def f(a, /, b, c=1, *, d=None): ...
class C(ValueError):
    size = property()
    def method(self, *args, **kwargs): ...
    def __len__(self): ...
"""
PYTHON_CHANGES = {
    "removed name": ('"f", ', "", "f"),
    "renamed parameter": ("b, c", "x, c", "f"),
    "renamed keyword": ("d=None", "e=None", "f"),
    "removed parameter": (", c=1", "", "f"),
    "inserted parameter": ("c=1", "x=0, c=1", "f"),
    "new required parameter": ("d=None", "d=None, e", "f"),
    "other default": ("c=1", "c=True", "f"),
    "lost default": ("c=1", "c", "f"),
    "made keyword-only": ("c=1, *", "*, c=1", "f"),
    "made positional-only": ("/, b", "b, /", "f"),
    "lost keywords": (", **kwargs", "", "C.method"),
    "other base": ("ValueError", "TypeError", "C"),
    "removed attribute": ("size =", "_size =", "C.size"),
    "removed operator": ("__len__", "__abs__", "C.__len__"),
    "new optional parameters": ("c=1, *, d", "c=1, x=0, *, y=0, d", None),
    "new default": ("b, c", "b=0, c", None),
    "fewer restrictions": ("a, /, b, c=1, *", "x, b, c=1", None),
}


@pytest.mark.parametrize(("old", "new", "victim"), PYTHON_CHANGES.values(), ids=PYTHON_CHANGES)
def test_a_change_to_a_module(monkeypatch, old, new, victim):
    def entries(source):
        monkeypatch.setitem(sys.modules, "m", types.ModuleType("m"))
        exec(compile(source, "m.py", "exec"), vars(sys.modules["m"]))
        return python_package.entries("m")

    before, after = entries(MODULE), entries(MODULE.replace(old, new))
    assert before != after
    broken = names_broken(before, after, python_package.is_compatible)
    assert broken == ({f"m.{victim}"} if victim else set())


@pytest.mark.parametrize(
    ("name", "old", "new", "victim"),
    [
        ("", "--threads", "--jobs", "lamina COMMAND --threads"),
        ("", "exact (default)", "fast (default)", "lamina COMMAND --precision"),
        ("", "lamina --version", "lamina --about", "lamina --version"),
        ("bench", ", --k N", "", "lamina bench --k"),
        ("info", "--json  ", "--json N", "lamina info --json"),
        ("potrf", "default: on", "default: off", "lamina potrf --[no-]lower"),
        ("solve", "A.npy B.npy", "B.npy A.npy", "lamina solve"),
    ],
)
def test_a_change_to_the_command(helps, name, old, new, victim):
    after = command_line.entries(helps | {name: helps[name].replace(old, new)})
    assert names_broken(command_line.entries(helps), after) == {victim}


def test_additions_are_recorded_on_request_and_breaks_never(tmp_path, monkeypatch):
    path, grown = tmp_path / "record.txt", {"a": "1", "b": "2"}
    record.write(path, {"a": "1"})
    monkeypatch.delenv("LAMINA_RECORD", raising=False)
    with pytest.raises(AssertionError, match=f"{record.COMMAND}\nb: 2"):
        record.check(path, grown)

    monkeypatch.setenv("LAMINA_RECORD", "1")
    record.check(path, grown)
    with pytest.raises(AssertionError, match="a: was 1, but is now 3\nb: was 2, but is now gone"):
        record.check(path, {"a": "3"})
    assert record.read(path) == grown
