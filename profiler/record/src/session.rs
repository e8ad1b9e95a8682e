//! Samples from the start of a recording to its end.

use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::mpsc::Receiver;

use anyhow::{Context, Result, anyhow};
use jitperf_engine::live::EarlyFiles;
use jitperf_perf_data::{Features, Host, Schema};
use jitperf_profile::Finding;
use jitperf_stacks::{Stacks, State};
use jitperf_target::procfs;
use rustix::process::Resource;

use crate::analysis::{Analysis, LONGEST_ROUND};
use crate::cpu_time::CpuTime;
use crate::dormant::Wakings;
use crate::sources::Sampler;
use crate::sys::RaisedLimit;
use crate::wrapper::Wrapper;
use crate::{Messages, RecordOptions, attach, clock, machine};

pub(crate) struct Session<'a> {
    options: &'a RecordOptions,
    sampler: Sampler,
    /// The processes to attach to.
    attached: Vec<u32>,
    pub(crate) wakings: Wakings,
    /// What the processes used while they were sampled.
    cpu_time: CpuTime,
    /// Each thread takes descriptors, and so does each mapped file.
    descriptors: RaisedLimit,
}

impl<'a> Session<'a> {
    /// Asks the kernel for everything, so that a refusal comes before the program starts.
    pub(crate) fn open(options: &'a RecordOptions, messages: &mut Messages) -> Result<Self> {
        let descriptors = RaisedLimit::new(Resource::Nofile);
        if !procfs::is_of_our_namespace() {
            messages.warn("/proc is not that of this pid namespace, so names will be missing; use `unshare --mount-proc`");
        }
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
            descriptors,
        })
    }

    /// How the records are laid out, and what the recording says of the machine.
    pub(crate) fn describe(&self) -> Result<(Schema, Features)> {
        let event = self.sampler.event();
        let (schema, cpus) = (self.sampler.schema().clone(), &event.cpus);
        let system = rustix::system::uname();
        let host = Host {
            name: system.nodename().to_bytes(),
            os_release: system.release().to_bytes(),
            arch: system.machine().to_bytes(),
            cpus: [cpus.last().map_or(0, |last| last + 1), cpus.len() as u32],
            command_line: std::env::args_os().map(OsStringExt::into_vec).collect(),
            clocks: [clock::date(), clock::now()],
        };
        let features = Features::new(&host, &schema, std::slice::from_ref(&event.name));
        Ok((schema, features))
    }

    pub(crate) fn holds(&self) -> EarlyFiles {
        self.sampler.holds()
    }

    /// Starts to sample the attached processes, or makes the command one that is sampled.
    pub(crate) fn start<T>(
        &mut self,
        command: Option<&mut Command>,
        analysis: &mut Analysis<'_, T>,
        schema: &Schema,
        messages: &mut Messages,
    ) -> Result<()> {
        let event = self.sampler.event().clone();
        analysis.add(event.includes_kernel.then(|| schema.kernel_mmap(machine::kernel_start().unwrap_or(0))));
        if !self.attached.is_empty() {
            self.wakings.replay(messages);
            // In this order, no mapping falls between what /proc shows and what the kernel reports.
            self.sampler.attach(&self.attached)?;
            analysis.add(self.attached.iter().flat_map(|&pid| attach::describe(pid, schema)));
        }
        self.cpu_time = CpuTime::of(&self.attached);
        let until = if self.attached.is_empty() { " until the program ends" } else { "; Ctrl-C stops" };
        messages.say(format_args!("sampling {} at {} Hz{until}", event.name, event.frequency));
        if let Some(command) = command {
            self.sampler.prepare(command);
            self.descriptors.exempt(command);
        }
        Ok(())
    }

    /// A fault, if the samples of running threads are too few for the CPU time.
    pub(crate) fn shortfall(&self, stacks: &Stacks) -> Option<Finding> {
        let (event, running) =
            (self.sampler.event(), stacks.samples.iter().filter(|it| it.state == State::Running));
        let sampled = running.map(|sample| f64::from(sample.count)).sum::<f64>() / f64::from(event.frequency);
        let (cause, remedy) =
            self.cpu_time.shortfall(sampled, event.includes_kernel, self.options.user_only)?;
        Some(Finding::fault(&self.options.output, cause, remedy))
    }

    /// Samples until the run is over. False if the sampling has failed before that: the program runs on regardless.
    pub(crate) fn run<T>(
        &mut self,
        wrapper: &mut Wrapper,
        analysis: &mut Analysis<'_, T>,
        notices: Option<&Receiver<String>>,
        messages: &mut Messages,
    ) -> bool {
        let sampled = catch_unwind(AssertUnwindSafe(|| {
            let sampled = self.sample_until_over(wrapper, analysis, notices, messages);
            self.cpu_time = CpuTime::of(&self.attached).since(self.cpu_time);
            self.stop(analysis).and(sampled)
        }));
        let Err(error) = sampled.unwrap_or_else(|_| Err(anyhow!("the sampler has failed"))) else {
            return true;
        };
        messages.warn(format_args!("sampling stops early, since {error:#}"));
        // The user has been told why samples are missing.
        self.cpu_time = CpuTime::default();
        let _it_may_have_stopped = self.sampler.stop();
        wrapper.wait(messages);
        false
    }

    fn sample_until_over<T>(
        &mut self,
        wrapper: &mut Wrapper,
        analysis: &mut Analysis<'_, T>,
        notices: Option<&Receiver<String>>,
        messages: &mut Messages,
    ) -> Result<()> {
        loop {
            let timeout = wrapper.timeout().min(LONGEST_ROUND);
            self.sampler.wait(wrapper.as_fd(), timeout).context("the wait for samples has failed")?;
            analysis.drain(&mut self.sampler, false);
            self.sampler.show_new_warnings(messages);
            notices.into_iter().flat_map(Receiver::try_iter).for_each(|notice| messages.warn(notice));
            analysis.check()?;
            if wrapper.is_over(messages) || (!wrapper.wraps() && self.sampler.have_all_threads_ended()) {
                return Ok(());
            }
        }
    }

    /// Gives the engine the last records.
    fn stop<T>(&mut self, analysis: &mut Analysis<'_, T>) -> Result<()> {
        self.sampler.stop().context("the kernel's events cannot be stopped")?;
        analysis.drain(&mut self.sampler, true);
        Ok(())
    }
}
