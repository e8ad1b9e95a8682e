//! V8's interpreted frames. Each holds a pointer to its bytecode, at which the function has been logged.
//!
//! Every other function has a physical frame or is inlined into one. So has an interpreted one where V8 writes its log.

use std::rc::Rc;

use jitperf_code::{Module, ModuleId};
use jitperf_engine::{
    FrameReader, FrameRole, Gap, InterpretedFunction, LocatedCode, Location, ProcessAt, RuntimeId, Stack,
    ThreadCopy,
};
use jitperf_unwind::Memory;
use rustc_hash::FxHashMap;

use crate::Runtime;
use crate::interface::names::starts_with_any;

/// How the names of Maglev's code start.
const MAGLEV: &str = "JS:+";
/// How many bytes below its frame pointer an interpreted frame has its bytecode.
const BYTECODE_SLOT: u64 = 32;
/// Bounds the memory for a program that goes on making functions.
const MOST_FUNCTIONS: usize = 100_000;

/// Some versions of V8 do not say what this compiler has inlined.
static MAGLEV_WITHOUT_POSITIONS: Gap = Gap {
    what: "are in code of V8's Maglev that has no positions, so its lines and inlined functions are missing",
    remedy: "use Node 25 or later, or record with --no-inlining",
    fault_from_percent: Some(1),
};

static UNKNOWN_BYTECODE: Gap = Gap {
    what: "have interpreted JavaScript functions without names, whose time goes to their callers",
    remedy: "docs/runtimes.md has the versions and the ways to record in which they get names",
    fault_from_percent: Some(5),
};

static UNKNOWN_CODE: Gap = Gap {
    what: "are in code that V8 has not told of, and that its objects do not name, such as WebAssembly under -p",
    remedy: "start Node with --perf-basic-prof",
    fault_from_percent: Some(5),
};

/// Each function has its own copy of the interpreter's entry, which names it. Deoptimised code goes on in the original.
static DEOPTIMISED: Gap = Gap {
    what: "have JavaScript functions without names, which V8 has just taken back into its interpreter",
    remedy: "none: V8 does not tell which they are",
    fault_from_percent: None,
};

pub(super) struct V8Frames {
    runtime: RuntimeId,
    /// The functions that have been sampled, by their logged bytecode.
    interpreted: FxHashMap<ModuleId, Rc<Location>>,
}

impl V8Frames {
    pub(super) fn new(runtime: RuntimeId) -> Self {
        Self { runtime, interpreted: FxHashMap::default() }
    }

    fn function_in(
        &mut self,
        frame_pointer: u64,
        thread: &ThreadCopy<'_>,
        process: &ProcessAt<'_>,
    ) -> Option<Rc<Location>> {
        let pointer = thread.stack.word(frame_pointer.checked_sub(BYTECODE_SLOT)?, 8).ok()?;
        let logged = process.bytecode_at(pointer)?.function;
        if self.interpreted.len() >= MOST_FUNCTIONS {
            self.interpreted.clear();
        }
        let new = || InterpretedFunction::new(&logged.name(), "", [], logged.machine()).at_line(0);
        Some(Rc::clone(self.interpreted.entry(logged.id()).or_insert_with(new)))
    }
}

impl FrameReader for V8Frames {
    fn expand(&mut self, stack: &mut Stack, thread: &ThreadCopy<'_>, process: &mut ProcessAt<'_>) {
        for depth in 0..stack.frames.len() {
            // Until the interpreter has made its frame, the frame pointer is still the caller's.
            if is_interpreter(&stack.frames[depth])
                && let Some(frame_pointer) = stack.frame_pointer_at(depth)
                && stack.frame_pointer_at(depth + 1) != Some(frame_pointer)
                && let Some(function) = self.function_in(frame_pointer, thread, process)
            {
                stack.frames[depth] = function;
            }
        }
    }

    fn gap_in(&self, stack: &Stack) -> Option<&'static Gap> {
        if let LocatedCode::Jit { placement, .. } = &stack.frames.first()?.code
            && placement.function.name().starts_with(MAGLEV)
            && placement.function.lines().is_empty()
        {
            return Some(&MAGLEV_WITHOUT_POSITIONS);
        }
        let is_node = self.runtime == super::NODE.id();
        // The outermost frame of a stack that is cut short lies only in part in the copy.
        let mut callers = stack.frames[..stack.frames.len() - 1].iter().skip(1);
        if callers.any(|caller| is_interpreter(caller)) {
            return Some(if is_node { &UNKNOWN_BYTECODE } else { &DEOPTIMISED });
        }
        (is_node && stack.frames.iter().any(|frame| frame.is_unlogged())).then_some(&UNKNOWN_CODE)
    }
}

/// Whether this is the builtin that makes an interpreted frame, and calls the handlers of the bytecodes.
fn is_interpreter(location: &Location) -> bool {
    const NAMES: &[&str] = &["InterpreterEntryTrampoline", "InterpreterEnterAt"];
    /// `mov rcx, [r15 + r10 * 8]` and `call rcx`, by which a stripped binary's interpreter is known on x86-64.
    const DISPATCH: &[u8] = b"\x4b\x8b\x0c\xd7\xff\xd1";
    let role = location.role_in(super::NODE.id(), || {
        let Some((module, offset)) = location.module() else { return FrameRole::Ordinary };
        // The deoptimiser makes a frame return to the first byte of a builtin, so the name is that of the return address.
        let is_interpreter = match module.raw_name_at(offset + 1) {
            Some(name) => {
                let builtin = name.strip_prefix("Builtin:").or_else(|| name.strip_prefix("Builtins_"));
                builtin.is_some_and(|builtin| starts_with_any(builtin, NAMES))
            }
            None => module.code_before(offset + 1).is_some_and(|code| code.ends_with(DISPATCH)),
        };
        if is_interpreter { FrameRole::DispatchLoop } else { FrameRole::Ordinary }
    });
    role == FrameRole::DispatchLoop
}
