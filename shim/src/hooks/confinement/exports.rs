//! The functions of libc that start a program, and the one that leads into a sandbox.
//!
//! `execl` and its like are missing, since Rust cannot pass on any number of arguments. `prctl` is variadic too,
//! but its arguments arrive as fixed arguments would.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_ulong, c_void};

use super::before_sandbox;
use super::environment::prepare;
use crate::sampler;
use crate::sys::hooks;

type Text = *const c_char;
type Texts = *const *mut c_char;

unsafe extern "C" {
    pub(crate) static mut environ: Texts;
}

hooks! {
    [execve execvpe] (path: Text, arguments: Texts, variables: Texts) -> c_int =
        |next| replace_program(variables, || next(path, arguments, variables));
    [execv execvp] (path: Text, arguments: Texts) -> c_int =
        |next| replace_program(environ, || next(path, arguments));
    [posix_spawn posix_spawnp]
        (pid: *mut c_int, path: Text, actions: *const c_void, how: *const c_void, arguments: Texts, variables: Texts)
        -> c_int = |next| start_program(variables, || next(pid, path, actions, how, arguments, variables));
    [system] (command: Text) -> c_int = |next| start_program(environ, || next(command));
    [popen] (command: Text, mode: Text) -> *mut libc::FILE = |next| start_program(environ, || next(command, mode));
    [prctl] (option: c_int, a: c_ulong, b: c_ulong, c: c_ulong, d: c_ulong) -> c_int = |next| {
        if enters_a_sandbox(option, a, b) {
            before_sandbox();
        }
        next(option, a, b, c, d)
    };
}

/// Runs a call that starts a program with `variables`, which must be null or an environment.
#[inline]
unsafe fn start_program<T>(variables: Texts, start: impl FnOnce() -> T + Copy) -> T {
    // SAFETY: the caller's promise.
    unsafe { prepare(variables) };
    sampler::with_programs_mask(start)
}

/// As [`start_program`], for a program that takes this one's place.
#[inline]
unsafe fn replace_program(variables: Texts, exec: impl FnOnce() -> c_int + Copy) -> c_int {
    sampler::timer::send_mappings_if_needed();
    // SAFETY: the caller's promise.
    unsafe { start_program(variables, exec) }
}

/// Judges a call of `prctl`. `mode` and `filter` are its next two arguments, as `PR_SET_SECCOMP` reads them.
#[inline]
fn enters_a_sandbox(option: c_int, mode: c_ulong, filter: c_ulong) -> bool {
    match option {
        // Without privilege, every kind of sandbox starts with this call.
        libc::PR_SET_NO_NEW_PRIVS => true,
        // A null filter only probes for support.
        libc::PR_SET_SECCOMP => mode as u32 == libc::SECCOMP_MODE_STRICT || filter != 0,
        _ => false,
    }
}
