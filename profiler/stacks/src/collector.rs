//! The sink that names each sample's frames and adds them to the tree.

use std::cell::LazyCell;
use std::hash::BuildHasher;
use std::mem;
use std::ops::Range;
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use jitperf_code::text::printable_bytes;
use jitperf_code::{Detail, KernelSymbols, Module, ModuleId};
use jitperf_engine::{Location, Sink, Unwound};
use jitperf_perf_data::{Features, Schema};
use jitperf_target::Target;
use jitperf_unwind::CodeAddress;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::folding::{CallFolder, LARGEST};
use crate::model::Totals;
use crate::routines::{Routines, keep_build_id};
use crate::{Frame, SampledEvent, SampledThread, StackId, StackSample, Stacks, State, Window, naming};

/// So many fit a CPU's cache.
const RECENT_STEPS: usize = 1 << 14;

/// What the frames at an address depend on.
type Key = Option<(ModuleId, u64)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    /// Samples that differ only in time become one, so that memory does not grow with time.
    Totals,
    /// As `Totals`, and rare calls are folded so that memory has a bound.
    Bounded,
    EachSample,
}

/// What to collect.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub detail: Detail,
    pub keep: Keep,
    pub window: Window,
    /// Whether to fill in [`Frame::instruction`].
    pub machine_code: bool,
}

impl Wanted {
    pub fn new(detail: Detail, keep: Keep) -> Self {
        Self { detail, keep, window: Window::default(), machine_code: false }
    }
}

pub struct Collector {
    wanted: Wanted,
    /// The window, once the first sample has shown when the recording starts.
    times: Option<Range<u64>>,
    is_timed: bool,
    kernel: LazyCell<KernelSymbols, Box<dyn FnOnce() -> KernelSymbols>>,
    empty: Stacks,
    period: Period,
}

/// All that is let go of when a period ends.
struct Period {
    stacks: Stacks,
    /// For each address that has been named, its frames in `named`, outermost first.
    addresses: FxHashMap<Key, Range<usize>>,
    named: Vec<u32>,
    /// By the hash of a caller and an address, the stack that they have led to.
    recent: Vec<Option<(StackId, Key, StackId)>>,
    routines: Routines,
    /// They are named at the end, since a thread often sets its name after it has started.
    threads: IndexMap<*const jitperf_engine::NamedThread, Rc<jitperf_engine::NamedThread>, FxBuildHasher>,
    totals: Totals,
    folder: CallFolder,
    /// The last sample's frames from the root on, each with the stack that ends in it. Most samples share many.
    last: Vec<(Rc<Location>, StackId)>,
    last_root: StackId,
}

impl Period {
    fn new(stacks: Stacks) -> Self {
        Self {
            stacks,
            addresses: FxHashMap::default(),
            named: Vec::new(),
            recent: vec![None; RECENT_STEPS],
            routines: Routines::default(),
            threads: IndexMap::default(),
            totals: Totals::default(),
            folder: CallFolder::new(LARGEST),
            last: Vec::new(),
            last_root: StackId::EMPTY,
        }
    }

    /// A fold changes the ids of frames and stacks, so all that remembers any is made anew.
    fn fold_if_due(&mut self) {
        let Some(folded) = self.folder.fold_if_due(&self.stacks) else { return };
        self.stacks = folded;
        self.addresses.clear();
        self.named.clear();
        self.recent.fill(None);
        self.last.clear();
        self.totals.clear();
        let samples = self.stacks.samples.iter().enumerate();
        self.totals.extend(samples.map(|(index, sample)| (sample.key(), index)));
    }

    /// What stands in for the missing frames of a stack that is not whole.
    fn truncated(&mut self) -> StackId {
        let frame = self.stacks.add_frame(Frame { function: Frame::TRUNCATED.into(), ..Frame::default() });
        self.stacks.push(StackId::EMPTY, frame)
    }

    #[inline]
    fn push(
        &mut self,
        caller: StackId,
        key: Key,
        name: impl FnOnce(&mut Stacks, &mut Routines) -> Vec<Frame>,
    ) -> StackId {
        let slot = &mut self.recent[FxBuildHasher.hash_one((caller, key)) as usize % RECENT_STEPS];
        if let Some((.., stack)) = slot.filter(|step| (step.0, step.1) == (caller, key)) {
            return stack;
        }
        let frames = self.addresses.entry(key).or_insert_with(|| {
            let (start, frames) = (self.named.len(), name(&mut self.stacks, &mut self.routines));
            self.named.extend(frames.into_iter().rev().map(|frame| self.stacks.add_frame(frame)));
            start..self.named.len()
        });
        let stack =
            self.named[frames.clone()].iter().fold(caller, |caller, &frame| self.stacks.push(caller, frame));
        *slot = Some((caller, key, stack));
        stack
    }
}

