#!/usr/bin/env python3
"""Compares `jitperf record` with `perf record --call-graph dwarf`, `perf inject --jit` and `perf script`.

Both sample the CPU clock in user space, at the same rate and stack size. Prints a Markdown table.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

RELEASE = (
    Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parent.parent / "target")).resolve() / "release"
)
TOOLS = Path(os.environ.get("JITPERF_TOOLS", Path.home() / ".cache/jitperf-tools"))

PYTHON = """
def leaf(n):
    x = 1
    for i in range(n): x = (x * 31 + i) & 0xffff
    return x
def down(depth): return down(depth - 1) + 1 if depth else leaf(20000)
for _ in range(1500): down(10)
"""
JAVASCRIPT = """
function leaf(n) { let x = 1; for (let i = 0; i < n; i++) x = (x * 31 + i) & 0xffff; return x; }
function down(depth) { return depth ? down(depth - 1) + 1 : leaf(20000); }
for (let i = 0; i < 60000; i++) down(10);
"""
# Runs a command, then notes its CPU time and the moment of its end.
TIMED = ["bash", "-c", 'TIMEFORMAT="%3U %3S"; { time "$@" 2>&1; } 2>cpu; echo $EPOCHREALTIME >end', "timed"]


@dataclass
class Workload:
    name: str
    program: Path | str
    arguments: list[str]
    flags_for_perf: list[str]


@dataclass
class Result:
    cpu: float
    size: int
    wait: float


WORKLOADS = [
    Workload("Example VM", RELEASE / "example-vm", ["--rounds", "2000"], []),
    Workload("CPython 3.13", TOOLS / "python-3.13/bin/python3", ["-c", PYTHON], ["-X", "perf_jit"]),
    Workload("Node", "node", ["-e", JAVASCRIPT], ["--perf-prof"]),
]


def measure(commands: list[list[Path | str]], kept: Callable[[Path], list[Path]]) -> Result:
    with tempfile.TemporaryDirectory() as name:
        here = Path(name)
        environment = {**os.environ, "HOME": name, "JITPERF_DIR": name, "DEBUGINFOD_URLS": "", "LC_ALL": "C"}
        for command in commands:
            quiet = subprocess.DEVNULL
            subprocess.run(command, cwd=here, env=environment, stdout=quiet, stderr=quiet, check=True)
        wait = time.time() - float((here / "end").read_text())
        cpu = sum(map(float, (here / "cpu").read_text().split()))
        return Result(cpu, sum(path.stat().st_size for path in kept(here)), wait)


def alone(workload: Workload) -> Result:
    return measure([[*TIMED, workload.program, *workload.arguments]], lambda _: [])


def with_jitperf(workload: Workload, stack: int) -> Result:
    options = f"record -e cpu-clock --user-only -F 999 --stack-size {stack} --".split()
    command: list[Path | str] = [RELEASE / "jitperf", *options, *TIMED, workload.program, *workload.arguments]
    return measure([command], lambda here: [here / "perf.data", *here.glob("perf.data.jit/*")])


def with_perf(workload: Workload, stack: int, perf: Path | str) -> Result:
    """Only perf.data counts as perf's size, and the script that would draw the graph takes no time."""
    options = f"record --no-bpf-event -e cpu-clock:u -F 999 -k 1 --call-graph dwarf,{stack} --".split()
    # CPython's dump is always in /tmp, and perf puts its ELF files beside it.
    note_pid = ["sh", "-c", 'echo $$ >pid; exec "$@"', "sh"]
    commands: list[list[Path | str]] = [
        [perf, *options, *TIMED, *note_pid, workload.program, *workload.flags_for_perf, *workload.arguments],
        [perf, "inject", "--jit", "-i", "perf.data", "-o", "jit.data"],
        [perf, "script", "--no-inline", "-i", "jit.data"],
    ]

    def kept(here: Path) -> list[Path]:
        pid = int((here / "pid").read_text())
        for litter in [*Path("/tmp").glob(f"jitted-{pid}-*.so"), Path(f"/tmp/jit-{pid}.dump")]:
            litter.unlink(missing_ok=True)
        return [here / "jit.data"]

    return measure(commands, kept)


def typical(results: tuple[Result, ...]) -> Result:
    """The least CPU time, since noise only ever adds to it, and the median of the rest."""
    return Result(
        min(result.cpu for result in results),
        statistics.median_low(result.size for result in results),
        statistics.median(result.wait for result in results),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--stack-size", type=int, default=65528)
    parser.add_argument("--perf", default=shutil.which("perf"))
    options = parser.parse_args()
    print(
        "| Program | Slowdown, perf | jitperf | Size, perf | jitperf | Ratio | Wait, perf | jitperf | Ratio |"
    )
    print("| --- |" + " ---: |" * 8)
    for workload in WORKLOADS:
        stack = options.stack_size
        runs = [
            (alone(workload), with_perf(workload, stack, options.perf), with_jitperf(workload, stack))
            for _ in range(options.runs)
        ]
        plain, perf, ours = (typical(results) for results in zip(*runs, strict=True))
        print(
            f"| {workload.name} | {perf.cpu / plain.cpu:.2f} | {ours.cpu / plain.cpu:.2f} "
            f"| {perf.size / 1e6:.0f} MB | {ours.size / 1e6:.2f} MB | {perf.size / ours.size:.0f} "
            f"| {perf.wait:.2f} s | {ours.wait:.3f} s | {perf.wait / ours.wait:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
