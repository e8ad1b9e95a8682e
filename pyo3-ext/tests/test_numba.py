"""Numba and llvmlite."""

import sys

import pytest

from harness import LAUNCH, PROGRAMS
from jitperf._adapters.symbols import readable

COMPILED = [f"numba::__main__.wl_{name}" for name in ("leaf", "inner", "outer", "outer [from Python]")]


def test_a_chain_loaded_from_the_cache_shows_whole_under_its_python_callers(scratch):
    scratch.succeed(sys.executable, *LAUNCH, PROGRAMS / "numba_chain.py", NUMBA_CACHE_DIR="cache")
    assert set(COMPILED) <= set(scratch.names())
    scratch.record(*LAUNCH, PROGRAMS / "numba_chain.py", NUMBA_CACHE_DIR="cache")
    # Stock perf writes a file for each of the thousands of Python functions, which is slow.
    scratch.require_chain([*COMPILED, "py::caller:", "Py_BytesMain"], stock_builds=[])


def test_late_activation_finds_earlier_code_and_adds_unwind_tables_and_lines(scratch):
    scratch.python("""\
        import jitperf, numba
        @numba.njit("int64(int64)")
        def earlier(n): return n + 1
        with jitperf.trampolines():
            @numba.njit("int64(int64)")
            def plain(n): return n + 2
            @numba.cfunc("int64(int64)", debug=True)
            def with_lines(n):
                return n + 3
        with jitperf.trampolines():
            pass
        @numba.njit("int64(int64)")
        def later(n): return n + 4
    """)
    names = scratch.names()
    counts = [names.count(f"numba::__main__.{name}") for name in ("earlier", "plain", "with_lines", "later")]
    assert counts == [1, 1, 1, 0]
    assert "numba::__main__.with_lines [from C]" in names

    records = [record for record in scratch.records() if record["type"] != "move"]
    before = {load.get("name"): previous for previous, load in zip(records, records[1:])}
    assert before["numba::__main__.plain"]["type"] == "unwinding_info"
    line_9_column_1 = b"\x09\0\0\0\x01\0\0\0" + bytes(scratch.root / "main.py") + b"\0"
    assert line_9_column_1 in scratch.dumps()[0].read_bytes()


def test_an_inlined_function_has_the_name_of_its_own_frame(scratch):
    scratch.python("""\
        import jitperf, numba
        jitperf.activate()
        @numba.njit("int64(int64)", debug=True, forceinline=True)
        def callee(n):
            return n * n + 1
        @numba.njit("int64(int64)", debug=True)
        def caller(n):
            return callee(n) ^ 5
    """)
    main = scratch.root / "main.py"
    assert "numba::__main__.callee" in scratch.names()
    expected = [f"numba::__main__.callee@4 {main}:5", f"numba::__main__.caller@7 {main}:8"]
    assert expected in scratch.inline_stacks()


def test_llvmlite_alone_keeps_its_own_object_cache(scratch):
    source = '''
        import ctypes, time
        import llvmlite.binding as llvm
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        module = llvm.parse_assembly("""
            define internal void @spin(i64 %n) noinline {
            entry:
              %slot = alloca i64
              br label %loop
            loop:
              %i = phi i64 [%n, %entry], [%next, %loop]
              store volatile i64 %i, i64* %slot
              %next = sub i64 %i, 1
              %done = icmp eq i64 %next, 0
              br i1 %done, label %end, label %loop
            end:
              ret void
            }
            define void @exported(i64 %n) {
              call void @spin(i64 %n)
              ret void
            }""")
        engine = llvm.create_mcjit_compiler(module, llvm.Target.from_default_triple().create_target_machine())
        cached = []
        engine.set_object_cache(lambda module, image: cached.append(image))
        exported = ctypes.CFUNCTYPE(None, ctypes.c_long)(engine.get_function_address("exported"))
        assert len(cached) == 1
        end = time.process_time() + 0.3
        while time.process_time() < end:
            exported(1_000_000)
    '''
    scratch.record(*LAUNCH, scratch.write("main.py", source))
    scratch.require_chain([" spin", " exported", "py::<module>:", "Py_BytesMain"])


def test_an_unknown_version_gets_a_warning(scratch):
    scratch.write("numba/__init__.py", "__version__ = '7.0.0'\nfrom .core import codegen")
    scratch.write("numba/core/codegen.py", "")
    result = scratch.python("import numba; print('ran')", "-W", "error", *LAUNCH)
    assert result.stdout == "ran\n" and "Numba 7.0.0 is not a known version" in result.stderr


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN3app6sum_2dB2v1B4c8tJEx", "numba::app.sum_2d"),
        ("_ZN3app1f12_3clocals_3e9_c3_a1reaB3v12B4c8tJEx", "numba::app.f.<locals>.área"),
        ("_ZN3std4sortEv", "_ZN3std4sortEv"),
        ("NRT_incref", "NRT_incref"),
    ],
)
def test_readable_names(symbol, name):
    assert readable(symbol) == name
