//! Defines the symbol by which `pthread_atfork` knows a library, in order to forget its handlers when it is unloaded.
//!
//! C's start-up files would define it, but this library is linked without them. It is never unloaded, so null will do.

std::arch::global_asm!(
    ".pushsection .rodata.__dso_handle, \"a\"; .balign 8",
    ".weak __dso_handle; .hidden __dso_handle",
    "__dso_handle: .dc.a 0",
    ".popsection",
);
