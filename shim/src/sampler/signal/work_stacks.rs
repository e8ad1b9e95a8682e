//! The stacks on which samples are taken.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::sys::{self, cpu};

/// Only so many threads can take a sample at once.
const COUNT: usize = 64;
/// A sample needs a tenth of this, and a panic during a sample needs about half.
const SIZE: usize = 64 << 10;

pub(super) struct WorkStacks {
    /// Where the first stack starts. The memory stays for good.
    start: usize,
    in_use: [AtomicBool; COUNT],
}

impl WorkStacks {
    pub(super) fn new() -> Option<Self> {
        let start = sys::map(COUNT * SIZE).expose_provenance();
        (start != 0).then_some(Self { start, in_use: [const { AtomicBool::new(false) }; COUNT] })
    }

    /// Runs `work`, which must not unwind, on one of the stacks. It does nothing if all are in use.
    pub(super) fn run(&self, mut work: &mut dyn FnMut()) {
        unsafe extern "C" fn call(work: *mut c_void) {
            // SAFETY: the pointer is to the argument of `run`, which waits for this call.
            unsafe { (*work.cast::<&mut dyn FnMut()>())() }
        }
        let Some(index) = self.in_use.iter().position(|in_use| !in_use.swap(true, Acquire)) else { return };
        let top = self.start + (index + 1) * SIZE;
        // SAFETY: the stack is mapped and aligned, and nobody else uses it.
        unsafe { cpu::call_on_stack((&raw mut work).cast(), call, top) };
        self.in_use[index].store(false, Release);
    }
}
