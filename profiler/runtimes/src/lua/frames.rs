//! Tells the engine which native frames stand for Lua functions, and what those are called.

use std::path::Path;

use bytes::Bytes;
use jitperf_code::text::printable_bytes;
use jitperf_engine::{Bytecode, FrameReader, FrameRole, Gap, Location, Stack};
use jitperf_sampler::{CodeDescription, CodeHeader};

use super::names::{self, Chunk};
use super::{ID, TAG};
use crate::walked::{self, WalkGaps, walk_gaps};

static GAPS: WalkGaps = walk_gaps!(
    "Lua",
    "run Lua 5.4 under `jitperf record` with its environment kept; attach with -p to a program that loads \
     Lua later, or does not export it"
);

pub(super) struct LuaFrames;

impl FrameReader for LuaFrames {
    fn read_bytecode(
        &self,
        code: &CodeDescription<'_>,
        read_source: &dyn Fn(&Path) -> Option<Bytes>,
    ) -> Option<Bytecode> {
        let chunk = Chunk::named(code.file_bytes());
        let CodeHeader { first_line, last_line, .. } = code.header;
        let name = match first_line {
            ..=0 => Some("main chunk".to_owned()),
            _ => chunk
                .source(read_source)
                .and_then(|source| names::in_source(&source, first_line as usize, last_line as usize)),
        };
        Some(walked::bytecode_of(code, TAG, &name.unwrap_or_default(), &printable_bytes(&chunk.file_name())))
    }

    fn role_among_walked_frames(&self, location: &Location) -> FrameRole {
        role_of(location)
    }

    fn gap_in(&self, stack: &Stack) -> Option<&'static Gap> {
        GAPS.of(stack, || stack.frames.iter().any(|frame| role_of(frame) == FrameRole::DispatchLoop))
    }
}

fn role_of(location: &Location) -> FrameRole {
    walked::role_by_dispatch_loop(location, ID, "luaV_execute")
}
