//! The ways to change how a runtime starts, from a constructor that runs before the runtime does.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

/// Takes the place of a switch in the environment of children, where an empty value would be an error.
pub(crate) const SPENT: &str = "JITPERF_SPENT=";

/// Executes `program` again, with `flags` after its first argument. If that fails, the process goes on unchanged.
pub(crate) fn again_with(flags: &[&CStr], program: &Path, arguments: &[&CStr]) {
    let Ok(program) = CString::new(program.as_os_str().as_bytes()) else { return };
    let arguments = arguments[..1].iter().chain(flags).chain(&arguments[1..]);
    let pointers: Vec<_> = arguments.map(|argument| argument.as_ptr()).chain([ptr::null()]).collect();
    // SAFETY: these are strings, and a list of strings that ends in null.
    unsafe { libc::execv(program.as_ptr(), pointers.as_ptr()) };
}

/// Sets a variable of this process's environment.
pub(crate) fn set_variable(name: &CStr, value: &str) {
    let Ok(value) = CString::new(value) else { return };
    // SAFETY: both are strings, and the runtime has started no thread yet.
    unsafe { libc::setenv(name.as_ptr(), value.as_ptr(), 1) };
}
