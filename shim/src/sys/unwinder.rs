//! Loads libgcc only when a panic needs it.
//!
//! Rust's standard library would have every process load `libgcc_s.so.1`, which costs more than all the rest
//! of this library. A static copy would clash with the hook on `__register_frame`. So the functions of libgcc
//! that the standard library calls are defined here as hidden symbols, and forward to the real functions.

use std::arch::global_asm;
use std::ffi::CStr;
use std::{mem, process};

use super::cpu;
use super::loader::LoadedLibrary;

/// None of the functions takes more than three words.
type Forwarded = unsafe extern "C-unwind" fn(usize, usize, usize) -> usize;

/// `name` ends in a NUL. The process aborts if the function cannot be found.
fn in_libgcc(name: &[u8]) -> Forwarded {
    let name = CStr::from_bytes_with_nul(name).unwrap_or_default();
    let Some(function) = LoadedLibrary::libgcc().and_then(|libgcc| libgcc.symbol(name)) else {
        process::abort()
    };
    // SAFETY: the function is libgcc's, and spare arguments do no harm on these CPUs.
    unsafe { mem::transmute(function) }
}

macro_rules! forward {
    ($($name:ident)*) => {$(
        #[allow(non_snake_case)]
        unsafe extern "C-unwind" fn $name(a: usize, b: usize, c: usize) -> usize {
            // SAFETY: the arguments are the caller's.
            unsafe { in_libgcc(concat!(stringify!($name), "\0").as_bytes())(a, b, c) }
        }
        global_asm!(
            concat!(".pushsection .text.", stringify!($name), ", \"ax\"; .p2align 2"),
            concat!(".globl ", stringify!($name), "; .hidden ", stringify!($name)),
            concat!(stringify!($name), ":"),
            cpu::jump!(),
            ".popsection",
            sym $name
        );
    )*};
}

forward! {
    _Unwind_Backtrace _Unwind_DeleteException _Unwind_FindEnclosingFunction _Unwind_GetCFA
    _Unwind_GetDataRelBase _Unwind_GetIP _Unwind_GetIPInfo _Unwind_GetLanguageSpecificData
    _Unwind_GetRegionStart _Unwind_GetTextRelBase _Unwind_RaiseException _Unwind_Resume _Unwind_SetGR
    _Unwind_SetIP
}
