use std::rc::Rc;

use jitperf_perf_data::{Event, Record, Sample};

use crate::{NamedThread, Process, Stack};

/// A sample with its stack, and its process as it was at that moment.
pub struct Unwound<'a> {
    pub record: &'a Record,
    pub sample: &'a Sample<'a>,
    pub stack: &'a Stack,
    pub thread: &'a Rc<NamedThread>,
    pub process: &'a Process,
}

/// Hears of every record once. Those of one process come in order of time, and those of a process with a sample that
/// has waited come later than the others'.
pub trait Sink {
    fn sample(&mut self, _: &Unwound<'_>) {}

    /// Any other record, after it has been applied.
    fn record(&mut self, _: &Record, _: &Event<'_>) {}

    /// No record from before this time is to come.
    fn settled(&mut self, _time: u64) {}

    /// Nothing more will be heard of this address space.
    fn process_ended(&mut self, _: &Process) {}
}

impl Sink for () {}
