#!/usr/bin/env python3
"""Times `jitperf report` on about a million samples, and their flame graph in Chromium."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
RELEASE = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve() / "release"
TOOLS = Path(os.environ.get("JITPERF_TOOLS", Path.home() / ".cache/jitperf-tools"))

# Each runs for longer than the recording.
PROGRAMS: dict[str, list[Path | str]] = {
    "vm": [RELEASE / "example-vm", "--rounds", "100000000"],
    "django": [TOOLS / "django/bin/python", PROJECT / "tests/workloads/django_site.py", "1000"],
}


def cost(command: list[Path | str]) -> str:
    """The least CPU time of three runs, since noise only ever adds to it, and the peak memory."""
    usages = []
    for _ in range(3):
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, command
        usages.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024))
    return f"{min(usages)[0]:.2f} s, {min(usages)[1] / 1e6:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recording", type=Path, help="use this one, or keep the new one here")
    parser.add_argument("--seconds", default="51", help="how long to record at 20,000 Hz")
    parser.add_argument("program", choices=PROGRAMS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        recording, graph = options.recording or Path(name, "perf.data"), Path(name, "graph.svg")
        if not recording.exists():
            record: list[Path | str] = [RELEASE / "jitperf", "record", "-F", "20000", "-d", options.seconds]
            subprocess.run([*record, "-o", recording, "--", *PROGRAMS[options.program]], check=False)
        report: list[Path | str] = [RELEASE / "jitperf", "report", "-i", recording]
        subprocess.run([*report, "--rows", "0"], check=True)
        print(f"recording: {recording.stat().st_size / 1e6:.0f} MB")
        print(f"table: {cost(report)}")
        print(f"flame graph: {cost([*report, '-o', graph])}; a file of {graph.stat().st_size / 1e6:.2f} MB")
        browse = [TOOLS / "node-24/bin/node", PROJECT / "tests/programs/flame_graph/browse.js"]
        environment = {**os.environ, "NODE_PATH": str(TOOLS / "puppeteer/node_modules")}
        printed = subprocess.check_output(
            [*browse, "chromium", "timing"], cwd=name, env=environment, text=True
        )
        drawn, inverted = printed.split()
        print(f"Chromium: drawn after {drawn} ms, inverted in {inverted} ms")


if __name__ == "__main__":
    main()
