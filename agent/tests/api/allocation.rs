#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use jitperf_agent::{Function, Step, Unwind};

use crate::{CODE, Fixture};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it forwards every call.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn the_usual_load_allocates_nothing() {
    let fixture = Fixture::new(|_| {});
    let steps = [(4, Step::Alloc(32)), (60, Step::Free(32))];
    let log = || {
        for function in [Function::new("f", CODE), Function::checked("f", CODE.as_ptr() as usize, CODE.len())]
        {
            fixture
                .agent
                .log(function.lines("f.src", &[(0, 1), (8, 2)]).unwind(Unwind::Steps(&steps)))
                .unwrap();
        }
    };
    log();
    let before = ALLOCATIONS.get();
    (0..1000).for_each(|_| log());
    assert!(before > 0 && ALLOCATIONS.get() == before);
}
