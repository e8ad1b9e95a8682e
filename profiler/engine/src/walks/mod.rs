//! Interpreted frames that a walker has read beside a sample, and has sent in a message of its own.
//!
//! For each sample, [`Walks::join`] finds the walk, and [`Walks::splice`] puts its frames among the physical ones.

mod bytecode;
mod dumps;
mod frames;
pub(crate) mod gaps;
mod hosts;
mod labels;
mod position;
mod process;
mod runs;
mod splice;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::rc::Rc;

use jitperf_perf_data::{Record, Sample};
use jitperf_sampler::{Walk, WalkEntry, WalkOutcome, WalkerMessage};
use rustc_hash::FxHashMap;

use self::bytecode::KnownCode;
pub use self::bytecode::{Bytecode, LineRun};
use self::dumps::FoundCode;
use self::frames::WalkedFrames;
use self::position::PositionRegisters;
pub(crate) use self::process::{SampledProcess, WalkedProcess};
use crate::{FrameRole, Location, Process, SECOND, Stack};

/// A process can write any messages at all. Beyond this size, the walks that no sample has claimed keep new ones out.
const MOST_KEPT_BYTES: usize = 64 << 20;
/// What a walk takes beside its message, if it is its thread's only one.
const OVERHEAD: usize = 256;
/// So many threads are remembered as having a walker while none of their walks is kept.
const MOST_IDLE_THREADS: usize = 100_000;
const SWEEP_INTERVAL: u64 = SECOND / 10;

/// Whether a stack has the frames of a walker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WalkState {
    /// The sample is from a finished recording, which has no messages of walkers.
    #[default]
    NotExpected,
    /// No walker has read the thread.
    NoWalker,
    /// The thread has a walker, but was in the kernel, where no signal may interrupt it.
    InKernel,
    /// The walk failed its checks, or did not come.
    Dropped,
    Spliced,
    /// The walked frames reach a root that the physical ones did not. So native frames are missing among the outer ones.
    Bridged,
}

#[derive(Default)]
pub(crate) struct Walks {
    /// Each thread's walks, in order of time.
    by_thread: FxHashMap<u32, VecDeque<KeptWalk>>,
    /// At least as many bytes as `by_thread` takes. They are counted anew at each sweep.
    kept_bytes: usize,
    swept_at: u64,
    code: KnownCode,
    found_code: FoundCode,
    /// The walk of the current sample, if `outcome` says that it has one.
    entries: Vec<WalkEntry>,
    stack_pointer: u64,
    /// `None` if no walk belongs to the current sample.
    outcome: Option<WalkOutcome>,
    /// It is kept so that its buffers are reused.
    frames: WalkedFrames,
    position_registers: PositionRegisters,
    time_of_joined: Option<u64>,
}

struct KeptWalk {
    /// From `start` until `end`, the thread was busy with this walk.
    start: u64,
    end: u64,
    message: Vec<u8>,
}

pub(crate) enum Join {
    /// The sample has its walk, or needs none.
    Done,
    /// The sample's walk has not come, and may yet.
    Missing,
    /// The sample is of the walker's own work, and not of the program.
    Overhead,
}

impl Walks {
    /// Takes a walker's message, which has arrived at `now`.
    pub(crate) fn receive(&mut self, record: &Record, now: u64) {
        match WalkerMessage::parse(&record.bytes) {
            Some(WalkerMessage::Code(code)) => self.code.add(code.header.id, &record.bytes, now),
            Some(WalkerMessage::Label(label)) => self.code.add(label.id, &record.bytes, now),
            Some(WalkerMessage::DumpPiece(piece)) => self.found_code.receive(&piece),
            Some(WalkerMessage::Walk(walk)) if self.kept_bytes < MOST_KEPT_BYTES && walk.end_time <= now => {
                self.kept_bytes += record.bytes.len() + OVERHEAD;
                let kept =
                    KeptWalk { start: walk.moment.time, end: walk.end_time, message: record.bytes.to_vec() };
                let walks = self.by_thread.entry(walk.tid).or_default();
                walks.insert(walks.partition_point(|other| other.start <= kept.start), kept);
            }
            _ => {}
        }
    }

