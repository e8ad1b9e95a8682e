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
        let name = printable_bytes(&without_origin_of_class(code.name_bytes())).into_owned();
        Some(walked::bytecode_of(code, TAG, &name, &printable_bytes(code.file_bytes())))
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

/// The name of an anonymous class goes on after a NUL with its file and a counter, which PHP itself never shows.
fn without_origin_of_class(name: &[u8]) -> Vec<u8> {
    match (memchr::memchr(0, name), memchr::memmem::rfind(name, b"::")) {
        (Some(origin), Some(method)) if origin < method => [&name[..origin], &name[method..]].concat(),
        _ => name.to_vec(),
    }
}

#[test]
fn an_anonymous_class_reads_as_php_shows_it() {
    assert_eq!(without_origin_of_class(b"class@anonymous\0/a.php:13$1::run"), b"class@anonymous::run");
    assert_eq!(without_origin_of_class(b"App\\Job::run"), b"App\\Job::run");
}
