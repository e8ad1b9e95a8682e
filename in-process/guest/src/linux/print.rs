//! Prints to standard error. A closed pipe or a full file there raises no signal.

use std::ffi::c_int;
use std::{mem, ptr};

use super::errno::retry;
use super::interruptions::undisturbed;

/// Prints what the user has asked for, and waits for room if need be.
pub fn print(text: &str) {
    undisturbed(|| write(text));
}

/// Prints what nobody has asked for, unless that would wait.
pub fn warn(text: &str) {
    undisturbed(|| {
        let mut stream = libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
        // SAFETY: the pointer is valid for the call.
        if unsafe { libc::poll(&mut stream, 1, 0) } != 0 {
            write(text);
        }
    });
}

fn write(text: &str) {
    // SAFETY: the pointer is valid for that many bytes.
    let written = retry(|| unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) });
    match written.map_err(|error| error.raw_os_error()) {
        Err(Some(libc::EPIPE)) => discard(libc::SIGPIPE),
        Err(Some(libc::EFBIG)) => discard(libc::SIGXFSZ),
        _ => {}
    }
}

/// Forgets a blocked signal that this thread has just brought on itself.
fn discard(signal: c_int) {
    // SAFETY: zeros are an empty set and no time, and the pointers are valid for the calls.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigaddset(&mut set, signal);
        libc::sigtimedwait(&set, ptr::null_mut(), &mem::zeroed());
    }
}
