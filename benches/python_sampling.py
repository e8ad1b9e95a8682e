#!/usr/bin/env python3
"""How much `jitperf record` and py-spy slow a Python that does nothing but call.

Usage: benches/python_sampling.py [VERSION]

The program times its own rounds by the wall clock, so that a stop counts. Each figure is the best round of
several interleaved runs, over the best round without a profiler.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
TOOLS = Path(os.environ.get("JITPERF_TOOLS", Path.home() / ".cache/jitperf-tools"))
JITPERF = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve() / "release/jitperf"
PY_SPY = TOOLS / "py-spy/bin/py-spy"
RUNS = 5
RATES = [999, 199]

PROGRAM = """
import time
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
def timed():
    start = time.perf_counter()
    fib(29)
    return time.perf_counter() - start
print(flush=True)
time.sleep(0.3)
print(min(timed() for _ in range(10)))
"""


def best_round(python: Path, starter: list[str], attacher: list[str]) -> float:
    quiet = subprocess.DEVNULL
    with tempfile.TemporaryDirectory() as directory:
        command = [*starter, str(python), "-c", PROGRAM]
        with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, stderr=quiet) as program:
            assert program.stdout
            program.stdout.readline()
            if not attacher:
                return float(program.stdout.readline())
            with subprocess.Popen(
                [*attacher, str(program.pid)], cwd=directory, stdout=quiet, stderr=quiet
            ) as tool:
                seconds = float(program.stdout.readline())
                program.wait()
            if tool.returncode != 0:
                sys.exit(f"{attacher[0]} failed")
            return seconds


def main(version: str) -> None:
    python = TOOLS / f"python-{version}/bin/python"
    ways: dict[tuple[str, int], tuple[list[str], list[str]]] = {("plain", 0): ([], [])}
    for rate in RATES:
        record = [str(JITPERF), "record", "-F", str(rate)]
        ways["`jitperf record`, as an ordinary user", rate] = ([*record, "--user-only", "--"], [])
        if os.geteuid() == 0:
            ways["`jitperf record`, with the kernel's time", rate] = ([*record, "--"], [])
        ways["`jitperf record -p`", rate] = ([], [*record, "--user-only", "-p"])
        ways["`py-spy record -p`", rate] = (
            [],
            [str(PY_SPY), "record", "-r", str(rate), "-o", "spy.svg", "-p"],
        )
    runs = [{way: best_round(python, *commands) for way, commands in ways.items()} for _ in range(RUNS)]
    best = {way: min(run[way] for run in runs) for way in ways}
    print(f"| CPython {version} | " + " | ".join(f"{rate} Hz" for rate in RATES) + " |")
    print("| --- " * (1 + len(RATES)) + "|")
    for name in dict.fromkeys(name for name, rate in ways if rate):
        print(
            f"| {name} | " + " | ".join(f"{best[name, rate] / best['plain', 0]:.3f}" for rate in RATES) + " |"
        )


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "3.13")
