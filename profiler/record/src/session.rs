//! Samples from the start of a recording to its end.

use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use jitperf_engine::live::EarlyFiles;
use jitperf_perf_data::{Features, Host, Schema};
use jitperf_target::procfs;
use rustix::process::Resource;

use crate::analysis::{EngineThread, LONGEST_ROUND};
use crate::dormant::Wakings;
use crate::sources::Sampler;
use crate::sys::RaisedLimit;
use crate::wrapper::Wrapper;
use crate::{Messages, RecordOptions, attach, clock, machine};

pub(crate) struct Session {
    sampler: Sampler,
    /// The processes to attach to.
    attached: Vec<u32>,
    pub(crate) wakings: Wakings,
    /// Each thread takes descriptors, and so does each mapped file.
    descriptors: RaisedLimit,
}

impl Session {
    /// Asks the kernel for everything, so that a refusal comes before the program starts.
    pub(crate) fn open(options: &RecordOptions, messages: &mut Messages) -> Result<Self> {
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
            sampler: Sampler::open(options, &attached, messages)?,
            wakings: Wakings::new(&attached, options.is_live, messages),
            attached,
            descriptors,
        })
    }

    /// How the records are laid out.
    pub(crate) fn schema(&self) -> &Schema {
        self.sampler.schema()
    }

    /// What a recording says of the machine and of its event.
    pub(crate) fn features(&self) -> Features {
        let event = self.sampler.event();
        let cpus = &event.cpus;
        let system = rustix::system::uname();
        let host = Host {
            name: system.nodename().to_bytes(),
            os_release: system.release().to_bytes(),
            arch: system.machine().to_bytes(),
            possible_cpus: cpus.last().map_or(0, |last| last + 1),
            online_cpus: cpus.len() as u32,
            command_line: std::env::args_os().map(OsStringExt::into_vec).collect(),
            wall_time: clock::date(),
            monotonic_time: clock::now(),
        };
        Features::new(&host, self.schema(), std::slice::from_ref(&event.name))
    }

    pub(crate) fn early_files(&self) -> EarlyFiles {
        self.sampler.early_files()
    }

    /// Starts to sample the attached processes, or prepares the command for being sampled.
    pub(crate) fn start<T>(
        &mut self,
        command: Option<&mut Command>,
        engine: &mut EngineThread<'_, T>,
        messages: &mut Messages,
    ) -> Result<()> {
        if self.sampler.event().has_kernel_frames {
            engine.add(&self.schema().kernel_mmap(machine::kernel_start().unwrap_or(0)));
        }
        if !self.attached.is_empty() {
            self.wakings.replay(messages);
            // In this order, no mapping falls between what /proc shows and what the kernel reports.
            self.sampler.attach(&self.attached)?;
            for &pid in &self.attached {
                for record in attach::describe(pid, self.schema()) {
                    engine.add(&record);
                }
            }
        }
        let event = self.sampler.event();
        let until = if self.attached.is_empty() { " until the program ends" } else { "; Ctrl-C stops" };
        match &event.without_perf {
            None => messages.say(format_args!("sampling {} at {} Hz{until}", event.name, event.frequency)),
            Some(reason) => messages
                .say(format_args!("{reason}sampling with CPU timers at {} Hz{until}", event.frequency)),
        }
        if let Some(command) = command {
            self.sampler.prepare(command);
            self.descriptors.exempt(command);
        }
        Ok(())
    }

    /// Samples until the run is over. Returns false if the sampling has failed, in which case the program has run to
    /// its end without it.
    pub(crate) fn run<T>(
        &mut self,
        wrapper: &mut Wrapper,
        engine: &mut EngineThread<'_, T>,
        warnings: Option<&Receiver<String>>,
        messages: &mut Messages,
    ) -> bool {
        let result = catch_unwind(AssertUnwindSafe(|| {
            if let Some(pid) = wrapper.wrapped_pid() {
                self.sampler.command_has_started(pid);
            }
            let sampled = self.sample_until_over(wrapper, engine, warnings, messages);
            self.sampler.stop().context("the kernel's events cannot be stopped")?;
            engine.drain(&mut self.sampler);
            sampled
        }));
        let error = match result {
            Ok(Ok(())) => return true,
            Ok(Err(error)) => error,
            Err(_panic) => anyhow!("the sampler has failed"),
        };
        messages.warn(format_args!("sampling stops early, since {error:#}"));
        // After a panic the sources may still be running.
        let _ = self.sampler.stop();
        wrapper.wait(messages);
        false
    }

    fn sample_until_over<T>(
        &mut self,
        wrapper: &mut Wrapper,
        engine: &mut EngineThread<'_, T>,
        warnings: Option<&Receiver<String>>,
        messages: &mut Messages,
    ) -> Result<()> {
        loop {
            let timeout = wrapper.timeout().min(LONGEST_ROUND);
            self.sampler.wait(wrapper.as_fd(), timeout).context("the wait for samples has failed")?;
            if engine.is_far_behind() {
                // The rings are left to fill, and the kernel counts what is lost.
                thread::sleep(Duration::from_millis(1));
            } else {
                engine.drain(&mut self.sampler);
            }
            self.sampler.show_new_warnings(messages);
            if let Some(warnings) = warnings {
                for warning in warnings.try_iter() {
                    messages.warn(warning);
                }
            }
            engine.check()?;
            if wrapper.is_over(messages) || (!wrapper.wraps() && self.sampler.have_all_threads_ended()) {
                return Ok(());
            }
        }
    }
}
