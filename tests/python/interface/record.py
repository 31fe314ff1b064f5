"""A file of entries, and how a build's entries differ from it."""

import operator
import os

COMMAND = "LAMINA_RECORD=1 make test ARGS=tests/python/test_interface.py"
HEADING = f"# Never change or remove a line. To record additions, run:\n#   {COMMAND}\n"


def read(path):
    lines = path.read_text().splitlines()
    return dict(line.split(": ", 1) for line in lines if not line.startswith("#"))


def write(path, entries):
    path.write_text(HEADING + "".join(f"{name}: {text}\n" for name, text in entries.items()))


def breaks(recorded, current, is_compatible=operator.eq):
    return [
        f"{name}: was {old}, but is now {current.get(name, 'gone')}"
        for name, old in recorded.items()
        if name not in current or not is_compatible(old, current[name])
    ]


def check(path, current, is_compatible=operator.eq):
    """Fails unless the record is up to date. Under LAMINA_RECORD, only a break fails."""
    recorded = read(path)
    if broken := breaks(recorded, current, is_compatible):
        raise AssertionError("\n".join([f"This breaks what {path.name} promises:", *broken]))
    added = [f"{name}: {text}" for name, text in current.items() if recorded.get(name) != text]
    if added and not os.environ.get("LAMINA_RECORD"):
        raise AssertionError("\n".join([f"To add these to {path.name}, run {COMMAND}", *added]))
    if added:
        write(path, current)
