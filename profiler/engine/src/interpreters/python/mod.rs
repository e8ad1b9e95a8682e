//! CPython's frames, which a walker has read beside the sample.

mod codes;
mod loops;
mod splice;

use std::collections::VecDeque;
use std::mem;

use jitperf_perf_data::{Record, Sample};
use jitperf_sampler::{Walk, WalkEntry, WalkOutcome, WalkerMessage};
use jitperf_unwind::Machine;
use rustc_hash::FxHashMap;

use self::codes::Codes;
use self::loops::Loops;
use self::splice::Frames;
use crate::{SECOND, Stack};

/// A process can write any messages at all. Beyond this, walks that no sample has claimed yet keep new ones out.
const MOST_KEPT_BYTES: usize = 64 << 20;
/// What a walk takes beside its message, if it is its thread's only one.
const OVERHEAD: usize = 256;

/// Numbers of samples in CPython.
#[derive(Default)]
pub struct PythonCensus {
    /// The walk failed its checks, or did not come.
    pub dropped: u64,
    /// Nothing was there to read their frames.
    pub unread: u64,
    /// Their frames cannot be read, since no signal may come in the kernel.
    pub in_kernel: u64,
    /// They have all their Python frames, and lack native ones between the outer of these.
    pub bridged: u64,
}

#[derive(Default)]
pub(crate) struct Python {
    /// By thread, in order of time.
    walks: FxHashMap<u32, VecDeque<Kept>>,
    /// At least as many as `walks` takes. They are counted anew at each sweep.
    kept_bytes: usize,
    swept_at: u64,
    codes: Codes,
    loops: Loops,
    /// Those of the current sample, if `outcome` says so.
    frames: Frames,
    outcome: Option<WalkOutcome>,
}

struct Kept {
    /// From when until when the thread was busy with this walk.
    start: u64,
    end: u64,
    record: Vec<u8>,
}

pub(crate) enum Join {
    Done,
    /// The sample's walk has not come, and may yet.
    Missing,
    /// The sample is of our own work, and not of the program.
    Overhead,
}

impl Python {
    pub(crate) fn receive(&mut self, record: &Record, now: u64, machine: Machine) {
        match WalkerMessage::parse(&record.bytes) {
            Some(WalkerMessage::Code(code)) => self.codes.add(&code, now, machine),
            Some(WalkerMessage::Walk(walk)) if self.kept_bytes < MOST_KEPT_BYTES && walk.end_time <= now => {
                self.kept_bytes += record.bytes.len() + OVERHEAD;
                let (walks, start) = (self.walks.entry(walk.tid).or_default(), walk.moment.time);
                let kept = Kept { start, end: walk.end_time, record: record.bytes.to_vec() };
                walks.insert(walks.partition_point(|other| other.start <= start), kept);
            }
            _ => {}
        }
    }

    pub(crate) fn forget_thread(&mut self, tid: u32) {
        self.walks.remove(&tid);
    }

    /// Drops what no sample from `time` on can need.
    pub(crate) fn forget_before(&mut self, time: u64) {
        /// Threads that are known to be walked are remembered up to this number.
        const MOST_IDLE_THREADS: usize = 100_000;
        if time.saturating_sub(self.swept_at) < SECOND / 10 {
            return;
        }
        self.swept_at = time;
        self.codes.forget_old(time);
        self.kept_bytes = 0;
        let keeps_idle = self.walks.len() <= MOST_IDLE_THREADS;
        self.walks.retain(|_, walks| {
            while walks.pop_front_if(|walk| walk.end < time).is_some() {}
            self.kept_bytes += walks.iter().map(|walk| walk.record.len() + OVERHEAD).sum::<usize>();
            keeps_idle || !walks.is_empty()
        });
    }

    /// Finds the frames for [`Self::splice`].
    pub(crate) fn join(&mut self, sample: &Sample<'_>) -> Join {
        self.outcome = sample.origin.is_walked.then_some(WalkOutcome::Dropped);
        let missing = if sample.origin.is_walked { Join::Missing } else { Join::Done };
        let Some(walks) = self.walks.get_mut(&sample.tid) else { return missing };
        while walks.pop_front_if(|walk| walk.end < sample.time).is_some() {}
        let Some(kept) = walks.front_mut() else { return missing };
        if kept.start < sample.time {
            return Join::Overhead;
        }
        let Some(WalkerMessage::Walk(walk)) = WalkerMessage::parse(&kept.record) else { return Join::Done };
        if !sample.origin.is_walked || sample.ip.map(|(_, ip)| ip) != Some(walk.moment.instruction_pointer) {
            return Join::Done;
        }
        if resolve(&walk, &self.codes, &mut self.frames).is_none() {
            return missing;
        }
        (kept.start, self.outcome) = (sample.time, Some(walk.outcome));
        Join::Done
    }

    /// Puts the frames among the native ones.
    pub(crate) fn splice(&mut self, sample: &Sample<'_>, stack: &mut Stack, census: &mut PythonCensus) {
        match mem::take(&mut self.outcome) {
            Some(outcome @ (WalkOutcome::Whole | WalkOutcome::Cut))
                if self.frames.stack_pointer == stack.stack_pointer =>
            {
                census.bridged += u64::from(self.frames.splice(stack, outcome, &mut self.loops));
            }
            outcome if self.loops.lack_names(&stack.frames) => match outcome {
                Some(_) => census.dropped += 1,
                None if !stack.kernel.is_empty() && self.walks.contains_key(&sample.tid) => {
                    census.in_kernel += 1
                }
                None => census.unread += 1,
            },
            _ => {}
        }
    }
}

/// `None` if some code object has not been described.
fn resolve(walk: &Walk<'_>, codes: &Codes, frames: &mut Frames) -> Option<()> {
    frames.locations.clear();
    frames.anchors.clear();
    frames.stack_pointer = walk.moment.stack_pointer;
    for entry in walk.entries() {
        match entry {
            WalkEntry::Frame { code, offset } => frames.locations.push(codes.locate(code, offset)?),
            WalkEntry::Anchor(address) => frames.anchors.push((address, frames.locations.len())),
        }
    }
    Some(())
}
