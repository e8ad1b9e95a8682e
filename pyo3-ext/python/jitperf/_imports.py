"""Adapts other libraries once the program has imported them, so that we never import one ourselves."""

import sys

from ._warn import warn_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# Each library's module, and the module of ours whose `adapt` takes it, at every activation.
_ADAPTERS = {
    "llvmlite.binding.executionengine": "jitperf._adapters.llvmlite",
    "numba.core.codegen": "jitperf._adapters.numba",
    "multiprocessing.spawn": "jitperf._adapters.multiprocessing",
}


def watch() -> None:
    """Adapts the libraries that are imported already, and those to come."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    for name in _ADAPTERS:
        if name in sys.modules:
            _adapt(name, sys.modules[name])


def unwatch() -> None:
    if _Finder in sys.meta_path:
        sys.meta_path.remove(_Finder)


def _adapt(name: str, module: "ModuleType") -> None:
    try:
        __import__(_ADAPTERS[name], fromlist=["adapt"]).adapt(module)
    except Exception as error:
        library = name.partition(".")[0]
        warn_once(f"this version of {library} is not supported, and its work may have no names: {error!r}")


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None, /
    ) -> "ModuleSpec | None":
        if name not in _ADAPTERS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(_Finder) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: "ModuleSpec") -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "ModuleType") -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _adapt(self._spec.name, module)
