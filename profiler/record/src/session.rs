//! Samples from the start of a recording to its end.

use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::process::Command;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jitperf_engine::live::Holds;
use jitperf_perf_data::{Attr, Features, Host, Schema};
use jitperf_profile::Finding;
use jitperf_stacks::{Stacks, State};
use rustix::process::Resource;
use rustix::time::ClockId;

use crate::analysis::{Analysis, LONGEST_ROUND};
use crate::cpu_time::CpuTime;
use crate::dormant::Wakings;
use crate::program::Program;
use crate::sampler::Sampler;
use crate::sys::{RaisedLimit, Signals};
use crate::{Messages, Options, attach, machine};

pub(crate) struct Session<'a> {
    options: &'a Options,
    sampler: Sampler,
    /// The processes to attach to.
    attached: Vec<u32>,
    pub(crate) wakings: Wakings,
    /// What the processes used while they were sampled.
    cpu_time: CpuTime,
    signals: Signals,
    /// Each thread takes descriptors, and so does each mapped file.
    descriptors: RaisedLimit,
}

#[derive(PartialEq)]
enum Ending {
    Finished,
    Interrupted,
    TimeUp,
}

impl<'a> Session<'a> {
    /// Asks the kernel for everything, so that a refusal comes before the program starts.
    pub(crate) fn open(options: &'a Options, messages: &mut Messages) -> Result<Self> {
        let (signals, descriptors) = (Signals::catch()?, RaisedLimit::new(Resource::Nofile));
        let attached = if options.attach.is_empty() {
            Vec::new()
        } else {
            attach::processes(&options.attach, messages)?
        };
        Ok(Self {
            options,
            sampler: Sampler::open(options, &attached, messages)?,
            wakings: Wakings::new(&attached, options.is_live, messages),
            attached,
            cpu_time: CpuTime::default(),
            signals,
            descriptors,
        })
    }

    /// How the records are laid out, and what the recording says of the machine.
    pub(crate) fn describe(&self) -> Result<(Schema, Features)> {
        let Sampler { request, cpus, .. } = &self.sampler;
        let schema =
            Schema::new(vec![Attr::new(request.recorded().bytes(), Vec::new())]).context("no event")?;
        let system = rustix::system::uname();
        let host = Host {
            name: system.nodename().to_bytes(),
            os_release: system.release().to_bytes(),
            arch: system.machine().to_bytes(),
            cpus: [cpus.last().map_or(0, |last| last + 1), cpus.len() as u32],
            command_line: std::env::args_os().map(OsStringExt::into_vec).collect(),
            clocks: [ClockId::Realtime, ClockId::Monotonic].map(machine::now),
        };
        let features = Features::new(&host, &schema, &[request.name()]);
        Ok((schema, features))
    }

    pub(crate) fn holds(&self) -> Holds {
        self.sampler.holder.holds()
    }

    /// Starts the sampling, and the command if there is one.
    pub(crate) fn start<T>(
        &mut self,
        command: Option<Command>,
        (analysis, schema): (&mut Analysis<'_, T>, &Schema),
        messages: &mut Messages,
    ) -> Result<Option<Program>> {
        let request = self.sampler.request;
        analysis.add(request.kernel.then(|| schema.kernel_mmap(machine::kernel_start().unwrap_or(0))));
        if !self.attached.is_empty() {
            self.wakings.replay(messages);
            // In this order, no mapping falls between what /proc shows and what the kernel reports.
            self.sampler.start(&self.attached)?;
            analysis.add(self.attached.iter().flat_map(|&pid| attach::describe(pid, schema)));
        }
        self.cpu_time = CpuTime::of(&self.attached);
        messages.say(format_args!("sampling {} at {} Hz; Ctrl-C stops", request.name(), request.frequency));
        let start = |mut command| {
            if self.options.setup && self.attached.is_empty() {
                Command::envs(&mut command, [self.sampler.pythons.variable()]);
            }
            self.signals.exempt(&mut command);
            self.descriptors.exempt(&mut command);
            Program::start(command)
        };
        command.map(start).transpose()
    }

    /// A fault, if the samples of running threads are too few for the CPU time.
    pub(crate) fn shortfall(&self, stacks: &Stacks) -> Option<Finding> {
        let (request, running) =
            (self.sampler.request, stacks.samples.iter().filter(|it| it.state == State::Running));
        let sampled =
            running.map(|sample| f64::from(sample.count)).sum::<f64>() / f64::from(request.frequency);
        let (cause, remedy) = self.cpu_time.shortfall(sampled, request.kernel, self.options.user_only)?;
        Some(jitperf_profile::internal::fault(&self.options.output, cause, remedy))
    }

    /// Samples to the end, and returns the program's exit status.
    pub(crate) fn run<T>(
        &mut self,
        mut program: Option<Program>,
        (analysis, schema): (&mut Analysis<'_, T>, &Schema),
        notices: Option<&Receiver<String>>,
        messages: &mut Messages,
    ) -> Result<u8> {
        let (start, mut has_stopped_early) = (Instant::now(), false);
        let ending = loop {
            let time_left = self.options.duration.unwrap_or(Duration::MAX).saturating_sub(start.elapsed());
            self.sampler.wait(self.signals.as_fd(), time_left.min(LONGEST_ROUND))?;
            analysis.drain(&mut self.sampler, false);
            self.sampler.pythons.warnings.show_new(messages);
            notices.into_iter().flat_map(Receiver::try_iter).for_each(|notice| messages.warn(notice));
            if let Some(error) = analysis.failure() {
                messages.warn(format_args!("sampling stops early, since no more can be written: {error:#}"));
                self.sampler.stop()?;
                has_stopped_early = true;
                if program.is_none() {
                    break Ending::Finished;
                }
            }
            if self.signals.interrupted() {
                break Ending::Interrupted;
            } else if self.sampler.is_idle() || program.as_mut().and_then(Program::status).is_some() {
                break Ending::Finished;
            } else if time_left.is_zero() {
                break Ending::TimeUp;
            }
        };
        // The user has been told why samples are missing then.
        let used = (!has_stopped_early).then(|| CpuTime::of(&self.attached).since(self.cpu_time));
        self.cpu_time = used.unwrap_or_default();
        self.sampler.stop()?;
        analysis.drain(&mut self.sampler, true);
        let lost = Some(self.sampler.unreported_lost()).filter(|&lost| lost > 0);
        analysis.add(lost.map(|lost| schema.lost(lost, machine::now(ClockId::Monotonic))));
        Ok(program
            .map_or(0, |mut program| program.end(ending == Ending::Interrupted, &self.signals, messages)))
    }
}
