//! The samples that wait for something, and the one rule that says for how long.
//!
//! A sample can only be unwound in its process as it was at that time. So while it waits, the later records of that
//! process wait behind it, in a line. Other processes go on.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use crate::SECOND;
use crate::feed::LATE_LOAD_LIMIT;
use crate::queue::Queued;

/// The most that all lines together hold. Beyond it, the longest line stops waiting.
pub(crate) const MOST_BYTES: usize = 96 << 20;
/// What a record takes beside its bytes.
const OVERHEAD: usize = 2 * size_of::<Queued>();

/// What a sample may wait for.
#[derive(Clone, Copy)]
pub(crate) enum Awaited {
    /// An interpreter's frames. The thread may lose its CPU between its sample and the walk.
    Frames,
    /// The name of code that is running already.
    Name,
    /// A log that its writer keeps in a buffer, or the replay of an agent that has been woken.
    Log,
    /// The call chain that the kernel writes when the thread returns to user space.
    CallChain,
}

/// The records of one process that wait.
#[derive(Default)]
struct WaitingLine {
    /// The first record is the sample that waits.
    records: VecDeque<Queued>,
    bytes: usize,
}

pub(crate) struct Backlog {
    /// How many nanoseconds a sample may wait for [`Awaited::Log`].
    log_timeout: u64,
    /// By pid. No line is empty.
    lines: BTreeMap<u32, WaitingLine>,
    bytes: usize,
}

impl Backlog {
    pub(crate) fn new(log_timeout: u64) -> Self {
        Self { log_timeout, lines: BTreeMap::new(), bytes: 0 }
    }

    /// How many nanoseconds after its own time a sample stops waiting.
    pub(crate) fn timeout(&self, awaited: Awaited) -> u64 {
        match awaited {
            Awaited::Frames => SECOND / 2,
            Awaited::Name => LATE_LOAD_LIMIT,
            Awaited::Log => self.log_timeout,
            Awaited::CallChain => 60 * SECOND,
        }
    }

    /// The process with the longest line, if the lines hold too many bytes.
    pub(crate) fn pid_to_give_up_on(&self) -> Option<u32> {
        if self.bytes <= MOST_BYTES {
            return None;
        }
        self.lines.iter().max_by_key(|(_, line)| line.bytes).map(|(&pid, _)| pid)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub(crate) fn is_waiting(&self, pid: u32) -> bool {
        self.lines.contains_key(&pid)
    }

    pub(crate) fn waiting_pids(&self) -> Vec<u32> {
        self.lines.keys().copied().collect()
    }

    /// The time of the sample that has waited longest.
    pub(crate) fn earliest_time(&self) -> Option<u64> {
        self.lines.values().filter_map(|line| Some(line.records.front()?.record.time)).min()
    }

    pub(crate) fn records_of(&self, pid: u32) -> impl Iterator<Item = &Queued> {
        self.lines.get(&pid).into_iter().flat_map(|line| &line.records)
    }

    pub(crate) fn push_back(&mut self, pid: u32, mut queued: Queued) {
        // The record is a part of a large buffer, which the sampler needs back in order to go on.
        queued.record.bytes = Bytes::copy_from_slice(&queued.record.bytes);
        self.line_with_room_for(pid, &queued).push_back(queued);
    }

    /// Puts back what [`Backlog::pop_front`] has given.
    pub(crate) fn push_front(&mut self, pid: u32, queued: Queued) {
        self.line_with_room_for(pid, &queued).push_front(queued);
    }

    pub(crate) fn pop_front(&mut self, pid: u32) -> Option<Queued> {
        let line = self.lines.get_mut(&pid)?;
        let queued = line.records.pop_front()?;
        line.bytes -= size(&queued);
        self.bytes -= size(&queued);
        if line.records.is_empty() {
            self.lines.remove(&pid);
        }
        Some(queued)
    }

    fn line_with_room_for(&mut self, pid: u32, queued: &Queued) -> &mut VecDeque<Queued> {
        let line = self.lines.entry(pid).or_default();
        line.bytes += size(queued);
        self.bytes += size(queued);
        &mut line.records
    }
}

fn size(queued: &Queued) -> usize {
    queued.record.bytes.len() + OVERHEAD
}
