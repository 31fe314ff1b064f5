"""The C reference names what the headers declare, and nothing else. test_docs.py runs its code."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
NAME = r"\b(?:lam|LAM)_\w+"


def test_the_tables_list_every_public_name():
    headers = "".join(header.read_text() for header in ROOT.glob("include/lamina/*.h"))
    declared = set(re.findall(NAME, re.sub(r"/\*.*?\*/", "", headers, flags=re.S))) - {"LAM_API"}
    rows = re.findall(r"^\|.*", (ROOT / "docs/c-reference.md").read_text(), re.M)
    assert "lam_potrf" in declared
    assert set(re.findall(NAME, "\n".join(rows))) == declared
