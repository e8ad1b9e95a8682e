//! Turns errors and panics into a negative `errno` and a message.

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};

use jitperf_agent::Error;
use jitperf_guest::SavedErrno;

const MESSAGE_SIZE: usize = 512;

thread_local! {
    /// Not on the heap, so that it needs no destructor and outlives the thread's other variables.
    static MESSAGE: Cell<[u8; MESSAGE_SIZE]> = const { Cell::new([0; MESSAGE_SIZE]) };
}

pub(crate) enum Failure {
    Agent(Error),
    /// The caller's header is newer than this library, and it uses something new.
    TooNew,
    Panic,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Agent(error)
    }
}

#[inline]
pub(crate) fn status(call: impl FnOnce() -> Result<(), Failure>) -> c_int {
    let _errno = SavedErrno::new();
    match panic::catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => 0,
        Ok(Err(failure)) => report(&failure),
        Err(_) => report(&Failure::Panic),
    }
}

#[cold]
fn report(failure: &Failure) -> c_int {
    let (errno, text): (_, &dyn std::fmt::Display) = match failure {
        Failure::Agent(error) => (error.errno(), error),
        Failure::TooNew => (libc::E2BIG, &"the struct sets fields that this libjitperf is too old to know"),
        Failure::Panic => (libc::ENOTRECOVERABLE, &"an internal error in jitperf"),
    };
    let mut message = [0; MESSAGE_SIZE];
    let _cut_short = write!(&mut message[..MESSAGE_SIZE - 1], "{text}");
    MESSAGE.set(message);
    -errno
}

pub(crate) fn message() -> *const c_char {
    MESSAGE.with(|message| message.as_ptr().cast_const().cast())
}
