//! Samples of running threads, from `perf_event_open`. The kernel also reports mappings, forks and exits here.
//!
//! Each CPU has a ring for samples and a ring for those other records, which perf calls tracking. A lost sample costs
//! one sample, but a lost mapping costs the names in all later samples.

mod event_ring;
mod refusal;
mod request;
mod ring_sizes;
mod rings;
mod sample_events;

use std::io;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jitperf_perf_data::{Attr, Mode, Origin, SampleBuilder, Schema, State, Task, kind};
use perf_event_open_sys::bindings::{
    PERF_RECORD_MISC_SWITCH_OUT, PERF_RECORD_MISC_SWITCH_OUT_PREEMPT, PERF_RECORD_SWITCH,
};

use self::event_ring::{u32_at, u64_at};
pub(super) use self::refusal::of_sampling as explain_refusal;
use self::request::EventRequest;
pub(super) use self::request::USER_REGISTERS;
use self::ring_sizes::SAMPLE_OVERHEAD;
use self::rings::Rings;
pub(super) use self::sample_events::{SampleEvents, ThreadEvents};
use super::round::{ContextSwitch, Round, RunningSample, Wakeups};
use super::tasks::Tasks;
use super::{EventDescription, Opening, SharedState, Source};
use crate::sys::OWN_THREAD;
use crate::{Messages, RecordOptions, SamplingEvent, attach, clock, machine};

/// A mapping wakes us at once, so that its file can still be opened, but no sooner than this after the last mapping.
const TRACKING_INTERVAL: Duration = Duration::from_millis(2);
/// The same while any thread is signalled, since a new thread has no interpreted frames until we have heard of it.
const SIGNALLED_TRACKING_INTERVAL: Duration = Duration::from_micros(200);

struct PerfSource {
    request: EventRequest,
    cpus: Vec<u32>,
    schema: Schema,
    rings: Rings,
    samples: SampleCopier,
    /// When the tracking rings last had a record.
    last_tracked: Instant,
}

/// For a command, the events are opened on our own thread. They stay off there, and the copies that the command
/// inherits come on at its `exec`.
pub(super) fn open(opening: &mut Opening<'_>, messages: &mut Messages) -> Result<Option<Box<dyn Source>>> {
    let options = opening.options;
    ensure!(
        !options.wall || options.event != Some(SamplingEvent::Cycles),
        "--wall measures time, so it needs cpu-clock"
    );
    if options.event == Some(SamplingEvent::Timer) {
        return Ok(None);
    }
    let threads =
        if opening.attached.is_empty() { vec![OWN_THREAD] } else { attach::threads(opening.attached) };
    let mut cpus = machine::listed_cpus();
    cpus.extend(machine::allowed_cpus(&threads));
    cpus.extend(machine::allowed_cpus(&[OWN_THREAD]));
    let mut cpus = Vec::from_iter(cpus);

    let frequency = allowed_frequency(opening.frequency, messages);
    let mut request = match EventRequest::negotiate(options, frequency, &mut cpus) {
        Ok(request) => request,
        Err(error) if options.event.is_none() => {
            opening.perf_refusal = Some(error);
            return Ok(None);
        }
        Err(error) => return Err(refusal::of_sampling(error)),
    };
    let rings = Rings::open(options, &mut request, &cpus, &threads)?;
    ensure!(!rings.samples.is_empty(), "the process has already ended");
    opening.perf_events = Some(SampleEvents::new(request, &rings.samples));

    let attr = request.recorded_attr();
    Ok(Some(Box::new(PerfSource {
        request,
        cpus,
        schema: Schema::new(vec![attr.clone()]).context("no event")?,
        rings,
        samples: SampleCopier {
            attr,
            own_pid: std::process::id(),
            counts_cycles: request.event == SamplingEvent::Cycles,
            cycles_in_a_period: 0,
        },
        last_tracked: Instant::now(),
    })))
}

/// The event of a recording without perf. Its records are laid out as those of `cpu-clock` are.
pub(super) fn imitation(options: &RecordOptions, frequency: u32) -> Attr {
    let mut request = EventRequest::modest(options, frequency);
    request.includes_kernel = !options.user_only;
    request.recorded_attr()
}

fn allowed_frequency(wanted: u32, messages: &mut Messages) -> u32 {
    match machine::kernel_setting("perf_event_max_sample_rate") {
        Some(limit) if limit < wanted.into() => {
            messages
                .warn(format_args!("sampling at {limit} Hz, the limit in kernel.perf_event_max_sample_rate"));
            limit as u32
        }
        _ => wanted.max(1),
    }
}

impl PerfSource {
    /// How long until an eighth of a ring of samples may be full.
    fn time_to_drain(&self) -> Duration {
        let ring_size = self.rings.samples.iter().map(|ring| ring.size).max().unwrap_or(0);
        let samples = ring_size / u64::from(self.request.stack_size + SAMPLE_OVERHEAD);
        Duration::from_secs_f64(samples as f64 / 8.0 / f64::from(self.request.frequency))
    }
}

impl Source for PerfSource {
    fn describe(&self) -> EventDescription {
        EventDescription {
            name: self.request.name(),
            unit: self.request.event.unit(),
            attr: self.request.recorded_attr(),
            frequency: self.request.frequency,
            has_kernel_frames: self.request.includes_kernel,
            without_perf: None,
            cpus: self.cpus.clone(),
        }
    }

