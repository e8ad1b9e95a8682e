//! The sink that names each sample's frames and adds them to the tree.

use std::cell::LazyCell;
use std::collections::hash_map::Entry;
use std::mem;
use std::ops::Range;
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use jitperf_code::text::printable_bytes;
use jitperf_code::{Detail, KernelSymbols, Module, ModuleId};
use jitperf_engine::{Location, Sink, Unwound};
use jitperf_perf_data::{Features, Schema};
use jitperf_unwind::CodeAddress;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{Event, Frame, Sample, StackId, Stacks, State, Thread, naming};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    /// Samples that differ only in time become one, so that memory does not grow with time.
    Totals,
    EachSample,
}

pub struct Collector {
    detail: Detail,
    keep: Keep,
    is_timed: bool,
    kernel: LazyCell<KernelSymbols, Box<dyn FnOnce() -> KernelSymbols>>,
    empty: Stacks,
    period: Period,
}

/// All that is let go of when a period ends.
struct Period {
    stacks: Stacks,
    /// For each address that has been named, its frames in `named`, outermost first.
    addresses: FxHashMap<Option<(ModuleId, u64)>, Range<usize>>,
    named: Vec<u32>,
    /// They are named at the end, since a thread often sets its name after it has started.
    threads: IndexMap<*const jitperf_engine::Thread, Rc<jitperf_engine::Thread>, FxBuildHasher>,
    /// By event, thread, stack and state, an index into the samples.
    totals: FxHashMap<(u32, u32, StackId, State), usize>,
    /// The last sample's frames from the root on, each with the stack that ends in it. Most samples share many.
    last: Vec<(Rc<Location>, StackId)>,
}

impl Period {
    fn new(stacks: Stacks) -> Self {
        let (addresses, named, threads, totals, last) = Default::default();
        Self { stacks, addresses, named, threads, totals, last }
    }

    #[inline]
    fn push(
        &mut self,
        caller: StackId,
        key: Option<(ModuleId, u64)>,
        name: impl FnOnce() -> Vec<Frame>,
    ) -> StackId {
        let frames = self.addresses.entry(key).or_insert_with(|| {
            let start = self.named.len();
            self.named.extend(name().into_iter().rev().map(|frame| self.stacks.add_frame(frame)));
            start..self.named.len()
        });
        self.named[frames.clone()].iter().fold(caller, |caller, &frame| self.stacks.push(caller, frame))
    }
}

impl Collector {
    pub fn new(
        (schema, features): (&Schema, &Features),
        (detail, keep): (Detail, Keep),
        kernel: impl FnOnce() -> KernelSymbols + 'static,
    ) -> Self {
        let mut names = features.event_names();
        let name = |index| {
            names.next().map_or_else(|| format!("event {index}"), |name| printable_bytes(name).into())
        };
        let mut empty = Stacks::default();
        empty.events = (0..schema.attrs().len()).map(name).map(Event::new).collect();
        empty.epoch_offset = features.epoch_offset();
        let (kernel, period) = (LazyCell::new(Box::new(kernel) as _), Period::new(empty.clone()));
        Self { detail, keep, is_timed: schema.is_timed(), kernel, empty, period }
    }

    /// Ends a period, and gives its samples.
    pub fn take(&mut self) -> Stacks {
        let Period { mut stacks, threads, .. } =
            mem::replace(&mut self.period, Period::new(self.empty.clone()));
        let mut distinct = IndexSet::<_, FxBuildHasher>::default();
        let number = |thread: Rc<jitperf_engine::Thread>| {
            let (name, process_name) = (thread.name(), thread.process_name());
            distinct.insert_full(Thread { pid: thread.pid, tid: thread.tid, name, process_name }).0 as u32
        };
        let numbers: Vec<_> = threads.into_values().map(number).collect();
        stacks.samples.iter_mut().for_each(|sample| sample.thread = numbers[sample.thread as usize]);
        stacks.threads = distinct.into_iter().collect();
        stacks
    }

    fn stack_of(&mut self, stack: &jitperf_engine::Stack) -> StackId {
        let period = &mut self.period;
        let frames = stack.frames.iter().rev();
        let shared =
            frames.clone().zip(&period.last).take_while(|(own, last)| Rc::ptr_eq(own, &last.0)).count();
        period.last.truncate(shared);
        let mut id = period.last.last().map_or(StackId::EMPTY, |last| last.1);
        for location in frames.skip(shared) {
            id = period.push(id, naming::key_of(location), || naming::frames_at(location, self.detail));
            period.last.push((Rc::clone(location), id));
        }
        for (depth, &address) in stack.kernel.iter().enumerate().rev() {
            let address =
                if depth == 0 { CodeAddress::Instruction(address) } else { CodeAddress::Return(address) }
                    .inside();
            id = period
                .push(id, Some((self.kernel.id(), address)), || naming::kernel_frames(&self.kernel, address));
        }
        if id == StackId::EMPTY { period.push(id, None, || vec![naming::unknown()]) } else { id }
    }
}

impl Sink for Collector {
    fn sample(&mut self, Unwound { sample, stack, thread, .. }: &Unwound<'_>) {
        let stack = self.stack_of(stack);
        let Period { stacks, threads, totals, .. } = &mut self.period;
        let entry = threads.entry(Rc::as_ptr(thread));
        let (event, number) = (sample.event as u32, entry.index() as u32);
        entry.or_insert_with(|| Rc::clone(thread));
        let time = if self.is_timed { sample.time } else { 0 };
        let state = State::Running;
        let sample = Sample { time, weight: sample.period, count: 1, event, thread: number, stack, state };
        stacks.observe(&sample);
        if self.keep == Keep::Totals {
            match totals.entry((event, number, stack, state)) {
                Entry::Occupied(known) if stacks.samples[*known.get()].count < u32::MAX => {
                    let total = &mut stacks.samples[*known.get()];
                    (total.count, total.weight) =
                        (total.count + 1, total.weight.saturating_add(sample.weight));
                    return;
                }
                entry => drop(entry.insert_entry(stacks.samples.len())),
            }
        }
        stacks.samples.push(sample);
    }
}
