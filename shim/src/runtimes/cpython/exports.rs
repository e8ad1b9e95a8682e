//! How we hear that CPython is there, and that it starts.
#![allow(unsafe_code)]

use std::arch::{global_asm, naked_asm};
use std::ffi::c_int;

use libc::pthread_condattr_t;

use crate::sys::{Next, cpu};

// SAFETY: that is the function's type.
static CONDATTR_INIT: Next<unsafe extern "C" fn(*mut pthread_condattr_t) -> c_int> =
    unsafe { Next::new("pthread_condattr_init") };

// The loader fills this word in if some file of the program has CPython's symbol. Rust has no weak references.
global_asm!(
    ".weak PyCode_Type
    .pushsection .data.rel.ro.jitperf_python_code_type, \"aw\"
    .balign 8
    .globl jitperf_python_code_type; .hidden jitperf_python_code_type
    jitperf_python_code_type: .dc.a PyCode_Type
    .popsection"
);

/// Whether the program is CPython, or was linked with it.
#[inline]
pub(super) fn is_linked() -> bool {
    unsafe extern "C" {
        safe static jitperf_python_code_type: usize;
    }
    jitperf_python_code_type != 0
}

/// Every CPython calls this before it runs any code, also one that is embedded or loaded late. Little else does.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_condattr_init(attributes: *mut pthread_condattr_t) -> c_int {
    naked_asm!(cpu::jump_with_caller!(), sym condattr_init)
}

unsafe extern "C" fn condattr_init(attributes: *mut pthread_condattr_t, caller: usize) -> c_int {
    super::start_if_python(caller);
    // SAFETY: the argument is the host's.
    unsafe { CONDATTR_INIT.get()(attributes) }
}
