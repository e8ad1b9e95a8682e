//! Where Go's stacks start, and the calls that Go's scheduler puts on them.

use jitperf_engine::{FrameReader, FrameRole, Gap, Location, ProcessAt, Stack, ThreadCopy};

use super::Go;
use crate::Runtime;

/// The stacks of goroutines and of the scheduler's threads start in these.
const ROOTS: [&str; 3] = ["runtime.goexit", "runtime.mstart", "runtime.rt0_go"];

static FAULT_AT_ENTRY: Gap = Gap {
    what: "end at a Go function that has faulted in its first instruction",
    remedy: "none: Go's own trace has the callers",
    fault_from_percent: None,
};

static SYSTEM_STACK: Gap = Gap {
    what: "are on the stack of Go's scheduler, and lack the goroutine's frames",
    remedy: "none: those frames are on another stack",
    fault_from_percent: None,
};

pub(super) struct GoFrames;

impl FrameReader for GoFrames {
    fn is_stack_root(&self, symbol: &str) -> bool {
        ROOTS.contains(&without_abi(symbol))
    }

    /// To preempt a goroutine, the handler of Go's signal makes it look as if it had called `asyncPreempt`. On a busy
    /// machine, that signal often overtakes a timer's. The timer's sample is then of a call that has not begun.
    fn expand(&mut self, stack: &mut Stack, _: &ThreadCopy<'_>, process: &mut ProcessAt<'_>) {
        if let [innermost, interrupted, ..] = &stack.frames[..]
            && is_start_of_preemption(innermost)
        {
            // What stands for a return address is the instruction that was to run next.
            let instruction = process.locate(interrupted.address.wrapping_add(1));
            stack.start_at_caller(instruction);
        }
        if let Some(depth) = stack.frames.iter().skip(1).position(|caller| switches_stacks(caller)) {
            stack.end_early(depth + 2, &SYSTEM_STACK);
        }
        // Go makes a fault look like a call too. A return to a function's start then passes for the root of a fiber.
        if let [.., callee, _] = &stack.frames[..]
            && callee.raw_name().is_some_and(|name| name == "runtime.sigpanic")
        {
            stack.end_early(stack.frames.len(), &FAULT_AT_ENTRY);
        }
    }
}

fn is_start_of_preemption(location: &Location) -> bool {
    let Some((module, offset)) = location.module() else { return false };
    location.raw_name().is_some_and(|name| without_abi(&name) == "runtime.asyncPreempt")
        && module.code_around(offset).is_some_and(|(start, _)| start == offset)
}

/// The rules of these functions do not tell of the switch, so they lead to a stale caller.
fn switches_stacks(location: &Location) -> bool {
    const NAMES: [&str; 2] = ["runtime.systemstack", "runtime.mcall"];
    let role = location.role_in(Go.id(), || {
        let switches = location.raw_name().is_some_and(|name| NAMES.contains(&without_abi(&name)));
        if switches { FrameRole::ReturnBarrier } else { FrameRole::Ordinary }
    });
    role == FrameRole::ReturnBarrier
}

/// The symbol table adds this ending to some functions in assembly, and Go's own table does not.
fn without_abi(symbol: &str) -> &str {
    symbol.trim_end_matches(".abi0")
}
