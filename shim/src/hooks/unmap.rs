//! `munmap` ends the code in its range. The kernel tells a profiler of new mappings, but not of their end.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jitperf_agent::Agent;

use crate::guard::as_guest;
use crate::{settings, sys};

// SAFETY: the type is that of libc's function.
static NEXT: sys::Next<unsafe extern "C" fn(*mut c_void, usize) -> c_int> =
    unsafe { sys::Next::new("munmap") };

/// Whether the runtime may write a dump of its own. We do not know where that dump's code lies, so every range is then
/// logged.
static MAY_HAVE_OTHER_WRITER: AtomicBool = AtomicBool::new(false);

pub(crate) fn find_libc() {
    NEXT.get();
}

/// Notes a file that has been opened for writing.
#[inline]
pub(super) fn opened(path: &[u8]) {
    // Our own agent's dump is opened inside `as_guest`, or on behalf of the C interface.
    if path.ends_with(b".dump")
        && sys::file_name(path).starts_with(b"jit-")
        && as_guest(|| settings::switching().is_some()) == Some(true)
    {
        MAY_HAVE_OTHER_WRITER.store(true, Relaxed);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(start: *mut c_void, size: usize) -> c_int {
    const PAGE: usize = 4096;
    let address = start.addr() as u64;
    let length = size.checked_next_multiple_of(PAGE).unwrap_or(0) as u64;
    let may_be_code = MAY_HAVE_OTHER_WRITER.load(Relaxed)
        || Agent::existing().is_some_and(|agent| agent.has_logged_near(address, length));
    // This is logged before the call, since another thread may get the range right after it.
    if may_be_code && length > 0 && start.addr().is_multiple_of(PAGE) {
        as_guest(|| Agent::global()?.unmapped(address, length));
    }
    // SAFETY: the arguments are the host's. An allocator may call this before the loader can be asked.
    unsafe {
        match NEXT.if_found() {
            Some(next) => next(start, size),
            None => sys::unmap_unseen(start, size),
        }
    }
}
