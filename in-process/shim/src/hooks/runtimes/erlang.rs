//! Erlang's emulator writes a perf map if a flag says so. One that has no JIT refuses the flag.

use std::ffi::CStr;
use std::{env, ptr};

use super::start;
use crate::settings::Switching;
use crate::sys;

/// Its first argument may be the name of a script.
#[inline]
pub(super) fn is_running() -> bool {
    // SAFETY: the kernel gives the path that was executed, as a string.
    unsafe {
        let path = libc::getauxval(libc::AT_EXECFN) as *const libc::c_char;
        !path.is_null() && CStr::from_ptr(path).to_bytes().ends_with(b"/beam.smp")
    }
}

pub(super) fn switch_on(_: Switching, arguments: &[&CStr]) {
    let Ok(program) = env::current_exe() else { return };
    let has_flag =
        || sys::map_file(&program).is_some_and(|file| memchr::memmem::find(&file, b"bad +JPperf").is_some());
    let is_chosen = arguments.iter().any(|it| it.to_bytes().starts_with(b"-JPperf") || *it == c"-JMsingle");
    if program.ends_with("beam.smp")
        && !is_chosen
        && sys::can_write_in("/tmp")
        && allows_writable_code()
        && has_flag()
    {
        start::again_with(&[c"-JPperf", c"map"], &program, arguments);
    }
}

/// With the flag, the JIT needs memory that is both writable and executable.
fn allows_writable_code() -> bool {
    let all = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
    // SAFETY: the mapping is new, and nothing else uses it.
    unsafe {
        let page = libc::mmap(ptr::null_mut(), 1, all, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
        page != libc::MAP_FAILED && libc::munmap(page, 1) == 0
    }
}
