"""Switches the trampolines on and off, together with all that goes with them."""

import _thread
import os
import sys

from . import _imports, _native
from ._warn import warn_once

_lock = _thread.allocate_lock()
_blocks = 0
_active_before_blocks = False
_fork_handler_set = False


def activate() -> None:
    """Names Python functions, and what Numba and llvmlite compile, in native profiles from now on.

    It holds for all threads and for `multiprocessing` children. Calls that are already running stay
    unnamed. Raises RuntimeError if another tool has the frame hook, and OSError if no dump can be written.
    """
    global _fork_handler_set
    if is_active():
        return
    if _native.has_foreign_hook() and getattr(sys, "is_stack_trampoline_active", bool)():
        raise RuntimeError(
            "CPython's own perf trampolines are on, and there is only one frame hook: drop -X perf, "
            "-X perf_jit, PYTHONPERFSUPPORT and PYTHON_PERF_JIT_SUPPORT, "
            "or call sys.deactivate_stack_trampoline() first"
        )
    _native.set_hook()
    if not is_active():
        return  # The environment has switched logging off.
    if not _fork_handler_set:
        _fork_handler_set = True
        os.register_at_fork(after_in_child=_after_fork)
    if _cpython_jit_is_on():
        warn_once("CPython's JIT is on, and stacks will end at the code that it makes: set PYTHON_JIT=0")
    _imports.watch()


def deactivate() -> None:
    """Undoes `activate`. What has been logged stays in the dump."""
    _warn_if_displaced()
    _native.clear_hook()
    _imports.unwatch()


def is_active() -> bool:
    """Whether Python functions are being named."""
    return _native.wants_hook() and not _native.has_foreign_hook()


class trampolines:
    """A context manager that activates jitperf for a block.

    Blocks may nest, and overlap between threads or tasks. The last one to end leaves things as the first
    one found them.
    """

    def __enter__(self) -> None:
        global _blocks, _active_before_blocks
        with _lock:
            if _blocks == 0:
                _active_before_blocks = is_active()
            _blocks += 1
        try:
            activate()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        global _blocks
        with _lock:
            _blocks -= 1
            if _blocks == 0 and not _active_before_blocks:
                deactivate()


def _autostart() -> None:
    """`activate` for the start of an interpreter, where a failure must not stop the program."""
    try:
        if not is_active():
            activate()
            import atexit

            atexit.register(_warn_if_displaced)
    except OSError:
        pass  # The agent has said why it cannot write.
    except Exception as error:
        warn_once(f"Python functions will have no names: {error}")


def _warn_if_displaced() -> None:
    if _native.wants_hook() and _native.has_foreign_hook():
        warn_once(
            "another tool, such as sys.activate_stack_trampoline or a debugger, replaced the frame hook: "
            "Python functions may have had no names since"
        )


def _cpython_jit_is_on() -> bool:
    if hasattr(sys, "_jit"):
        return bool(sys._jit.is_enabled())
    if sys.version_info < (3, 13) or os.environ.get("PYTHON_JIT", "0") in ("", "0"):
        return False
    import sysconfig

    return "-D_Py_JIT" in (sysconfig.get_config_var("PY_CORE_CFLAGS") or "")


def _after_fork() -> None:
    """The threads that held the lock, or had taken the hook off while deep in their stacks, are gone."""
    global _lock
    _lock = _thread.allocate_lock()
    _native.resume()
