use std::rc::Rc;

use jitperf_perf_data::{Event, Record, Sample};

use crate::{Process, Stack, Thread};

/// A sample with its stack, and its process as it was at that moment.
pub struct Unwound<'a> {
    pub record: &'a Record,
    pub sample: &'a Sample<'a>,
    pub stack: &'a Stack,
    pub thread: &'a Rc<Thread>,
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

impl<A: Sink, B: Sink> Sink for (A, B) {
    fn sample(&mut self, unwound: &Unwound<'_>) {
        self.0.sample(unwound);
        self.1.sample(unwound);
    }

    fn record(&mut self, record: &Record, event: &Event<'_>) {
        self.0.record(record, event);
        self.1.record(record, event);
    }

    fn settled(&mut self, time: u64) {
        self.0.settled(time);
        self.1.settled(time);
    }

    fn process_ended(&mut self, process: &Process) {
        self.0.process_ended(process);
        self.1.process_ended(process);
    }
}
