//! Takes samples with `perf_event_open`.

mod channel;
mod drain;
mod pause;
mod python;
mod refusal;
mod request;
mod rings;
mod standstill;
mod trim;
mod waiting;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jitperf_engine::live::Holder;
use jitperf_perf_data::{Attr, Record, Schema, Task};
use jitperf_target::procfs;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Resource;

use self::channel::Channel;
use self::pause::Pause;
use self::python::Pythons;
pub(crate) use self::request::Request;
use self::rings::Rings;
use self::waiting::Waiting;
use crate::sys::{Attributes, PerfEvent, RaisedLimit};
use crate::{Messages, RecordOptions, SamplingEvent, attach, machine};

/// A mapping wakes us at once, so that its file can still be opened, but no sooner than this after the last.
const TRACKING_PAUSE: Duration = Duration::from_millis(2);
/// A new Python thread has no frames until we have heard of it.
const PYTHON_TRACKING_PAUSE: Duration = Duration::from_micros(200);

pub(crate) struct Sampler {
    pub(crate) request: Request,
    pub(crate) cpus: Vec<u32>,
    samples: Vec<Channel>,
    tracking: Vec<Channel>,
    last_tracked: Instant,
    schema: Schema,
    /// Records of processes that have been drained, and not yet acted on.
    unobserved: Vec<Record>,
    pub(crate) holder: Holder,
    pub(crate) pythons: Pythons,
    pause: Pause,
    /// The weight of a Python thread's samples, which come from a timer, among samples of cycles.
    cycles_in_a_period: u64,
    waiting: Option<Waiting>,
    is_stopped: bool,
}

impl Sampler {
    /// Samples the `attached` processes and all that they start. With none, it samples thread 0: our own
    /// events then stay off, and the copies that a child inherits come on at its `exec`.
    pub(crate) fn open(options: &RecordOptions, attached: &[u32], messages: &mut Messages) -> Result<Self> {
        ensure!(
            !options.wall || options.event != Some(SamplingEvent::Cycles),
            "--wall measures time, so it needs cpu-clock"
        );
        let pythons = Pythons::new(options, attached).context("cannot make memory for Python's frames")?;
        let threads = &if attached.is_empty() { vec![0] } else { attach::threads(attached) };
        let mut cpus = Vec::from_iter(
            &(&machine::allowed_cpus(threads) | &machine::allowed_cpus(&[0])) | &machine::listed_cpus(),
        );
        let frequency = allowed_frequency(pythons.frequency(options), messages);
        let request = Request::negotiate(options, frequency, &mut cpus).map_err(refusal::of_sampling)?;
        let (request, [samples, tracking]) = open_channels(options, request, &cpus, threads)?;
        ensure!(!samples.is_empty(), "the process has already ended");
        Ok(Self {
            request,
            cpus,
            samples,
            tracking,
            last_tracked: Instant::now(),
            schema: Schema::new(vec![Attr::new(request.recorded().bytes(), Vec::new())])
                .context("no event")?,
            unobserved: Vec::new(),
            holder: Holder::default(),
            pythons,
            pause: Pause::new(request.event == SamplingEvent::CpuClock && !options.wall, threads),
            cycles_in_a_period: 0,
            waiting: options.wall.then(|| Waiting::new(&request)),
            is_stopped: false,
        })
    }

    fn channels(&self) -> impl Iterator<Item = &Channel> {
        self.tracking.iter().chain(&self.samples)
    }

    pub(crate) fn start(&mut self, attached: &[u32]) -> io::Result<()> {
        self.channels().flat_map(|channel| &channel.events).try_for_each(PerfEvent::enable)?;
        for &pid in attached {
            if let Some(error) = self.waiting.as_ref().and_then(|_| standstill::refusal(pid)) {
                self.pythons.warnings.refused("the stacks of waiting threads", pid, &error);
            }
            for tid in procfs::threads(pid).unwrap_or_default() {
                if let Some(waiting) = &mut self.waiting
                    && let Some(moment) = standstill::of(tid)
                {
                    waiting.was_blocked(Task { pid, tid }, moment.time);
                }
            }
        }
        self.pythons.follow_all_threads(&self.request, &self.samples);
        Ok(())
    }

    pub(crate) fn stop(&mut self) -> io::Result<()> {
        self.is_stopped = true;
        self.pythons.stop();
        self.channels().flat_map(|channel| &channel.events).try_for_each(PerfEvent::disable)
    }

    /// How long until an eighth of a ring may be full.
    fn time_to_drain(&self) -> Duration {
        let size = self.samples.iter().map(|channel| channel.size).max().unwrap_or(0) as u64;
        let samples = size / (u64::from(self.request.stack_size) + 512);
        Duration::from_secs_f64(samples as f64 / 8.0 / f64::from(self.request.frequency))
    }

