#!/usr/bin/env python3
"""Prints how much `jitperf record` slows programs down, beside their runtimes' own profilers."""

import argparse
import os
import statistics
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
JITPERF = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve() / "release/jitperf"
TOOLS = Path(os.environ.get("JITPERF_TOOLS", Path.home() / ".cache/jitperf-tools"))
WORKLOADS = PROJECT / "tests/workloads"
TIMED = ["bash", "-c", 'TIMEFORMAT="%3U %3S"; { time "$@" >/dev/null 2>&1; } 2>cpu', "timed"]
CPU_PROF = ["--cpu-prof", "--cpu-prof-interval=1001"]
JFR = "-XX:StartFlightRecording=settings=profile,filename=out.jfr"


@dataclass
class Program:
    name: str
    command: list[str | Path]
    # The flags for the runtime's own profiler, if it has one.
    peer: list[str]


def programs(here: Path) -> Iterator[Program]:
    nodes = {"18": TOOLS / "node-18/bin/node", "20": Path("node"), "26": TOOLS / "node-latest/bin/node"}
    for version, node in nodes.items():
        yield Program(f"Tiny calls, Node {version}", [node, WORKLOADS / "tiny.js", "8000"], CPU_PROF)
    subprocess.run([TOOLS / "jdk-8/bin/javac", "-d", here, WORKLOADS / "Tiny.java"], check=True)
    jdks = {"8": TOOLS / "jdk-8/bin/java", "17": Path("java"), "25": TOOLS / "jdk-25/bin/java"}
    for version, java in jdks.items():
        yield Program(f"Tiny calls, JDK {version}", [java, "Tiny", "8000"], [JFR])
    yield Program("Tiny calls, Dart", [TOOLS / "dart-sdk/bin/dart", WORKLOADS / "tiny.dart", "6000"], [])

    library = TOOLS / "typescript/node_modules/typescript/lib"
    (here / "empty.ts").touch()
    checked: list[str | Path] = ["--noEmit", "--lib", "esnext,dom", "empty.ts", library / "typescript.d.ts"]
    yield Program("TypeScript compiler, Node 20", ["node", library / "tsc.js", *checked], CPU_PROF)
    with zipfile.ZipFile(next((TOOLS / "jdk-25").rglob("src.zip"))) as archive:
        sources = [name for name in archive.namelist() if name.startswith("java.base/java/util/concurrent/")]
        archive.extractall(here, sources)
    files = [name for name in sources if name.endswith(".java")]
    javac: list[str | Path] = [
        TOOLS / "jdk-25/bin/javac",
        "--patch-module",
        "java.base=java.base",
        "-d",
        "out",
        *files,
    ]
    yield Program("javac, JDK 25", javac, [f"-J{JFR}"])


def cpu_time(here: Path, *command: str | Path) -> float:
    subprocess.run(command, cwd=here, env={**os.environ, "LC_ALL": "C"}, capture_output=True, check=True)
    return sum(map(float, (here / "cpu").read_text().split()))


def row(here: Path, program: Program, runs: int) -> str:
    runtime, *arguments = program.command
    ways: list[list[str | Path]] = [
        [*TIMED, *program.command],
        [JITPERF, "record", "--", *TIMED, *program.command],
    ]
    if program.peer:
        ways.append([*TIMED, runtime, *program.peer, *arguments])
    rounds = [[cpu_time(here, *way) for way in ways] for _ in range(runs)]
    ratios = [
        f"{statistics.median(times[way] / times[0] for times in rounds):.2f}" for way in range(1, len(ways))
    ]
    seconds = statistics.median(times[0] for times in rounds)
    return f"| {program.name} | {seconds:.1f} s | {' | '.join([*ratios, ''][:2])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("only", nargs="?", default="", help="a part of the names of the programs to run")
    options = parser.parse_args()
    print("| Program | Plain | `jitperf record` | `--cpu-prof` or JFR |\n| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as name:
        for program in programs(Path(name)):
            if options.only in program.name:
                print(row(Path(name), program, options.runs), flush=True)


if __name__ == "__main__":
    main()
