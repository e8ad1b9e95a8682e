"""Programs behave as they do without the hook."""

import sys

import pytest

from harness import LAUNCH, PROGRAMS

RECURSION = """
import sys, threading, jitperf
sys.setrecursionlimit(10**7)
def descend(depth):
    return descend(depth - 1) + 1 if depth else 0
def attempt():
    try: print(descend(300_000))
    except RecursionError: print("RecursionError")
    (lambda: None)()
"""
# Before 3.11 each call takes C stack with or without us, and plain CPython crashes.
OUTCOME = "300000\n" if sys.version_info >= (3, 11) else "RecursionError\n"


def test_generators_coroutines_tracing_fork_subinterpreters_and_shutdown(scratch):
    python = [sys.executable, "-W", "ignore::DeprecationWarning"]
    plain = scratch.succeed(*python, PROGRAMS / "behaviour.py")
    launched = scratch.succeed(*python, *LAUNCH, PROGRAMS / "behaviour.py")
    assert (launched.stdout, launched.stderr) == (plain.stdout, plain.stderr)
    assert any("never_started" in name for name in scratch.names())


@pytest.mark.parametrize("thread_stack", [None, 128 << 10, 16 << 20])
def test_deep_recursion_never_crashes_and_naming_resumes(scratch, thread_stack):
    on_thread = f"threading.stack_size({thread_stack}); threading.Thread(target=attempt).start()"
    result = scratch.python(RECURSION + (on_thread if thread_stack else "attempt()"), *LAUNCH)
    assert (result.stdout, result.stderr) == (OUTCOME, "")
    assert any("<lambda>" in name and "main.py" in name for name in scratch.names())


def test_a_stack_limit_raised_later_is_used(scratch):
    source = (
        "import resource; resource.setrlimit(resource.RLIMIT_STACK, (32 << 20, -1)); print(descend(30_000))"
    )
    assert scratch.python(RECURSION + source, *LAUNCH).stdout == "30000\n"


def test_threads_that_race_to_a_function_log_it_once(scratch):
    source = """
        import threading
        codes = [compile("0", f"raced{i}", "eval") for i in range(5000)]
        barrier = threading.Barrier(4)
        def run():
            barrier.wait()
            for code in codes: eval(code)
        for _ in range(4): threading.Thread(target=run).start()
    """
    assert scratch.python(source, *LAUNCH).stderr == ""
    names = sorted(name for name in scratch.names() if ":raced" in name)
    assert names == sorted(f"py::<module>:raced{i}" for i in range(5000))
