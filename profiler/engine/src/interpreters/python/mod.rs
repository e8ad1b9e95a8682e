//! CPython's frames, which a walker has read beside the sample.

mod codes;
mod loops;
mod splice;

use std::collections::VecDeque;
use std::mem;

use jitperf_cpython::{Entry, Message, Outcome, Walk};
use jitperf_perf_data::{Record, Sample};
use jitperf_unwind::Machine;
use rustc_hash::FxHashMap;

use self::codes::Codes;
use self::loops::Loops;
use self::splice::Frames;
use crate::{SECOND, Stack};

/// A thread may lose its CPU between its sample and its walk.
const PATIENCE: u64 = SECOND / 2;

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
    codes: Codes,
    loops: Loops,
    /// Those of the current sample, if `outcome` says so.
    frames: Frames,
    outcome: Option<Outcome>,
}

struct Kept {
    /// From when until when the thread was busy with this walk.
    start: u64,
    end: u64,
    record: Vec<u8>,
}

pub(crate) enum Join {
    Done,
    /// The sample's walk may yet come.
    Later,
    /// The sample is of our own work, and not of the program.
    Overhead,
}

impl Python {
    pub(crate) fn receive(&mut self, record: &Record, now: u64, machine: Machine) {
        match Message::parse(&record.bytes) {
            Some(Message::Code(code)) => self.codes.add(&code, now, machine),
            Some(Message::Walk(walk)) => {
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

    /// Finds the frames for [`Self::splice`]. Nothing more will come from before `now`.
    pub(crate) fn join(&mut self, sample: &Sample<'_>, now: u64) -> Join {
        self.outcome = sample.origin.is_walked.then_some(Outcome::Dropped);
        let may_wait = sample.origin.is_walked && now.saturating_sub(sample.time) < PATIENCE;
        let missing = if may_wait { Join::Later } else { Join::Done };
        let Some(walks) = self.walks.get_mut(&sample.tid) else { return missing };
        while walks.pop_front_if(|walk| walk.end < sample.time).is_some() {}
        let Some(kept) = walks.front_mut() else { return missing };
        if kept.start < sample.time {
            return Join::Overhead;
        }
        let Some(Message::Walk(walk)) = Message::parse(&kept.record) else { return Join::Done };
        if !sample.origin.is_walked || sample.ip.map(|(_, ip)| ip) != Some(walk.moment.instruction_pointer) {
            return Join::Done;
        }
        self.codes.forget_old(sample.time);
        if resolve(&walk, &self.codes, &mut self.frames).is_none() {
            return missing;
        }
        (kept.start, self.outcome) = (sample.time, Some(walk.outcome));
        Join::Done
    }

    /// Puts the frames among the native ones.
    pub(crate) fn splice(&mut self, sample: &Sample<'_>, stack: &mut Stack, census: &mut PythonCensus) {
        match mem::take(&mut self.outcome) {
            Some(outcome @ (Outcome::Whole | Outcome::Cut))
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
            Entry::Frame { code, offset } => frames.locations.push(codes.locate(code, offset)?),
            Entry::Anchor(address) => frames.anchors.push((address, frames.locations.len())),
        }
    }
    Some(())
}