    /// In place of [`Self::join`], takes the messages of a walk that is known to belong to the next stack.
    pub(crate) fn take_as_joined(&mut self, messages: &[Vec<u8>]) {
        self.outcome = None;
        self.entries.clear();
        for message in messages {
            match WalkerMessage::parse(message) {
                Some(WalkerMessage::Code(code)) => self.code.add(code.header.id, message, 0),
                Some(WalkerMessage::Label(label)) => self.code.add(label.id, message, 0),
                Some(WalkerMessage::DumpPiece(piece)) => self.found_code.receive(&piece),
                Some(WalkerMessage::Walk(walk)) => {
                    self.entries = walk.entries().collect();
                    self.outcome = Some(walk.outcome);
                    self.time_of_joined = Some(walk.moment.time);
                }
                _ => {}
            }
        }
    }

    /// Says at which stack pointer the walk from [`Self::take_as_joined`] starts. The unwinder may have left a handler's stack.
    pub(crate) fn set_stack_pointer(&mut self, stack_pointer: u64) {
        self.stack_pointer = stack_pointer;
    }

    pub(crate) fn forget_thread(&mut self, tid: u32) {
        self.by_thread.remove(&tid);
    }

    /// Drops what no sample from `time` on can need.
    pub(crate) fn forget_before(&mut self, time: u64) {
        if time.saturating_sub(self.swept_at) < SWEEP_INTERVAL {
            return;
        }
        self.swept_at = time;
        self.code.forget_old(time);
        self.found_code.forget_before(time);
        self.kept_bytes = 0;
        let keeps_idle_threads = self.by_thread.len() <= MOST_IDLE_THREADS;
        self.by_thread.retain(|_, walks| {
            drop_walks_before(walks, time);
            self.kept_bytes += walks.iter().map(|walk| walk.message.len() + OVERHEAD).sum::<usize>();
            keeps_idle_threads || !walks.is_empty()
        });
    }

    /// Finds the frames for [`Self::splice`].
    pub(crate) fn join(&mut self, sample: &Sample<'_>) -> Join {
        let is_expected = sample.origin.is_walked;
        self.outcome = is_expected.then_some(WalkOutcome::Dropped);
        self.time_of_joined = None;
        self.entries.clear();
        if sample.origin.is_unsampled {
            return Join::Done;
        }
        let without_walk = if is_expected { Join::Missing } else { Join::Done };

        let Some(walks) = self.by_thread.get_mut(&sample.tid) else { return without_walk };
        drop_walks_before(walks, sample.time);
        let Some(kept) = walks.front_mut() else { return without_walk };
        if kept.start < sample.time {
            return Join::Overhead;
        }
        let Some(WalkerMessage::Walk(walk)) = WalkerMessage::parse(&kept.message) else { return Join::Done };
        let is_at_same_instruction = sample.ip.is_some_and(|(_, ip)| ip == walk.moment.instruction_pointer);
        if !is_expected || !is_at_same_instruction {
            return Join::Done;
        }
        if !is_described(&walk, &self.code) {
            return Join::Missing;
        }
        self.entries.extend(walk.entries());
        self.stack_pointer = walk.moment.stack_pointer;
        // The delivery of the signal is the walker's work too.
        kept.start = sample.time;
        self.outcome = Some(walk.outcome);
        self.time_of_joined = Some(walk.moment.time);
        Join::Done
    }

    /// Gives the process the code that walkers have found in it, up to the walk for a sample at `time`. Returns the number
    /// of functions.
    pub(crate) fn load_found_code(&mut self, process: &mut Process, time: u64, machine: u16) -> u64 {
        self.found_code.load(process, self.time_of_joined.unwrap_or(time), time, machine)
    }

    /// When the walk began that [`Self::join`] has found.
    pub(crate) fn time_of_joined(&self) -> Option<u64> {
        self.time_of_joined
    }

    /// Whether the walk that has been joined is placed by the registers of the physical frames.
    pub(crate) fn needs_registers(&self) -> bool {
        matches!(self.entries.first(), Some(WalkEntry::Style(_)))
    }

    pub(crate) fn has_words(&self) -> bool {
        matches!(self.entries.first(), Some(WalkEntry::Word(_)))
    }

    /// The words in the walk that has been joined, if that walk was made at this stack pointer.
    pub(crate) fn words_at(&self, stack_pointer: u64) -> impl Iterator<Item = u64> {
        let entries = if stack_pointer == self.stack_pointer { &self.entries[..] } else { &[] };
        entries.iter().map_while(|entry| match *entry {
            WalkEntry::Word(word) => Some(word),
            _ => None,
        })
    }

