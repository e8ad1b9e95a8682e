//! Tells a runtime's own frames from the program's, so that they can be folded away.

use jitperf_stacks::{Frame, FrameKind, Stacks};
use rustc_hash::FxHashSet;

/// How the names of dispatch loops start. Their time belongs to the function that they interpret.
const DISPATCH_LOOPS: &[&str] = &[
    "_PyEval_EvalFrame",
    "_TAIL_CALL_",
    "Builtins_Interpreter",
    "Builtin:Interpreter",
    "BytecodeHandler:",
    "vm_exec_core",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Jit,
    DispatchLoop,
    /// In a binary that calls JIT code or has a dispatch loop.
    Runtime,
    Other,
}

/// The role of each frame of a profile.
#[derive(Debug)]
pub(crate) struct Interpreter(Vec<Role>);

impl Interpreter {
    pub(crate) fn find(stacks: &Stacks) -> Self {
        let frame = |index: u32| &stacks.frames[index as usize];
        let dispatches = |frame: &Frame| DISPATCH_LOOPS.iter().any(|name| frame.function.starts_with(name));
        let calls = stacks.all().filter_map(|stack| {
            stacks.pop(stack).and_then(|(caller, callee)| Some([callee, stacks.pop(caller)?.1]))
        });
        let callers_of_jit =
            calls.filter(|call| frame(call[0]).kind == FrameKind::Jit).map(|call| frame(call[1]));
        let runtimes: FxHashSet<&str> = callers_of_jit
            .chain(stacks.frames.iter().filter(|frame| dispatches(frame)))
            .filter(|frame| frame.kind == FrameKind::Native)
            .map(|frame| &*frame.module)
            .collect();
        let role = |frame: &Frame| match frame.kind {
            _ if dispatches(frame) => Role::DispatchLoop,
            FrameKind::Jit => Role::Jit,
            FrameKind::Native if runtimes.contains(&*frame.module) => Role::Runtime,
            _ => Role::Other,
        };
        Self(stacks.frames.iter().map(role).collect())
    }

    /// The stack, leaf first, without dispatch loops and without the runtime's frames that lead to JIT code.
    /// What the innermost JIT frame calls stays, such as an allocator; so does a stack with no JIT frame.
    pub(crate) fn fold(&self, stack: &[u32]) -> Vec<u32> {
        let role = |frame: u32| self.0[frame as usize];
        let Some(innermost) = stack.iter().position(|&frame| role(frame) == Role::Jit) else {
            return stack.to_vec();
        };
        let stays = |&(depth, &frame): &(usize, &u32)| match role(frame) {
            Role::Jit | Role::Other => true,
            Role::Runtime => depth < innermost,
            Role::DispatchLoop => false,
        };
        stack.iter().enumerate().filter(stays).map(|(_, &frame)| frame).collect()
    }
}
