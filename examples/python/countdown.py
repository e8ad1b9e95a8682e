"""A JIT of one function, for x86-64 and aarch64. Its profile shows `countdown` under its Python callers.

jitperf record -- python examples/python/countdown.py
"""

import ctypes
import mmap
import platform
import time
from collections.abc import Callable

import jitperf

# Each takes one from its argument until that is zero, and returns.
CODE = {
    "x86_64": bytes.fromhex("48ffcf 75fb c3"),  # dec rdi; jnz; ret
    "aarch64": bytes.fromhex("000400f1 e1ffff54 c0035fd6"),  # subs x0, x0, #1; b.ne; ret
}[platform.machine()]

memory = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)


def compile_countdown() -> Callable[[int], None]:
    memory.write(CODE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    if platform.machine() == "aarch64":
        flush = ctypes.CDLL("libgcc_s.so.1")["__clear_cache"]
        flush(ctypes.c_void_p(address), ctypes.c_void_p(address + len(CODE)))
    jitperf.log("countdown", address, len(CODE), lines=[(0, "countdown.src", 1)], unwind=jitperf.LEAF)
    return ctypes.CFUNCTYPE(None, ctypes.c_uint64)(address)


def run(function: Callable[[int], None], seconds: float) -> None:
    end = time.process_time() + seconds
    while time.process_time() < end:
        function(10_000_000)


if __name__ == "__main__":
    with jitperf.trampolines():
        run(compile_countdown(), seconds=0.5)
