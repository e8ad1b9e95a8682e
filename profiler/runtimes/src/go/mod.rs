//! Go, which is compiled ahead of time, and runs its goroutines on stacks of their own.

use jitperf_engine::{FrameReader, RuntimeId, StackRoots};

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
        // The stacks of goroutines and of the scheduler's threads start in these.
        Some(Box::new(StackRoots(&[
            "runtime.goexit",
            "runtime.goexit.abi0",
            "runtime.mstart.abi0",
            "runtime.rt0_go.abi0",
        ])))
    }
}
