#!/usr/bin/env python3
"""Measures `jitperf inject` beside `perf inject --jit` and `samply import`, and prints Markdown tables.

Needs `scripts/install-tools` and `cargo build --release`. Name any of the parts to run only those.
`--against JITPERF` instead compares the conversion with that of another build.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

PROJECT = Path(__file__).resolve().parent.parent
TOOLS = Path(os.environ.get("JITPERF_TOOLS", Path.home() / ".cache/jitperf-tools"))
JITPERF = PROJECT / "target/release/jitperf"
PERF = TOOLS / "perfs/perf-6.12-libunwind"
INJECT = [JITPERF, "inject", "-i", "perf.data", "-o", "ours.data"]
STOCK_INJECT = [PERF, "inject", "--jit", "-i", "perf.data", "-o", "stock.data"]
MEGABYTE = 1e6


@dataclass
class Cost:
    cpu: float
    wall: float
    heap: float


def anonymous_memory(pid: int) -> int:
    """Resident memory without mapped files, in bytes."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) * 1024 for line in lines if line.startswith("RssAnon")), 0)


def run(directory: Path, *command: object, watch_memory: bool = False) -> Cost:
    environment = {**os.environ, "HOME": str(directory), "DEBUGINFOD_URLS": ""}
    start, heap = time.monotonic(), 0
    with (directory / "log").open("w") as log:
        arguments = [str(part) for part in command]
        child = subprocess.Popen(arguments, cwd=directory, env=environment, stdout=log, stderr=log)
    while not (ended := os.wait4(child.pid, os.WNOHANG if watch_memory else 0))[0]:
        heap = max(heap, anonymous_memory(child.pid))
        time.sleep(0.002)
    if ended[1]:
        raise SystemExit(f"{arguments} failed:\n{(directory / 'log').read_text()[-2000:]}")
    return Cost(ended[2].ru_utime + ended[2].ru_stime, time.monotonic() - start, heap)


def median_cpu(directory: Path, *command: object) -> float:
    costs = []
    for _ in range(5):
        shutil.rmtree(directory / "ours.data.jit", ignore_errors=True)
        costs.append(run(directory, *command).cpu)
    return median(costs)


def disk_use(*paths: Path) -> int:
    """Allocated bytes, with hard links counted once."""
    files = [file.lstat() for path in paths for file in [path, *path.rglob("*")]]
    return sum({status.st_ino: status.st_blocks * 512 for status in files}.values())


def record(directory: Path, options: str, *command: object) -> None:
    fixed = "record -N --no-bpf-event -e cpu-clock:u -k 1 -o perf.data"
    run(directory, PERF, *fixed.split(), *options.split(), "--", *command)


@contextmanager
def many_python_functions(*arguments: int) -> Iterator[tuple[Path, int]]:
    """Records many.py. CPython writes its dump to /tmp, and perf its ELF files beside that."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        python = [TOOLS / "python-3.14/bin/python", "-X", "perf_jit", PROJECT / "tests/workloads/many.py"]
        with_pid = ["sh", "-c", 'echo $$ > pid; exec "$@"', "sh"]
        record(directory, "-F 999 --call-graph dwarf", *with_pid, *python, *arguments)
        pid = int((directory / "pid").read_text())
        try:
            yield directory, pid
        finally:
            for file in [Path(f"/tmp/jit-{pid}.dump"), *Path("/tmp").glob(f"jitted-{pid}-*.so")]:
                file.unlink()


def speed() -> None:
    print("| Functions | jitperf | perf inject | samply import | jitperf's disk | perf's disk |")
    print("| --- | --- | --- | --- | --- | --- |")
    for count in 20_000, 100_000:
        with many_python_functions(count) as (directory, pid):
            ours = median_cpu(directory, *INJECT)
            importer = [TOOLS / "samply/bin/samply", "import", "--save-only", "-o", "s.json", "perf.data"]
            our_disk = disk_use(directory / "ours.data", directory / "ours.data.jit")
            samply = median_cpu(directory, *importer)
            stock = run(directory, *STOCK_INJECT).cpu
            stock_files = Path("/tmp").glob(f"jitted-{pid}-*.so")
            stock_disk = disk_use(directory / "stock.data", directory / ".debug", *stock_files)
            print(
                f"| {count:,} | {ours * 1000:.0f} ms | {stock:.1f} s ({stock / ours:.0f} times) "
                f"| {samply * 1000:.0f} ms ({samply / ours:.1f} times) | {our_disk / MEGABYTE:.2f} MB "
                f"({our_disk / stock_disk:.2%}) | {stock_disk / MEGABYTE:.0f} MB |",
                flush=True,
            )


def against(other: Path) -> None:
    """The builds take turns, so that a change in the machine's load hits both."""
    print("| Functions | This build | The other build |\n| --- | --- | --- |")
    for count in 20_000, 100_000:
        with many_python_functions(count) as (directory, _):
            ours, theirs = [], []
            for _ in range(5):
                ours.append(median_cpu(directory, *INJECT))
                theirs.append(median_cpu(directory, other, *INJECT[1:]))
            print(f"| {count:,} | {median(ours) * 1000:.1f} ms | {median(theirs) * 1000:.1f} ms |")


def report() -> None:
    with many_python_functions(20_000, 70_000) as (directory, _):
        run(directory, *INJECT)
        run(directory, *STOCK_INJECT)
        options = ["report", "--stdio", "-g", "none", "--sort", "symbol", "-i"]
        stock = run(directory, PERF, *options, "stock.data").cpu
        ours = run(directory, PERF, *options, "ours.data").cpu
        sampled = (directory / "log").read_text().count("py::f")
        print("| Functions sampled | perf report on jitperf's output | On perf's own |\n| --- | --- | --- |")
        print(f"| {sampled:,} | {ours:.2f} s | {stock:.1f} s ({stock / ours:.0f} times) |")


def scale() -> None:
    print("| Functions | Recording | CPU | Wall | Memory besides mapped files |")
    print("| --- | --- | --- | --- | --- |")
    for count in 250_000, 1_000_000:
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            run(directory, "gcc", "-O1", "-o", "toy_jit", PROJECT / "tests/programs/toy_jit.c")
            workload = ["./toy_jit", f"extras={count}", f"called={count}", "rounds=100000", "generations=0"]
            record(directory, "-F 4000 -m 4096 --call-graph dwarf,16384", *workload)
            cost = run(directory, *INJECT, watch_memory=True)
            size = (directory / "perf.data").stat().st_size
            print(
                f"| {count:,} | {size / 1e9:.2f} GB | {cost.cpu:.2f} s | {cost.wall:.2f} s "
                f"| {cost.heap / MEGABYTE:.0f} MB |",
                flush=True,
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, report, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--against", type=Path, metavar="JITPERF")
    arguments = parser.parse_args()
    if arguments.against:
        against(arguments.against.resolve())
    else:
        for chosen in arguments.parts or parts:
            parts[chosen]()
            print()
