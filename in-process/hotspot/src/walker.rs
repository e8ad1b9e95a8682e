//! Sends a virtual thread's frozen frames with each of its samples.
//!
//! The thread changes those frames whenever it yields or returns, so they must be copied while it stands at the sample.

use std::collections::BTreeMap;
use std::sync::RwLock;

use jitperf_sampler::{
    AddressSpace, MessageBuilder, SampleMoment, SampledThread, SendMessage, WalkEntry, WalkOutcome, Walker,
};

use crate::chunks::{ChunkLayout, FrozenCopy};
use crate::{Classes, Heap, JavaThread, Tables, Threads};

/// The threads of a JVM that run its virtual threads.
pub struct Carriers {
    threads: Threads,
    heap: Heap,
    chunks: ChunkLayout,
    /// A walk never waits for this lock.
    by_tid: RwLock<BTreeMap<u32, JavaThread>>,
}

impl Carriers {
    /// `None` if the JVM's layout is not known, or if its collector moves objects while the program runs.
    pub fn new(space: &AddressSpace, tables: &Tables) -> Option<Self> {
        Some(Self {
            threads: Threads::new(tables)?,
            heap: Heap::new(space, tables).filter(Heap::moves_only_in_pauses)?,
            chunks: ChunkLayout::new(space, &Classes::new(tables)?)?,
            by_tid: RwLock::default(),
        })
    }

    /// Adds a carrier that has just started, and forgets those whose structures have been used again.
    pub fn add(&self, space: &AddressSpace, tid: u32) -> Option<()> {
        /// Another thread's start or end may replace the JVM's list while it is read.
        const TRIES: usize = 5;
        let has_tid = |thread, tid| self.threads.ids(space, thread).is_some_and(|ids| ids.tid == tid);
        let find = || self.threads.newest(space, u32::MAX)?.into_iter().find(|&thread| has_tid(thread, tid));
        let new = (0..TRIES).find_map(|_| find())?;
        let mut by_tid = self.by_tid.write().ok()?;
        by_tid.retain(|&tid, &mut thread| has_tid(thread, tid));
        by_tid.insert(tid, new);
        Some(())
    }

    fn copy_frames(&self, space: &AddressSpace, tid: u32, copy: &mut FrozenCopy) -> Option<()> {
        let thread = *self.by_tid.try_read().ok()?.get(&tid)?;
        // A thread in native code does not hold a collection up.
        self.heap.while_still(space, || {
            let carrier = self.threads.platform_object(space, &self.heap, thread)?;
            self.chunks.copy_frames(space, &self.heap, carrier, copy)
        })
    }
}

/// Its walks have only [words](WalkEntry::Word), and none unless the thread carries a virtual thread with frozen frames.
#[derive(Default)]
pub struct FrozenFrameWalker {
    copy: FrozenCopy,
    message: MessageBuilder,
    /// Where and when the last walk ended. The stack pointer tells the thread.
    last_end: SampleMoment,
}

impl Walker for FrozenFrameWalker {
    type Interpreter = &'static Carriers;

    fn walk(
        &mut self,
        carriers: &Self::Interpreter,
        space: AddressSpace,
        thread: SampledThread,
        moment: SampleMoment,
        send: &mut SendMessage<'_>,
    ) {
        if moment.is_right_after(self.last_end) {
            send(self.message.walk_between(thread.tid, self.last_end, moment.time));
            return;
        }
        self.copy.clear();
        if carriers.copy_frames(&space, thread.tid, &mut self.copy).is_none() {
            self.copy.clear();
        }

        self.last_end = SampleMoment { time: jitperf_sampler::now(), ..moment };
        self.message.start_walk(thread.tid, moment, self.last_end.time, WalkOutcome::Whole);
        for word in self.copy.words() {
            self.message.add_entry(WalkEntry::Word(word));
        }
        send(self.message.finish());
    }
}
