"""`jitperf.log` and `jitperf.moved`."""

import platform
import struct
import sys

import pytest

from harness import PROGRAMS

PAGES = """
import ctypes, mmap, pathlib, jitperf, pytest
page = mmap.PAGESIZE
memory = mmap.mmap(-1, 2 * page)
address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
print(address)
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program generates x86-64 code")
@pytest.mark.parametrize("form", ["leaf", "frame-pointer", "steps", "eh-frame"])
def test_each_form_of_unwind_info_leads_to_the_caller(scratch, form):
    scratch.record(PROGRAMS / "generated.py", form)
    scratch.require_chain([" kernel", "py::caller:", "Py_BytesMain"])


def test_addresses_buffers_and_moves(scratch):
    source = """
import numpy
jitperf.log("address", address, 16, lines=[(0, "a.lox", 3), (4, pathlib.Path("b.lox"), 9)])
jitperf.log(b"mmap", memory, 32)
jitperf.log("numpy address", numpy.uint64(address), 8)
jitperf.log("view", memoryview(memory)[64:72])
jitperf.log("ctypes", (ctypes.c_uint32 * 3).from_buffer(memory, 128))
copy = jitperf.log("copy", b"\\xc3", address=address + 256)
jitperf.moved(copy, address + 300)
jitperf.moved(copy, address + 400)
"""
    base = int(scratch.python(PAGES + source).stdout)
    loads = [(load["name"], load["code_addr"] - base, load["code_size"]) for load in scratch.records("load")]
    assert loads == [
        ("address", 0, 16),
        ("mmap", 0, 32),
        ("numpy address", 0, 8),
        ("view", 64, 8),
        ("ctypes", 128, 12),
        ("copy", 256, 1),
        ("copy", 300, 1),
        ("copy", 400, 1),
    ]
    marks = scratch.records("relocated")
    moves = [(mark["old_code_addr"] - base, mark["new_code_addr"] - base) for mark in marks]
    assert moves == [(256, 300), (300, 400)] and not scratch.records("move")
    assert b"\x09\0\0\0\0\0\0\0b.lox\0" in scratch.dumps()[0].read_bytes()


def test_bad_input_raises_and_spoils_nothing(scratch):
    source = """
assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address + page), page, 0) == 0
for kind, text, arguments in [
    (ValueError, "not all readable", (address, 2 * page)),
    (ValueError, "not all readable", (memory,)),
    (ValueError, "not all readable", (8, 8)),
    (ValueError, "null", (0, 8)),
    (ValueError, "not an address", (-1, 8)),
    (ValueError, "not an address", (1 << 64, 8)),
    (ValueError, "empty", (address, 0)),
    (ValueError, "1 GiB", (address, 1 << 40)),
    (ValueError, "only 1 bytes", (b"x", 2)),
    (ValueError, "contiguous", (memoryview(memory)[:8:2],)),
    (TypeError, "needs a size", (address,)),
    (TypeError, "as an int", (ctypes.c_void_p(address), 8)),
    (TypeError, "bytes-like", ("text",)),
]:
    with pytest.raises(kind, match=text):
        jitperf.log("bad", *arguments)
with pytest.raises(ValueError, match="NUL"):
    jitperf.log("a\\0b", address, 8)
with pytest.raises(ValueError, match="not all readable"):
    jitperf.EhFrame(address + page, 64)
with pytest.raises(ValueError, match="null"):
    jitperf.moved(jitperf.log("good", address, 8), 0)
"""
    scratch.python(PAGES + source)
    assert scratch.names() == ["good"]


def test_a_fault_in_lines_or_unwind_info_raises_and_the_function_is_logged(scratch):
    source = """
deep = None
for _ in range(256):
    deep = jitperf.Inline("g", "a", 1, inside=deep)
for kind, text, options in [
    (TypeError, "unwind must be", {"unwind": 1}),
    (TypeError, "unwind must be", {"unwind": b"table"}),
    (ValueError, "not an unwind step", {"unwind": [(1, "jump")]}),
    (ValueError, "register", {"unwind": [(1, "push", "zmm0")]}),
    (ValueError, "frees more", {"unwind": [(1, "free", 64)]}),
    (ValueError, "eh_frame", {"unwind": jitperf.EhFrame(b"nonsense")}),
    (ValueError, "beyond the end", {"lines": [(9, "a", 1)]}),
    (TypeError, "Inline", {"lines": [(0, "a", 1, 1)]}),
    (ValueError, "255 deep", {"lines": [(0, "a", 1, deep)]}),
]:
    with pytest.raises(kind, match=text) as raised:
        jitperf.log("partial", address, 8, **options)
    jitperf.moved(raised.value.code, address + 64)
"""
    scratch.python(PAGES + source)
    # Each is logged again where it has moved to.
    assert scratch.names() == ["partial"] * 18
    assert len(scratch.records("relocated")) == 9


def test_inlined_calls_nest_and_rows_get_sorted(scratch):
    source = """
middle = jitperf.Inline("middle", "a.lox", 2, column=5, first_line=10)
inner = jitperf.Inline(b"inner", pathlib.Path("a.lox"), 11, inside=middle, first_line=20)
lines = [(4, "b.lox", 21, inner), (0, "a.lox", 1), (6, "a.lox", 12, middle), (7, "a.lox", 3, None)]
jitperf.log("outer", address, 8, lines=lines, first_line=1)
"""
    scratch.python(PAGES + source)
    assert scratch.inline_stacks() == [
        ["outer@1 a.lox:1"],
        ["inner@20 b.lox:21", "middle@10 a.lox:11", "outer@1 a.lox:2"],
        ["middle@10 a.lox:12", "outer@1 a.lox:2"],
        ["outer@1 a.lox:3"],
    ]


def test_a_function_is_freed_once(scratch):
    source = """
code = jitperf.log("gone", address, 8, unwind=[(1, "switch_stack", 3), (2, "switch_back"), (3, "outermost")])
jitperf.freed(code)
jitperf.freed(code)
assert not jitperf.wants_replay()
"""
    address = int(scratch.python(PAGES + source).stdout)
    dump = scratch.dumps()[0].read_bytes()
    assert dump.count(b"FREE") == 1 and dump.endswith(struct.pack("<3Q4s", address, 0, 8, b"FREE"))


def test_configure_registers_code_while_the_agent_is_dormant(scratch):
    source = """
find = ctypes.CDLL("libgcc_s.so.1")._Unwind_Find_FDE
find.restype = ctypes.c_void_p
is_registered = lambda: find(ctypes.c_void_p(address), ctypes.create_string_buffer(24)) is not None
jitperf.configure(unwinder=True)
kernel = jitperf.log("kernel", address, 16, unwind=jitperf.LEAF)
assert is_registered()
jitperf.freed(kernel)
assert not is_registered()
jitperf.configure(unwinder=True)
with pytest.raises(RuntimeError, match="in use already"):
    jitperf.configure(debugger=True)
"""
    scratch.python(PAGES + source, JITPERF_ENABLED="auto")
    assert not scratch.dumps()


def test_gdb_knows_code_under_the_debugger_setting(scratch):
    source = """
jitperf.configure(debugger=True)
jitperf.log("kernel", address, 16, lines=[(0, "kernel.lox", 3)])
import os; os.abort()
"""
    program = scratch.write("main.py", PAGES + source)
    gdb = ["gdb", "-nx", "-batch", "-ex", "run", "-ex", "info line kernel", "--args", sys.executable, program]
    assert 'Line 3 of "kernel.lox"' in scratch.succeed(*gdb).stdout
