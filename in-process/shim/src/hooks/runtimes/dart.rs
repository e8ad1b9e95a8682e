//! Dart takes flags only on its command line, so the process starts again with one more.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::{env, ptr};

use crate::settings::Switching;
use crate::sys;

const PERF_MAP: &CStr = c"--generate-perf-events-symbols";

pub(super) fn switch_on(_: Switching, arguments: &[&CStr]) {
    let Ok(program) = env::current_exe() else { return };
    // Newer SDKs have a `dart` that compiles nothing itself, and starts `dartvm`.
    let is_vm = program.ends_with("dartvm")
        || (program.ends_with("dart") && !program.with_file_name("dartvm").exists());
    if !is_vm || arguments.contains(&PERF_MAP) || sys::global_symbol(c"Dart_SetVMFlags").is_none() {
        return;
    }
    let Ok(program) = CString::new(program.into_os_string().into_vec()) else { return };
    let arguments = arguments[..1].iter().chain([&PERF_MAP]).chain(&arguments[1..]);
    let pointers: Vec<_> = arguments.map(|argument| argument.as_ptr()).chain([ptr::null()]).collect();
    // SAFETY: these are strings, and a list of strings that ends in null. On failure the program goes on as it is.
    unsafe { libc::execv(program.as_ptr(), pointers.as_ptr()) };
}
