//! Tells the engine which native frames stand for Python functions, so that it can put a walk's frames there.

use std::path::Path;

use bytes::Bytes;
use jitperf_code::{Detail, Module};
use jitperf_cpython::Lines;
use jitperf_engine::{Bytecode, FrameReader, FrameRole, Gap, LineRun, LocatedCode, Location, Stack};
use jitperf_sampler::CodeDescription;

use super::{ID, names};
use crate::interface::names::starts_with_any;
use crate::walked::{WalkGaps, walk_gaps};

static GAPS: WalkGaps = walk_gaps!(
    "Python",
    "run CPython 3.9 or later under `jitperf record` with its environment kept, or attach to it with -p; \
     one that is linked into a program must export its symbols, or not be stripped"
);

pub(super) struct CpythonFrames;

impl FrameReader for CpythonFrames {
    fn read_bytecode(
        &self,
        code: &CodeDescription<'_>,
        _: &dyn Fn(&Path) -> Option<Bytes>,
    ) -> Option<Bytecode> {
        let file = code.file();
        let lines = Lines::decode(code).runs().map(|(end, line)| LineRun { end, line }).collect();
        Some(Bytecode { name: names::make(&code.name(), &file, code.header.first_line), file, lines })
    }

    fn role_among_walked_frames(&self, location: &Location) -> FrameRole {
        role_of(location)
    }

    fn gap_in(&self, stack: &Stack) -> Option<&'static Gap> {
        // With trampolines, the native stack has the names of the Python functions.
        let has = |role| stack.frames.iter().any(|frame| role_of(frame) == role);
        GAPS.of(stack, || {
            (has(FrameRole::DispatchLoop) && !has(FrameRole::Trampoline)) || is_all_nameless(stack)
        })
    }
}

/// Whether the stack is deep in a CPython that has no symbols at all, so that its loop cannot be told.
fn is_all_nameless(stack: &Stack) -> bool {
    /// A program's own `main` and its neighbours have fewer frames.
    const DEEP: usize = 6;
    let own = || stack.frames.iter().filter(|frame| frame.runtime_of_binary() == Some(ID));
    own().all(|frame| frame.raw_name().is_none()) && own().count() >= DEEP
}

fn role_of(location: &Location) -> FrameRole {
    location.role_in(ID, || match &location.code {
        LocatedCode::Native(binary, address) if location.runtime_of_binary() == Some(ID) => {
            let symbol = binary.frames_at(*address, Detail::Frugal).pop().and_then(|symbol| symbol.function);
            if symbol.is_some_and(|name| evaluates_bytecode(&name)) {
                FrameRole::DispatchLoop
            } else {
                FrameRole::Ordinary
            }
        }
        // A frame hook, CPython's or our package's, puts one of these on the stack for each function.
        LocatedCode::Jit { placement, .. } if placement.function.name().starts_with(names::TAG) => {
            FrameRole::Trampoline
        }
        _ => FrameRole::Ordinary,
    })
}

fn evaluates_bytecode(symbol: &str) -> bool {
    // The compiler may have split the first into parts such as `.cold`. In a tail-calling build, each instruction is a
    // function that jumps to the next. The last is Python 2's.
    starts_with_any(symbol, &["_PyEval_EvalFrameDefault", "_TAIL_CALL_"]) || symbol == "PyEval_EvalFrameEx"
}

#[test]
fn the_instructions_of_a_tail_calling_build_are_its_loop() {
    assert!(evaluates_bytecode("_TAIL_CALL_BINARY_OP.llvm.1234") && !evaluates_bytecode("PyNumber_Add"));
}
