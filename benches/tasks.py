#!/usr/bin/env python3
"""What 10,000 suspended tasks cost under `jitperf record --wall`.

Usage: benches/tasks.py [VERSION…]

The program computes in short callbacks, and times them. It runs with no other task and with 10,000 that
sleep. The recorder's share of a CPU is taken from the kernel, for the seconds in which the program computes.
The figures are medians of interleaved runs.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
TOOLS = Path(os.environ.get("JITPERF_TOOLS", Path.home() / ".cache/jitperf-tools"))
JITPERF = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve() / "release/jitperf"
RUNS = 5
TASK_COUNTS = [0, 10_000]

PROGRAM = """
import asyncio, statistics, sys, time
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
async def work(seconds):
    rounds, end = [], time.monotonic() + seconds
    while (start := time.monotonic()) < end:
        fib(21)
        rounds.append(time.monotonic() - start)
        await asyncio.sleep(0)
    return statistics.fmean(rounds)
async def main():
    sleepers = [asyncio.create_task(asyncio.sleep(3600)) for _ in range(int(sys.argv[1]))]
    await work(5)
    print(flush=True)
    print(await work(5), flush=True)
asyncio.run(main())
"""


@dataclass
class Run:
    recorder_share: float
    round_seconds: float


def cpu_seconds(pid: int) -> float:
    return (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


def run(python: Path, tasks: int) -> Run:
    command = [str(JITPERF), "record", "--wall", "--", str(python), "-c", PROGRAM, str(tasks)]
    with (
        tempfile.TemporaryDirectory() as directory,
        subprocess.Popen(
            command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as recorder,
    ):
        assert recorder.stdout
        recorder.stdout.readline()
        start, cpu_before = time.monotonic(), cpu_seconds(recorder.pid)
        round_seconds = float(recorder.stdout.readline())
        return Run((cpu_seconds(recorder.pid) - cpu_before) / (time.monotonic() - start), round_seconds)


def main(versions: list[str]) -> None:
    print("| Python | Recorder, no tasks | With 10,000 | The program's time, as a ratio |")
    print("| --- | --- | --- | --- |")
    for version in versions:
        python = TOOLS / f"python-{version}/bin/python"
        rounds = [[run(python, tasks) for tasks in TASK_COUNTS] for _ in range(RUNS)]
        few, many = (
            statistics.median(run.recorder_share for run in runs) for runs in zip(*rounds, strict=True)
        )
        ratio = statistics.median(many.round_seconds / few.round_seconds for few, many in rounds)
        print(f"| {version} | {few:.1%} | {many:.1%} | {ratio:.2f} |", flush=True)


main(sys.argv[1:] or ["3.13", "3.15"])
