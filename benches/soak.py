#!/usr/bin/env python3
"""Leaves `jitperf record --every` on three services at once, and prints a Markdown table of what grows.

Each figure is the greatest within a quarter of the run. Disk is the dumps and the folder of periods.
"""

import argparse
import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
RELEASE = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve() / "release"
TOOLS = Path(os.environ.get("JITPERF_TOOLS", Path.home() / ".cache/jitperf-tools"))
SERVICES = PROJECT / "benches/services"
QUARTERS = range(4)


def resident(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def on_disk(folder: Path) -> int:
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*"))


class Soak:
    def __init__(self, folder: Path, command: list[Path | str]) -> None:
        folder.mkdir()
        self.folder = folder
        options = "record --every 10s --keep 12 -o periods --".split()
        environment = {**os.environ, "TMPDIR": str(folder), "JITPERF_DIR": str(folder)}
        self.recorder = subprocess.Popen(
            [RELEASE / "jitperf", *options, *command], cwd=folder, env=environment
        )
        self.peaks = [[0, 0, 0] for _ in QUARTERS]

    def measure(self, quarter: int) -> None:
        pid = self.recorder.pid
        # Files and processes come and go.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, ValueError):
            children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()
            now = [resident(pid), max(resident(int(child)) for child in children), on_disk(self.folder)]
            self.peaks[quarter] = list(map(max, self.peaks[quarter], now))

    def naming(self) -> str:
        """Of the kept periods: the samples without a nameless frame, and those in the generated code."""
        command = [str(RELEASE / "jitperf"), "report", "-i", f"{self.folder}/periods", "--format", "folded"]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        stacks = [(line, int(line.rsplit(" ", 1)[1])) for line in lines]
        total = sum(count for _, count in stacks)
        named = sum(count for line, count in stacks if "[unknown]" not in line and "jit_0x" not in line)
        generated = sum(count for line, count in stacks if "generated_" in line)
        return f"{named / total:.1%}, {generated / total:.0%} of {total}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--functions", type=int, default=10_000_000)
    options = parser.parse_args()
    seconds = 60 * options.minutes
    with tempfile.TemporaryDirectory() as name:
        here = Path(name)
        subprocess.run(
            ["cc", "-O2", "-I", PROJECT / "capi/include", "-o", here / "vm", SERVICES / "vm.c"], check=True
        )
        commands: dict[str, list[Path | str]] = {
            "VM": [here / "vm", str(options.functions)],
            "Node": ["node", SERVICES / "service.js"],
            "Python": [TOOLS / "python-3.13/bin/python3", SERVICES / "service.py"],
        }
        soaks = {name: Soak(here / name, [*command, str(seconds)]) for name, command in commands.items()}
        start = time.monotonic()
        first: dict[str, str] = {}
        while (passed := time.monotonic() - start) < seconds:
            for soak in soaks.values():
                soak.measure(int(len(QUARTERS) * passed / seconds))
            if not first and passed > min(120, seconds / 2):
                first = {name: soak.naming() for name, soak in soaks.items()}
            time.sleep(2)
        print("| Service | Recorder, MB | Program, MB | Disk, MB | Named at first | At last |")
        print("| --- |" + " ---: |" * 5)
        for name, soak in soaks.items():
            assert soak.recorder.wait() == 0, name
            sizes = (
                ", ".join(f"{size / 1e6:.1f}" for size in peaks) for peaks in zip(*soak.peaks, strict=True)
            )
            print(f"| {name} | {' | '.join(sizes)} | {first[name]} | {soak.naming()} |")


if __name__ == "__main__":
    main()
