//! Copies a virtual thread's frozen frames from outside: in a JVM that has been attached to, and while its carrier is blocked.

use std::sync::{Mutex, PoisonError};

use jitperf_hotspot::{Continuations, FrozenFrameWalker, Tables, Threads};
use jitperf_sampler::{AddressSpace, SampleMoment, SampledThread, SendMessage};

use super::roster::Roster;
use crate::{LoadedRuntime, OutsideWalker};

pub(super) struct FrozenFramesFromOutside {
    continuations: Continuations,
    roster: Mutex<Roster>,
    walker: Mutex<FrozenFrameWalker>,
}

impl FrozenFramesFromOutside {
    /// `None` unless the JVM has virtual threads whose frames can be read. With a walker, each sample stops its thread.
    pub(super) fn new(loaded: &LoadedRuntime) -> Option<Self> {
        let tables = Tables::read(&loaded.space, &super::table_symbols(loaded)?)?;
        Some(Self {
            continuations: Continuations::new(&loaded.space, &tables)?,
            roster: Mutex::new(Roster::new(loaded.space.clone(), Threads::new(&tables)?)),
            walker: Mutex::default(),
        })
    }
}

impl OutsideWalker for FrozenFramesFromOutside {
    fn walk(
        &self,
        space: AddressSpace,
        thread: SampledThread,
        moment: SampleMoment,
        send: &mut SendMessage<'_>,
    ) {
        let carrier = self.roster.lock().unwrap_or_else(PoisonError::into_inner).find(thread);
        let mut walker = self.walker.lock().unwrap_or_else(PoisonError::into_inner);
        walker.walk_carrier(&self.continuations, &space, carrier, thread.tid, moment, send);
    }
}