    /// Sleeps until a ring wants draining, `also` can be read, a thread ends, or the time is up.
    pub(crate) fn wait(&mut self, also: BorrowedFd, mut timeout: Duration) -> io::Result<()> {
        // An event that signals wakes whoever polls its ring at every sample, so such rings are drained by the clock.
        let signals = self.pythons.are_any_walked();
        if signals {
            timeout = timeout.min(self.time_to_drain());
        }
        if let Some(waiting) = &self.waiting {
            timeout = timeout.min(waiting.until_tick(jitperf_sampler::now()));
        }
        let pause = if signals { PYTHON_TRACKING_PAUSE } else { TRACKING_PAUSE }
            .checked_sub(self.last_tracked.elapsed());
        let tracking = self.tracking.iter_mut().filter(|_| pause.is_none());
        let mut channels: Vec<_> = self
            .samples
            .iter_mut()
            .filter(|_| !signals)
            .chain(tracking)
            .filter(|it| it.watched().is_some())
            .collect();
        let watched = channels.iter().filter_map(|channel| channel.watched()).map(AsFd::as_fd);
        let mut fds: Vec<_> =
            watched.chain([also]).map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        match poll(&mut fds, timeout.min(pause.unwrap_or(timeout)).try_into().ok().as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ended: Vec<bool> = fds.iter().map(|fd| fd.revents().contains(PollFlags::HUP)).collect();
        channels
            .iter_mut()
            .zip(ended)
            .filter(|&(_, ended)| ended)
            .for_each(|(channel, _)| channel.watch_next());
        Ok(())
    }

    /// Whether every sampled thread has ended.
    pub(crate) fn is_idle(&self) -> bool {
        [&self.samples, &self.tracking]
            .iter()
            .any(|channels| channels.iter().all(|it| it.watched().is_none()))
    }

    /// Losses that no drained record has told of.
    pub(crate) fn unreported_lost(&self) -> u64 {
        self.channels().map(Channel::unreported_lost).sum()
    }
}

enum Failure {
    Thread(u32, io::Error),
    Memory(io::Error),
}

/// The largest rings that the kernel grants, for samples and for tracking, and the request that fits them.
fn open_channels(
    options: &RecordOptions,
    mut request: Request,
    cpus: &[u32],
    threads: &[u32],
) -> Result<(Request, [Vec<Channel>; 2])> {
    let (_limit, allowed) = (RaisedLimit::new(Resource::Memlock), machine::allowed_cpus(threads));
    let (all, used) = (cpus.len() as u64, cpus.iter().filter(|cpu| allowed.contains(cpu)).count() as u64);
    let (wanted, mut refusal) = (request.stack_size, io::ErrorKind::OutOfMemory.into());
    let choices = Rings::choices(rings::budget(all), [used, all - used], rustix::param::page_size() as u64);
    // The rings count as the recorder's memory, and at a low rate a second's worth is plenty.
    let largest = if options.is_live { u64::from(request.frequency.max(16)) << 16 } else { u64::MAX };
    for rings in choices.filter(|rings| rings.samples <= largest) {
        if options.stack_size.is_none() {
            request.stack_size = rings.fit_stack(wanted, request.frequency);
        }
        let (mut samples, mut tracking) = (Vec::new(), Vec::new());
        let open_cpu = |&cpu: &u32| {
            let rings = if allowed.contains(&cpu) || rings.samples < Rings::SPARE.samples {
                rings
            } else {
                Rings::SPARE
            };
            // Waking early leaves most of a ring for the time that we wait for a CPU.
            samples.extend(open_channel(request.samples(rings.samples / 8), cpu, threads, rings.samples)?);
            tracking.extend(open_channel(request.tracking(), cpu, threads, rings.tracking)?);
            Ok(())
        };
        match cpus.iter().try_for_each(open_cpu) {
            Ok(()) => return Ok((request, [samples, tracking])),
            Err(Failure::Thread(thread, error)) => return Err(refusal::of_thread(error, thread)),
            Err(Failure::Memory(error)) => refusal = error,
        }
    }
    Err(refusal::of_memory(refusal))
}

/// One ring of `size` bytes for an event on each thread, unless they have all ended.
fn open_channel(
    attributes: Attributes,
    cpu: u32,
    threads: &[u32],
    size: u64,
) -> Result<Option<Channel>, Failure> {
    let mut channel: Option<Channel> = None;
    for &thread in threads {
        let event = match PerfEvent::open(attributes, thread, cpu) {
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => continue,
            result => result.map_err(|error| Failure::Thread(thread, error))?,
        };
        match &mut channel {
            Some(channel) => channel.add(event).map_err(|error| Failure::Thread(thread, error))?,
            None => channel = Some(Channel::new(event, cpu, size as usize).map_err(Failure::Memory)?),
        }
    }
    Ok(channel)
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
