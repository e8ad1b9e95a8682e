//! Switches runtimes on from inside their processes, so that no other program inherits a switch.
#![allow(unsafe_code)]

mod bun;
mod dart;
pub(crate) mod dart_log;
mod deno;
mod erlang;
mod known;
mod log_stream;
mod node;
mod php;
mod start;

use std::ffi::{CStr, c_char, c_int};

pub(crate) use log_stream::open_log;

use crate::guard::as_guest;
use crate::settings::{self, Hook};

/// `arguments` must be those of `main`.
#[inline]
pub(crate) unsafe fn switch_on(count: c_int, arguments: *const *const c_char) {
    // SAFETY: the caller's promise.
    let argument = |index| unsafe { CStr::from_ptr(*arguments.add(index)) };
    if count < 1 {
        return;
    }
    let name = argument(0).to_bytes().rsplit(|&byte| byte == b'/').next();
    let switch = match name {
        Some([b'n', b'o', b'd', b'e', ..]) => node::switch_on,
        Some(b"dart" | b"dartvm") => dart::switch_on,
        Some(b"deno") => deno::switch_on,
        Some(b"bun" | b"bun.exe" | b"bunx" | b"bun-profile") => bun::switch_on,
        Some([b'p', b'h', b'p', ..]) => php::switch_on,
        _ if erlang::is_running() => erlang::switch_on,
        _ => return,
    };
    let arguments: Vec<_> = (0..count as usize).map(argument).collect();
    if name == Some(b"deno") {
        deno::allow_children(&arguments);
    }
    // Not as a guest, whose blocked signals an `exec` would keep.
    let switching = as_guest(|| settings::switching().filter(|_| Hook::RuntimeLog.is_on()));
    if let Some(switching) = switching.flatten() {
        jitperf_guest::keeping_errno(|| switch(switching, &arguments));
    }
}
