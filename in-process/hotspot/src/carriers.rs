//! The threads of this process that run its virtual threads.

use std::sync::RwLock;

use jitperf_sampler::AddressSpace;

use crate::{Continuations, JavaThread};

/// Each carrier adds itself as it starts, so that a signal's handler need not search the JVM's list of threads.
pub struct Carriers {
    pub(crate) continuations: Continuations,
    /// There is about one for each CPU.
    known: RwLock<Vec<Carrier>>,
}

struct Carrier {
    tid: u32,
    thread: JavaThread,
}

impl Carriers {
    pub fn new(continuations: Continuations) -> Self {
        Self { continuations, known: RwLock::default() }
    }

    /// Adds a carrier that has just started, and forgets those whose structures have been used again.
    pub fn add(&self, space: &AddressSpace, tid: u32) -> Option<()> {
        /// Another thread's start or end may replace the JVM's list while it is read.
        const TRIES: usize = 5;
        let threads = &self.continuations.threads;
        let has_tid = |thread, tid| threads.ids(space, thread).is_some_and(|ids| ids.tid == tid);
        let find = || threads.newest(space, u32::MAX)?.into_iter().find(|&thread| has_tid(thread, tid));
        let new = (0..TRIES).find_map(|_| find())?;
        let mut known = self.known.write().ok()?;
        known.retain(|old| old.tid != tid && has_tid(old.thread, old.tid));
        known.push(Carrier { tid, thread: new });
        Some(())
    }

    /// This never waits, so it finds no carrier while another is being added.
    pub(crate) fn find(&self, tid: u32) -> Option<JavaThread> {
        let known = self.known.try_read().ok()?;
        Some(known.iter().find(|carrier| carrier.tid == tid)?.thread)
    }
}
