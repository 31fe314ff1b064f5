"""Running code in a Python of its own, for what could crash, hang or linger."""

import os
import subprocess
import sys
import textwrap

PRELUDE = "import numpy as np\nimport lamina as lm\n"


def run_python(code, *, prelude=PRELUDE, timeout=120, **variables):
    """Gives what it printed. It must exit cleanly, with nothing on standard error."""
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", prelude + textwrap.dedent(code)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert (done.returncode, done.stderr) == (0, ""), f"status {done.returncode}: {done.stderr}"
    return done.stdout.strip()
