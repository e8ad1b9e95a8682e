#!/usr/bin/env python3
"""Prints what `jitperf record` and Node's own `--cpu-prof` cost programs that start and compile much."""

import argparse
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
JITPERF = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve() / "release/jitperf"
TOOLS = Path(os.environ.get("JITPERF_TOOLS", Path.home() / ".cache/jitperf-tools"))
MODULES = TOOLS / "node-programs/node_modules"
NODES = ["node", str(TOOLS / "node-latest/bin/node")]
TIMED = ["bash", "-c", 'TIMEFORMAT="%3U %3S"; { time "$@" >/dev/null 2>&1; } 2>cpu', "timed"]

FILES = {
    "package.json": "{}",
    "bare.js": "",
    "workers.js": """
        const { Worker, isMainThread } = require("worker_threads");
        ["http", "crypto", "zlib", "stream"].forEach(require);
        if (isMainThread) (async () => {
          for (let job = 0; job < 8; job++)
            await new Promise((done) => new Worker(__filename).on("exit", done));
        })();""",
    "templates.js": """
        for (let i = 0; i < 30000; i++) new Function("a", `return a + ${i}; //` + "x".repeat(2000))(i);""",
    "entry.js": f'export * from "{MODULES}/lodash-es/lodash.js";',
    "typed.ts": "export const doubled: number[] = [1].map((x) => 2 * x);",
    **{f"case{n}.test.js": f'test("adds", () => expect([1, {n}]).toEqual([1, {n}]));' for n in range(12)},
}
PROGRAMS: dict[str, list[str | Path]] = {
    "A bare start": ["bare.js"],
    "8 short workers": ["workers.js"],
    "30,000 templates": ["templates.js"],
    "webpack on lodash": [MODULES / "webpack/bin/webpack.js", "--mode=development", "./entry.js"],
    "jest on 12 files": [MODULES / "jest/bin/jest.js", "--runInBand", "--cacheDirectory=cache"],
    "tsc on one line": [MODULES / "typescript/lib/tsc.js", "--noEmit", "typed.ts"],
}


def cpu_time(here: str, *command: str | Path) -> float:
    environment = {**os.environ, "JITPERF_DIR": here, "NODE_COMPILE_CACHE": f"{here}/compiled"}
    quiet = subprocess.DEVNULL
    subprocess.run(command, cwd=here, env=environment, stdout=quiet, stderr=quiet, check=True)
    return sum(map(float, Path(here, "cpu").read_text().split()))


def cells(node: str, arguments: list[str | Path], seconds: float) -> str:
    with tempfile.TemporaryDirectory() as here:
        for name, text in FILES.items():
            Path(here, name).write_text(text)
        ways = [
            [*TIMED, node, *arguments],
            [JITPERF, "record", "--", *TIMED, node, *arguments],
            [*TIMED, node, "--cpu-prof", *arguments],
        ]
        first = cpu_time(here, *ways[0])
        rounds = [[cpu_time(here, *way) for way in ways] for _ in range(max(5, int(seconds / first / 3)))]
    alone = statistics.median(plain for plain, _, _ in rounds)
    ours, peer = (statistics.median(times[way] / times[0] for times in rounds) for way in (1, 2))
    return f"{alone:.2f} s | {ours:.2f} | {peer:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the programs whose names have one of these")
    parser.add_argument(
        "--seconds", type=float, default=10, help="of rounds for each program, beyond five rounds"
    )
    arguments = parser.parse_args()
    versions = [subprocess.check_output([node, "--version"], text=True).split(".")[0][1:] for node in NODES]
    print("| Program |", *(f"Node {version} alone | `record` | `--cpu-prof` |" for version in versions))
    print("| --- |", *["---: | ---: | ---: |"] * len(NODES))
    for name, program in PROGRAMS.items():
        if not arguments.words or any(word in name for word in arguments.words):
            print(
                f"| {name} |", *(f"{cells(node, program, arguments.seconds)} |" for node in NODES), flush=True
            )


if __name__ == "__main__":
    main()
