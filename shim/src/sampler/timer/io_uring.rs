//! Repairs the one call that a timer's signal can interrupt.
//!
//! The kernel sends the signal on the way back to user mode. But `io_uring_enter` does such work before it waits, finds
//! the signal pending, and fails with EINTR.

use std::io::Write;

use crate::sampler::signal;
use crate::sys::cpu;

const IORING_ENTER_GETEVENTS: usize = 1;

/// If the signal has made a wait for an io_uring fail, has the thread make the call again.
pub(in crate::sampler) fn restart_interrupted_wait(context: &mut libc::ucontext_t) {
    if let Some([descriptor, _, _, flags]) = cpu::arguments_of_interrupted_call(context)
        && flags & IORING_ENTER_GETEVENTS != 0
        && is_io_uring(descriptor as u32)
        // The failure may be due to a signal whose handler has just run, and then the program must see it.
        && !signal::has_asynchronous_handlers()
    {
        cpu::repeat_call(context, libc::SYS_io_uring_enter);
    }
}

fn is_io_uring(descriptor: u32) -> bool {
    let mut path = [0u8; 32];
    let mut name = [0u8; 32];
    let _always_fits = write!(&mut path[..], "/proc/self/fd/{descriptor}");
    // SAFETY: zeros end the path, and the buffer has the size that is given.
    unsafe {
        libc::syscall(libc::SYS_readlinkat, libc::AT_FDCWD, path.as_ptr(), name.as_mut_ptr(), name.len())
    };
    name.starts_with(b"anon_inode:[io_uring]")
}
