//! What the frames of a walk need to know of their process.

use std::path::Path;

use bytes::Bytes;
use jitperf_sampler::CodeDescription;
use jitperf_unwind::Machine;

use crate::stack::is_known_root;
use crate::{Bytecode, FrameRole, KnownRuntimes, Location, Placement, Process, RuntimeId};

/// A location remembers under this id whether it is a declared dispatch loop.
const DECLARED: RuntimeId = RuntimeId::new("");

pub(crate) trait WalkedProcess {
    fn elf_machine(&self) -> u16;

    fn read_bytecode(&self, code: &CodeDescription<'_>) -> Option<Bytecode>;

    /// The bytecode that the process has logged around an address.
    fn bytecode_at(&self, address: u64) -> Option<Placement>;

    /// `declared_loop` is the address of the dispatch loop that the VM has declared, or 0.
    fn role_of(&self, location: &Location, declared_loop: u64) -> FrameRole;

    /// Whether this frame starts a stack that a thread may switch to.
    fn is_root_of_fiber(&self, _: &Location) -> bool {
        false
    }
}

/// A process at the time of a sample.
pub(crate) struct SampledProcess<'a> {
    pub(crate) process: &'a Process,
    pub(crate) time: u64,
    pub(crate) machine: Machine,
    pub(crate) runtimes: &'a KnownRuntimes,
    pub(crate) read_source: &'a dyn Fn(&Path) -> Option<Bytes>,
}

impl WalkedProcess for SampledProcess<'_> {
    fn elf_machine(&self) -> u16 {
        self.machine.elf_machine()
    }

    fn read_bytecode(&self, code: &CodeDescription<'_>) -> Option<Bytecode> {
        self.runtimes.reader_named(code.header.runtime)?.read_bytecode(code, self.read_source)
    }

    fn bytecode_at(&self, address: u64) -> Option<Placement> {
        self.process.bytecode_at(address, self.time)
    }

    fn is_root_of_fiber(&self, location: &Location) -> bool {
        is_known_root(location, self.process, self.runtimes)
    }

    fn role_of(&self, location: &Location, declared_loop: u64) -> FrameRole {
        if declared_loop == 0 {
            return self.runtimes.role_among_walked_frames(self.process.runtimes(), location);
        }
        location.role_in(DECLARED, || {
            let declared = self.process.locate_uncached(declared_loop, self.time);
            if is_part_of(location, &declared) { FrameRole::DispatchLoop } else { FrameRole::Ordinary }
        })
    }
}

/// Whether a location is in the same function as another, or in a part or a copy that the compiler has made of it.
fn is_part_of(location: &Location, function: &Location) -> bool {
    let start_of = |location: &Location| {
        let (module, offset) = location.module()?;
        Some((module.id(), module.code_around(offset)?.0))
    };
    let (Some((module, start)), Some((other_module, other_start))) = (start_of(location), start_of(function))
    else {
        return false;
    };
    let has_its_name = || match (location.raw_name(), function.raw_name()) {
        (Some(name), Some(other)) => name.strip_prefix(&*other).is_some_and(|rest| rest.starts_with('.')),
        _ => false,
    };
    module == other_module && (start == other_start || has_its_name())
}
