//! `__register_frame` and `__deregister_frame`. Each call is passed on, whatever the settings.
#![allow(unsafe_code)]

use std::arch::naked_asm;
use std::ffi::{CStr, c_void};
use std::mem;

use jitperf_guest::keeping_errno;

use crate::guard::as_guest;
use crate::hooks::nameless;
use crate::sys::{self, LoadedLibrary, cpu};

type TableFunction = unsafe extern "C" fn(*const c_void);

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn __register_frame(table: *const c_void) {
    naked_asm!(cpu::jump_with_caller!(), sym register)
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn __deregister_frame(table: *const c_void) {
    naked_asm!(cpu::jump_with_caller!(), sym deregister)
}

unsafe extern "C" fn register(table: *const c_void, caller: usize) {
    // SAFETY: the argument is the host's.
    unsafe { forward(c"__register_frame", table, caller) };
    as_guest(|| super::registered(table.addr(), caller));
}

unsafe extern "C" fn deregister(table: *const c_void, caller: usize) {
    as_guest(|| nameless::remove_table(table.addr()));
    // SAFETY: the argument is the host's.
    unsafe { forward(c"__deregister_frame", table, caller) };
}

/// Calls the function that the caller would have got without this library. A JIT that is a plug-in, as under
/// Python, has its unwinder outside the global scope, and that unwinder need not be libgcc.
unsafe fn forward(name: &CStr, table: *const c_void, caller: usize) {
    let function = keeping_errno(|| {
        sys::next_symbol(name)
            .or_else(|| LoadedLibrary::at(caller)?.symbol(name))
            .or_else(|| LoadedLibrary::libgcc()?.symbol(name))
    });
    if let Some(function) = function {
        // SAFETY: every unwinder's function has this type, and the caller vouches for the argument.
        unsafe { mem::transmute::<*mut c_void, TableFunction>(function.as_ptr())(table) };
    }
}
