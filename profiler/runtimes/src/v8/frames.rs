//! V8's stacks need no change, since each of its functions has a physical frame or is inlined into one.

use jitperf_engine::{FrameReader, Gap, LocatedCode, Stack};

/// How the names of Maglev's code start.
const MAGLEV: &str = "JS:+";

/// Some versions of V8 do not say what this compiler has inlined.
static MAGLEV_WITHOUT_POSITIONS: Gap = Gap {
    what: "are in code of V8's Maglev that has no positions, so its lines and inlined functions are missing",
    remedy: "use Node 25 or later, or record with --no-inlining",
    fault_from_percent: Some(1),
};

pub(super) struct V8Frames;

impl FrameReader for V8Frames {
    fn gap_in(&self, stack: &Stack) -> Option<&'static Gap> {
        let LocatedCode::Jit { placement, .. } = &stack.frames.first()?.code else { return None };
        let function = &placement.function;
        (function.name().starts_with(MAGLEV) && function.lines().is_empty())
            .then_some(&MAGLEV_WITHOUT_POSITIONS)
    }
}
