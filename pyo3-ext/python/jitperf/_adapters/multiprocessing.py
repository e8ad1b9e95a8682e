"""Activates jitperf in the children of `spawn` and `forkserver`. Those of `fork` inherit it."""

from __future__ import annotations

import os
from collections.abc import Callable
from types import ModuleType

from . import wrap

# The child reads this before it has taken over its parent's `sys.path`.
_START = """
import sys
sys.path.append({packages!r})
try:
    import jitperf
except ImportError:
    pass
else:
    jitperf._autostart()
finally:
    sys.path.pop()
"""


class _StartWhenUnpickled:
    def __reduce__(self) -> tuple[object, ...]:
        packages = os.path.normpath(os.path.join(__file__, "../../.."))
        return exec, (_START.format(packages=packages), {})


def adapt(spawn: ModuleType) -> None:
    wrap(spawn, "get_preparation_data", _prepare)


def _prepare(original: Callable[..., dict[str, object]], *args: object, **kwargs: object) -> object:
    return {**original(*args, **kwargs), "jitperf": _StartWhenUnpickled()}
