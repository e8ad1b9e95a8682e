//! `jitperf_resolve`, which is safe in a signal handler.

use std::ffi::{c_char, c_int, c_void};
use std::panic;

use jitperf_agent::{Agent, ResolvedFrame};

use crate::argument::array;

/// `jitperf_frame`.
#[repr(C)]
#[derive(Debug)]
pub struct CFrame {
    struct_size: usize,
    address_index: usize,
    name: *const c_char,
    file: *const c_char,
    line: u32,
    offset: u32,
    is_inlined: u32,
}

/// `jitperf_frame_visitor`.
pub type Visitor = Option<unsafe extern "C" fn(*const CFrame, *mut c_void)>;

impl CFrame {
    fn new(frame: &ResolvedFrame<'_>) -> Self {
        // The texts lie in the dump, where a NUL follows each.
        let string = |text: &[u8]| if text.is_empty() { c"".as_ptr() } else { text.as_ptr().cast() };
        Self {
            struct_size: size_of::<Self>(),
            address_index: frame.address_index,
            name: string(frame.name),
            file: string(frame.file),
            line: frame.line,
            offset: frame.offset,
            is_inlined: frame.is_inlined.into(),
        }
    }
}

/// Gives `visit` the frames of each address, and returns how many there were.
///
/// It neither makes the agent nor sets this thread's message, since both may allocate.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitperf_resolve(
    addresses: *const usize,
    count: usize,
    visit: Visitor,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the caller's promise.
    let (Ok(addresses), Some(visit)) = (unsafe { array(addresses, count, "") }, visit) else {
        return -libc::EINVAL;
    };
    let outcome = panic::catch_unwind(|| {
        let mut frames: c_int = 0;
        let each = |frame: &ResolvedFrame<'_>| {
            frames = frames.saturating_add(1);
            // SAFETY: the caller's promise.
            unsafe { visit(&CFrame::new(frame), context) };
        };
        match Agent::existing().map(|agent| agent.resolve(addresses, each)) {
            Some(Ok(())) => frames,
            _ => -libc::ENOENT,
        }
    });
    outcome.unwrap_or(-libc::ENOTRECOVERABLE)
}
