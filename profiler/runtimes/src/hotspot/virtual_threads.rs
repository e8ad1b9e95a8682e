//! Gives a virtual thread's sample that thread's own stack.
//!
//! The stack of a resumed thread has only the innermost frames, and then a return barrier. The outer frames are frozen in
//! the heap, from where a walker copies them. The frames of the carrier are left out, as in Java's own stack
//! traces, so that a thread has the same root whether it has been resumed or not.

use std::rc::Rc;

use jitperf_engine::{Gap, LocatedCode, Location, ProcessAt, Stack};
use jitperf_unwind::Arch;

use super::frozen::FrozenFrames;
use super::methods::Methods;
use super::roles::{is_mount, is_return_barrier};

/// The outermost method of every virtual thread.
const ROOT: &str = "jdk.internal.vm.Continuation.enter(";
const YIELD: &str = "jdk.internal.vm.Continuation.doYield(";
/// Parts of the names of the JVM's functions that move frames between the stack and the heap.
const FRAME_MOVERS: &[&str] = &["freeze", "Freeze", "thaw", "Thaw", "try_preempt"];

static FROZEN_FRAMES: Gap = Gap {
    what: "are of resumed virtual threads, whose outer frames were in the heap and are missing",
    remedy: "use the collector G1, Parallel or Serial; docs/runtimes.md has the other conditions",
    fault_from_percent: Some(1),
};
static SWITCHING: Gap = Gap {
    what: "are of virtual threads that were moving their frames to the heap, and lack the outer ones",
    remedy: "none: the innermost frames are kept",
    fault_from_percent: None,
};

pub(super) fn complete(stack: &mut Stack, arch: &Arch, methods: &mut Methods, process: &mut ProcessAt<'_>) {
    let Some(depth) = depth_of_barrier(&stack.frames) else {
        let is_root = |pair: &[Rc<Location>]| is_mount(&pair[1]) && has_name(&pair[0], ROOT);
        if let Some(root) = stack.frames.windows(2).rposition(is_root) {
            stack.end_at_root(root + 1);
        }
        return;
    };

    if stack.frames[..depth].iter().any(|frame| may_move_frames(frame)) {
        stack.end_early(depth, &SWITCHING);
        return;
    }
    let callers = FrozenFrames { arch, methods, process }.decode(&stack.heap_words);
    let reaches_root = callers.last().is_some_and(|outermost| has_name(outermost, ROOT));
    stack.replace_from(depth, callers);
    if reaches_root {
        stack.end_at_root(stack.frames.len());
    } else {
        stack.end_early(stack.frames.len(), &FROZEN_FRAMES);
    }
}

/// The barrier's code also calls the JVM, to thaw frames. Such a frame of it stands for no frozen ones.
fn depth_of_barrier(frames: &[Rc<Location>]) -> Option<usize> {
    (1..frames.len()).find(|&depth| {
        is_return_barrier(&frames[depth]) && !matches!(frames[depth - 1].code, LocatedCode::Native(..))
    })
}

/// Whether this code may have put some frames both on the stack and in the heap, or in neither.
fn may_move_frames(frame: &Location) -> bool {
    if !matches!(frame.code, LocatedCode::Native(..)) {
        return frame.is_unlogged() || is_return_barrier(frame) || has_name(frame, YIELD);
    }
    match frame.raw_name() {
        Some(name) => FRAME_MOVERS.iter().any(|part| name.contains(part)),
        None => frame.mapping.as_ref().is_some_and(|mapping| mapping.file.path.ends_with("libjvm.so")),
    }
}

fn has_name(frame: &Location, start: &str) -> bool {
    frame.raw_name().is_some_and(|name| name.starts_with(start))
}
