"""Gives Python frames to `jitperf record`, then hands over to the sitecustomize that this one hides."""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))


def leave_note(text: str) -> None:
    """The recorder shows each note once, however many processes leave it."""
    name = "python-{}.{}.note".format(*sys.version_info)
    with open(os.path.join(HERE, name), "w", encoding="utf-8", errors="replace") as note:
        note.write(text)


def switch_on() -> None:
    try:
        __import__("jitperf")._autostart()
        return
    except Exception as error:
        missing = isinstance(error, ImportError) and error.name == "jitperf"
        remedy = "install the jitperf package for it with pip" if missing else f"jitperf failed: {error!r}"
    try:
        # CPython's own dump is buffered, so a kill or a fork tears it. Its map is not.
        getattr(sys, "activate_stack_trampoline")("perf")  # noqa: B009 (new in 3.12)
    except Exception:
        leave_note(f"{sys.executable} gives no whole stacks of Python functions by itself; {remedy}")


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
