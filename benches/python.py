#!/usr/bin/env python3
"""Compares `python -m jitperf` with `python -X perf_jit`. Usage: benches/python.py [VERSION...]

Each figure is the least CPU time of a whole process, start-up included, over interleaved runs.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
TOOLS = Path(os.environ.get("JITPERF_TOOLS", Path.home() / ".cache/jitperf-tools"))
PACKAGES = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve() / "python"
ROUNDS = 9
FUNCTIONS = 100_000

CALLS = "def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(33)"
MANY = f"""
def proto(): pass
codes = [proto.__code__.replace(co_name=f"f{{i}}", co_qualname=f"f{{i}}") for i in range({FUNCTIONS})]
for code in codes: type(proto)(code, globals())()
"""
MODES = {"plain": [], "perf_jit": ["-X", "perf_jit"], "jitperf": ["-m", "jitperf"]}


def cpu_seconds(version: str, options: list[str], program: str) -> float:
    python = f"{TOOLS}/python-{version}/bin/python"
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        env = {**os.environ, "PYTHONPATH": str(PACKAGES / version), "JITPERF_DIR": directory}
        pid = os.posix_spawn(python, [python, *options, "-c", program], env)
        _, status, usage = os.wait4(pid, 0)
    if options == MODES["perf_jit"]:
        Path(f"/tmp/jit-{pid}.dump").unlink()
    if status != 0:
        sys.exit(f"{python} {' '.join(options)} failed")
    return usage.ru_utime + usage.ru_stime


def compare(version: str, program: str) -> list[float]:
    rounds = [[cpu_seconds(version, options, program) for options in MODES.values()] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds)]


def main(versions: list[str]) -> None:
    subprocess.run([PROJECT / "scripts/test-python", "--build", *versions], stdout=sys.stderr, check=True)
    print("| CPython | Workload | Plain | `-X perf_jit` | jitperf | jitperf / `perf_jit` |")
    print("| --- | --- | --- | --- | --- | --- |")
    for version in versions:
        plain, theirs, ours = compare(version, CALLS)
        print(
            f"| {version} | `fib(33)` | {plain:.3f} s | {theirs:.3f} s | {ours:.3f} s | {ours / theirs:.2f} |"
        )
        plain, theirs, ours = (seconds * 1e6 / FUNCTIONS for seconds in compare(version, MANY))
        theirs, ours = theirs - plain, ours - plain
        cells = f"{plain:.2f} µs | +{theirs:.2f} µs | +{ours:.2f} µs | {ours / theirs:.2f}"
        print(f"| {version} | Each new function | {cells} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["3.13", "3.14", "3.14t", "3.15"])
