//! Node's event loops, which are libuv's. A loop counts its turns, and notes when it starts to wait for events.
//!
//! No exported symbol leads to a loop, so it is searched for: the main thread's among libuv's variables, and a worker's near
//! the root of its stack. A loop is known by a handle inside it that points back to its start.

use std::ops::Range;

use jitperf_chain::LoadedBinary;
use jitperf_sampler::{AddressSpace, Fields, SampledThread};
use rustc_hash::FxHashMap;

use crate::{EventLoop, EventLoops, LoadedRuntime};

/// Fields of `uv_loop_t` on a 64-bit CPU. They are part of libuv's binary interface.
const INTERNAL_FIELDS: u64 = 40;
/// The field `loop` of `wq_async`.
const POINTER_TO_SELF: u64 = 184;
/// The field `events` of `async_io_watcher`, which is 0 until the loop has polled once.
const POLLED_EVENTS: u64 = 500;
/// The milliseconds at which the loop has last read the clock.
const TIME: u64 = 544;

/// The internal fields start with flags. Node sets this one for each loop that runs JavaScript.
const MEASURES_IDLE_TIME: u64 = 1;
/// From libuv 1.45 on, these are `loop_count` and `provider_entry_time`.
const TURNS: u64 = 8;
const WAITING_SINCE: u64 = 136;
/// Before that, there is no count.
const OLD_WAITING_SINCE: u64 = 8;

/// A worker's loop lies within so many bytes below libc's descriptor of its thread.
const TOP_OF_STACK: u64 = 32 << 10;
const MOST_SEARCHED_BYTES: u64 = 16 << 20;
/// A thread makes its loop as soon as it has started.
const MOST_SEARCHES: u8 = 4;

pub(super) struct NodeLoops {
    space: AddressSpace,
    /// The addresses of libuv's variables.
    variables: Vec<Range<u64>>,
    counts_turns: bool,
    /// By tid.
    threads: FxHashMap<u32, SearchedThread>,
}

#[derive(Clone, Copy, Default)]
struct SearchedThread {
    searches: u8,
    address_of_loop: Option<u64>,
}

impl NodeLoops {
    pub(super) fn new(loaded: &LoadedRuntime, pid: u32) -> Option<Self> {
        let shared = loaded.library_of_process(pid, "libuv");
        let binary = shared.as_ref().unwrap_or(loaded).exporting_binary()?;
        binary.symbol(c"uv_run").filter(|_| binary.is_64_bit())?;
        Some(Self {
            space: loaded.space.clone(),
            variables: binary.writable_segments(),
            counts_turns: binary.symbol(c"uv_metrics_info").is_some(),
            threads: FxHashMap::default(),
        })
    }

    fn search_thread(&self, thread: SampledThread) -> Option<u64> {
        if thread.tid == thread.pid {
            return self.variables.iter().find_map(|range| self.search(range.clone()));
        }
        self.search(thread.descriptor.checked_sub(TOP_OF_STACK)?..thread.descriptor)
    }

    fn search(&self, range: Range<u64>) -> Option<u64> {
        let start = range.start.checked_next_multiple_of(8)?;
        let mut words = vec![[0; 8]; (range.end.saturating_sub(start).min(MOST_SEARCHED_BYTES) / 8) as usize];
        self.space.read([(start, words.as_flattened_mut())])?;
        (start..).step_by(8).zip(words).find_map(|(address, word)| {
            let candidate = u64::from_ne_bytes(word);
            let is_loop = address.checked_sub(POINTER_TO_SELF) == Some(candidate)
                && self.counters_of(candidate).is_some();
            is_loop.then_some(candidate)
        })
    }

    /// `None` for a loop that has been closed, or that runs no JavaScript.
    fn counters_of(&self, event_loop: u64) -> Option<u64> {
        let internal = self.space.word(event_loop, INTERNAL_FIELDS)?;
        (self.space.word(internal, 0)? & MEASURES_IDLE_TIME != 0).then_some(internal)
    }
}

impl EventLoops for NodeLoops {
    fn find(&mut self, threads: &dyn Fn() -> Vec<SampledThread>) -> Vec<EventLoop> {
        let earlier = std::mem::take(&mut self.threads);
        let mut loops = Vec::new();
        for thread in threads() {
            let mut searched = earlier.get(&thread.tid).copied().unwrap_or_default();
            // The main thread has a loop for certain, however slowly it starts.
            let may_have_loop = searched.searches < MOST_SEARCHES || thread.tid == thread.pid;
            if searched.address_of_loop.is_none() && may_have_loop {
                searched.searches = searched.searches.saturating_add(1);
                searched.address_of_loop = self.search_thread(thread);
            }
            if let Some(address) = searched.address_of_loop
                && let Some(counters) = self.counters_of(address)
            {
                loops.push(EventLoop { tid: thread.tid, address, counters });
            }
            self.threads.insert(thread.tid, searched);
        }
        loops
    }

    /// The main script runs before the first turn, and holds no loop.
    fn turn(&mut self, event_loop: &EventLoop) -> Option<u64> {
        let mut head = [0; TIME as usize + 8];
        let mut counters = [0; WAITING_SINCE as usize + 8];
        let waiting_since = if self.counts_turns { WAITING_SINCE } else { OLD_WAITING_SINCE };
        let counters = &mut counters[..waiting_since as usize + 8];
        self.space.read([(event_loop.address, &mut head[..]), (event_loop.counters, &mut *counters)])?;
        let (head, counters) = (Fields(&head), Fields(counters));

        let is_open = head.word(INTERNAL_FIELDS) == event_loop.counters;
        if !is_open || head.int(POLLED_EVENTS) == 0 || counters.word(waiting_since) != 0 {
            return None;
        }
        // An older loop reads the clock at each turn, and whenever a timer is set.
        Some(if self.counts_turns { counters.word(TURNS) } else { head.word(TIME) })
    }
}
