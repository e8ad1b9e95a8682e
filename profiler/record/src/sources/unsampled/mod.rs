//! Records the CPU time that no other source has sampled, so that it does not inflate the shares of the rest.
//!
//! A few times a second, the samples of each process are compared with the time that the kernel has counted for it.

mod ledger;

use std::io;

use anyhow::Result;
use jitperf_engine::SECOND;
use jitperf_perf_data::{Event, Origin, SampleBuilder, Task, Unit};
use jitperf_target::procfs;

use self::ledger::{Ledger, Reading, Shortfall};
use super::pace::Pace;
use super::round::Round;
use super::tasks::TaskEvent;
use super::{EventDescription, Opening, SharedState, Source};
use crate::{Messages, sys};

/// Chance, and the hundredths of a second in which the kernel reports, explain a shortfall of so many nanoseconds.
const LEAST_SHORTFALL: u64 = 50_000_000;
/// A greater shortfall is written with longer periods.
const MOST_RECORDS_AT_ONCE: u64 = 1 << 16;

struct UnsampledSource {
    event: EventDescription,
    counts_kernel: bool,
    ledger: Ledger,
    /// The process that we have started. Its record has the time of the processes that end as our own children.
    command: Option<u32>,
    pace: Pace,
    /// The period of the latest sample. Only a recording of cycles needs it.
    latest_period: u64,
}

pub(super) fn open(opening: &mut Opening<'_>, _: &mut Messages) -> Result<Option<Box<dyn Source>>> {
    let Some(event) = &opening.event else { return Ok(None) };
    let period = SECOND / u64::from(event.frequency);
    let least = LEAST_SHORTFALL.max(3 * period.max(sys::tick_length()));
    let mut source = UnsampledSource {
        event: event.clone(),
        counts_kernel: !opening.options.user_only,
        ledger: Ledger::new(least),
        command: None,
        pace: Pace::new(SECOND / 4),
        latest_period: period,
    };
    if opening.attached.is_empty() {
        source.add_running(std::process::id());
    }
    Ok(Some(Box::new(source)))
}

impl Source for UnsampledSource {
    fn describe(&self) -> EventDescription {
        self.event.clone()
    }

    fn command_has_started(&mut self, pid: u32) {
        self.command = Some(pid);
        self.ledger.add(pid, std::process::id(), Reading::default());
    }

    fn attach(&mut self, processes: &[u32], _: &mut SharedState) -> io::Result<()> {
        for &pid in processes {
            self.add_running(pid);
        }
        Ok(())
    }

    fn drain(&mut self, round: &mut Round, _: &mut SharedState, out: &mut Vec<u8>) {
        for sample in &round.running_samples {
            let time = if self.event.unit == Unit::Nanoseconds { sample.period } else { self.period() };
            self.ledger.note_sample(sample.task.pid, time);
            self.latest_period = sample.period;
        }
        if !round.is_last && !self.pace.is_due(round.now) {
            return;
        }
        let counts_kernel = self.counts_kernel;
        self.ledger.update(|pid| read(pid, counts_kernel));
        let (period, command) = (self.period(), self.command);
        // A record for a process that is long gone would bring it back.
        let can_have_record = |pid| round.is_last || procfs::is_running(shown_pid(pid, command));
        for shortfall in self.ledger.take_shortfalls(period, can_have_record) {
            self.write(shortfall, round.now - 1, out);
        }
        self.pace.note_done(round.now);
    }

    fn observe(&mut self, event: &TaskEvent<'_>, _: &mut SharedState) {
        if let Event::Fork { child, parent, .. } = event.event
            && child.pid != parent.pid
        {
            self.ledger.add(child.pid, parent.pid, Reading::default());
        }
    }
}

impl UnsampledSource {
    /// The nanoseconds that one sample stands for.
    fn period(&self) -> u64 {
        (SECOND / u64::from(self.event.frequency)).max(1)
    }

    fn add_running(&mut self, pid: u32) {
        let parent = procfs::process_stat(pid).map_or(0, |stat| stat.ppid.cast_unsigned());
        self.ledger.add(pid, parent, read(pid, self.counts_kernel).unwrap_or_default());
    }

    /// Writes one record for each period, since some viewers count samples and ignore their periods.
    fn write(&self, Shortfall { pid, periods }: Shortfall, time: u64, out: &mut Vec<u8>) {
        let pid = shown_pid(pid, self.command);
        let period = if self.event.unit == Unit::Nanoseconds { self.period() } else { self.latest_period };
        let records = periods.min(MOST_RECORDS_AT_ONCE);
        let record = SampleBuilder::new(&self.event.attr, Task { pid, tid: pid }, time)
            .period(period.saturating_mul(periods) / records)
            .origin(Origin { is_unsampled: true, ..Origin::default() });
        for _ in 0..records {
            record.write(out);
        }
    }
}

fn shown_pid(pid: u32, command: Option<u32>) -> u32 {
    command.filter(|_| pid == std::process::id()).unwrap_or(pid)
}

fn read(pid: u32, counts_kernel: bool) -> Option<Reading> {
    let stat = procfs::process_stat(pid)?;
    let (mut own, mut children) = (stat.utime, stat.cutime as u64);
    if counts_kernel {
        own += stat.stime;
        children += stat.cstime as u64;
    }
    if pid == std::process::id() {
        own = 0;
    }
    let tick = SECOND / rustix::param::clock_ticks_per_second();
    Some(Reading { own: own * tick, children: children * tick })
}
