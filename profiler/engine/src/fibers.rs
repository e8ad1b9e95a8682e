//! Stacks that start elsewhere than their thread's.

use jitperf_cfi::Cpu;

use crate::location::Call;
use crate::stack::Moment;
use crate::{Code, Stack};

/// Code that lies at the bottom of a stack of its own, and has no rule that says so.
const ROOTS: [&str; 10] = [
    "__start_context",
    "__startcontext",
    "make_fcontext",
    "runtime.goexit",
    "runtime.goexit.abi0",
    "runtime.mstart.abi0",
    "runtime.rt0_go.abi0",
    "coroutine_trampoline",
    "$global::process_exit",
    "$erts_beamasm:normal_exit/0",
];

/// Whether a stack whose walk got lost has reached the root of a fiber. If so, it is made to end there.
///
/// Whoever makes a fiber plants a return address for its first function. That is the start of a function, with no
/// call before it, which no other return address is.
pub(crate) fn end_at_root(stack: &mut Stack, cpu: Cpu, moment: &mut Moment<'_>) -> bool {
    for depth in 1..stack.frames.len() {
        let (callee, caller) = (&stack.frames[depth - 1], &stack.frames[depth]);
        let is_last = depth + 1 == stack.frames.len();
        if !is_last && caller.call(cpu) != Call::Absent {
            continue;
        }
        let returned_to = moment.locate(caller.address.wrapping_add(1));
        // A wrong rule could take any pointer to a function for a return address.
        let is_planted = matches!((&callee.code, &returned_to.code), (Code::Native(..), Code::Native(..)))
            && !stack.anchors[depth - 1].by_frame_pointer
            && caller.call(cpu) == Call::Absent
            && returned_to
                .module()
                .is_some_and(|(module, at)| module.code_around(at).is_some_and(|it| it.0 == at));
        if is_planted || returned_to.name_is(|name| ROOTS.contains(&name)) {
            stack.truncate(depth + 1);
            stack.frames[depth] = returned_to;
            return true;
        }
    }
    false
}
