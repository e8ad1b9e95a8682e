//! Erlang's BEAM, whose processes have stacks of their own.

use jitperf_engine::{FrameReader, RuntimeId, StackRoots};

use crate::{BinaryContents, Runtime};

pub(crate) struct Erlang;

impl Runtime for Erlang {
    fn id(&self) -> RuntimeId {
        RuntimeId::new("erlang")
    }

    fn name(&self) -> &'static str {
        "Erlang"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        binary.defines("enif_alloc")
    }

    fn file_stems(&self) -> &'static [&'static str] {
        &["beam"]
    }

    fn frame_reader(&self) -> Option<Box<dyn FrameReader>> {
        // The stack of each Erlang process starts in one of these.
        Some(Box::new(StackRoots(&["$global::process_exit", "$erts_beamasm:normal_exit/0"])))
    }

    fn advice_without_names(&self) -> Option<&'static str> {
        Some("start it with ERL_FLAGS='+JPperf map'")
    }
}
