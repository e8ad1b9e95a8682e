#!/usr/bin/env python3
"""Times the unwinder setting, the debugger setting and the crash handler's call with 100,000 functions."""

import os
import resource
import subprocess
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
RELEASE = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve() / "release"
TOOLS = Path(os.environ.get("JITPERF_TOOLS", Path.home() / ".cache/jitperf-tools"))

UNWINDERS = {
    "libgcc 12": "",
    "newer libgcc": str(TOOLS / "libgcc/lib/libgcc_s.so.1"),
    "LLVM's libunwind": "/usr/lib/llvm-14/lib/libunwind.so.1",
}


def environment(directory: str, **settings: str) -> dict[str, str]:
    """The agent is dormant unless the settings say otherwise, so that no dump is timed."""
    return {
        **os.environ,
        "JITPERF_ENABLED": "auto",
        "JITPERF_DIR": directory,
        "DEBUGINFOD_URLS": "",
        **settings,
    }


def figures(directory: str, **settings: str) -> str:
    """The least of three runs for each figure, since noise only ever adds to it."""
    runs: dict[str, list[float]] = {}
    for _ in range(3):
        printed = subprocess.check_output(
            "./many", cwd=directory, env=environment(directory, **settings), text=True
        )
        for name, value in map(str.split, printed.splitlines()):
            runs.setdefault(name.replace("_", " "), []).append(float(value))
    return ", ".join(f"{name} {min(values):.2f} µs" for name, values in runs.items())


def seconds_to_stack(directory: str, command: list[str]) -> float:
    """The CPU time of a debugger that prints a stack with a JIT frame in it."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    printed = subprocess.check_output(
        command, cwd=directory, env=environment(directory), stderr=subprocess.STDOUT
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert b"lib.lox:1001" in printed and b"many.cpp" in printed, printed
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def time_debuggers(directory: str) -> None:
    # Under a debugger from the start, the program would stop twice for each function. So it waits once it has
    # logged them all, and gdb attaches.
    settings = environment(directory, JITPERF_DEBUGGER="1")
    with subprocess.Popen(["./many", "wait"], cwd=directory, env=settings, stdout=subprocess.PIPE) as program:
        try:
            assert program.stdout is not None
            print(f"debugger: {program.stdout.readline().decode().strip()}")
            gdb = ["gdb", "-nx", "-batch", "-ex", "bt"]
            print(f"gdb, attach and bt: {seconds_to_stack(directory, [*gdb, '-p', str(program.pid)]):.2f} s")
            seconds_to_stack(directory, [*gdb, "-ex", "gcore core", "-p", str(program.pid)])
        finally:
            program.kill()
    print(f"gdb, core and bt: {seconds_to_stack(directory, [*gdb, 'many', 'core']):.2f} s")
    lldb = ["lldb", "-x", "-b", "-c", "core", "-o", "bt", "many"]
    print(f"LLDB, core and bt: {seconds_to_stack(directory, lldb):.2f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        build: list[Path | str] = [
            "g++",
            "-O2",
            "-g",
            "-DJITPERF_LINK",
            "-I",
            PROJECT / "capi/include",
            "-o",
            "many",
        ]
        source = PROJECT / "tests/programs/in_process/many.cpp"
        subprocess.run([*build, source, RELEASE / "libjitperf.so"], cwd=directory, check=True)
        print(f"dump alone: {figures(directory, JITPERF_ENABLED='1')}")
        for name, library in UNWINDERS.items():
            print(f"{name}: {figures(directory, JITPERF_UNWINDER='1', LD_PRELOAD=library)}")
        print(f"debugger: {figures(directory, JITPERF_DEBUGGER='1')}")
        time_debuggers(directory)


if __name__ == "__main__":
    main()
