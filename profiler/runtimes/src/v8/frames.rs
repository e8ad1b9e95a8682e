//! V8's stacks need no change, since each of its functions has a physical frame or is inlined into one.

use jitperf_engine::{FrameReader, FrameRole, Gap, LocatedCode, Location, Stack};

use crate::Runtime;
use crate::interface::names::starts_with_any;

/// How the names of Maglev's code start.
const MAGLEV: &str = "JS:+";

/// Some versions of V8 do not say what this compiler has inlined.
static MAGLEV_WITHOUT_POSITIONS: Gap = Gap {
    what: "are in code of V8's Maglev that has no positions, so its lines and inlined functions are missing",
    remedy: "use Node 25 or later, or record with --no-inlining",
    fault_from_percent: Some(1),
};

/// Each function has its own copy of the interpreter's entry, which names it. Deoptimised code goes on in the original.
static SHARED_INTERPRETER: Gap = Gap {
    what: "have JavaScript functions without names, which V8 has just taken back into its interpreter",
    remedy: "none: V8 does not tell which they are",
    fault_from_percent: None,
};

pub(super) struct V8Frames;

impl FrameReader for V8Frames {
    fn gap_in(&self, stack: &Stack) -> Option<&'static Gap> {
        if let LocatedCode::Jit { placement, .. } = &stack.frames.first()?.code
            && placement.function.name().starts_with(MAGLEV)
            && placement.function.lines().is_empty()
        {
            return Some(&MAGLEV_WITHOUT_POSITIONS);
        }
        let mut callers = stack.frames.iter().skip(1);
        callers.any(|caller| is_shared_interpreter(caller)).then_some(&SHARED_INTERPRETER)
    }
}

fn is_shared_interpreter(caller: &Location) -> bool {
    const NAMES: &[&str] = &["Builtin:InterpreterEntryTrampoline", "Builtins_InterpreterEnterAt"];
    let role = caller.role_in(super::NODE.id(), || {
        // The deoptimiser makes a frame return to the first byte of a builtin, so the name is that of the return address.
        let name = caller.module().and_then(|(module, offset)| module.raw_name_at(offset + 1));
        if name.is_some_and(|name| starts_with_any(&name, NAMES)) {
            FrameRole::DispatchLoop
        } else {
            FrameRole::Ordinary
        }
    });
    role == FrameRole::DispatchLoop
}
