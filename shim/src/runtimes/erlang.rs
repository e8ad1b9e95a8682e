//! Erlang's emulator writes a dump or a perf map if a flag says so. An emulator without a JIT refuses the flag.

use std::ffi::{CStr, CString, c_char};
use std::{env, ptr};

use super::RuntimeHooks;
use super::support::{ProgramStrings, start};
use crate::settings::{self, Switching};
use crate::sys;

pub(super) struct Erlang;

impl RuntimeHooks for Erlang {
    /// The emulator's first argument may be the name of a script, so the path that was executed decides.
    #[inline]
    fn is_program(_name: &[u8]) -> bool {
        // SAFETY: the kernel gives null or a string.
        unsafe {
            let path = libc::getauxval(libc::AT_EXECFN) as *const c_char;
            !path.is_null() && CStr::from_ptr(path).to_bytes().ends_with(b"/beam.smp")
        }
    }

    fn switch_on(_: Switching, arguments: &[&CStr]) {
        let Ok(program) = env::current_exe() else { return };
        if !program.ends_with("beam.smp") || user_has_chosen(arguments) || !allows_writable_code() {
            return;
        }
        let Some(strings) = ProgramStrings::read() else { return };
        // Only an emulator with a JIT has this error message.
        if !strings.contain("bad +JPperf") {
            return;
        }
        let directory = CString::new(settings::variable("JITPERF_DIR")).unwrap_or_default();
        // The dump has lines, and costs far less than the map, but old releases can put it only in /tmp.
        if !directory.is_empty() && strings.contain("-JPperfdirectory") {
            start::again_with(&[c"-JPperfdirectory", &directory, c"-JPperf", c"dump"], &program, arguments);
        } else if sys::can_write_in("/tmp") {
            start::again_with(&[c"-JPperf", c"map"], &program, arguments);
        }
    }
}

fn user_has_chosen(arguments: &[&CStr]) -> bool {
    arguments.iter().any(|&argument| argument.to_bytes().starts_with(b"-JPperf") || argument == c"-JMsingle")
}

/// With the flag, the JIT needs memory that is both writable and executable.
fn allows_writable_code() -> bool {
    let access = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
    // SAFETY: the mapping is new, and nothing else uses it.
    unsafe {
        let page = libc::mmap(ptr::null_mut(), 1, access, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
        page != libc::MAP_FAILED && libc::munmap(page, 1) == 0
    }
}
