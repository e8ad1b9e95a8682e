//! Turns a timer's ticks into samples like the kernel's.

use jitperf_perf_data::{Attr, Origin, SampleBuilder, Task, UserState};
use jitperf_sampler::timer::Tick;

use crate::sources::perf::USER_REGISTERS;
use crate::sources::round::{Round, RunningSample};

/// Once the output of a round has this size, a tick is written as one sample with a longer period.
const MOST_BYTES: usize = 32 << 20;

/// A tick may stand for several of the recording's periods. It is then written once for each, since some viewers count
/// samples and ignore their periods.
pub(super) struct TickWriter {
    attr: Attr,
    /// In nanoseconds.
    period: u64,
    /// The part of the earlier ticks that has not made a whole period.
    remainder: u64,
}

impl TickWriter {
    pub(super) fn new(attr: Attr, period: u64) -> Self {
        Self { attr, period, remainder: period / 2 }
    }

    pub(super) fn write(&mut self, tick: &Tick<'_>, stack: &[u8], round: &mut Round, out: &mut Vec<u8>) {
        let task = Task { pid: tick.pid, tid: tick.tid };
        let time = tick.moment.time;
        // No thread can have run for longer than the machine has.
        let weight = self.remainder + tick.weight.min(time);
        self.remainder = weight % self.period;

        let user = UserState {
            is_32_bit: usize::BITS == 32,
            mask: USER_REGISTERS,
            registers: tick.registers,
            stack,
        };
        let mut periods = weight / self.period;
        while periods > 0 {
            let count = if out.len() < MOST_BYTES { 1 } else { periods };
            periods -= count;
            let period = count * self.period;
            let start = out.len();
            SampleBuilder::new(&self.attr, task, time)
                .ip(tick.moment.instruction_pointer)
                .period(period)
                .origin(Origin { is_walked: tick.is_walked, ..Origin::default() })
                .user_state(user)
                .write(out);
            round.running_samples.push(RunningSample { task, time, period, bytes: start..out.len() });
        }
    }
}
