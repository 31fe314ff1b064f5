"""Runs clang-tidy on every C source of a build folder.

A source that is compiled once per variant is checked in the first and last of them, which between
them cover both element sizes and the narrowest and widest vectors. Each check gets a process of its
own, since clang-tidy 14 carries false reports over from one file to the next.
"""

import json
import os
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# For each function. The default of 225,000 takes several minutes more.
ANALYZER_STEPS = 20_000
GCC_ONLY = ("-fschedule-insns", "-fsched-pressure", "--param=sra-max-scalarization-size-Ospeed=512")


def is_unity(entry: dict[str, str]) -> bool:
    """Whether CMake wrote the file, one for each variant, to include all of a target's sources."""
    return Path(entry["file"]).parent.name == "Unity"


def source_of(entry: dict[str, str]) -> str:
    return Path(entry["file"]).read_text() if is_unity(entry) else entry["file"]


def passes(entry: dict[str, str]) -> bool:
    words = shlex.split(entry["command"])[1:]
    flags = [word for word in words if word not in (entry["file"], *GCC_ONLY)]
    options = ["--checks=-bugprone-suspicious-include"] if is_unity(entry) else []
    analysis = ["-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={ANALYZER_STEPS}"]
    command = ["clang-tidy", "--quiet", *options, entry["file"], "--", *flags, *analysis]
    done = subprocess.run(command, cwd=entry["directory"], capture_output=True, text=True)
    if done.returncode:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    variants = defaultdict(list)
    for entry in json.loads(Path(sys.argv[1], "compile_commands.json").read_text()):
        variants[source_of(entry)].append(entry)
    chosen = [entries[i] for entries in variants.values() for i in {0, len(entries) - 1}]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(passes, chosen)).count(False)
    print(f"clang-tidy: {failures} of {len(chosen)} compilations have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
