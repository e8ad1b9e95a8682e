//! The engine's sink that fills [`Stacks`], one period after another.

use std::cell::LazyCell;
use std::mem;
use std::ops::Range;
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use jitperf_code::text::printable_bytes;
use jitperf_code::{Detail, KernelSymbols};
use jitperf_engine::{NamedThread, Sink, Unwound};
use jitperf_perf_data::{Event, Features, Record, Sample, Schema, State};
use rustc_hash::FxBuildHasher;

use crate::builder::StackBuilder;
use crate::folding::{CallFolder, LARGEST};
use crate::model::Totals;
use crate::{Frame, SampledEvent, SampledThread, StackId, StackSample, Stacks, Window};

/// How samples are stored.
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
    /// Whether to fill in [`Frame::instruction`](crate::Frame::instruction).
    pub machine_code: bool,
}

impl Wanted {
    pub fn new(detail: Detail, keep: Keep) -> Self {
        Self { detail, keep, window: Window::default(), machine_code: false }
    }
}

pub struct Collector {
    wanted: Wanted,
    /// The window on the recording's clock, once the first sample has shown when the recording starts.
    times: Option<Range<u64>>,
    /// Whether the recording's samples have times.
    is_timed: bool,
    /// The symbols take time to read, so that is done for the first sample in the kernel.
    kernel: LazyCell<KernelSymbols, Box<dyn FnOnce() -> KernelSymbols>>,
    /// What each period starts with: the events and the clock.
    empty: Stacks,
    period: OpenPeriod,
    last_tick: Tick,
}

/// The samples of one thread at one time.
#[derive(Default)]
struct Tick {
    tid: u32,
    time: u64,
    samples: u64,
}

impl Collector {
    pub fn new(
        schema: &Schema,
        features: &Features,
        wanted: Wanted,
        read_kernel_symbols: impl FnOnce() -> KernelSymbols + 'static,
    ) -> Self {
        let mut empty = Stacks::default();
        empty.epoch_offset = features.epoch_offset();
        let mut names = features.event_names();
        for (index, attr) in schema.attrs().iter().enumerate() {
            let name =
                names.next().map_or_else(|| format!("event {index}"), |name| printable_bytes(name).into());
            empty.events.push(SampledEvent::new(name, attr.unit()));
        }
        Self {
            wanted,
            times: None,
            is_timed: schema.is_timed(),
            kernel: LazyCell::new(Box::new(read_kernel_symbols)),
            period: OpenPeriod::new(empty.clone(), wanted),
            empty,
            last_tick: Tick::default(),
        }
    }

    /// Ends a period, and returns its samples.
    pub fn take(&mut self) -> Stacks {
        let period = mem::replace(&mut self.period, OpenPeriod::new(self.empty.clone(), self.wanted));
        period.threads.name_in(period.builder.stacks)
    }

    /// The samples of the period so far.
    pub fn peek(&self) -> Stacks {
        self.period.threads.name_in(self.period.builder.stacks.clone())
    }

    fn is_in_window(&mut self, time: u64) -> bool {
        let stacks = &mut self.period.builder.stacks;
        let times = self.times.get_or_insert_with(|| {
            stacks.origin = time;
            self.wanted.window.on_clock(time, self.empty.epoch_offset.unwrap_or(0))
        });
        stacks.covered =
            stacks.covered.max(time.min(times.end).saturating_sub(stacks.origin.max(times.start)));
        times.contains(&time)
    }

    fn count_copy(&mut self, sample: &Sample<'_>) {
        let tick = &mut self.last_tick;
        if !self.is_timed || (tick.tid, tick.time) != (sample.tid, sample.time) {
            *tick = Tick { tid: sample.tid, time: sample.time, samples: 0 };
        }
        let copies = &mut self.period.builder.stacks.events[sample.event].copies;
        copies.samples += 1;
        // This is what the tick's square grows by.
        copies.sum_of_squares += 2 * tick.samples + 1;
        match tick.samples {
            0 => copies.singles += 1,
            1 => copies.singles = copies.singles.saturating_sub(1),
            _ => {}
        }
        tick.samples += 1;
    }

