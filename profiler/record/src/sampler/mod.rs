//! Takes samples with `perf_event_open`.

mod channel;
mod refusal;
mod request;
mod rings;
mod trim;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use jitperf_perf_data::kind;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Resource;

use self::channel::Channel;
pub(crate) use self::request::Request;
use self::rings::Rings;
use crate::sys::{Attributes, PerfEvent, RaisedLimit};
use crate::{Messages, Options, machine};

/// A mapping wakes us at once, so that its file can still be opened, but no sooner than this after the last.
const TRACKING_PAUSE: Duration = Duration::from_millis(2);

pub(crate) struct Sampler {
    pub(crate) request: Request,
    pub(crate) cpus: Vec<u32>,
    samples: Vec<Channel>,
    tracking: Vec<Channel>,
    last_tracked: Instant,
}

impl Sampler {
    /// Samples `threads` and all that they start. With no process to attach to, the thread is 0: our own
    /// events then stay off, and the copies that a child inherits come on at its `exec`.
    pub(crate) fn open(options: &Options, threads: &[u32], messages: &mut Messages) -> Result<Self> {
        let _limit = RaisedLimit::new(Resource::Memlock);
        let allowed = machine::allowed_cpus(threads);
        let mut cpus = Vec::from_iter(&(&allowed | &machine::allowed_cpus(&[0])) | &machine::listed_cpus());
        let frequency = allowed_frequency(options.frequency, messages);
        let request = Request::negotiate(options, frequency, &mut cpus).map_err(refusal::of_sampling)?;
        let (all, used) = (cpus.len() as u64, cpus.iter().filter(|cpu| allowed.contains(cpu)).count() as u64);
        let mut refusal = io::ErrorKind::OutOfMemory.into();
        for rings in Rings::choices(rings::budget(all), [used, all - used], rustix::param::page_size() as u64)
        {
            let stack_size = if options.fits_stack_size() {
                rings.fit_stack(request.stack_size, frequency)
            } else {
                request.stack_size
            };
            let (samples, tracking, last_tracked) = (Vec::new(), Vec::new(), Instant::now());
            let mut sampler = Self {
                request: Request { stack_size, ..request },
                cpus: cpus.clone(),
                samples,
                tracking,
                last_tracked,
            };
            let rings_of = |cpu| {
                if allowed.contains(cpu) || rings.samples < Rings::SPARE.samples {
                    rings
                } else {
                    Rings::SPARE
                }
            };
            match cpus.iter().try_for_each(|cpu| sampler.open_cpu(*cpu, threads, rings_of(cpu))) {
                Ok(()) if sampler.samples.is_empty() => bail!("the process has already ended"),
                Ok(()) => return Ok(sampler),
                Err(Failure::Thread(thread, error)) => return Err(refusal::of_thread(error, thread)),
                Err(Failure::Memory(error)) => refusal = error,
            }
        }
        Err(refusal::of_memory(refusal))
    }

    fn open_cpu(&mut self, cpu: u32, threads: &[u32], rings: Rings) -> Result<(), Failure> {
        // Waking early leaves most of a ring for the time that we wait for a CPU.
        self.samples.extend(open_channel(
            self.request.samples(rings.samples / 8),
            cpu,
            threads,
            rings.samples,
        )?);
        self.tracking.extend(open_channel(self.request.tracking(), cpu, threads, rings.tracking)?);
        Ok(())
    }

    fn channels(&self) -> impl Iterator<Item = &Channel> {
        self.tracking.iter().chain(&self.samples)
    }

    pub(crate) fn start(&self) -> io::Result<()> {
        self.channels().flat_map(|channel| &channel.events).try_for_each(PerfEvent::enable)
    }

    pub(crate) fn stop(&self) -> io::Result<()> {
        self.channels().flat_map(|channel| &channel.events).try_for_each(PerfEvent::disable)
    }

    /// Sleeps until a ring wants draining, `also` can be read, a thread ends, or the time is up.
    pub(crate) fn wait(&mut self, also: BorrowedFd, timeout: Duration) -> io::Result<()> {
        let pause = TRACKING_PAUSE.checked_sub(self.last_tracked.elapsed());
        let tracking = self.tracking.iter_mut().filter(|_| pause.is_none());
        let mut channels: Vec<_> =
            self.samples.iter_mut().chain(tracking).filter(|it| it.watched().is_some()).collect();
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
        self.samples.iter().all(|channel| channel.watched().is_none())
    }

    /// Appends the records that the rings have. Returns whether any is about a mapping or a process.
    pub(crate) fn drain(&mut self, out: &mut Vec<u8>) -> bool {
        for channel in &mut self.samples {
            channel.drain(|record| match record.u32(0) {
                kind::SAMPLE => trim::copy_sample(record, out),
                _ => record.copy(0..record.len(), out),
            });
        }
        let size = out.len();
        self.tracking
            .iter_mut()
            .for_each(|channel| channel.drain(|record| record.copy(0..record.len(), out)));
        if out.len() > size {
            self.last_tracked = Instant::now();
        }
        out.len() > size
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
            None => channel = Some(Channel::new(event, size as usize).map_err(Failure::Memory)?),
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
