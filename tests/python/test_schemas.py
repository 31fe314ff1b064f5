"""A schema lists every member of its struct, or nodes that differ in one would be merged.

C cannot list a struct's members, and a small one may hide in padding. So this reads the source.
"""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = sorted(p for p in (ROOT / "src/ops").rglob("*.c") if "lam_field " in p.read_text())

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="no cc")


def preprocessed(source):
    command = ["cc", "-E", "-P", f"-I{ROOT / 'src'}", f"-I{ROOT / 'include'}", "-"]
    text = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    return re.sub(r"\[[^\]]*\]", "", text)  # an array counts as one member


def unlisted(path, type_, structs, listed):
    """The paths of the members, at any depth, that no field covers."""
    if path in listed:
        return []
    if type_ not in structs:
        return [path]
    missing = []
    for declaration in structs[type_].split(";")[:-1]:
        first, *others = declaration.split(",")
        *specifiers, name = first.replace("*", " * ").split()
        for member in (name, *(other.strip("* \n") for other in others)):
            missing += unlisted(f"{path}.{member}", specifiers[-1], structs, listed)
    return missing


def missing_members(source):
    text = preprocessed(source)
    structs = {name: body for body, name in re.findall(r"struct \w+ \{([^{}]*)\} (\w+);", text)}
    lists = re.findall(r"const lam_field \w+ = \{(.*?)\};", text, re.S)
    assert lists
    missing = []
    for fields in lists:
        members = re.findall(r"offsetof ?\((\w+), ([\w.]+)\)", fields)
        [type_] = {type_ for type_, _ in members}
        if type_ != "lam_attr":  # a union, which holds one member at a time
            missing += unlisted(type_, type_, structs, set(map(".".join, members)))
    return missing


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_a_schema_lists_every_member(source):
    assert missing_members(source.read_text()) == []


def test_a_member_that_is_left_out_is_found():
    source = """
        #include "graph/schema.h"
        typedef struct window { int32_t size, step; } window;
        typedef struct attrs { lam_type result; window along[2]; bool is_on, is_up; } attrs;
        static const lam_field fields[] = {
            {LAM_FIELD("result", attrs, result)},
            {LAM_ITEMS("size", attrs, along[0].size, 2, sizeof(window))},
            {LAM_FIELD("is_on", attrs, is_on)},
        };
    """
    assert SOURCES
    assert missing_members(source) == ["attrs.along.step", "attrs.is_up"]
