"""The references' lists of names are made from the package and from the operation table."""

import inspect
import itertools
import operator
import os
import pkgutil
import re
from pathlib import Path

import pytest

import lamina as lm
from command import Command
from interface.python_package import public_modules
from lamina._numpy.table import OVERRIDES
from lamina._numpy.ufuncs import COMPOSITIONS, ROWS

DOCS = Path(__file__).parents[2] / "docs"
COMMAND = "LAMINA_RECORD=1 make test ARGS=tests/python/test_reference.py"
# Those that need an optional package have few names, which are listed by hand.
MODULES = [
    name for name in public_modules(lm) if name not in ("lamina.dask", "lamina.jax", "lamina.torch")
]


def first_sentence(function):
    assert function.__doc__, f"{function.__name__} has no docstring"
    paragraph = " ".join(inspect.getdoc(function).partition("\n\n")[0].split())
    return re.split(r"(?<=[^.]\.) ", paragraph)[0]


def escaped(text):
    """Markdown shows it as it is, apart from its spans of code."""
    text = re.sub(r"(`.*?`)|[*\[<]", lambda found: found[1] or f"\\{found[0]}", text)
    return text.replace("|", "\\|")


def table(summaries):
    rows = [f"| `{name}` | {escaped(summaries[name])} |\n" for name in sorted(summaries)]
    return "".join(["| | |\n|---|---|\n", *rows])


def functions_of(module_name):
    """Those that are one function under several names point to its own."""
    module, summaries = pkgutil.resolve_name(module_name), {}
    for name in module.__all__:
        if inspect.isroutine(function := getattr(module, name)):
            is_synonym = function.__name__ != name and function.__name__ in module.__all__
            summaries[name] = f"`{function.__name__}`." if is_synonym else first_sentence(function)
    return summaries


def hold(page, subject, text):
    """The page has that text between its two marks for the subject."""
    opening, closing = f"<!-- generated: {subject} -->\n", "<!-- end -->\n"
    before, _, rest = page.read_text().partition(opening)
    assert closing in rest, f"{page.name} needs the lines {opening}{closing}"
    listed, _, after = rest.partition(closing)
    if os.environ.get("LAMINA_RECORD"):
        page.write_text(f"{before}{opening}{text}{closing}{after}")
    else:
        assert listed == text, f"to bring {page.name} up to date, run {COMMAND}"


@pytest.mark.parametrize("module", MODULES)
def test_the_python_reference_lists_each_function(module):
    hold(DOCS / "python.md", module, table(functions_of(module)))


def test_the_c_reference_lists_each_operation(tmp_path):
    listing = Command(tmp_path).text("--help").split("Operations:\n")[1].split("\n\n")[0]
    summaries = dict(line.split(maxsplit=1) for line in listing.splitlines())
    hold(DOCS / "c-reference.md", "operations", table(summaries))


def test_the_page_on_numpy_lists_each_function_that_is_mapped():
    rows = ["| In | |\n|---|---|\n"]
    paths = sorted(name.rpartition(".")[::2] for name in OVERRIDES | ROWS | COMPOSITIONS)
    for module, group in itertools.groupby(paths, operator.itemgetter(0)):
        rows.append(f"| `{module}` | {', '.join(f'`{name}`' for _, name in group)} |\n")
    hold(DOCS / "numpy.md", "numpy", "".join(rows))


def test_a_list_that_is_out_of_date_fails_until_it_is_recorded(tmp_path, monkeypatch):
    page, text = tmp_path / "page.md", table({"f": "a * |b|, or `a * b`."})
    page.write_text("Above.\n<!-- generated: f -->\n<!-- end -->\nBelow.\n")
    monkeypatch.delenv("LAMINA_RECORD", raising=False)
    with pytest.raises(AssertionError, match="up to date"):
        hold(page, "f", text)
    monkeypatch.setenv("LAMINA_RECORD", "1")
    hold(page, "f", text)
    assert page.read_text().endswith("| `f` | a \\* \\|b\\|, or `a * b`. |\n<!-- end -->\nBelow.\n")