    fn add_stack(&mut self, unwound: &Unwound<'_>) -> StackId {
        let builder = &mut self.period.builder;
        if unwound.sample.origin.is_unsampled {
            return builder.stand_in(Frame::UNSAMPLED);
        }
        let mut stack = builder.add_user_frames(unwound);
        if !unwound.stack.kernel.is_empty() {
            stack = builder.add_kernel_frames(stack, &unwound.stack.kernel, &self.kernel);
        }
        if stack == StackId::EMPTY { builder.unknown_stack() } else { stack }
    }
}

impl Sink for Collector {
    fn sample(&mut self, unwound: &Unwound<'_>) {
        let Unwound { sample, thread, process, .. } = unwound;
        let time = if self.is_timed { sample.time } else { 0 };
        // Such a sample means something only with its time.
        let is_useless = sample.origin.state == State::Stalled && self.wanted.keep != Keep::EachSample;
        if is_useless || !self.is_in_window(time) {
            return;
        }
        if !sample.origin.is_unsampled && sample.origin.state == State::Running {
            self.count_copy(sample);
        }
        for &runtime in process.runtimes().iter() {
            self.period.builder.stacks.runtimes.insert((process.pid, runtime));
        }
        let sample = StackSample {
            time,
            weight: sample.period,
            count: 1,
            event: sample.event as u32,
            thread: self.period.threads.index_of(thread),
            stack: self.add_stack(unwound),
            state: sample.origin.state,
        };
        self.period.add(sample, self.wanted.keep);
    }

    fn record(&mut self, _: &Record, event: &Event<'_>) {
        if let Event::Stall(stall) = *event
            && (self.is_in_window(stall.start) || self.is_in_window(stall.end()))
        {
            self.period.builder.stacks.stalls.push(stall);
        }
    }
}

/// The period that is being collected. All of this is freed when it ends.
struct OpenPeriod {
    builder: StackBuilder,
    threads: SeenThreads,
    totals: Totals,
    folder: CallFolder,
}

impl OpenPeriod {
    fn new(stacks: Stacks, wanted: Wanted) -> Self {
        Self {
            builder: StackBuilder::new(stacks, wanted),
            threads: SeenThreads::default(),
            totals: Totals::default(),
            folder: CallFolder::new(LARGEST),
        }
    }

    fn add(&mut self, sample: StackSample, keep: Keep) {
        let stacks = &mut self.builder.stacks;
        if sample.state != State::Stalled {
            stacks.observe(&sample);
        }
        match keep {
            Keep::EachSample => stacks.samples.push(sample),
            Keep::Totals => stacks.add_to_totals(sample, &mut self.totals),
            Keep::Bounded => {
                stacks.add_to_totals(sample, &mut self.totals);
                self.fold_if_due();
            }
        }
    }

    fn fold_if_due(&mut self) {
        let Some(folded) = self.folder.fold_if_due(&self.builder.stacks) else { return };
        self.totals.clear();
        for (index, sample) in folded.samples.iter().enumerate() {
            self.totals.insert(sample.key(), index);
        }
        self.builder.replace_stacks(folded);
    }
}

/// The threads that have samples, by their addresses. Their names are read only at the end, since a thread often
/// sets its name after it has started.
#[derive(Default)]
struct SeenThreads(IndexMap<*const NamedThread, Rc<NamedThread>, FxBuildHasher>);

impl SeenThreads {
    fn index_of(&mut self, thread: &Rc<NamedThread>) -> u32 {
        let entry = self.0.entry(Rc::as_ptr(thread));
        let index = entry.index() as u32;
        entry.or_insert_with(|| Rc::clone(thread));
        index
    }

    /// Fills in [`Stacks::threads`]. Threads with the same ids and names become one, so samples get new indices.
    fn name_in(&self, mut stacks: Stacks) -> Stacks {
        let mut distinct = IndexSet::<SampledThread, FxBuildHasher>::default();
        let mut new_indices = Vec::new();
        for thread in self.0.values() {
            let (index, _) = distinct.insert_full(SampledThread {
                pid: thread.pid,
                tid: thread.tid,
                name: thread.name(),
                process_name: thread.process_name(),
            });
            new_indices.push(index as u32);
        }
        for sample in &mut stacks.samples {
            sample.thread = new_indices[sample.thread as usize];
        }
        stacks.threads = distinct.into_iter().collect();
        stacks
    }
}
