"""Logs what llvmlite's MCJIT engines compile. Their object cache shows us each object file."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import _native
from .._warn import warn_once
from . import check_version, wrap
from .symbols import readable

# The methods of an engine that compile the modules added to it.
COMPILING_METHODS = ("finalize_object", "get_function_address", "get_global_value_address")


def adapt(engines: ModuleType) -> None:
    check_version("llvmlite", sys.modules["llvmlite"].__version__, oldest=(0, 43), newest=(0, 50))
    for method in COMPILING_METHODS:
        wrap(engines.ExecutionEngine, method, _compile)


def _compile(original: Callable[..., object], engine: Any, *args: object, **kwargs: object) -> object:
    return log_what_compiles(engine, lambda: original(engine, *args, **kwargs))


def log_what_compiles(engine: Any, work: Callable[[], object]) -> object:
    """Runs `work`, and logs the objects that `engine` loaded meanwhile."""
    try:
        loaded = _Tap.on(engine).loaded
    except Exception as error:
        warn_once(f"this version of llvmlite is not supported, and its code will have no names: {error!r}")
        return work()
    result = work()
    batch, loaded[:] = loaded[:], []
    for module, image in batch:
        log_module(engine, module, image)
    return result


def log_module(engine: Any, module: Any, image: bytes) -> None:
    """Logs the functions of a loaded module, once. `image` is its object file."""
    try:
        if not getattr(module, "_jitperf_logged", False):
            module._jitperf_logged = True
            _native.log_object(image, engine.get_function_address, readable)
    except Exception as error:
        warn_once(f"some code compiled by llvmlite will lack names, lines or callers: {error}")


class _Tap:
    """An object cache that notes what passes through the program's own, if it has one."""

    def __init__(self, notify: Callable[..., None] | None, get: Callable[..., bytes | None] | None) -> None:
        self._notify = notify
        self._get = get
        self.loaded: list[tuple[Any, bytes]] = []

    @classmethod
    def on(cls, engine: Any) -> _Tap:
        notify = getattr(engine, "_object_cache_notify", None)
        if isinstance(notify, cls):
            return notify
        tap = cls(notify, engine._object_cache_getbuffer if engine._object_cache is not None else None)
        engine.set_object_cache(tap, tap.get)
        return tap

    def __call__(self, module: Any, image: bytes) -> None:
        self._note(module, image)
        if self._notify is not None:
            self._notify(module, image)

    def get(self, module: Any) -> bytes | None:
        image = None if self._get is None else self._get(module)
        self._note(module, image)
        return image

    def _note(self, module: Any, image: bytes | None) -> None:
        if image and _native.wants_hook():
            self.loaded.append((module, image))
