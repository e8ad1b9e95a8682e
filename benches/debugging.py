#!/usr/bin/env python3
"""Prints how long `jitperf stacks` and the debuggers take for the core of a VM with many functions.

Needs `scripts/install-tools` and `cargo build --release`.
"""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
RELEASE = PROJECT / "target/release"
JITPERF = str(RELEASE / "jitperf")
FUNCTIONS = [100, 100_000]
ROUNDS = 5
GDB = ["-nx", "-batch", "-ex", "bt", "vm", "core"]
LLDB = ["-x", "-b", "-o", "bt", "vm", "-c", "core"]
COMMANDS = {
    "`jitperf stacks`": [JITPERF, "stacks", "core"],
    "`jitperf gdb`, `bt`": [JITPERF, "gdb", *GDB],
    "gdb alone, without names": ["gdb", *GDB],
    "`jitperf lldb`, `bt`": [JITPERF, "lldb", *LLDB],
    "LLDB alone, without names": ["lldb", *LLDB],
}


def run(command: list[str], folder: str) -> str:
    # LLDB takes its Python's modules from beside the first python3 in PATH.
    environment = {**os.environ, "JITPERF_DIR": folder, "DEBUGINFOD_URLS": "", "PATH": "/usr/bin:/bin"}
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=True
    ).stdout


def crash(folder: str, functions: int) -> None:
    source = PROJECT / "tests/programs/debugging/crashing_vm.c"
    linking = ["-Wl,--no-as-needed", str(RELEASE / "libjitperf.so"), f"-Wl,-rpath,{RELEASE}"]
    run(["gcc", "-g", "-pthread", f"-I{PROJECT}/capi/include", "-o", "vm", str(source), *linking], folder)
    run(
        [
            "gdb",
            "-nx",
            "-batch",
            "-ex",
            "run",
            "-ex",
            "gcore core",
            "--args",
            "./vm",
            "crash",
            str(functions),
        ],
        folder,
    )


def seconds(command: list[str], folder: str) -> float:
    start = time.monotonic()
    printed = run(command, folder)
    if command[0] == JITPERF and "lib.toy:21" not in printed:
        raise SystemExit(f"{command} shows no inlined frame:\n{printed}")
    return time.monotonic() - start


def main() -> None:
    rows: dict[str, list[str]] = {title: [] for title in COMMANDS}
    for functions in FUNCTIONS:
        with tempfile.TemporaryDirectory() as folder:
            crash(folder, functions)
            rounds = [[seconds(command, folder) for command in COMMANDS.values()] for _ in range(ROUNDS)]
        for cells, times in zip(rows.values(), zip(*rounds)):
            cells.append(f"{statistics.median(times):.2f} s")
    print("| Command | " + " | ".join(f"{count:,} functions" for count in FUNCTIONS) + " |")
    print("| --- |" + " ---: |" * len(FUNCTIONS))
    for title, cells in rows.items():
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