impl Collector {
    pub fn new(
        (schema, features): (&Schema, &Features),
        wanted: Wanted,
        kernel: impl FnOnce() -> KernelSymbols + 'static,
    ) -> Self {
        let mut names = features.event_names();
        let mut name = |index| {
            names.next().map_or_else(|| format!("event {index}"), |name| printable_bytes(name).into())
        };
        let mut empty = Stacks::default();
        empty.events = schema
            .attrs()
            .iter()
            .enumerate()
            .map(|(index, attr)| SampledEvent::new(name(index), attr.unit()))
            .collect();
        empty.epoch_offset = features.epoch_offset();
        let (kernel, period) = (LazyCell::new(Box::new(kernel) as _), Period::new(empty.clone()));
        Self { wanted, times: None, is_timed: schema.is_timed(), kernel, empty, period }
    }

    /// Ends a period, and gives its samples.
    pub fn take(&mut self) -> Stacks {
        let Period { stacks, threads, .. } = mem::replace(&mut self.period, Period::new(self.empty.clone()));
        with_threads(stacks, threads.values())
    }

    /// The samples of the period so far.
    pub fn peek(&self) -> Stacks {
        with_threads(self.period.stacks.clone(), self.period.threads.values())
    }

    fn stack_of(&mut self, stack: &jitperf_engine::Stack, target: Option<&Target>) -> StackId {
        let period = &mut self.period;
        let is_truncated = stack.verdict.is_some_and(|verdict| !verdict.is_whole);
        let root = if is_truncated { period.truncated() } else { StackId::EMPTY };
        if mem::replace(&mut period.last_root, root) != root {
            period.last.clear();
        }
        let frames = stack.frames.iter().rev();
        let shared =
            frames.clone().zip(&period.last).take_while(|(own, last)| Rc::ptr_eq(own, &last.0)).count();
        period.last.truncate(shared);
        let mut id = period.last.last().map_or(root, |last| last.1);
        for location in frames.skip(shared) {
            id = period.push(id, naming::key_of(location), |stacks, routines| {
                let mut frames = naming::frames_at(location, self.wanted.detail);
                keep_build_id(stacks, location, &frames);
                stacks.note_origin(&frames, target);
                let instruction = self.wanted.machine_code.then(|| routines.keep(stacks, location)).flatten();
                frames.iter_mut().for_each(|frame| frame.instruction = instruction);
                frames
            });
            period.last.push((Rc::clone(location), id));
        }
        for (depth, &address) in stack.kernel.iter().enumerate().rev() {
            let address =
                if depth == 0 { CodeAddress::Instruction(address) } else { CodeAddress::Return(address) }
                    .inside();
            id = period.push(id, Some((self.kernel.id(), address)), |_, _| {
                naming::kernel_frames(&self.kernel, address)
            });
        }
        if id == StackId::EMPTY { period.push(id, None, |_, _| vec![naming::unknown()]) } else { id }
    }
}

fn with_threads<'a>(
    mut stacks: Stacks,
    threads: impl Iterator<Item = &'a Rc<jitperf_engine::NamedThread>>,
) -> Stacks {
    let mut distinct = IndexSet::<_, FxBuildHasher>::default();
    let number = |thread: &Rc<jitperf_engine::NamedThread>| {
        let (name, process_name) = (thread.name(), thread.process_name());
        distinct.insert_full(SampledThread { pid: thread.pid, tid: thread.tid, name, process_name }).0 as u32
    };
    let numbers: Vec<_> = threads.map(number).collect();
    stacks.samples.iter_mut().for_each(|sample| sample.thread = numbers[sample.thread as usize]);
    stacks.threads = distinct.into_iter().collect();
    stacks
}

impl Sink for Collector {
    fn sample(&mut self, Unwound { sample, stack, thread, process, .. }: &Unwound<'_>) {
        let time = if self.is_timed { sample.time } else { 0 };
        let times = || self.wanted.window.on_clock(time, self.empty.epoch_offset.unwrap_or(0));
        if !self.times.get_or_insert_with(times).contains(&time) {
            return;
        }
        let stack = self.stack_of(stack, process.target.as_ref());
        let Period { stacks, threads, totals, .. } = &mut self.period;
        stacks.runtimes.extend(process.runtimes().iter().map(|&runtime| (process.pid, runtime)));
        let entry = threads.entry(Rc::as_ptr(thread));
        let (event, number) = (sample.event as u32, entry.index() as u32);
        entry.or_insert_with(|| Rc::clone(thread));
        let state = match sample.origin.state {
            jitperf_perf_data::State::Running => State::Running,
            jitperf_perf_data::State::Blocked => State::Blocked,
            jitperf_perf_data::State::Preempted => State::Preempted,
        };
        let sample =
            StackSample { time, weight: sample.period, count: 1, event, thread: number, stack, state };
        stacks.observe(&sample);
        match self.wanted.keep {
            Keep::EachSample => stacks.samples.push(sample),
            Keep::Totals => stacks.add_to_totals(sample, totals),
            Keep::Bounded => {
                stacks.add_to_totals(sample, totals);
                self.period.fold_if_due();
            }
        }
    }
}