    fn attach(&mut self, processes: &[u32], shared: &mut SharedState) -> io::Result<()> {
        for event in self.rings.events() {
            event.enable()?;
        }
        // The kernel reports the threads that start from now on.
        for &pid in processes {
            for task in attach::tasks(pid) {
                shared.tasks.add_thread(task);
            }
        }
        Ok(())
    }

    fn request_wakeups<'a>(&'a self, tasks: &Tasks, wakeups: &mut Wakeups<'a>) {
        let tracking_interval = if tasks.is_any_thread_signalled() {
            // An event that signals wakes whoever polls its ring at every sample, so the clock drains such rings.
            wakeups.no_later_than(self.time_to_drain());
            SIGNALLED_TRACKING_INTERVAL
        } else {
            wakeups.descriptors.extend(self.rings.samples.iter().filter_map(|ring| ring.descriptor()));
            TRACKING_INTERVAL
        };
        match tracking_interval.checked_sub(self.last_tracked.elapsed()) {
            Some(rest) => wakeups.no_later_than(rest),
            None => {
                wakeups.descriptors.extend(self.rings.tracking.iter().filter_map(|ring| ring.descriptor()))
            }
        }
    }

    fn descriptor_hung_up(&mut self, descriptor: RawFd) {
        for ring in self.rings.samples.iter_mut().chain(&mut self.rings.tracking) {
            ring.descriptor_hung_up(descriptor);
        }
    }

    fn drain(&mut self, round: &mut Round, shared: &mut SharedState, out: &mut Vec<u8>) {
        for ring in &mut self.rings.samples {
            ring.drain(|record| match u32_at(record, 0) {
                kind::SAMPLE => round.running_samples.extend(self.samples.copy(record, shared, out)),
                PERF_RECORD_SWITCH => round.switches.push(parse_switch(record)),
                _ => out.extend_from_slice(record),
            });
        }
        for ring in &mut self.rings.tracking {
            ring.drain(|record| round.task_records.extend_from_slice(record));
        }
        if !round.task_records.is_empty() {
            self.last_tracked = Instant::now();
        }
        if round.is_last {
            let lost = self.rings.unreported_lost();
            if lost > 0 {
                out.extend_from_slice(&self.schema.lost(lost, clock::now()).bytes);
            }
        }
    }

    fn have_all_threads_ended(&self) -> bool {
        self.rings.samples.iter().all(|ring| ring.descriptor().is_none())
            || self.rings.tracking.iter().all(|ring| ring.descriptor().is_none())
    }

    fn stop(&mut self) -> io::Result<()> {
        for event in self.rings.events() {
            event.disable()?;
        }
        Ok(())
    }
}

/// Copies samples out of the rings. They come from the inherited events, or from the [`ThreadEvents`] of one thread.
struct SampleCopier {
    attr: Attr,
    own_pid: u32,
    counts_cycles: bool,
    /// The period of the last inherited sample that was dropped. A thread's own events are timers, so in a
    /// recording of cycles their samples get this period.
    cycles_in_a_period: u64,
}

impl SampleCopier {
    /// Appends the sample to `out`, unless it is to be dropped.
    fn copy(&mut self, record: &[u8], shared: &SharedState, out: &mut Vec<u8>) -> Option<RunningSample> {
        let sample = self.attr.parse_sample(record)?;
        let is_in_user_space = matches!(sample.ip, Some((Mode::User, _)));
        if shared.timed.covers(sample.tid, sample.time, !is_in_user_space) {
            return None;
        }
        let is_of_thread_events = !sample.trailing_fields().is_empty();
        if !is_of_thread_events && shared.tasks.was_signalled_at(sample.tid, sample.time) {
            // The thread's own events have replaced the inherited event.
            self.cycles_in_a_period = sample.period;
            return None;
        }
        if sample.pid == self.own_pid {
            // Enabling the events after a pause also enables our own, which are there only to be inherited.
            return None;
        }

        let mut period = sample.period;
        let mut copy = SampleBuilder::copy_of(&sample).trailing_fields(&[]);
        if is_of_thread_events {
            // Only a sample in user space sends the signal.
            copy = copy.origin(Origin { is_walked: is_in_user_space, ..Origin::default() });
            if self.counts_cycles && self.cycles_in_a_period > 0 {
                period = self.cycles_in_a_period;
            }
        }
        let start = out.len();
        copy.period(period).write(out);
        let task = Task { pid: sample.pid, tid: sample.tid };
        Some(RunningSample { task, time: sample.time, period, bytes: start..out.len() })
    }
}

/// The record has only a header, the two ids and the time.
fn parse_switch(record: &[u8]) -> ContextSwitch {
    // The header's `misc` is the lower half of this word.
    let misc = u32_at(record, 4);
    let new_state = match misc & (PERF_RECORD_MISC_SWITCH_OUT | PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) {
        0 => State::Running,
        PERF_RECORD_MISC_SWITCH_OUT => State::Blocked,
        _ => State::Preempted,
    };
    let task = Task { pid: u32_at(record, 8), tid: u32_at(record, 12) };
    ContextSwitch { task, time: u64_at(record, 16), new_state }
}
