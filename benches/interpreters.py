#!/usr/bin/env python3
"""Prints how much `jitperf record` slows down the interpreters whose frames a declaration describes."""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve() / "release"
TOOLS = Path(os.environ.get("JITPERF_TOOLS", Path.home() / ".cache/jitperf-tools"))
PROGRAMS = PROJECT / "tests/programs/interpreters"
TIMED = ["bash", "-c", 'TIMEFORMAT="%3U %3S"; { time "$@" >/dev/null 2>&1; } 2>cpu; true', "timed"]
LUACHECK = "/usr/share/lua/5.1/luacheck"
FPM_SETTINGS = (
    "[global]\nerror_log = /dev/null\n[pool]\nlisten = {}/socket\npm = static\npm.max_children = 1\n"
)
# Only the server is recorded and timed. It takes the place of the shell that has noted its id.
FPM = ["sh", "-c", "echo $$ >pid; exec /usr/sbin/php-fpm8.2 -F -R -y fpm.conf"]
REQUESTS = """until [ -S socket ]; do sleep 0.01; done
export SCRIPT_FILENAME=$PWD/symfony.php REQUEST_METHOD=GET
for request in $(seq 200); do cgi-fcgi -bind -connect socket; done
kill -QUIT $(cat pid)"""
RDOC = ["-S", "rdoc", "-q", "--force-output", "-O", "-o", "doc", "/usr/lib/ruby/3.1.0/rdoc"]
COMMANDS: dict[str, list[str | Path]] = {
    "Lua 5.4, calls": ["lua5.4", PROGRAMS / "calls.lua", "15000"],
    "Lua 5.4, luacheck": ["lua5.4", "/usr/bin/luacheck", "--no-cache", *[LUACHECK] * 4],
    "PHP 8.2, calls": ["php", PROGRAMS / "calls.php", "15000"],
    "PHP 8.2, Symfony under php-fpm": [*FPM],
    "Ruby 3.1, calls": ["ruby", PROGRAMS / "calls.rb", "10000"],
    "Ruby 3.1, RDoc": ["ruby", *RDOC],
    "Ruby 4.0 with YJIT, calls": [TOOLS / "ruby/bin/ruby", "--yjit", PROGRAMS / "calls.rb", "40000"],
    "The example VM": [BUILT / "example-vm", "--rounds", "4000", PROJECT / "examples/vm/tiers.toy"],
}


def cpu_time(here: str, *command: str | Path) -> float:
    environment = {
        **os.environ,
        "LC_ALL": "C.UTF-8",
        "JITPERF_DIR": here,
        "LUA_PATH": ";;/usr/share/lua/5.1/?.lua;/usr/share/lua/5.1/?/init.lua",
    }
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=here, env=environment, stdout=quiet, stderr=quiet) as process:
        if FPM[-1] in command:
            subprocess.run(["sh", "-c", REQUESTS], cwd=here, stdout=quiet, check=True)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return sum(map(float, Path(here, "cpu").read_text().split()))


def row(name: str, runs: int) -> str:
    with tempfile.TemporaryDirectory() as here:
        Path(here, "fpm.conf").write_text(FPM_SETTINGS.format(here))
        shutil.copy(PROGRAMS / "symfony.php", here)
        alone = [*TIMED, *COMMANDS[name]]
        cpu_time(here, *alone)
        pairs = [
            (cpu_time(here, *alone), cpu_time(here, BUILT / "jitperf", "record", "--", *alone))
            for _ in range(runs)
        ]
    seconds = statistics.median(plain for plain, _ in pairs)
    return f"| {name} | {seconds:.1f} s | {statistics.median(ours / plain for plain, ours in pairs):.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the programs whose names have one of these")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    print("| Program | CPU time alone | Slowdown |\n| --- | ---: | ---: |")
    for name in COMMANDS:
        if not arguments.words or any(word in name for word in arguments.words):
            print(row(name, arguments.runs), flush=True)


if __name__ == "__main__":
    main()
