//! The profile that every report is made from.

#[cfg(test)]
mod tests;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use indexmap::IndexSet;
use jitperf_engine::RuntimeId;
use jitperf_perf_data::Unit;
pub use jitperf_perf_data::{Stall, State};
use jitperf_target::Target;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{Node, ROOT, Tree};

/// The samples of a recording, or of one period of it.
#[derive(Clone, Debug, Default)]
pub struct Stacks {
    pub events: Vec<SampledEvent>,
    /// The threads that have samples.
    pub threads: Vec<SampledThread>,
    /// Each pid with each runtime that has been found in it.
    pub runtimes: BTreeSet<(u32, RuntimeId)>,
    /// Each distinct place in the code.
    pub frames: IndexSet<Frame, FxBuildHasher>,
    /// Each distinct stack. The values are indices into `frames`.
    tree: Tree,
    pub samples: Vec<StackSample>,
    /// The stalls of event loops, in the order in which they ended.
    pub stalls: Vec<Stall>,
    /// The times of the first and the last sample.
    pub span: Option<RangeInclusive<u64>>,
    /// The time of the recording's first sample, even if that is outside the window.
    pub origin: u64,
    /// The nanoseconds of the recording, or of the periods, that the samples are from.
    pub covered: u64,
    /// What to add to a time to get nanoseconds since 1970.
    pub epoch_offset: Option<u64>,
    /// The build id of each [`Frame::module`] that has one, in hexadecimal.
    pub build_ids: FxHashMap<Arc<str>, String>,
    /// The machine code that has samples. It is empty unless [`Wanted::machine_code`](crate::Wanted) is set.
    pub routines: Vec<Routine>,
    /// For a [`Frame::function`] that has run in a process with another root or user than ours, that process. A
    /// source file that the function names must be opened through the process.
    pub foreign: FxHashMap<Arc<str>, Target>,
    /// Whether some stacks have [`Frame::RARE_CALLS`] in place of frames.
    pub has_folded_calls: bool,
}

/// Samples that agree in these can be added up.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SampleKey {
    event: u32,
    thread: u32,
    stack: StackId,
    state: State,
}

/// For each key, the index into [`Stacks::samples`] of the sample that others are added to.
pub(crate) type Totals = FxHashMap<SampleKey, usize>;

/// One compilation of a function.
#[derive(Clone, Debug)]
pub struct Routine {
    /// `None` if the recording does not have the address at which the code ran.
    pub address: Option<u64>,
    /// ELF's number for its CPU.
    pub machine: u16,
    pub code: Vec<u8>,
    /// By address, the names of the functions that it calls or jumps to.
    pub targets: BTreeMap<u64, Arc<str>>,
}

/// A position in machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RoutineOffset {
    /// An index into [`Stacks::routines`].
    pub routine: u32,
    pub offset: u32,
}

/// A recorded stack. It has a type of its own, so that it is not mixed up with the nodes of a report's trees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackId(Node);

impl StackId {
    pub const EMPTY: Self = Self(ROOT);

    pub fn index(self) -> usize {
        self.0.index()
    }
}

#[derive(Clone, Debug)]
pub struct SampledEvent {
    /// Such as `cpu-clock`.
    pub name: String,
    pub unit: Unit,
    /// The least and the greatest period of its samples.
    pub periods: Option<RangeInclusive<u64>>,
    pub copies: SampleCopies,
}

/// A timer's tick may stand for several periods, and is then recorded as several equal samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampleCopies {
    pub samples: u64,
    /// For each tick, the square of its number of samples.
    pub sum_of_squares: u64,
    /// The samples that have no copy.
    pub singles: u64,
}

impl SampleCopies {
    /// How many times larger the variance of a count is than if each sample were taken by itself.
    pub fn variance_factor(self) -> f64 {
        if self.samples == 0 { 1.0 } else { self.sum_of_squares as f64 / self.samples as f64 }
    }

    /// How many samples a tick typically has, among those that have several. It is 0 if none has.
    pub fn samples_in_a_tick(self) -> f64 {
        (self.sum_of_squares - self.singles) as f64 / (self.samples - self.singles).max(1) as f64
    }
}

impl SampledEvent {
    pub fn new(name: String, unit: Unit) -> Self {
        Self { name, unit, periods: None, copies: SampleCopies::default() }
    }

    /// Whether its periods are nanoseconds.
    pub fn counts_time(&self) -> bool {
        self.unit == Unit::Nanoseconds
    }

    pub fn has_equal_periods(&self) -> bool {
        self.periods.as_ref().is_none_or(|periods| periods.start() == periods.end())
    }

    /// Widens the range of periods to include this one.
    pub fn observe_period(&mut self, period: u64) {
        widen(&mut self.periods, period);
    }
}

/// One sample, or several that are alike but for their times.
#[derive(Clone, Copy, Debug)]
pub struct StackSample {
    /// Nanoseconds on the recording's clock, or 0 if it has none.
    pub time: u64,
    /// The sum of the periods: how many events the samples stand for.
    pub weight: u64,
    pub count: u32,
    /// An index into [`Stacks::events`].
    pub event: u32,
    /// An index into [`Stacks::threads`].
    pub thread: u32,
    pub stack: StackId,
    pub state: State,
}

