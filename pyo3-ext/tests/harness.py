"""What the tests share. Each runs its Python in a child process, and judges it by perf and by the dump."""

import json
import os
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(__file__).with_name("programs")
TOOLS = Path(os.environ.get("JITPERF_TOOLS", Path.home() / ".cache/jitperf-tools"))
JITPERF = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve() / "release/jitperf"
PERFS = [
    "6.1-libunwind",
    "6.1-libdw",
    "6.3-libunwind",
    "6.12-libunwind",
    "6.12-libdw",
    "6.12-newest-libdw",
    "newest-libdw",
]
CHAIN = ["py::wl_leaf:", "py::wl_inner:", "py::wl_middle:", "py::wl_outer:"]
LAUNCH = ["-m", "jitperf"]


class Scratch:
    """A test's own directory, which is the working directory, HOME and JITPERF_DIR of its commands."""

    def __init__(self, root):
        self.root = root
        self.env = {**os.environ, "HOME": str(root), "JITPERF_DIR": str(root), "DEBUGINFOD_URLS": ""}

    def finish(self, *command, stdin="", timeout=300, **env):
        env = {name: str(value) for name, value in {**self.env, **env}.items() if value is not None}
        return subprocess.run(
            command,
            cwd=self.root,
            env=env,
            input=stdin,
            capture_output=True,
            errors="backslashreplace",
            timeout=timeout,
        )

    def succeed(self, *command, **options):
        result = self.finish(*command, **options)
        assert result.returncode == 0, f"{command}\n{result.stdout[-2000:]}\n{result.stderr[-4000:]}"
        return result

    def write(self, name, source):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
        return path

    def python(self, source, *options, **env):
        """Runs a script that must succeed."""
        return self.succeed(sys.executable, *options, self.write("main.py", source), **env)

    def dumps(self):
        return sorted(self.root.glob("jitted-*/jit-*.dump"))

    def records(self, kind=None):
        lines = (self.succeed(JITPERF, "dump", dump, "--json").stdout.splitlines() for dump in self.dumps())
        return [
            record for dump in lines for record in map(json.loads, dump) if kind in (None, record["type"])
        ]

    def names(self):
        return [load["name"] for load in self.records("load")]

    def inline_stacks(self):
        """The frames of each row of inline data, from the innermost out."""
        stacks = []
        for data in (piece for dump in self.dumps() for piece in dump.read_bytes().split(b"Inlines2")[:-1]):
            body = data[-4 - int.from_bytes(data[-4:], "little") : -4]
            rows, count = struct.unpack_from("<QQ", body, 8)
            start, end = 32 + 8 * rows, 32 + 8 * rows + 28 * count
            positions = list(struct.iter_unpack("<7i", body[start:end]))
            strings = body[end:].decode().split("\0")
            for _, position in struct.iter_unpack("<Ii", body[32:start]):
                stacks.append([])
                while position >= 0:
                    position, name, file, first_line, _, line, _ = positions[position]
                    stacks[-1].append(f"{strings[name]}@{first_line} {strings[file]}:{line}")
        return stacks

    def record(self, *arguments, stack=16384, **env):
        """Samples Python with stock perf."""
        options = f"-N --no-bpf-event -e cpu-clock:u -F 299 -k 1 --call-graph dwarf,{stack} -o perf.data"
        result = self.finish(perf(PERFS[0]), "record", *options.split(), sys.executable, *arguments, **env)
        assert "Traceback" not in result.stderr and (self.root / "perf.data").exists(), result.stderr

    def stacks(self, build=PERFS[0], stock=False):
        """Each sample's frames, leaf first, as a build of perf shows them after our inject or its own."""
        self.succeed(perf(build) if stock else JITPERF, *"inject --jit -f -i perf.data -o out.data".split())
        script = "script --no-inline --max-stack 4096 -F ip,sym -i out.data"
        samples = self.succeed(perf(build), *script.split()).stdout.split("\n\n")
        return [
            [frame.strip() for frame in sample.strip().splitlines()] for sample in samples if sample.strip()
        ]

    def require_chain(self, chain, stock_builds=PERFS[:1], percent=99):
        """Of the samples in `chain[0]`, this share must show all of `chain`, through both kinds of inject."""
        for build, stock in [(PERFS[0], False), *((build, True) for build in stock_builds)]:
            leaves = [stack for stack in self.stacks(build, stock) if has_chain(stack, chain[:1])]
            broken = [stack for stack in leaves if not has_chain(stack, chain)]
            assert len(leaves) >= 40, (build, stock, len(leaves))
            allowed = len(leaves) * (100 - percent) // 100
            assert len(broken) <= allowed, (build, stock, len(broken), len(leaves), broken[0])


def perf(build):
    return TOOLS / f"perfs/perf-{build}"


def has_chain(stack, chain):
    frames = iter(stack)
    return all(any(name in frame for frame in frames) for name in chain)
