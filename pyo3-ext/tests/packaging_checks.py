"""What must hold of an installed package, however it was installed."""

import os
import sys

from harness import CHAIN, PROGRAMS, has_chain


def check_install(scratch, requirement, **env):
    """Installs into a fresh virtual environment, and uses all that the package carries."""
    venv = scratch.root / "venv"
    scratch.env.pop("PYTHONPATH", None)
    scratch.succeed(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    build(scratch, *pip, "install", "--no-cache-dir", requirement, **env)
    scratch.env["PATH"] = f"{venv}/bin:/usr/bin:/bin"

    include = scratch.succeed("python", "-c", "import jitperf; print(jitperf.get_include())").stdout.strip()
    scratch.succeed("gcc", "-fsyntax-only", "-I", include, scratch.write("use.c", "#include <jitperf.h>\n"))
    assert all(next(venv.rglob(name), None) for name in ("py.typed", "_native.pyi"))

    preloaded = scratch.succeed("jitperf", "record", "--", "printenv", "LD_PRELOAD").stdout
    assert "libjitperf_preload.so" in preloaded
    assert (venv / "lib/jitperf/libjitperf_preload.so").exists()

    scratch.succeed("jitperf", "record", "--", "python", PROGRAMS / "situations.py", "plain")
    folded = scratch.succeed(*"jitperf report -i perf.data --format folded".split()).stdout
    stacks = [line.split(";")[::-1] for line in folded.splitlines()]
    assert any(has_chain(stack, [*CHAIN, "py::<module>:"]) for stack in stacks), folded

    scratch.succeed(*pip, "uninstall", "--yes", "jitperf")
    assert [path for path in venv.rglob("*jitperf*") if path.is_file()] == []


def build(scratch, *command, **env):
    """Runs a command that needs the user's own cargo and pip settings."""
    scratch.succeed(*command, HOME=os.environ["HOME"], timeout=3600, **env)
