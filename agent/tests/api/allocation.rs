#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use jitperf_agent::{Function, Inline, Line, Step, Unwind};

use crate::{CODE, Fixture, names};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static LARGEST_BLOCK: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Counting;

// SAFETY: it forwards every call, or fails.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        if layout.size() > LARGEST_BLOCK.get() {
            return std::ptr::null_mut();
        }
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
    let (inlines, lines) = ([Inline::new("g", "f.src", 2)], [Line::new(0, "g.src", 1).inside(1)]);
    let log = || {
        fixture.agent.log(Function::new("f", CODE).line_rows(&lines).inlines(&inlines)).unwrap();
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

#[test]
fn a_lack_of_memory_fails_only_that_call() {
    let code = vec![0x90; 200_000];
    let long_name = "n".repeat(100_000);
    let lines: Vec<_> = (0..10_000).map(|offset| (offset, 1)).collect();
    let step = |index| if index % 2 == 0 { Step::Alloc(16) } else { Step::Free(16) };
    let steps: Vec<_> = (0..40_000).map(|index| (4 * index + 4, step(index))).collect();
    let fixture = Fixture::new(|_| {});
    let large = Function::new("large", &code);
    LARGEST_BLOCK.set(1 << 16);
    let results = [
        Function::new(&long_name, CODE),
        Function::checked("large", code.as_ptr() as usize, code.len()),
        large.lines("f.src", &lines),
        // The program, the tables and the copy of the steps, in turn, are the first to be too large.
        large.unwind(Unwind::Steps(&steps)),
        large.unwind(Unwind::Steps(&steps[..15_000])),
        large.unwind(Unwind::Steps(&steps[..8_000])),
        Function::new("small", CODE),
    ]
    .map(|function| fixture.agent.log(function).err().map(|error| error.errno()));
    LARGEST_BLOCK.set(usize::MAX);
    assert_eq!(results[..6], [Some(libc::ENOMEM); 6]);
    assert_eq!(names(&fixture.bytes()), [b"small"]);
}
