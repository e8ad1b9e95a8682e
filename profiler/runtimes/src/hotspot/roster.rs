//! A copy of the JVM's list of threads, which is kept up to date with few reads.

use jitperf_hotspot::{JavaThread, ThreadIds, Threads};
use jitperf_sampler::{AddressSpace, Fields, MOST_BLOCKS, SampledThread};
use rustc_hash::FxHashMap;

use crate::KnownThread;

/// In nanoseconds. The recorder asks about many threads in a row, and one look at the JVM's list serves for them all.
const FRESH_FOR: u64 = 1_000_000;

pub(super) struct Roster {
    space: AddressSpace,
    threads: Threads,
    ids: FxHashMap<JavaThread, ThreadIds>,
    /// The answers of [`Self::find`], by the recorder's tid.
    found: FxHashMap<u32, JavaThread>,
    version: Option<ListVersion>,
    checked_at: u64,
    /// The last answer of [`Self::search`]. The next search is likely to have the same one.
    last_match: Option<JavaThread>,
}

/// Threads join the list only at one end, so any change to it changes one of these.
#[derive(Clone, Copy, PartialEq, Eq)]
struct ListVersion {
    count: u32,
    newest: ThreadIds,
}

impl Roster {
    pub(super) fn new(space: AddressSpace, threads: Threads) -> Self {
        Self {
            space,
            threads,
            ids: FxHashMap::default(),
            found: FxHashMap::default(),
            version: None,
            checked_at: 0,
            last_match: None,
        }
    }

    /// `None` if the thread runs no Java code, as a collector's threads do not.
    pub(super) fn find(&mut self, thread: SampledThread) -> Option<JavaThread> {
        let is_fresh = jitperf_sampler::now() < self.checked_at + FRESH_FOR;
        if !is_fresh || !self.found.contains_key(&thread.tid) {
            self.update()?;
        }
        if let Some(&known) = self.found.get(&thread.tid) {
            return Some(known);
        }
        let (&found, _) = self.ids.iter().find(|(_, ids)| thread.is(ids.pthread_self, ids.tid.into()))?;
        self.found.insert(thread.tid, found);
        Some(found)
    }

    /// `None` if the JVM has no such thread.
    pub(super) fn identify(&self, thread: JavaThread) -> Option<KnownThread> {
        let ids = self.ids.get(&thread)?;
        Some(KnownThread { pthread_self: ids.pthread_self, tid: ids.tid.into() })
    }

    pub(super) fn has(&self, thread: JavaThread) -> bool {
        self.ids.contains_key(&thread)
    }

    /// The thread whose `size` bytes at `offset` pass a test that at most one thread can pass.
    pub(super) fn search(
        &mut self,
        offset: u64,
        size: usize,
        test: impl Fn(Fields<'_>) -> bool,
    ) -> Option<JavaThread> {
        let search_among = |threads: &[JavaThread]| {
            let mut blocks = vec![0; threads.len() * size];
            self.space.gather(
                threads.iter().map(|thread| thread.0.wrapping_add(offset)),
                size,
                &mut blocks,
            )?;
            Some(threads[blocks.chunks(size).position(|block| test(Fields(block)))?])
        };
        if let Some(found) = search_among(self.last_match.as_slice()) {
            return Some(found);
        }
        let all: Vec<_> = self.ids.keys().copied().collect();
        self.last_match = Some(all.chunks(MOST_BLOCKS).find_map(search_among)?);
        self.last_match
    }

    /// Fails if the list changes every time that it is read.
    fn update(&mut self) -> Option<()> {
        const TRIES: usize = 3;
        (0..TRIES).find_map(|_| self.try_to_update())?;
        self.checked_at = jitperf_sampler::now();
        Some(())
    }

    fn try_to_update(&mut self) -> Option<()> {
        let version = self.read_version()?;
        if self.version == Some(version) {
            return Some(());
        }
        let mut ids = FxHashMap::default();
        // A new thread may have the address of one that has ended. But once a thread is known, so are all older ones.
        let mut has_reached_known = false;
        for thread in self.threads.newest(&self.space, version.count)? {
            let known = self.ids.get(&thread).copied();
            let current =
                known.filter(|_| has_reached_known).or_else(|| self.threads.ids(&self.space, thread))?;
            has_reached_known = known == Some(current);
            ids.insert(thread, current);
        }
        if ids.len() != version.count as usize || self.read_version()? != version {
            return None;
        }
        self.found.retain(|_, thread| ids.get(thread) == self.ids.get(thread));
        self.ids = ids;
        self.version = Some(version);
        self.last_match = None;
        Some(())
    }

    fn read_version(&self) -> Option<ListVersion> {
        let Self { space, threads, .. } = self;
        let newest = *threads.newest(space, 1)?.first()?;
        Some(ListVersion { count: threads.count(space)?, newest: threads.ids(space, newest)? })
    }
}
