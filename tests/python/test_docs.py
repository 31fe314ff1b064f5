"""The manual's examples run."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import lamina as lm

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    return [
        pytest.param(code, id=page.name)
        for page in PAGES
        for code in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)
    ]


@pytest.mark.parametrize("code", examples("python"))
def test_python(code):
    if "to_device" in code and not lm.gpu_count():
        pytest.skip("no GPU")
    assert "assert " in code
    exec(code, {})


@pytest.mark.parametrize("code", examples("c"))
def test_c(code, tmp_path):
    """What it prints stands in a comment."""
    prefix = Path(os.environ["LAMINA_COMMAND"]).parents[1]
    folder = next(f for f in (prefix, prefix / "lib") if (f / "liblamina.so.0").exists())
    program = tmp_path / "example"
    link = [f"-L{folder}", "-l:liblamina.so.0", f"-Wl,-rpath,{folder}", "-o", program]
    command = ["cc", "-Wall", "-Werror", f"-I{ROOT}/include", "-xc", "-", *link]
    subprocess.run(command, input=code.encode(), check=True)
    assert f"/* {subprocess.check_output([program], text=True).strip()} */" in code


def test_every_linalg_function_has_an_example():
    shown = "".join(example.values[0] for example in examples("python"))
    assert [name for name in lm.linalg.__all__[1:] if f"linalg.{name}(" not in shown] == []
