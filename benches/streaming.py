#!/usr/bin/env python3
"""Prints the recorder's own disk, CPU and memory, as a recording gets longer or has more processes."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
JITPERF = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve() / "release/jitperf"
# Spends argv[1] seconds of CPU time under 30 frames of 1 KiB each.
DEEP = """
#include <stdlib.h>
#include <time.h>
int down(int depth, long end) {
    volatile char room[1000] = {1};
    if (depth) return down(depth - 1, end) + room[0];
    while (clock() < end) for (volatile int i = 0; i < 1000000; i++) {}
    return 0;
}
int main(int argc, char **argv) { return down(29, atol(argv[1]) * CLOCKS_PER_SEC) < 0; }
"""
NOTING_THE_END = ["bash", "-c", '"$@"; echo $EPOCHREALTIME >end', "noting"]


@dataclass
class Cost:
    samples: int = 0
    disk: int = 0
    cpu: float = 0
    memory: int = 0
    wait: float = 0


def look_at(pid: int, here: Path, cost: Cost) -> None:
    """Notes the recorder's own CPU time, and the peaks of its memory and of its files."""
    stat = Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1].split()
    cost.cpu = (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith("RssAnon"):
            cost.memory = max(cost.memory, int(line.split()[1]) * 1024)
    used = subprocess.run(["du", "-sb", here], capture_output=True, text=True, check=False).stdout
    cost.disk = max(cost.disk, int(used.split()[0]))


def record(frequency: int, *command: str | Path) -> Cost:
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile("w+") as log:
        here, cost = Path(name), Cost()
        arguments = [JITPERF, "record", "-F", str(frequency), "--", *NOTING_THE_END, *command]
        environment = {**os.environ, "TMPDIR": name, "LC_ALL": "C"}
        recorder = subprocess.Popen(arguments, cwd=here, env=environment, stderr=log)
        while not os.waitid(os.P_PID, recorder.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            look_at(recorder.pid, here, cost)
            time.sleep(0.05)
        look_at(recorder.pid, here, cost)
        recorder.wait()
        cost.wait = (here / "perf.data.svg").stat().st_mtime - float((here / "end").read_text())
        log.seek(0)
        cost.samples = next(int(line.split()[0]) for line in log if " named;" in line)
        return cost


def show(case: str, cost: Cost) -> None:
    each = f"{cost.disk / cost.samples:.0f} B | {cost.cpu / cost.samples * 1e6:.1f} µs"
    print(
        f"| {case} | {cost.samples:,} | {each} | {cost.memory / 1e6:.0f} MB | {cost.wait:.2f} s |", flush=True
    )


def length() -> None:
    with tempfile.TemporaryDirectory() as name:
        program = Path(name, "deep")
        subprocess.run(["gcc", "-O1", "-xc", "-o", program, "-"], input=DEEP, text=True, check=True)
        for seconds in 6, 60:
            show(f"A stack of 30 KiB, {seconds} s at 4,999 Hz", record(4999, program, str(seconds)))


def processes() -> None:
    for execs, nodes in (500, 5), (5000, 50):
        script = f"for i in $(seq {execs}); do /bin/true; done; for i in $(seq {nodes}); do node -e 0; done"
        show(f"{execs:,} `exec`s and {nodes} Nodes", record(999, "sh", "-c", script))


def stacks() -> None:
    with tempfile.TemporaryDirectory() as name:
        program = Path(name, "random_calls")
        subprocess.run(["gcc", "-O1", "-o", program, PROJECT / "tests/programs/random_calls.c"], check=True)
        show("A million distinct stacks of 200 frames, at 10,000 Hz", record(10000, program, "102000"))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (length, processes, stacks)}
    print("| Case | Samples | Disk for each | CPU for each | Memory | Wait for the graph |")
    print("| --- |" + " ---: |" * 5)
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
