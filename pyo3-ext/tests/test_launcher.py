"""`python -m jitperf` against plain `python`."""

import py_compile
import sys
import zipapp

import pytest

from harness import LAUNCH

DESCRIBE = """
import os, sys
print(sys.argv, sys.path, len(os.environ), sys.modules["__main__"].__dict__ is globals())
print(sorted(globals()), globals().get("__file__"), globals().get("__cached__"), type(__builtins__))
print(__name__, __doc__, __package__, __spec__ and __spec__.name, type(__loader__))
"""
OWN_HOOK = """
import atexit, sys, traceback
sys.excepthook = hook = lambda *error: traceback.print_exception(*error)
atexit.register(lambda: print(sys.excepthook is hook, traceback.format_tb(sys.last_traceback)))
raise KeyError from ValueError()
"""


def assert_same(scratch, *arguments, options=(), **env):
    plain = scratch.finish(sys.executable, *options, *arguments, **env)
    launched = scratch.finish(sys.executable, *options, *LAUNCH, *arguments, **env)
    assert (launched.returncode, launched.stdout, launched.stderr) == (
        plain.returncode,
        plain.stdout,
        plain.stderr,
    )
    assert scratch.dumps()


@pytest.mark.parametrize(
    "program", ["app/tool.py", "-- app/../link.py", "tool.pyc", "app", ".", "app.pyz", "-m app.tool", "-mapp"]
)
def test_the_program_sees_what_it_would_without_us(scratch, program):
    for name in "app/tool.py", "app/__main__.py", "__main__.py":
        scratch.write(name, DESCRIBE)
    (scratch.root / "link.py").symlink_to("app/tool.py")
    py_compile.compile(scratch.root / "app/tool.py", scratch.root / "tool.pyc")
    zipapp.create_archive(scratch.root / "app")
    assert_same(scratch, *program.split(), "--help", "", "-m", "jitperf")


def test_a_command_sees_the_same(scratch):
    assert_same(scratch, "-c", DESCRIBE, "argument")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="-P is new in 3.11")
@pytest.mark.parametrize("program", ["app/__main__.py", "app"])
def test_a_safe_path_stays_safe(scratch, program):
    scratch.write("app/__main__.py", DESCRIBE)
    assert_same(scratch, program, options=["-P"])


@pytest.mark.parametrize(
    "source",
    [
        "def f(): 1 / 0\nf()",
        "def (",
        "raise SystemExit(7)",
        "exit('text')",
        "raise KeyboardInterrupt",
        OWN_HOOK,
    ],
    ids=["raise", "syntax", "status", "message", "interrupt", "own-hook"],
)
@pytest.mark.parametrize("program", [["main.py"], ["-m", "main"]], ids=len)
def test_tracebacks_and_the_exit_status_are_the_same(scratch, source, program):
    scratch.write("main.py", source)
    assert_same(scratch, *program)


@pytest.mark.parametrize("program", [["missing.py"], ["-m", "missing"]], ids=len)
def test_a_missing_program_is_reported_by_python(scratch, program):
    assert_same(scratch, *program)


@pytest.mark.parametrize("arguments", [[], ["-m"], ["--frobnicate", "main.py"]], ids=len)
def test_wrong_usage(scratch, arguments):
    result = scratch.finish(sys.executable, *LAUNCH, *arguments)
    assert (result.returncode, result.stdout, result.stderr[:6]) == (2, "", "usage:")
