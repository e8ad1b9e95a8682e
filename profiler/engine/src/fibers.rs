//! Stacks that start elsewhere than their thread's.

use jitperf_cfi::Cpu;

use crate::location::PrecedingCall;
use crate::stack::ProcessAt;
use crate::{KnownRuntimes, LocatedCode, Stack};

/// Functions of libc and Boost that lie at the bottom of a fiber's stack, and have no rule that says so.
const ROOTS: [&str; 3] = ["__start_context", "__startcontext", "make_fcontext"];

/// Whether a stack whose walk got lost has reached the root of a fiber. If so, it is made to end there.
///
/// Whoever makes a fiber plants a return address for its first function. That is the start of a function, with no
/// call before it, which no other return address is.
pub(crate) fn end_at_root(
    stack: &mut Stack,
    cpu: Cpu,
    moment: &mut ProcessAt<'_>,
    runtimes: &KnownRuntimes,
) -> bool {
    for depth in 1..stack.frames.len() {
        let (callee, caller) = (&stack.frames[depth - 1], &stack.frames[depth]);
        let is_last = depth + 1 == stack.frames.len();
        if !is_last && caller.call(cpu) != PrecedingCall::Absent {
            continue;
        }
        let returned_to = moment.locate(caller.address.wrapping_add(1));
        // A wrong rule could take any pointer to a function for a return address.
        let is_planted =
            matches!((&callee.code, &returned_to.code), (LocatedCode::Native(..), LocatedCode::Native(..)))
                && !stack.anchors[depth - 1].by_frame_pointer
                && caller.call(cpu) == PrecedingCall::Absent
                && returned_to
                    .module()
                    .is_some_and(|(module, at)| module.code_around(at).is_some_and(|it| it.0 == at));
        let is_root = |name: &str| {
            ROOTS.contains(&name)
                || runtimes.readers(moment.process.runtimes()).any(|reader| reader.is_stack_root(name))
        };
        if is_planted || returned_to.raw_name().is_some_and(|name| is_root(&name)) {
            stack.truncate(depth + 1);
            stack.frames[depth] = returned_to;
            return true;
        }
    }
    false
}
