//! Keeps a hook's work from the host, and from the other hooks.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use jitperf_guest::{keeping_errno, undisturbed};

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Runs a hook's work so that the host cannot tell: `errno` is kept, signals and cancellation wait, and a
/// panic goes no further. Returns `None` after a panic, or if this thread is inside `as_guest` already.
///
/// A [`Shared`](jitperf_guest::Shared) must be used only in here. Code that holds its lock must not wait for the
/// agent's lock or the loader's.
pub(crate) fn as_guest<T>(work: impl FnOnce() -> T) -> Option<T> {
    undisturbed(|| unless_inside(work))
}

/// As [`as_guest`], but signals and cancellation do not wait. That saves two system calls, for a hook that runs very often,
/// and only in a runtime that neither cancels threads nor jumps out of a signal's handler.
pub(crate) fn as_guest_amid_signals<T>(work: impl FnOnce() -> T) -> Option<T> {
    keeping_errno(|| unless_inside(work))
}

fn unless_inside<T>(work: impl FnOnce() -> T) -> Option<T> {
    if INSIDE.replace(true) {
        return None;
    }
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    INSIDE.set(false);
    result.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_caught_and_the_next_hook_runs() {
        assert_eq!(as_guest(|| -> u8 { panic!("on purpose") }), None);
        assert_eq!(as_guest(|| as_guest(|| 1)), Some(None));
    }
}
