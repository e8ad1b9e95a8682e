#!/usr/bin/env python3
"""Measures what `jitperf record --every 10s` costs a busy program. Prints a Markdown table.

A machine's speed drifts by more than the slowdown. So the program shares a CPU with a twin that is not
recorded, and their work for each second of CPU time is compared. The recorder is measured while the twin is
stopped.
"""

import argparse
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

RELEASE = (
    Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parent.parent / "target")).resolve() / "release"
)
TOOLS = Path(os.environ.get("JITPERF_TOOLS", Path.home() / ".cache/jitperf-tools"))

# Each writes its pid and its count of rounds to the file in its last argument.
PYTHON = """
import itertools, os, sys
def leaf(n):
    x = 1
    for i in range(n): x = (x * 31 + i) % 1000003
def down(depth): down(depth - 1) if depth else leaf(20000)
file = os.open(sys.argv[-1], os.O_WRONLY | os.O_CREAT)
for count in itertools.count(): down(20); os.pwrite(file, b"%d %d" % (os.getpid(), count), 0)
"""
JAVASCRIPT = """
function leaf(n) { let x = 1; for (let i = 0; i < n; i++) x = (x * 31 + i) % 1000003; return x; }
function down(depth) { return depth ? down(depth - 1) + 1 : leaf(200000); }
const file = fs.openSync(process.argv.at(-1), "w");
for (let count = 0; ; count++) globalThis.x = down(20), fs.writeSync(file, `${process.pid} ${count}`, 0);
"""
PROGRAMS: dict[str, list[Path | str]] = {
    "Node": ["node", "-e", JAVASCRIPT],
    "CPython": [TOOLS / "python-3.13/bin/python3", "-c", PYTHON],
}
WARM_UP = 4
PERIOD = 10


def cpu_time(pid: int) -> float:
    """By the clock that clock_getcpuclockid(3) gives."""
    return time.clock_gettime(~pid << 3 | 2)


def progress(file: Path) -> tuple[int, float]:
    pid, count = map(int, file.read_text().split())
    return count, cpu_time(pid)


def measure(program: list[Path | str], frequency: int, periods: int) -> tuple[float, float, int]:
    """The slowdown and the recorder's CPU time as parts of the program's, and the recorder's peak memory."""
    pinned: list[Path | str] = ["taskset", "-c", str(max(os.sched_getaffinity(0))), *program]
    with tempfile.TemporaryDirectory() as name:
        files = [Path(name, "recorded"), Path(name, "twin")]
        options = f"record --every {PERIOD}s -F {frequency} -o periods --".split()
        command = [RELEASE / "jitperf", *options, *pinned, files[0]]
        recorder = subprocess.Popen(command, cwd=name, stderr=subprocess.DEVNULL)
        twin = subprocess.Popen([*pinned, files[1]])
        try:
            time.sleep(WARM_UP)
            before = [progress(file) for file in files]
            time.sleep(periods * PERIOD)
            after = [progress(file) for file in files]
            recorded, plain = ((b[1] - a[1]) / (b[0] - a[0]) for a, b in zip(before, after, strict=True))
            twin.send_signal(signal.SIGSTOP)
            own, program_time = cpu_time(recorder.pid), progress(files[0])[1]
            time.sleep(periods * PERIOD)
            share = (cpu_time(recorder.pid) - own) / (progress(files[0])[1] - program_time)
            peak = Path(f"/proc/{recorder.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            return recorded / plain - 1, share, int(peak) * 1024
        finally:
            twin.kill()
            recorder.terminate()
            twin.wait()
            recorder.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--periods", type=int, default=1)
    options = parser.parse_args()
    print("| Program | Rate | Slowdown | Recorder's CPU | Together | Recorder's memory |")
    print("| --- |" + " ---: |" * 5)
    for name, program in PROGRAMS.items():
        for frequency in [99, 19]:
            slowdown, share, peak = measure(program, frequency, options.periods)
            figures = f"{slowdown:.2%} | {share:.2%} | {slowdown + share:.2%} | {peak / 1e6:.0f} MB"
            print(f"| {name} | {frequency} Hz | {figures} |", flush=True)


if __name__ == "__main__":
    main()