    /// Whether the walk that has been joined has a frame in bytecode that `is_logged` does not know.
    pub(crate) fn has_unlogged_bytecode(&self, is_logged: impl Fn(u64) -> bool) -> bool {
        self.entries.iter().any(|entry| match *entry {
            WalkEntry::InLoggedCode { start: address, .. } | WalkEntry::AtLoggedPosition(address) => {
                !is_logged(address)
            }
            _ => false,
        })
    }

    /// Puts the frames that [`Self::join`] has found among the physical ones, and sets [`Stack::walk`].
    pub(crate) fn splice(&mut self, tid: u32, stack: &mut Stack, process: &dyn WalkedProcess) {
        let declared_loop = match self.entries.first() {
            Some(WalkEntry::Style(style)) => style.dispatch_loop,
            _ => 0,
        };
        self.frames.clear();
        stack.gap_of_walk = None;
        stack.walk = match self.outcome.take() {
            Some(WalkOutcome::Dropped) => WalkState::Dropped,
            Some(_) if self.stack_pointer != stack.stack_pointer => WalkState::Dropped,
            Some(_) if stack.verdict.is_none() => WalkState::Spliced,
            Some(outcome) => self.splice_entries(outcome, stack, process, declared_loop),
            None if !stack.kernel.is_empty() && self.by_thread.contains_key(&tid) => WalkState::InKernel,
            None => WalkState::NoWalker,
        };
        let has_role = |role| stack.frames.iter().any(|frame| process.role_of(frame, declared_loop) == role);
        // With trampolines, the physical frames have the names of the interpreted functions.
        stack.lacks_walked_frames = !matches!(stack.walk, WalkState::Spliced | WalkState::Bridged)
            && has_role(FrameRole::DispatchLoop)
            && !has_role(FrameRole::Trampoline);
        if let Some(verdict) = stack.verdict.as_mut().filter(|_| stack.lacks_walked_frames) {
            verdict.is_whole = false;
        }
        if declared_loop != 0 {
            stack.gap_of_walk = gaps::of_declaration(stack, &self.frames);
        }
    }

    /// The frame for a message that is a label.
    pub(crate) fn label_in(&mut self, message: &[u8], process: &dyn WalkedProcess) -> Option<Rc<Location>> {
        let WalkerMessage::Label(label) = WalkerMessage::parse(message)? else { return None };
        Some(self.code.label(&label, process).interpreted_at(0))
    }

    /// The frames of a message that is a walk, by themselves.
    pub(crate) fn frames_in(
        &mut self,
        message: &[u8],
        process: &dyn WalkedProcess,
    ) -> Option<Vec<Rc<Location>>> {
        let WalkerMessage::Walk(walk) = WalkerMessage::parse(message)? else { return None };
        self.frames_of(&Vec::from_iter(walk.entries()), process)
    }

    /// The frames for these entries, by themselves. `None` if a function has not been described.
    pub(crate) fn frames_of(
        &mut self,
        entries: &[WalkEntry],
        process: &dyn WalkedProcess,
    ) -> Option<Vec<Rc<Location>>> {
        self.frames.clear();
        self.frames.fill(entries, &mut self.code, process)?;
        Some(self.frames.locations())
    }

    fn splice_entries(
        &mut self,
        outcome: WalkOutcome,
        stack: &mut Stack,
        process: &dyn WalkedProcess,
        declared_loop: u64,
    ) -> WalkState {
        if self.frames.fill(&self.entries, &mut self.code, process).is_none() {
            return WalkState::Dropped;
        }
        let role_of = |location: &Location| process.role_of(location, declared_loop);
        let roles: Vec<_> = stack.frames.iter().map(|frame| role_of(frame)).collect();
        match self.frames.style {
            Some(style) => {
                runs::splice(&mut self.frames, style, outcome, stack, &roles, &mut self.position_registers)
            }
            None => splice::splice(&self.frames, outcome, stack, &roles, process),
        }
    }
}

fn drop_walks_before(walks: &mut VecDeque<KeptWalk>, time: u64) {
    while walks.pop_front_if(|walk| walk.end < time).is_some() {}
}

fn is_described(walk: &Walk<'_>, known: &KnownCode) -> bool {
    walk.entries().all(|entry| match entry {
        WalkEntry::Frame { code, .. } | WalkEntry::Suspended { code, .. } => known.has(code),
        _ => true,
    })
}
