//! Erlang's emulator writes a dump or a perf map if a flag says so. One that has no JIT refuses the flag.

use std::ffi::{CStr, CString};
use std::{env, ptr};

use super::known::Strings;
use super::start;
use crate::settings::{self, Switching};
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
    let is_chosen = arguments.iter().any(|it| it.to_bytes().starts_with(b"-JPperf") || *it == c"-JMsingle");
    if !program.ends_with("beam.smp") || is_chosen || !allows_writable_code() {
        return;
    }
    let Some(strings) = Strings::of_program() else { return };
    let knows = |text: &str| strings.have(text);
    let directory = CString::new(settings::variable("JITPERF_DIR")).unwrap_or_default();
    // The dump has lines, and costs far less than the map, but old releases can put it only in /tmp.
    if !directory.is_empty() && knows("bad +JPperf") && knows("-JPperfdirectory") {
        start::again_with(&[c"-JPperfdirectory", &directory, c"-JPperf", c"dump"], &program, arguments);
    } else if knows("bad +JPperf") && sys::can_write_in("/tmp") {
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
