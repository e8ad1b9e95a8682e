"""Shows Python functions, and machine code generated from Python, in native profiles.

`python -m jitperf script.py` runs a program with everything on. `activate` and `trampolines` do the same
from inside, and `log` describes code that you generate yourself. Importing alone changes nothing.
"""

# Every launched interpreter loads this package first, so it imports as little as it can.
import os

from ._activation import _autostart as _autostart
from ._activation import activate, deactivate, is_active, trampolines
from ._native import CodeId, EhFrame, Inline, Prologue, configure, freed, log, moved, wants_replay
from ._native import __version__ as __version__

__all__ = [
    "FRAME_POINTER",
    "LEAF",
    "CodeId",
    "EhFrame",
    "Inline",
    "Prologue",
    "activate",
    "configure",
    "deactivate",
    "freed",
    "get_include",
    "is_active",
    "log",
    "moved",
    "trampolines",
    "wants_replay",
]

FRAME_POINTER = Prologue.FRAME_POINTER
LEAF = Prologue.LEAF


def get_include() -> str:
    """The directory that holds `jitperf.h`, for extensions that log code from C or C++."""
    return os.path.join(os.path.dirname(__file__), "include")
