"""Switching on and off, and clashes with other tools."""

import sys

import pytest

from harness import LAUNCH

needs_cpython_trampolines = pytest.mark.skipif(sys.version_info < (3, 12), reason="new in 3.12")

FOREIGN_HOOK = """
import ctypes, jitperf
api = ctypes.pythonapi
api.PyInterpreterState_Get.restype = ctypes.c_void_p
interpreter = ctypes.c_void_p(api.PyInterpreterState_Get())
# A hook that is not the default one, but only jumps there.
library = ctypes.CDLL("./hook.so")
def set_foreign_hook():
    api._PyInterpreterState_SetEvalFrameFunc(interpreter, library.hook)
"""


@pytest.fixture
def with_foreign_hook(scratch):
    source = """
        void *_PyEval_EvalFrameDefault(void *, void *, int);
        void *hook(void *thread, void *frame, int throw) {
            return _PyEval_EvalFrameDefault(thread, frame, throw);
        }
        """
    scratch.succeed("gcc", "-shared", "-fPIC", "-o", "hook.so", scratch.write("hook.c", source))
    scratch.write("foreign.py", FOREIGN_HOOK)


def test_importing_changes_nothing(scratch):
    scratch.python("""
        import os, signal, sys
        def state():
            handlers = [signal.getsignal(number) for number in range(1, 32)]
            files = os.listdir("/proc/self/fd"), os.listdir("/proc/self/task")
            gil = getattr(sys, "_is_gil_enabled", bool)()
            others = [name for name in sys.modules if not name.startswith("jitperf")]
            return handlers, files, gil, others, dict(os.environ), sys.meta_path[:], sys.path[:]
        before = state()
        import jitperf
        assert state() == before and not jitperf.is_active()
    """)
    assert list(scratch.root.glob("jitted-*")) == []


def test_only_functions_that_run_while_active_are_logged_and_only_once(scratch):
    scratch.python("""
        import jitperf
        def before(): pass
        def during(): pass
        def after(): pass
        before()
        for _ in range(300):
            jitperf.activate()
            jitperf.activate()
            assert jitperf.is_active()
            during()
            jitperf.deactivate()
            assert not jitperf.is_active()
        jitperf.deactivate()
        after()
    """)
    assert [name for name in scratch.names() if "main.py" in name] == [f"py::during:{scratch.root}/main.py"]


def test_blocks_nest_overlap_and_restore(scratch):
    scratch.python("""
        import contextlib, jitperf
        with contextlib.suppress(KeyError), jitperf.trampolines():
            with jitperf.trampolines():
                pass
            assert jitperf.is_active()
            raise KeyError
        assert not jitperf.is_active()

        first, second = jitperf.trampolines(), jitperf.trampolines()
        first.__enter__(), second.__enter__(), first.__exit__()
        assert jitperf.is_active()
        second.__exit__()
        assert not jitperf.is_active()

        jitperf.activate()
        with jitperf.trampolines():
            pass
        assert jitperf.is_active()
    """)


def test_names_are_those_of_cpython_whatever_they_hold(scratch):
    source = r"""
        class Shape:
            def área(self): pass
        Shape().área()
        eval(compile("0", "", "eval").replace(co_name="a\0b", co_filename="c\udcffd"))
    """
    assert scratch.python(source, *LAUNCH).stderr == ""
    method = "Shape.área" if sys.version_info >= (3, 11) else "área"
    assert f"py::{method}:{scratch.root}/main.py" in scratch.names()
    assert any(":c\ufffd" in name for name in scratch.names())


def test_a_dump_that_cannot_be_written_is_an_oserror_or_one_warning(scratch):
    source = """
        import jitperf
        try: jitperf.activate()
        except OSError as error: print(error)
        assert not jitperf.is_active()
    """
    assert "JITPERF_MAX_SIZE" in scratch.python(source, JITPERF_MAX_SIZE="nonsense").stdout
    result = scratch.python("print('ran')", *LAUNCH, JITPERF_MAX_SIZE="nonsense")
    assert (result.stdout, len(result.stderr.splitlines())) == ("ran\n", 1)


def test_the_program_outlives_a_full_dump(scratch):
    source = "print(sum(eval(compile('1', f'file{i}', 'eval')) for i in range(5000)))"
    result = scratch.python(source, *LAUNCH, JITPERF_MAX_SIZE="300K")
    assert (result.stdout, len(result.stderr.splitlines())) == ("5000\n", 1)


def test_the_environment_can_switch_it_off(scratch):
    scratch.python("import jitperf; assert not jitperf.is_active()", *LAUNCH, JITPERF_ENABLED=0)
    assert scratch.dumps() == []


@pytest.mark.usefixtures("with_foreign_hook")
def test_another_frame_hook_is_named_and_left_alone(scratch):
    source = """
        import foreign, jitperf
        foreign.set_foreign_hook()
        try: jitperf.activate()
        except RuntimeError as error: print(error)
        jitperf.deactivate()
        jitperf._autostart()
        assert jitperf._native.has_foreign_hook()
    """
    result = scratch.python(source, "-W", "error")
    assert "frame hook" in result.stdout and "frame hook" in result.stderr


@pytest.mark.usefixtures("with_foreign_hook")
def test_losing_the_hook_is_reported(scratch):
    source = "import foreign, jitperf; foreign.set_foreign_hook(); assert not jitperf.is_active()"
    assert "replaced the frame hook" in scratch.python(source, *LAUNCH).stderr


@needs_cpython_trampolines
def test_x_perf_is_named(scratch):
    source = "import os; os.remove(f'/tmp/perf-{os.getpid()}.map')"
    assert "drop -X perf" in scratch.python(source, "-X", "perf", *LAUNCH).stderr


def test_cpythons_jit_is_named_where_it_is_on(scratch):
    source = "import sys; print(hasattr(sys, '_jit') and sys._jit.is_enabled())"
    result = scratch.python(source, *LAUNCH, PYTHON_JIT=1)
    if sys.version_info[:2] != (3, 13):  # It has a JIT, but no way to ask about it.
        assert ("PYTHON_JIT=0" in result.stderr) == (result.stdout == "True\n")
    assert scratch.python(source, *LAUNCH, PYTHON_JIT=0).stderr == ""


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_activate_reaches_multiprocessing_children(scratch, method):
    scratch.python(f"""
        import multiprocessing, jitperf
        if __name__ == "__main__":
            with jitperf.trampolines(), multiprocessing.get_context({method!r}).Pool(1) as pool:
                assert pool.apply(jitperf.is_active)
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                assert not pool.apply(jitperf.is_active)
    """)
