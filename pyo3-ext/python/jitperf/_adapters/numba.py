"""Logs what Numba compiles or loads from its cache, and has it emit unwind tables."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .._warn import warn_once
from . import check_version, llvmlite, wrap

_engines: list[Any] = []


def adapt(codegen: ModuleType) -> None:
    version = getattr(sys.modules["numba"], "__version__", "without a version")
    check_version("Numba", version, oldest=(0, 60), newest=(0, 68))
    # Numba holds on to llvmlite's methods as they were when it was imported.
    for method in llvmlite.COMPILING_METHODS:
        wrap(codegen.JitEngine, method, _compile)
    wrap(codegen.JITCodeLibrary, "add_ir_module", _add_unwind_tables)
    if not getattr(codegen.__spec__, "_initializing", False):
        _log_earlier_code(codegen)


def _compile(original: Callable[..., object], proxy: Any, *args: object, **kwargs: object) -> object:
    return llvmlite.log_what_compiles(getattr(proxy, "_ee", None), lambda: original(proxy, *args, **kwargs))


def _add_unwind_tables(original: Callable[..., object], library: object, ir_module: Any) -> object:
    """Workaround "uwtable", for every unwinder: LLVM writes no rules for a function that cannot throw.

    The attribute leaves the machine code as it is. It must go into the IR: llvmlite's
    `add_function_attribute` makes an invalid one, on which LLVM aborts.
    """
    try:
        for function in ir_module.functions:
            if not function.is_declaration:
                function.attributes.add("uwtable")
    except Exception as error:
        warn_once(f"code from this version of Numba will have no unwind tables: {error!r}")
    return original(library, ir_module)


def _log_earlier_code(codegen: ModuleType) -> None:
    """Numba keeps the object file of each function that it has compiled, in case it is to be cached."""
    if not _engines:  # The search is slow, and an engine lasts as long as the process.
        _engines.extend(found._ee for found in gc.get_objects() if type(found) is codegen.JitEngine)
    for engine in _engines:
        for module in list(engine._modules):
            try:
                image = module._CPUCodeLibrary__library._compiled_object
            except (AttributeError, ReferenceError):
                continue
            if image:
                llvmlite.log_module(engine, module, image)
