#!/usr/bin/env python3
"""Prints what each source of samples sees, what it costs, and whether it disturbs calls. It needs root."""

import argparse
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from full_speed import JITPERF, PROJECT, TIMED, TOOLS, cpu_time

PROGRAMS = PROJECT / "tests/programs/cpu_time"
USER = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
GVISOR = ["runsc", "--network=none", "--ignore-cgroups", "--root", "state", "do"]

Words = list[str | Path]

RECORDERS: dict[str, Words] = {
    "`-e cpu-clock`, user": [*USER, JITPERF, "record", "-e", "cpu-clock"],
    "`-e cpu-clock`, root": [JITPERF, "record", "-e", "cpu-clock"],
    "`-e timer`": [*USER, JITPERF, "record", "-e", "timer"],
    "Default, user": [*USER, JITPERF, "record"],
    "Default, root": [JITPERF, "record"],
}


def run(here: Path, *command: str | Path) -> str:
    return subprocess.run(command, cwd=here, capture_output=True, text=True, check=True).stdout


def share(here: Path, function: str) -> float:
    """The percentage of the last recording whose stacks have this function."""
    rows = [line.rsplit(" ", 1) for line in run(here, JITPERF, "report", "--format", "folded").splitlines()]
    return (
        100
        * sum(int(weight) for stack, weight in rows if function in stack)
        / sum(int(row[1]) for row in rows)
    )


def shares(here: Path) -> None:
    run(here, "javac", "-d", ".", PROGRAMS / "Split.java")
    loads: list[tuple[str, Words, str]] = [
        ("System calls in C: 30%", ["./loads", "split", "4000"], "in_calls"),
        ("Page faults in C: 20%", ["./loads", "split", "4000"], "in_faults"),
        (
            "System calls in Python: 50%",
            [TOOLS / "python-3.13/bin/python", PROGRAMS / "split.py", "4000"],
            "py::in_calls",
        ),
        ("System calls in Node: 50% after its start", ["node", PROGRAMS / "split.js", "4000"], "in_calls"),
        ("System calls in Java: 50% after its start", ["java", "Split", "4000"], "in_calls"),
        ("Threads of under 1 ms: 50% with their starts", ["./loads", "short_threads", "4000"], "request"),
    ]
    print(f"| True share | {' | '.join(RECORDERS)} |\n| --- |{' ---: |' * len(RECORDERS)}")
    for name, command, function in loads:
        found = []
        for recorder in RECORDERS.values():
            run(here, *recorder, "--", *command)
            found.append(f"{share(here, function):.0f}%")
        print(f"| {name} | {' | '.join(found)} |", flush=True)


def cost(here: Path, runs: int) -> None:
    library = TOOLS / "typescript/node_modules/typescript/lib"
    (here / "empty.ts").touch()
    tsc: Words = [
        "node",
        library / "tsc.js",
        "--noEmit",
        "--lib",
        "esnext,dom",
        "empty.ts",
        library / "typescript.d.ts",
    ]
    # Node's log has a cost of its own, whatever the source, so it is also measured without that.
    without_log = ["env", "JITPERF_DISABLE_HOOKS=runtime-log"]
    ways: dict[str, Words] = {
        "Plain": [],
        "Timers, without Node's names": [*without_log, *RECORDERS["`-e timer`"], "--"],
        "Timers from the tracer, without those": [*RECORDERS["`-e timer`"], "--no-setup", "--"],
        "Timers": [*RECORDERS["`-e timer`"], "--"],
        "perf alone, user": [*RECORDERS["`-e cpu-clock`, user"], "--"],
        "Default, user": [*RECORDERS["Default, user"], "--"],
    }
    rounds = [[cpu_time(here, *way, *TIMED, *tsc) for way in ways.values()] for _ in range(runs)]
    print("| The TypeScript compiler | Slowdown |\n| --- | ---: |")
    for index, name in list(enumerate(ways))[1:]:
        print(f"| {name} | {statistics.median(times[index] / times[0] for times in rounds):.2f} |")


def calls(here: Path) -> None:
    timer: Words = [JITPERF, "record", "-e", "timer"]
    cases: dict[str, Words] = {
        "1,000,000 calls, timers": [*timer, "./loads", "calls", "1000000"],
        "1,000,000 calls, timers from the tracer": [*timer, "./static", "calls", "1000000"],
        "1,000,000 calls, default for a user": [*RECORDERS["Default, user"], "./loads", "calls", "1000000"],
        "200,000 waits for an io_uring": [*timer, "./ring", "200000"],
        "100,000 calls under gVisor": [*GVISOR, *timer, "./loads", "calls", "100000"],
    }
    for name, command in cases.items():
        print(f"{name}: {run(here, *command).strip()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("part", choices=["shares", "cost", "calls"])
    options = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("it needs root")
    with tempfile.TemporaryDirectory() as name:
        here = Path(name)
        run(here, "gcc", "-O1", "-pthread", PROGRAMS / "loads.c", "-o", "loads")
        run(here, "gcc", "-O1", "-pthread", "-static", PROGRAMS / "loads.c", "-o", "static")
        run(here, "gcc", "-O1", PROGRAMS / "ring.c", "-o", "ring")
        if options.part == "shares":
            shares(here)
        elif options.part == "cost":
            cost(here, options.runs)
        else:
            calls(here)


if __name__ == "__main__":
    main()
