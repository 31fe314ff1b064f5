"""The C interface. pycparser reads the headers, and the compiler gives layouts and values."""

import ctypes
import re
import subprocess
from pathlib import Path

from pycparser import CParser, c_ast
from pycparser.c_generator import CGenerator

# Only the library makes these, and the header says that they may gain fields.
GROWING = {"lam_op"}

# Stand-ins, since pycparser cannot read the system's own.
STANDARD_HEADERS = {
    "stddef.h": "typedef int size_t;",
    "stdint.h": "typedef int int32_t, int64_t, uint32_t, uint64_t;",
}


def _output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def _preprocess(include, scratch, *options):
    for name, text in STANDARD_HEADERS.items():
        (scratch / name).write_text(f"#pragma once\n{text}\n")
    folders = ["-nostdinc", f"-I{scratch}", f"-I{include}"]
    command = ["cc", "-E", "-D__attribute__(x)=", *folders, *options]
    return _output_of(*command, include / "lamina/lamina.h")


def _printed_entries(source, include, scratch, *link):
    program = scratch / "probe"
    _output_of("cc", f"-I{include}", "-xc", "-", "-xnone", *link, "-o", program, input=source)
    return dict(line.split(": ", 1) for line in _output_of(program).splitlines())


def _print(text, *numbers):
    """A C statement, in which each %lld of the text stands for a number."""
    return f'printf("{text}\\n"{"".join(f", (long long)({n})" for n in numbers)});'


def _spelling(node):
    return CGenerator().visit(node)


def _describe_struct(name, struct):
    kind = "union" if isinstance(struct, c_ast.Union) else "struct"
    if name in GROWING:
        yield _print(f"{name}: {kind} that may grow")
    else:
        text = f"{name}: {kind} of {len(struct.decls)} fields, %lld bytes, aligned to %lld"
        yield _print(text, f"sizeof({name})", f"_Alignof({name})")
    for field in struct.decls:
        text = f"{name}.{field.name}: {_spelling(field)}, at byte %lld"
        yield _print(text, f"offsetof({name}, {field.name})")


def _describe(node):
    """C statements that print the entries of one declaration."""
    inner = node.type.type if isinstance(node.type, c_ast.TypeDecl) else node.type
    if isinstance(inner, c_ast.Enum) and inner.values:
        if node.name:
            yield _print(f"{node.name}: enum of %lld bytes", f"sizeof({node.name})")
        for each in inner.values.enumerators:
            yield _print(f"{each.name}: %lld", each.name)
    elif isinstance(inner, c_ast.Struct | c_ast.Union) and inner.decls:
        yield from _describe_struct(node.name, inner)
    else:
        yield _print(f"{node.name}: {_spelling(node)}")


def declarations(include, library, scratch):
    """Every type and constant of the headers, and each function that the library also exports."""
    exported = ctypes.CDLL(library)
    statements = []
    for node in CParser().parse(_preprocess(include, scratch)).ext:
        is_function = isinstance(node, c_ast.Decl) and isinstance(node.type, c_ast.FuncDecl)
        is_ours = Path(node.coord.file).is_relative_to(include)
        if is_ours and (not is_function or hasattr(exported, node.name)):
            statements += _describe(node)
    macros = re.findall(r"^#define (LAM_\w+) ", _preprocess(include, scratch, "-dM"), re.M)
    statements += [_print(f"{name}: %lld", name) for name in sorted(macros) if name != "LAM_API"]

    source = "#include <lamina/lamina.h>\n#include <stdio.h>\nint main(void) {%s}"
    return _printed_entries(source % "\n".join(statements), include, scratch)


def soname(library):
    dynamic = _output_of("readelf", "--dynamic", library)
    return {"soname": re.search(r"\(SONAME\).*\[(.*)]", dynamic)[1]}


def operations(include, library, scratch):
    """The operation table, whose parameters C programs give by position."""
    source = Path(__file__).with_name("operations.c").read_text()
    entries = _printed_entries(source, include, scratch, library, f"-Wl,-rpath,{library.parent}")
    return dict(sorted(entries.items()))
