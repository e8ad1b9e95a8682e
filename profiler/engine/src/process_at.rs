//! A process at the time of one sample, as the unwinder and the runtimes see it.

use std::rc::Rc;

use jitperf_unwind::{Arch, CodeAtAddress, CodeOrigin, End, Registers, Rule, Rules, StackCopy, UnwoundFrame};

use crate::{LocatedCode, Location, Placement, Process};

pub struct ProcessAt<'a> {
    pub(crate) process: &'a mut Process,
    pub(crate) time: u64,
}

impl<'a> ProcessAt<'a> {
    pub(crate) fn new(process: &'a mut Process, time: u64) -> Self {
        Self { process, time }
    }

    #[inline]
    pub fn locate(&mut self, address: u64) -> Rc<Location> {
        self.process.locate(address, self.time)
    }

    /// The bytecode that the process has logged around an address.
    pub fn bytecode_at(&self, address: u64) -> Option<Placement> {
        self.process.bytecode_at(address, self.time)
    }

    /// Visits at most `depth` frames from `start` on, leaf first.
    #[inline]
    pub(crate) fn walk(
        &mut self,
        start: &WalkStart,
        stack: &StackCopy<'_>,
        depth: usize,
        visit: impl FnMut(UnwoundFrame<'_, UnwinderLocation>),
    ) -> End {
        let mut rules =
            UnwinderProcess { process: self.process, time: self.time, first: start.location.clone() };
        jitperf_unwind::walk(start.registers, stack, &mut rules, depth, visit)
    }
}

/// The first frame of a walk.
pub(crate) struct WalkStart {
    pub(crate) registers: Registers,
    /// Stands in for the code that the registers point at, in order to give the frame another rule.
    pub(crate) location: Option<Rc<Location>>,
}

/// The unwinder's view of a process, for one walk.
struct UnwinderProcess<'a> {
    process: &'a mut Process,
    time: u64,
    /// The answer to the walk's first question, which is about its first frame.
    first: Option<Rc<Location>>,
}

impl Rules for UnwinderProcess<'_> {
    type Code = UnwinderLocation;

    #[inline]
    fn code_at(&mut self, address: u64) -> UnwinderLocation {
        UnwinderLocation(self.first.take().unwrap_or_else(|| self.process.locate(address, self.time)))
    }

    fn address_mask(&self) -> u64 {
        let highest_address = self.process.mappings.end().wrapping_sub(1);
        u64::MAX >> highest_address.leading_zeros().min(63)
    }
}

/// The unwinder's view of a location.
pub(crate) struct UnwinderLocation(pub(crate) Rc<Location>);

impl CodeAtAddress for UnwinderLocation {
    #[inline]
    fn origin(&self) -> CodeOrigin {
        match (&self.0.code, &self.0.mapping) {
            (LocatedCode::Jit { .. } | LocatedCode::Interpreted { .. }, _) => CodeOrigin::Jit,
            (LocatedCode::Native(..), _) => CodeOrigin::Binary,
            (LocatedCode::Unknown, Some(mapping)) if mapping.executable => CodeOrigin::Unknown,
            (LocatedCode::Unknown, _) => CodeOrigin::NotExecutable,
        }
    }

    #[inline]
    fn rule(&self, arch: &Arch) -> Option<&Rule> {
        self.0.rule(arch)
    }

    fn frame_pointer_height(&self, arch: &Arch) -> Option<i32> {
        self.0.frame_pointer_height(arch)
    }
}
