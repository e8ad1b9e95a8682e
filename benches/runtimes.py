#!/usr/bin/env python3
"""Prints how much `jitperf record` slows each runtime down, on the programs in tests/workloads/calls."""

import argparse
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
JITPERF = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve() / "release/jitperf"
# Each takes about two seconds for so many rounds.
ROUNDS = {
    "python": 350,
    "node": 5000,
    "deno": 5000,
    "bun": 4000,
    "java": 5000,
    "dart": 4000,
    "dotnet": 5000,
    "julia": 4000,
    "erlang": 3000,
    "php": 4500,
    "ruby": 2200,
    "luajit": 2400,
    "onednn": 4500,
}
CALM = {
    "DENO_NO_UPDATE_CHECK": "1",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DO_NOT_TRACK": "1",
    "OMP_NUM_THREADS": "1",
    "ERL_FLAGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
}
TIMED = ["bash", "-c", 'TIMEFORMAT="%3U %3S"; { time "$@" 2>&1; } 2>cpu', "timed"]


def run(here: str, *command: str | Path) -> str:
    environment = {**os.environ, **CALM, "LC_ALL": "C"}
    return subprocess.run(
        command, cwd=here, env=environment, capture_output=True, text=True, check=True
    ).stdout


def cpu_time(here: str, *command: str | Path) -> float:
    run(here, *command)
    return sum(map(float, Path(here, "cpu").read_text().split()))


def row(runtime: str, runs: int) -> str:
    with tempfile.TemporaryDirectory() as here:
        command = [
            *run(here, PROJECT / "tests/workloads/calls/command", runtime).splitlines(),
            str(ROUNDS[runtime]),
        ]
        pairs = [
            (cpu_time(here, *TIMED, *command), cpu_time(here, JITPERF, "record", "--", *TIMED, *command))
            for _ in range(runs)
        ]
    seconds = statistics.median(plain for plain, _ in pairs)
    return f"| {runtime} | {seconds:.1f} s | {statistics.median(ours / plain for plain, ours in pairs):.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtimes", nargs="*", default=list(ROUNDS))
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    print("| Runtime | CPU time alone | Slowdown |\n| --- | ---: | ---: |")
    for runtime in arguments.runtimes:
        print(row(runtime, arguments.runs), flush=True)


if __name__ == "__main__":
    main()
