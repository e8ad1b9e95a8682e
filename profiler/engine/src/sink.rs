//! Where the engine's results go.

use std::rc::Rc;

use jitperf_perf_data::{Event, Record, Sample};

use crate::{NamedThread, Process, Stack};

/// A sample with its stack, and its process as it was at that time.
pub struct Unwound<'a> {
    pub record: &'a Record,
    pub sample: &'a Sample<'a>,
    pub stack: &'a Stack,
    pub thread: &'a Rc<NamedThread>,
    pub process: &'a Process,
}

/// Receives every record once. The records of one process come in order of time. If a sample has waited, the records of
/// its process come later than those of other processes.
pub trait Sink {
    fn sample(&mut self, _: &Unwound<'_>) {}

    /// Receives a record that is no sample, after it has been applied.
    fn record(&mut self, _: &Record, _: &Event<'_>) {}

    /// Says that no record from before this time is to come.
    fn settled(&mut self, _time: u64) {}

    /// Says that no more records of this address space are to come.
    fn process_ended(&mut self, _: &Process) {}
}

impl Sink for () {}
