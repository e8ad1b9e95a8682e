//! The sinks that follow up on the switches: one removes the files that they cause, and one notices where they failed.

use jitperf_engine::{Process, Sink, Unwound};
use jitperf_perf_data::{Event, Record};

use super::leftovers::Leftovers;
use super::nameless::NamelessProcesses;

#[derive(Default)]
pub(crate) struct Watchers {
    pub(crate) leftovers: Leftovers,
    pub(crate) nameless: NamelessProcesses,
}

impl Sink for Watchers {
    fn sample(&mut self, unwound: &Unwound<'_>) {
        self.nameless.sample(unwound);
    }

    fn record(&mut self, record: &Record, event: &Event<'_>) {
        self.leftovers.record(record, event);
    }

    fn process_ended(&mut self, process: &Process) {
        self.leftovers.process_ended(process);
        self.nameless.process_ended(process);
    }
}
