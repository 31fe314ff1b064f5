"""The `lamina` command, which is a C program inside the package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and a program that replaces it would go on ignoring them.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / "lamina", ["lamina", *sys.argv[1:]])


if __name__ == "__main__":
    main()
