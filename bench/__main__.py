"""The command line."""

import argparse
import io
import sys
from pathlib import Path

from . import contenders, process
from .peers import PEERS, load_peers
from .rehearsal import Copies, Rehearsal
from .report import Report
from .session import Session
from .suites import GROUPS, SUITES, UNREHEARSED

DATA_FILES = "tccg.tsv", "deepbench.tsv", "resnet_conv.tsv"
# The manual's figures are measured with all of these left alone.
PUBLISHED_DEFAULTS = "filter", "engine", "subnormals"
WITHOUT_DATA = "without --data"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Race Lamina against its peers and print Markdown tables. The exit status is "
        "1 if Lamina fails a case or gives a wrong result; a missed target does not change it.",
    )
    offered = "; ".join(f"{device}: {', '.join(suites)}" for device, suites in SUITES.items())
    offered += "".join(f"; {name} stands for {', '.join(group)}" for name, group in GROUPS.items())
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"default: all of the device's ({offered})")
    add("--device", choices=SUITES, default="cpu")
    add("-k", "--filter", default="", metavar="REGEX", help="run the cases whose name matches")
    add("--dtype", choices=("float16", "float32", "float64"), help="default: all of a suite's")
    add("--peers", default="all", metavar="LIST", help="all, none, or names such as numpy,jax")
    add("--threads", type=int, default=process.cpu_count(), help="for every library")
    add("--jobs", type=int, default=1, help="processes that compile the cases beforehand")
    add("--rehearse", type=Path, help=argparse.SUPPRESS)  # given to those processes
    add("--engine", choices=("auto", "own", "blas"), default="auto", help="Lamina's engine")
    add("--subnormals", choices=("keep", "flush"), default="keep", help="Lamina's; JAX flushes")
    add("--isa", help="Lamina's instruction set (default: the best); avx2 binds the peers too")
    add(
        "--data",
        type=Path,
        metavar="FOLDER",
        help=f"holds {', '.join(DATA_FILES)}, which replace the built-in cases",
    )
    add("--json", type=Path, metavar="FILE", help="also write every measurement here")
    arguments = parser.parse_args()

    changed = [o for o in PUBLISHED_DEFAULTS if getattr(arguments, o) != parser.get_default(o)]
    arguments.departures = [f"with --{option}" for option in changed]
    if arguments.data is None:
        arguments.departures.append(WITHOUT_DATA)
    elif absent := [name for name in DATA_FILES if not (arguments.data / name).is_file()]:
        parser.error(f"{arguments.data} has no {absent[0]}; without --data, built-in cases run")

    suites, peers = SUITES[arguments.device], PEERS[arguments.device]
    arguments.suites = [
        suite for name in arguments.suites or suites for suite in GROUPS.get(name, [name])
    ]
    shorthands = {"all": list(peers), "none": []}
    arguments.peers = shorthands.get(arguments.peers, arguments.peers.lower().split(","))
    for kind, asked, known in ("suite", arguments.suites, suites), ("peer", arguments.peers, peers):
        for name in asked:
            if name not in known:
                parser.error(f"no {kind} {name!r} on {arguments.device}: try {', '.join(known)}")
    if not 1 <= arguments.threads <= process.cpu_count():
        parser.error(f"--threads must be between 1 and {process.cpu_count()}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    device, threads = arguments.device, arguments.threads
    process.restart_with_equal_settings(device, threads, arguments.isa)
    rehearsal = Rehearsal(arguments.rehearse) if arguments.rehearse else None
    copies = Copies(arguments.jobs) if arguments.jobs > 1 and not rehearsal else None

    # Peers load first, so that Lamina binds to the cuBLAS they bundle and all share one version.
    peers, missing = load_peers(arguments.peers, device)
    settings = {"threads": threads, "engine": arguments.engine, "subnormals": arguments.subnormals}
    settings |= {"fusion": "on", "precision": "exact"}  # to restore what a contender has changed
    if arguments.isa:
        settings["isa"] = arguments.isa
    try:
        lamina = contenders.Lamina(device, settings)
    except (ImportError, RuntimeError, ValueError) as error:
        sys.exit(f"Lamina cannot run: {error}")

    report = Report(io.StringIO()) if rehearsal else Report(sys.stdout, arguments.json)
    report.header(
        {"Machine": f"{process.cpu_name()}, {threads} threads for every library"}
        | {library.name: library.describe() for library in (lamina, *peers)}
        | {name: f"**missing** ({reason})" for name, reason in missing.items()},
        device=device,
        departures=arguments.departures,
    )
    if copies:
        copies.finish(report)
    if peers and device == "cpu" and not rehearsal:
        process.grow_heap()
    session = Session(
        lamina, peers, report, arguments.data, arguments.filter, arguments.dtype, rehearsal
    )
    for name in arguments.suites:
        if not (rehearsal and name in UNREHEARSED):
            SUITES[device][name](session)
    return 1 if session.failed else 0


if __name__ == "__main__":
    sys.exit(main())
