//! How much of the thread's C stack is in use.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::cpu::stack_pointer;

/// What is left for raising an exception, on a stack that is large enough to spare it.
const RESERVE: usize = 64 << 10;
/// Taken to lie below the first frame that we see, if the C library cannot tell.
const ASSUMED_SIZE: usize = 1 << 20;

/// The upper half of the main thread's stack, which spares that thread a look at its thread-locals.
static MAIN_MIDDLE: AtomicUsize = AtomicUsize::new(0);
static MAIN_HALF: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static BOUNDS: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// A quicker [`is_shallow`] that says no on every thread but the main one.
#[inline(always)]
pub(super) fn is_shallow_on_main_thread() -> bool {
    stack_pointer().wrapping_sub(MAIN_MIDDLE.load(Relaxed)) < MAIN_HALF.load(Relaxed)
}

/// Whether less than half is in use. A fibre's stack, whose size we cannot know, never counts as shallow.
#[inline]
pub(super) fn is_shallow() -> bool {
    let bounds = match BOUNDS.get() {
        (_, 0) => measure(),
        (low, high) => low..high,
    };
    (bounds.start.midpoint(bounds.end)..bounds.end).contains(&stack_pointer())
}

/// Whether a few more calls would overflow it.
#[inline(never)]
pub(super) fn is_exhausted() -> bool {
    let near_end =
        |stack: Range<usize>| stack_pointer().wrapping_sub(stack.start) < RESERVE.min(stack.len() / 8);
    let (low, high) = BOUNDS.get();
    // The program may have raised its limit since the last measurement.
    near_end(low..high) && query().is_some() && near_end(measure())
}

#[cold]
fn measure() -> Range<usize> {
    let known = query();
    // SAFETY: neither call has a precondition.
    let on_main_thread = unsafe { libc::syscall(libc::SYS_gettid) == i64::from(libc::getpid()) };
    let bounds =
        known.unwrap_or(stack_pointer().saturating_sub(ASSUMED_SIZE)..stack_pointer() + ASSUMED_SIZE / 4);
    BOUNDS.set((bounds.start, bounds.end));
    if on_main_thread {
        MAIN_MIDDLE.store(bounds.start.midpoint(bounds.end), Relaxed);
        MAIN_HALF.store(bounds.len() / 2, Relaxed);
    }
    bounds
}

fn query() -> Option<Range<usize>> {
    let mut attributes = MaybeUninit::uninit();
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once they have been filled in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        let status = libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        (status == 0).then(|| low.addr()..low.addr() + size)
    }
}
