"""Generates an x86-64 function that spins, logs it with the unwind info that argv[1] names, and runs it."""

import ctypes
import mmap
import struct
import sys
import time

import jitperf

SPIN = b"\x48\xff\xcf\x75\xfb"  # dec rdi; jnz to it
RET = b"\xc3"
# push rbx; sub rsp, 32; spin; add rsp, 32; pop rbx
FRAMELESS = b"\x53\x48\x83\xec\x20" + SPIN + b"\x48\x83\xc4\x20\x5b" + RET
STEPS = [(1, "push", "rbx"), (5, "alloc", 32), (14, "free", 32), (15, "pop", 3)]


def eh_frame(at, code_address):
    """A table for FRAMELESS that is to lie at `at`."""
    cie = struct.pack("<II", 20, 0) + b"\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\0\0"
    rules = b"\x41\x0e\x10\x83\x02\x44\x0e\x30\x49\x0e\x10\x41\x0e\x08\0"
    return cie + struct.pack("<IIiIB", 28, 28, code_address - (at + 32), len(FRAMELESS), 0) + rules


memory = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
code, unwind = {
    "leaf": (SPIN + RET, jitperf.LEAF),
    "frame-pointer": (b"\x55\x48\x89\xe5\x50\x50" + SPIN + b"\xc9" + RET, jitperf.FRAME_POINTER),
    "steps": (FRAMELESS, STEPS),
    "eh-frame": (FRAMELESS, jitperf.EhFrame(eh_frame(address + 512, address), address=address + 512)),
}[sys.argv[1]]
memory[: len(code)] = code
jitperf.log("kernel", address, len(code), lines=[(0, "kernel.lox", 3)], unwind=unwind)


def caller():
    end = time.process_time() + 0.25
    while time.process_time() < end:
        ctypes.CFUNCTYPE(None, ctypes.c_long)(address)(5_000_000)


with jitperf.trampolines():
    caller()
