//! The threads of this process that run its virtual threads.

use std::collections::BTreeMap;
use std::sync::RwLock;

use jitperf_sampler::AddressSpace;

use crate::{Continuations, JavaThread};

/// Each carrier adds itself as it starts, so that a signal's handler need not search the JVM's list of threads.
pub struct Carriers {
    pub(crate) continuations: Continuations,
    by_tid: RwLock<BTreeMap<u32, JavaThread>>,
}

impl Carriers {
    pub fn new(continuations: Continuations) -> Self {
        Self { continuations, by_tid: RwLock::default() }
    }

    /// Adds a carrier that has just started, and forgets those whose structures have been used again.
    pub fn add(&self, space: &AddressSpace, tid: u32) -> Option<()> {
        /// Another thread's start or end may replace the JVM's list while it is read.
        const TRIES: usize = 5;
        let threads = &self.continuations.threads;
        let has_tid = |thread, tid| threads.ids(space, thread).is_some_and(|ids| ids.tid == tid);
        let find = || threads.newest(space, u32::MAX)?.into_iter().find(|&thread| has_tid(thread, tid));
        let new = (0..TRIES).find_map(|_| find())?;
        let mut by_tid = self.by_tid.write().ok()?;
        by_tid.retain(|&tid, &mut thread| has_tid(thread, tid));
        by_tid.insert(tid, new);
        Some(())
    }

    /// This never waits, so it finds no carrier while another is being added.
    pub(crate) fn find(&self, tid: u32) -> Option<JavaThread> {
        self.by_tid.try_read().ok()?.get(&tid).copied()
    }
}
