#!/usr/bin/env python3
"""Prints what the agent's dump costs stock `perf inject --jit`, with its shadows and without them.

Needs `scripts/install-tools` and `cargo build --release`.
Name further builds of libjitperf.a to compare those too.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
TOOLS = Path(os.environ.get("JITPERF_TOOLS", Path.home() / ".cache/jitperf-tools"))
LIBRARY = PROJECT / "target/release/libjitperf.a"
PERFS = [TOOLS / "perfs/perf-6.12-libunwind", TOOLS / "perfs/perf-newest-libdw"]
FUNCTIONS = 10_000
ROUNDS = 5
# Logs argv[1] packed functions of 256 bytes, each with unwind rules.
VM = """
#include <jitperf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
int main(int argc, char **argv) {
    long count = atol(argv[1]);
    char name[32], *heap = mmap(NULL, count * 256, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(heap, 0xc3, count * 256);
    for (long number = 0; number < count; number++) {
        sprintf(name, "function_%ld", number);
        jitperf_function function = jitperf_describe(name, heap + number * 256, 256);
        function.unwind_kind = JITPERF_UNWIND_LEAF;
        if (jitperf_log(&function) != 0) return 1;
    }
}
"""


@dataclass(frozen=True)
class Case:
    title: str
    library: Path
    has_shadows: bool


@dataclass
class Cost:
    dump_bytes: int
    # None if perf has crashed.
    seconds: float | None


def measure(case: Case, perf: Path) -> Cost:
    with tempfile.TemporaryDirectory() as name:
        environment = {**os.environ, "HOME": name, "JITPERF_DIR": name, "DEBUGINFOD_URLS": ""}
        environment["JITPERF_STOCK_PERF"] = str(int(case.has_shadows))

        def run(*command: object, source: str = "") -> bool:
            words = [str(word) for word in command]
            result = subprocess.run(
                words, cwd=name, env=environment, input=source, text=True, capture_output=True, check=False
            )
            return result.returncode == 0

        include = f"-I{PROJECT}/capi/include"
        assert run(
            "gcc", "-O1", include, "-DJITPERF_LINK", "-ovm", "-xc", "-", "-xnone", case.library, source=VM
        )
        options = "record -N --no-bpf-event -e cpu-clock:u -k 1 -o perf.data"
        assert run(perf, *options.split(), "./vm", FUNCTIONS)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        has_worked = run(perf, "inject", "--jit", "-i", "perf.data", "-o", "stock.data")
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        return Cost(next(Path(name).glob("*/*.dump")).stat().st_size, seconds if has_worked else None)


def main() -> None:
    cases = [Case("Without shadows", LIBRARY, False), Case("The default", LIBRARY, True)]
    cases += [Case(other, Path(other).resolve(), True) for other in sys.argv[1:]]
    costs: dict[tuple[Case, Path], list[Cost]] = {(case, perf): [] for case in cases for perf in PERFS}
    for _ in range(ROUNDS):
        for (case, perf), rounds in costs.items():
            rounds.append(measure(case, perf))

    def median(case: Case, perf: Path) -> float:
        return statistics.median(cost.seconds or 0 for cost in costs[case, perf])

    print("| Dump | Bytes for each function | " + " | ".join(perf.name for perf in PERFS) + " |")
    print("| --- | ---: |" + " ---: |" * len(PERFS))
    for case in cases:
        cells = [case.title, f"{costs[case, PERFS[0]][0].dump_bytes / FUNCTIONS:.0f}"]
        for perf in PERFS:
            seconds = median(case, perf)
            ratio = seconds / median(cases[0], perf)
            cells.append(f"{seconds / FUNCTIONS * 1e6:.0f} µs ({ratio:.2f})" if seconds else "crashes")
        print("| " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
