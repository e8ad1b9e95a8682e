//! Tells the engine which native frames stand for PHP functions, and what those are called.

use std::path::Path;

use bytes::Bytes;
use jitperf_code::text::printable_bytes;
use jitperf_engine::{Bytecode, FrameReader, FrameRole, Gap, Location, Stack};
use jitperf_sampler::CodeDescription;

use super::{ID, TAG};
use crate::walked::{self, WalkGaps, walk_gaps};

static GAPS: WalkGaps = walk_gaps!(
    "PHP",
    "run PHP 8.0 to 8.5, not built thread-safe, under `jitperf record` with its environment kept, or attach \
     to it with -p"
);

pub(super) struct PhpFrames;

impl FrameReader for PhpFrames {
    fn read_bytecode(
        &self,
        code: &CodeDescription<'_>,
        _: &dyn Fn(&Path) -> Option<Bytes>,
    ) -> Option<Bytecode> {
        Some(walked::bytecode_of(
            code,
            TAG,
            &printable_bytes(code.name_bytes()),
            &printable_bytes(code.file_bytes()),
        ))
    }

    fn role_among_walked_frames(&self, location: &Location) -> FrameRole {
        role_of(location)
    }

    fn gap_in(&self, stack: &Stack) -> Option<&'static Gap> {
        GAPS.of(stack, || stack.frames.iter().any(|frame| role_of(frame) == FrameRole::DispatchLoop))
    }
}

fn role_of(location: &Location) -> FrameRole {
    if location.is_generated() {
        return FrameRole::CompiledCode;
    }
    walked::role_by_dispatch_loop(location, ID, "execute_ex")
}
