//! Switches Node and Dart on from inside their processes, so that no other program inherits a switch.
#![allow(unsafe_code)]

mod dart;
mod log_stream;
mod node;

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
    let switch = match argument(0).to_bytes().rsplit(|&byte| byte == b'/').next() {
        Some([b'n', b'o', b'd', b'e', ..]) => node::switch_on,
        Some(b"dart" | b"dartvm") => dart::switch_on,
        _ => return,
    };
    // Not as a guest, whose blocked signals an `exec` would keep.
    let switching = as_guest(|| settings::switching().filter(|_| Hook::RuntimeLog.is_on()));
    if let Some(switching) = switching.flatten() {
        jitperf_guest::keeping_errno(|| {
            switch(switching, &(0..count as usize).map(argument).collect::<Vec<_>>())
        });
    }
}
