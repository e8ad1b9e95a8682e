//! Takes samples with `perf_event_open`.
//!
//! Each CPU has a ring for samples. Where memory allows, mappings and forks have a ring of their own: a lost
//! sample costs one sample, but a lost mapping costs the names in all later ones.

mod channel;
mod refusal;
mod request;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::channel::Channel;
pub(crate) use self::request::{Request, USER_REGISTERS};
use crate::sys::{PerfEvent, Record};
use crate::{Options, Progress, procfs};

/// The sizes of each CPU's rings.
#[derive(Clone, Copy)]
struct Rings {
    samples: usize,
    tracking: Option<usize>,
}

impl Rings {
    /// From what rides out a long stall down to what holds one sample. In the ring, every sample takes the
    /// whole stack size; the limit on locked memory decides what we get.
    fn choices(cpus: usize) -> impl Iterator<Item = Self> {
        const KIB: usize = 1024;
        let sizes = [8192, 4096, 2048, 1024, 512, 256, 128].into_iter().map(|size| size * KIB);
        let modest = sizes.filter(move |&size| size <= (256 * KIB * KIB / cpus).max(512 * KIB));
        modest.map(|samples| Self { samples, tracking: (samples > 512 * KIB).then_some(256 * KIB) })
    }
}

pub(crate) struct Sampler {
    pub(crate) request: Request,
    channels: Vec<Channel>,
}

impl Sampler {
    /// Samples `threads` and all that they start. With no process to attach to, the thread is 0: our own
    /// events then stay off, and the copies that a child inherits come on at its `exec`.
    pub(crate) fn open(options: &Options, threads: &[u32], progress: &mut Progress) -> Result<Self> {
        let cpus = procfs::online_cpus().context("cannot list the CPUs; are /proc and /sys mounted?")?;
        let _limits = [Resource::Nofile, Resource::Memlock].map(RaisedLimit::new);
        let frequency = allowed_frequency(options.frequency, progress);
        let request = Request::negotiate(options, frequency, &cpus).map_err(refusal::of_sampling)?;
        let mut refusal = io::ErrorKind::OutOfMemory.into();
        for rings in Rings::choices(cpus.len()) {
            let mut sampler = Self { request, channels: Vec::new() };
            match cpus.iter().try_for_each(|&cpu| sampler.open_cpu(cpu, threads, rings)) {
                Ok(()) if sampler.channels.is_empty() => bail!("the process has already ended"),
                Ok(()) => return Ok(sampler),
                Err(Failure::Thread(thread, error)) => return Err(refusal::of_thread(error, thread)),
                Err(Failure::Memory(error)) => refusal = error,
            }
        }
        Err(refusal::of_memory(refusal))
    }

    fn open_cpu(&mut self, cpu: u32, threads: &[u32], rings: Rings) -> Result<(), Failure> {
        // Waking early leaves most of a ring for the time that we wait for a CPU.
        let samples = (self.request.samples(rings.samples / 8), Some(rings.samples));
        let tracking = (self.request.tracking(rings.tracking.unwrap_or(0) / 8), rings.tracking);
        let mut channel: Option<Channel> = None;
        for (attributes, own_ring) in [samples, tracking] {
            if own_ring.is_some() {
                self.channels.extend(channel.take());
            }
            for &thread in threads {
                let event = match PerfEvent::open(attributes, thread, cpu) {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => continue,
                    result => result.map_err(|error| Failure::Thread(thread, error))?,
                };
                match (&mut channel, own_ring) {
                    (Some(channel), _) => {
                        channel.add(event).map_err(|error| Failure::Thread(thread, error))?
                    }
                    (None, Some(size)) => channel = Some(Channel::new(event, size).map_err(Failure::Memory)?),
                    (None, None) => {}
                }
            }
        }
        self.channels.extend(channel);
        Ok(())
    }

    fn events(&self) -> impl Iterator<Item = &PerfEvent> {
        self.channels.iter().flat_map(|channel| &channel.events)
    }

    pub(crate) fn start(&self) -> io::Result<()> {
        self.events().try_for_each(PerfEvent::enable)
    }

    pub(crate) fn stop(&self) -> io::Result<()> {
        self.events().try_for_each(PerfEvent::disable)
    }

    /// Sleeps until a ring wants draining, `also` can be read, a thread ends, or the time is up.
    pub(crate) fn wait(&mut self, also: BorrowedFd, timeout: Duration) -> io::Result<()> {
        let watched = self.channels.iter().filter_map(Channel::watched).map(AsFd::as_fd);
        let mut fds: Vec<_> =
            watched.chain([also]).map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        match poll(&mut fds, timeout.try_into().ok().as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ended: Vec<bool> = fds.iter().map(|fd| fd.revents().contains(PollFlags::HUP)).collect();
        let watching = self.channels.iter_mut().filter(|channel| channel.watched().is_some());
        watching.zip(ended).filter(|&(_, ended)| ended).for_each(|(channel, _)| channel.watch_next());
        Ok(())
    }

    /// Whether every sampled thread has ended.
    pub(crate) fn is_idle(&self) -> bool {
        self.channels.iter().all(|channel| channel.watched().is_none())
    }

    pub(crate) fn drain(&mut self, mut visit: impl FnMut(Record)) {
        self.channels.iter_mut().for_each(|channel| channel.drain(&mut visit));
    }

    /// Losses that no drained record has told of.
    pub(crate) fn unreported_lost(&self) -> u64 {
        self.channels.iter().map(Channel::unreported_lost).sum()
    }
}

enum Failure {
    Thread(u32, io::Error),
    Memory(io::Error),
}

fn allowed_frequency(wanted: u32, progress: &mut Progress) -> u32 {
    match procfs::kernel_setting("perf_event_max_sample_rate") {
        Some(limit) if limit < wanted.into() => {
            progress
                .warn(format_args!("sampling at {limit} Hz, the limit in kernel.perf_event_max_sample_rate"));
            limit as u32
        }
        _ => wanted.max(1),
    }
}

/// Our soft limit at its hard limit, until dropped: the program must not inherit it.
struct RaisedLimit(Resource, Rlimit);

impl RaisedLimit {
    fn new(resource: Resource) -> Self {
        let limit = getrlimit(resource);
        let _ = setrlimit(resource, Rlimit { current: limit.maximum, ..limit });
        Self(resource, limit)
    }
}

impl Drop for RaisedLimit {
    fn drop(&mut self) {
        let _ = setrlimit(self.0, self.1);
    }
}
