"""Includes and imports run one way, as the tables in docs/internals/architecture.md say."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PUBLIC = "include/lamina/"


def section(title):
    page = (ROOT / "docs/internals/architecture.md").read_text()
    return page.partition(f"## {title}\n")[2].partition("\n## ")[0]


def read_table():
    """For each folder, how the paths that it may include begin; "a/*/" is a without its folders."""
    allowed = {}
    for folders, includes in re.findall(r"^\| (`.*?) \|.*\|(.*)\|$", section("Layout"), re.M):
        meanings = {
            "all the above": list(allowed),
            "opcodes": ["src/kernel_ir/opcodes.h", "src/kernel_ir/gather.h"],
            **{words: [] for words in ("", "libc", "a dialect", "the public API")},
        }
        names = map(str.strip, includes.split(","))
        paths = [path for name in names for path in meanings.get(name, [f"src/{name}/"])]
        for folder in re.findall(r"`(.+?)/?`", folders):
            allowed[f"{folder}/"] = (PUBLIC, f"{folder}/", *paths)
    return allowed


def includes_of(source):
    """The project's own files, by their paths from the root."""
    names = re.findall(r'^\s*#\s*include ["<](.+?)[">]', source.read_text(), re.M)
    places = (source.parent, ROOT / "src", ROOT / "include")
    found = [(place / name).resolve() for name in names for place in places]
    return {str(path.relative_to(ROOT.resolve())) for path in found if path.is_file()}


def is_among(path, beginnings):
    return path.startswith(beginnings) or f"{Path(path).parent}/*/" in beginnings


ALLOWED = read_table()
INCLUDES = {
    str(source.relative_to(ROOT)): includes_of(source)
    for top in {folder.split("/")[0] for folder in ALLOWED}
    for source in (ROOT / top).rglob("*")
    if source.suffix in (".c", ".h", ".cuh")
}


def test_every_source_is_in_a_folder_of_the_table():
    assert "src/core/tensor.h" in INCLUDES["src/graph/graph.h"]
    assert [source for source in INCLUDES if not is_among(source, tuple(ALLOWED))] == []


@pytest.mark.parametrize("folder", ALLOWED)
def test_a_folder_includes_only_what_the_table_allows(folder):
    strays = [
        f"{source} includes {header}"
        for source, headers in INCLUDES.items()
        for header in headers
        if is_among(source, (folder,)) and not is_among(header, ALLOWED[folder])
    ]
    assert strays == []


def test_a_sub_folder_may_include_its_parents_files_but_not_its_siblings():
    allowed = ALLOWED["src/cpu/contract/"]
    assert is_among("src/cpu/simd.h", allowed)
    assert not is_among("src/cpu/region/lapack.h", allowed)


def test_the_folders_of_ops_include_only_those_before_them():
    folders = [folder for folder in ALLOWED if folder.startswith("src/ops/")]
    for i, folder in enumerate(folders):
        later = [f"{other}any.h" for other in folders[i + 1 :]]
        assert [header for header in later if is_among(header, ALLOWED[folder])] == []


def test_no_header_leads_back_to_itself():
    assert set(graphlib.TopologicalSorter(INCLUDES).static_order()) == set(INCLUDES)


PACKAGE = ROOT / "python/lamina"
SOURCES = {
    ".".join(("lamina", *path.relative_to(PACKAGE).with_suffix("").parts)): path
    for pattern in ("*.py", "*.pyi")
    for path in PACKAGE.rglob(pattern)
}
LAYERS = [
    name
    for cell in re.findall(r"^\| (`.*?) \|", section("The Python package"), re.M)
    for name in re.findall(r"`(\w+)/?`", cell)
]


def imports_of(source):
    """The package's own modules as SOURCES names them, and other packages by their top names."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return set(map(module_of, names))


def module_of(name):
    own = next((each for each in (name, f"{name}.__init__") if each in SOURCES), None)
    return own or (module_of(name.rpartition(".")[0]) if "." in name else name)


def layer_of(module):
    return module.split(".")[1]


IMPORTS = {module: imports_of(path.read_text()) for module, path in SOURCES.items()}


def test_every_spelling_of_an_import_is_seen():
    source = """
def f():
    import torch.nn, lamina
    from lamina import _trace, linalg
    from lamina._torch.tensors import PYTORCH
"""
    own = {"__init__", "_trace", "linalg.__init__", "_torch.tensors"}
    assert imports_of(source) == {"torch", *(f"lamina.{name}" for name in own)}


def test_the_table_lists_each_module_once():
    assert sorted(LAYERS) == sorted(set(map(layer_of, SOURCES)))


def test_a_module_imports_only_those_before_it():
    strays = [
        f"{module} imports {other}"
        for module, others in IMPORTS.items()
        for other in others & SOURCES.keys()
        if LAYERS.index(layer_of(other)) > LAYERS.index(layer_of(module))
    ]
    assert strays == []


def test_no_module_leads_back_to_itself():
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) >= set(IMPORTS)


def test_only_its_own_package_imports_jax():
    assert {layer_of(module) for module in IMPORTS if "jax" in IMPORTS[module]} == {"jax"}


def test_only_its_own_packages_import_pytorch():
    assert {layer_of(module) for module in IMPORTS if "torch" in IMPORTS[module]} == {
        "_torch",
        "torch",
    }
