//! Leaves the agent's feature `debugger` out, even where cargo has switched it on for another library of the same build.
//!
//! Its ELF writer is too large for a library that every process maps. The agent reaches it only through a weak symbol, so
//! with this null in that symbol's place, the linker drops the code and the two symbols of GDB's JIT interface.

std::arch::global_asm!(
    ".pushsection .rodata.jitperf_debugger_, \"a\"; .balign 8",
    ".globl jitperf_debugger_; .hidden jitperf_debugger_",
    "jitperf_debugger_: .dc.a 0",
    ".popsection",
);
