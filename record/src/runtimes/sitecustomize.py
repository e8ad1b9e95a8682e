"""Gives Python frames to `jitperf record`, then hands over to the sitecustomize that this one hides."""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))


def leave_note(text: str) -> None:
    """The recorder shows each note once, however many processes leave it."""
    name = "python-{}.{}.note".format(*sys.version_info)
    with open(os.path.join(HERE, name), "w", encoding="utf-8", errors="replace") as note:
        note.write(text)


def use_cpythons_support() -> None:
    activate = getattr(sys, "activate_stack_trampoline")  # noqa: B009 (new in 3.12)
    # The shim turns the perf map into a dump. CPython's own dump is buffered, so a kill or a fork tears it.
    has_shim = "libjitperf_preload" in os.environ.get("LD_PRELOAD", "")
    activate("perf" if has_shim or sys.version_info < (3, 13) else "perf_jit")


def switch_on() -> None:
    try:
        __import__("jitperf")._autostart()
    except Exception as error:
        missing = isinstance(error, ImportError) and error.name == "jitperf"
        try:
            use_cpythons_support()
        except Exception:
            remedy = "install the jitperf package for it with pip" if missing else repr(error)
            leave_note(f"{sys.executable} cannot name its Python functions by itself: {remedy}")


def hand_over() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != HERE]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


try:
    switch_on()
except OSError:
    pass  # Not even a note can be left.
hand_over()
