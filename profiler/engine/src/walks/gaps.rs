//! What a walk can lack in any interpreter. A VM that has declared its frames is no runtime, so the engine speaks for it.

use super::frames::WalkedFrames;
use crate::{Gap, Stack};

pub(super) static TOO_MANY_FRAMES: Gap = Gap {
    what: "are cut short: they have more interpreted frames than a sample holds, which is about 5,000",
    remedy: "none: the innermost frames are kept",
    fault_from_percent: Some(1),
};

pub(super) static DETACHED_COROUTINE: Gap = Gap {
    what: "are of a coroutine that was being switched, and lack its callers",
    remedy: "none: the interpreter had unlinked those frames",
    fault_from_percent: None,
};

static UNREAD_FRAMES: Gap = Gap {
    what: "lack the interpreted frames that their VM has declared",
    remedy: "check that each thread sets its root, that all bytecode is logged, and the declaration's routes; \
             docs/interpreters.md has the rules",
    fault_from_percent: Some(1),
};

static UNREAD_INNERMOST_FRAME: Gap = Gap {
    what: "lack their innermost interpreted frame, whose position is in no logged bytecode",
    remedy: "log all bytecode; give each new frame a position, or add `bytecode` to the declaration",
    fault_from_percent: Some(3),
};

static POSITIONS_OUTSIDE_BYTECODE: Gap = Gap {
    what: "have interpreted callers without lines, whose positions are outside their bytecode",
    remedy: "store the position before each call; if it is an index, declare `position_scale`",
    fault_from_percent: Some(3),
};

/// The next two can be right for a while: after a `longjmp`, and while compiled code runs the only frame.
static FRAMES_WITHOUT_LOOP: Gap = Gap {
    what: "are outside the dispatch loop that their VM has declared, although its root leads to frames",
    remedy: "check that `dispatch_loop` is the function that runs the bytecode, and no wrapper of it",
    fault_from_percent: Some(50),
};

static ONLY_NATIVE_FRAMES: Gap = Gap {
    what: "are in the dispatch loop that their VM has declared, and have no frame that runs bytecode",
    remedy: "check the declaration's `is_native`",
    fault_from_percent: Some(50),
};

/// What may be wrong with the declaration by which this stack has got its frames.
pub(super) fn of_declaration(stack: &Stack, walked: &WalkedFrames) -> Option<&'static Gap> {
    if stack.lacks_walked_frames {
        Some(&UNREAD_FRAMES)
    } else if walked.lacks_innermost {
        Some(&UNREAD_INNERMOST_FRAME)
    } else if walked.frames.is_empty() {
        let is_in_loop = walked.has_host && stack.frames.first().is_some_and(|leaf| leaf.is_native());
        is_in_loop.then_some(&ONLY_NATIVE_FRAMES)
    } else if !walked.has_host {
        stack.verdict.is_some_and(|verdict| verdict.is_whole).then_some(&FRAMES_WITHOUT_LOOP)
    } else {
        let mut callers = walked.frames.iter().skip(1);
        callers.any(|caller| caller.offset.is_none()).then_some(&POSITIONS_OUTSIDE_BYTECODE)
    }
}

/// Whether the gap goes away when the VM has logged its bytecode.
pub(crate) fn is_of_unlogged_bytecode(gap: &Gap) -> bool {
    [&UNREAD_FRAMES, &UNREAD_INNERMOST_FRAME].contains(&gap)
}
