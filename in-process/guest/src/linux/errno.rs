use std::ffi::c_int;
use std::io;
use std::mem::ManuallyDrop;

/// Puts `errno` back when dropped.
#[derive(Debug)]
pub struct SavedErrno(*mut c_int, c_int);

impl SavedErrno {
    /// Notes this thread's `errno`.
    #[inline]
    #[allow(clippy::new_without_default, reason = "it is a guard")]
    pub fn new() -> Self {
        // SAFETY: libc gives each thread a valid place.
        unsafe {
            let place = libc::__errno_location();
            Self(place, *place)
        }
    }
}

impl Drop for SavedErrno {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the raw pointer keeps this value on the thread whose place it is.
        unsafe { *self.0 = self.1 };
    }
}

/// As [`SavedErrno`], for work during which the thread may be cancelled. No frame may have anything to drop
/// then.
#[inline]
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let saved = ManuallyDrop::new(SavedErrno::new());
    let result = work();
    drop(ManuallyDrop::into_inner(saved));
    result
}

/// Makes a system call, again if a signal interrupts it.
pub fn retry<T: Default + PartialOrd>(mut call: impl FnMut() -> T) -> io::Result<T> {
    loop {
        let result = call();
        if result >= T::default() {
            return Ok(result);
        }
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
}
