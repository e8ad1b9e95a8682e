//! A runtime that exists only in tests. This file and one row in [`ALL`](crate::ALL) are all that it takes.

use jitperf_engine::{FrameReader, Gap, RuntimeId, Stack};

use crate::{BinaryContents, Runtime, Service, SourceName, SymbolRole};

const ID: RuntimeId = RuntimeId::new("toy");

static NAMELESS_SCRIPT: Gap = Gap {
    what: "are in a toy script that has no name",
    remedy: "start the toy with --names",
    fault_from_percent: Some(1),
};

pub(crate) struct Toy;

impl Runtime for Toy {
    fn id(&self) -> RuntimeId {
        ID
    }

    fn name(&self) -> &'static str {
        "Toy"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        binary.defines("toy_start")
    }

    fn frame_reader(&self) -> Option<Box<dyn FrameReader>> {
        Some(Box::new(ToyFrames))
    }

    fn read_name(&self, logged: &str) -> Option<SourceName> {
        let (name, file) = logged.split_once('@')?;
        Some(SourceName { home: file.into(), ..SourceName::plain(name) })
    }

    fn role(&self, symbol: &str) -> Option<SymbolRole> {
        (symbol == "toy_sweep").then_some(SymbolRole::EntryOf(Service::Collection))
    }
}

struct ToyFrames;

impl FrameReader for ToyFrames {
    fn gap_in(&self, stack: &Stack) -> Option<&'static Gap> {
        // HotSpot has code of this name too. The tests check that each runtime gets only its own advice.
        let mut names = stack.frames.iter().filter_map(|frame| frame.raw_name());
        names.any(|name| name == "Interpreter").then_some(&NAMELESS_SCRIPT)
    }
}
