"""One module for each library that jitperf reaches into. Every change is idle while jitperf is off."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .. import _native
from .._warn import warn_once


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """While jitperf is on, turns calls of `owner.name(...)` into `wrapper(original, ...)`."""
    original = getattr(owner, name)
    if getattr(original, "_jitperf_wrapper", None) is wrapper:
        return

    @functools.wraps(original)
    def wrapped(*args: object, **kwargs: object) -> Any:
        return wrapper(original, *args, **kwargs) if _native.wants_hook() else original(*args, **kwargs)

    wrapped._jitperf_wrapper = wrapper  # type: ignore[attr-defined]
    setattr(owner, name, wrapped)


def check_version(library: str, version: str, oldest: tuple[int, int], newest: tuple[int, int]) -> None:
    """Warns of a version that we have not seen. It is adapted all the same, and will probably work."""
    release = tuple(int(part) for part in version.split(".")[:2] if part.isdecimal())
    if not oldest <= release <= newest:
        known = "{}.{} to {}.{}".format(*oldest, *newest)
        warn_once(f"{library} {version} is not a known version ({known}): its code may have no names")
