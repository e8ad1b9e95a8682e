"""Runs a program with jitperf on, in all else as `python` would.

It runs in this process. Starting a new interpreter would be simpler, but after an `exec` stock perf looks for
unwind tables where the old program lay.
"""

import io
import os
import runpy
import sys
from importlib.machinery import BuiltinImporter, SourceFileLoader, SourcelessFileLoader
from types import CodeType, TracebackType

from . import __version__, _autostart

USAGE = """\
usage: python -m jitperf (SCRIPT | -m MODULE | -c CODE) [ARGS...]

Runs a Python program so that native profilers can name its functions, and what Numba compiles:

  perf record -k 1 --call-graph dwarf,65528 -- python -m jitperf script.py
  jitperf inject -i perf.data -o named.data
  perf report -i named.data"""


def main() -> None:
    option, program, arguments = parse(sys.argv[1:])
    sys.argv[:] = [option or program, *arguments]
    namespace = fresh_main()
    # What `python -m` itself calls. Unlike `run_module`, it runs the program in the real `__main__`.
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]
    path = program if option else absolute(program)
    _autostart()
    # The program is started from this very frame: any other would show at the root of every stack.
    try:
        if option == "-m":
            run_module(program)
        elif option == "-c":
            set_first_path("")
            exec(compile(program, "<string>", "exec"), namespace)
        elif is_importable_from(path):
            set_first_path(path, always=True)
            run_module("__main__", alter_argv=False)
        else:
            set_first_path(os.path.dirname(os.path.realpath(path)))
            exec(load_script(path, namespace), namespace)
    except SystemExit:
        raise
    except BaseException as error:
        hide_our_frames(error)
        raise


def parse(arguments: list[str]) -> tuple[str, str, list[str]]:
    """`-m`, `-c` or nothing; the program; and its arguments."""
    first, *rest = arguments or ["-"]
    if first in ("-h", "--help", "-V", "--version"):
        print(USAGE if first in ("-h", "--help") else f"jitperf {__version__}")
        sys.exit(0)
    if not first.startswith("-"):
        return "", first, rest
    if first in ("-m", "-c", "--") and rest:
        return first.removeprefix("--"), rest[0], rest[1:]
    if first.startswith(("-m", "-c")) and first[2:]:
        return first[:2], first[2:], rest
    print(USAGE, file=sys.stderr)
    sys.exit(2)


def absolute(path: str) -> str:
    """As CPython does it for a script, which leaves `..` alone."""
    if os.path.isabs(path):
        return path
    return os.getcwd() if path == "." and sys.version_info >= (3, 11) else os.path.join(os.getcwd(), path)


def fresh_main() -> dict[str, object]:
    """The namespace of `__main__`, back as it was before it ran us."""
    namespace = vars(sys.modules["__main__"])
    for name in "main", "__file__", "__cached__":
        namespace.pop(name, None)
    namespace.update(__doc__=None, __package__=None, __spec__=None, __loader__=BuiltinImporter)
    return namespace


def set_first_path(entry: str, *, always: bool = False) -> None:
    """Replaces the working directory, which `-m` put first on the path unless -I or -P was given."""
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = entry
    elif always:
        sys.path.insert(0, entry)


def is_importable_from(path: str) -> bool:
    """Whether it is a directory or a zip file."""
    for hook in sys.path_hooks:
        try:
            hook(path)
        except ImportError:
            continue
        return True
    return False


def load_script(path: str, namespace: dict[str, object]) -> CodeType:
    try:
        with io.open_code(path) as file:
            source = file.read()
    except OSError as error:
        python = getattr(sys, "orig_argv", [sys.executable])[0]
        print(f"{python}: can't open file {path!r}: [Errno {error.errno}] {error.strerror}", file=sys.stderr)
        sys.exit(2)
    loader = (SourcelessFileLoader if path.endswith(".pyc") else SourceFileLoader)("__main__", path)
    namespace.update(__file__=path, __loader__=loader)
    if sys.version_info < (3, 15):
        namespace["__cached__"] = None
    compiled = loader.get_code("__main__") if path.endswith(".pyc") else None
    return compiled or compile(source, path, "exec")


def hide_our_frames(error: BaseException) -> None:
    """Shortens the traceback as it is reported. CPython still gets the exception, for the exit status."""
    traceback = error.__traceback__
    while traceback is not None and traceback.tb_frame.f_globals is globals():
        traceback = traceback.tb_next
    programs_hook = getattr(sys, "excepthook", sys.__excepthook__)

    def report(kind: type[BaseException], error: BaseException, _: "TracebackType | None") -> None:
        sys.excepthook = programs_hook
        sys.last_traceback = error.__traceback__ = traceback
        programs_hook(kind, error, traceback)

    sys.excepthook = report
