//! Go, which is compiled ahead of time, and runs its goroutines on stacks of their own.

mod frames;

use jitperf_engine::{FrameReader, RuntimeId};

use crate::{BinaryContents, Runtime};

pub(crate) struct Go;

impl Runtime for Go {
    fn id(&self) -> RuntimeId {
        RuntimeId::new("go")
    }

    fn name(&self) -> &'static str {
        "Go"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        binary.has_section(".go.buildinfo") || binary.has_section(".gopclntab")
    }

    fn frame_reader(&self) -> Option<Box<dyn FrameReader>> {
        Some(Box::new(frames::GoFrames))
    }
}
