//! Stacks that start elsewhere than their thread's.
//!
//! Whoever makes a fiber plants a return address for its first function. That address is the start of a function, with no
//! call before it, which no other return address is.

use jitperf_cfi::Cpu;

use super::Stack;
use crate::location::PrecedingCall;
use crate::{KnownRuntimes, Location, Process, ProcessAt};

/// Functions of libc and Boost that lie at the bottom of a fiber's stack, and have no rule that says so.
const ROOTS: [&str; 3] = ["__start_context", "__startcontext", "make_fcontext"];

impl Stack {
    /// Ends a stack whose walk got lost at the root of a fiber, if it has passed one. Returns whether it has.
    pub(super) fn end_at_fiber_root(
        &mut self,
        cpu: Cpu,
        process: &mut ProcessAt<'_>,
        runtimes: &KnownRuntimes,
    ) -> bool {
        for depth in 1..self.frames.len() {
            let caller = &self.frames[depth];
            let follows_no_call = caller.preceding_call(cpu) == PrecedingCall::Absent;
            let is_outermost = depth + 1 == self.frames.len();
            if !follows_no_call && !is_outermost {
                continue;
            }
            let returned_to = process.locate(caller.return_address());
            // A wrong rule could take any pointer to a function for a return address, so only a binary's rule counts.
            let is_found_by_binary =
                self.frames[depth - 1].is_native() && !self.positions[depth - 1].by_frame_pointer;
            let is_planted =
                follows_no_call && is_found_by_binary && is_start_of_native_function(&returned_to);
            if is_planted || is_known_root(&returned_to, process.process, runtimes) {
                self.truncate(depth + 1);
                self.frames[depth] = returned_to;
                self.ends_at_fiber_root = true;
                return true;
            }
        }
        false
    }
}

fn is_start_of_native_function(location: &Location) -> bool {
    let Some((module, offset)) = location.module() else { return false };
    location.is_native() && module.code_around(offset).is_some_and(|(start, _)| start == offset)
}

pub(crate) fn is_known_root(location: &Location, process: &Process, runtimes: &KnownRuntimes) -> bool {
    let Some(name) = location.raw_name() else { return false };
    ROOTS.contains(&&*name) || runtimes.readers(process.runtimes()).any(|reader| reader.is_stack_root(&name))
}