impl StackSample {
    pub fn key(&self) -> SampleKey {
        SampleKey { event: self.event, thread: self.thread, stack: self.stack, state: self.state }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SampledThread {
    pub pid: u32,
    pub tid: u32,
    pub name: String,
    pub process_name: String,
}

/// A function, and a line in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The demangled name. A function without a name is `[MODULE]` or `[unknown]`.
    pub function: Arc<str>,
    /// The path of the binary. Empty for JIT code.
    pub module: Arc<str>,
    /// The file and the line.
    pub source: Option<(Arc<str>, u32)>,
    /// Columns count from 1, and 0 means that the column is not known.
    pub column: u32,
    /// Where it is in the machine code, if that was asked for.
    pub instruction: Option<RoutineOffset>,
    pub kind: FrameKind,
    /// Whether an interpreter runs it. Its kind is then [`FrameKind::Jit`], since the function is the same once compiled.
    pub is_interpreted: bool,
    /// Whether it has no frame of its own, but runs inside its caller's.
    pub is_inlined: bool,
}

impl Frame {
    /// The name of a frame of which nothing is known.
    pub const UNKNOWN: &str = "[unknown]";
    /// The name of the root frame of a stack that lacks frames.
    pub const TRUNCATED: &str = "[truncated]";
    /// The name of the only frame of CPU time that has no sample.
    pub const UNSAMPLED: &str = "[unsampled]";
    /// The name of a frame that stands for calls which were too rare to keep.
    pub const RARE_CALLS: &str = "[rare calls]";

    /// What the frame stands for, if it runs no code.
    pub fn label(&self) -> Option<FrameLabel<'_>> {
        let text =
            self.function.strip_prefix('[')?.strip_suffix(']').filter(|_| self.kind == FrameKind::Jit)?;
        match text.split_once(' ').unwrap_or((text, "")) {
            ("task", name) => Some(FrameLabel::Task(name)),
            ("unread", "tasks") => Some(FrameLabel::UnreadTasks),
            ("GIL" | "monitor" | "lock", _) => Some(FrameLabel::Lock),
            _ => None,
        }
    }
}

/// A frame that runs no code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameLabel<'a> {
    /// The root of a task's frames. The name is empty unless the program has given one.
    Task(&'a str),
    /// Stands for the tasks that await the next one, and could not be read.
    UnreadTasks,
    /// The innermost frame of a wait for a lock, and of its holder meanwhile.
    Lock,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FrameKind {
    Jit,
    Kernel,
    Native,
    /// Memory that nothing describes.
    #[default]
    Unknown,
}

impl FrameKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Jit => "jit",
            Self::Kernel => "kernel",
            Self::Native => "native",
            Self::Unknown => "unknown",
        }
    }
}

impl Stacks {
    /// Whether it has time off the CPU.
    pub fn has_waits(&self) -> bool {
        self.samples.iter().any(|sample| !matches!(sample.state, State::Running | State::Stalled))
    }

    /// Returns the index of the frame, which is added if it is new.
    pub fn add_frame(&mut self, frame: Frame) -> u32 {
        self.frames.insert_full(frame).0 as u32
    }

    /// Enters these frames in [`Self::foreign`], if their process has another root or user than ours.
    pub(crate) fn note_origin(&mut self, frames: &[Frame], target: Option<&Target>) {
        let Some(target) = target.filter(|target| !target.is_like_us()) else { return };
        for frame in frames {
            self.foreign.insert(Arc::clone(&frame.function), target.clone());
        }
    }

    /// The stack in which `caller` has called `frame`.
    #[inline]
    pub fn push(&mut self, caller: StackId, frame: u32) -> StackId {
        StackId(self.tree.push(caller.0, frame))
    }

    /// A stack's caller and its own frame, unless it is empty.
    #[inline]
    pub(crate) fn pop(&self, stack: StackId) -> Option<(StackId, u32)> {
        let edge = self.tree.edge(stack.0)?;
        Some((StackId(edge.parent), edge.value))
    }

    /// Indices into `frames`, leaf first.
    pub fn frames_of(&self, stack: StackId) -> impl Iterator<Item = u32> + Clone {
        self.tree.path(stack.0)
    }

    pub fn frame(&self, index: u32) -> &Frame {
        &self.frames[index as usize]
    }

    /// The tree of all stacks. What it gives for each node can be indexed by [`StackId::index`].
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// Every stack but the empty one, callers first.
    pub(crate) fn all(&self) -> impl ExactSizeIterator<Item = StackId> + DoubleEndedIterator + use<> {
        self.tree.nodes().skip(1).map(StackId)
    }

    /// A copy without frames, stacks and samples.
    pub(crate) fn without_samples(&self) -> Self {
        Self {
            events: self.events.clone(),
            threads: self.threads.clone(),
            runtimes: self.runtimes.clone(),
            stalls: self.stalls.clone(),
            span: self.span.clone(),
            origin: self.origin,
            covered: self.covered,
            epoch_offset: self.epoch_offset,
            build_ids: self.build_ids.clone(),
            routines: self.routines.clone(),
            ..Self::default()
        }
    }

    /// Adds a sample to the one that differs from it only in time, if there is one.
    #[inline]
    pub(crate) fn add_to_totals(&mut self, sample: StackSample, totals: &mut Totals) {
        let entry = totals.entry(sample.key());
        if let Entry::Occupied(known) = &entry
            && let total = &mut self.samples[*known.get()]
            && let Some(count) = total.count.checked_add(sample.count)
        {
            total.count = count;
            total.weight = total.weight.saturating_add(sample.weight);
            return;
        }
        entry.insert_entry(self.samples.len());
        self.samples.push(sample);
    }

    /// Takes note of a single sample's time and period.
    pub fn observe(&mut self, sample: &StackSample) {
        self.events[sample.event as usize].observe_period(sample.weight);
        widen(&mut self.span, sample.time);
    }
}

/// Makes a range include a value. `None` is the empty range.
fn widen(range: &mut Option<RangeInclusive<u64>>, value: u64) {
    *range = match range {
        Some(range) => Some(value.min(*range.start())..=value.max(*range.end())),
        None => Some(value..=value),
    };
}
