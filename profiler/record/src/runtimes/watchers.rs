//! The sinks that every way of sampling needs for the sake of the runtimes.

use jitperf_engine::{Process, Sink, Unwound};
use jitperf_perf_data::{Event, Record};

use super::tidier::Tidier;
use super::unswitched::Unswitched;

#[derive(Default)]
pub(crate) struct Watchers {
    pub(crate) tidier: Tidier,
    pub(crate) unswitched: Unswitched,
}

impl Sink for Watchers {
    fn sample(&mut self, unwound: &Unwound<'_>) {
        self.unswitched.sample(unwound);
    }

    fn record(&mut self, record: &Record, event: &Event<'_>) {
        self.tidier.record(record, event);
    }

    fn process_ended(&mut self, process: &Process) {
        self.tidier.process_ended(process);
        self.unswitched.process_ended(process);
    }
}
