//! Samples from the start of a recording to its end.

use std::os::fd::AsFd;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::program::Program;
use crate::raw::RawFile;
use crate::sampler::Sampler;
use crate::sys::Signals;
use crate::{Options, Progress, attach};

/// The rings are drained at least this often.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

pub(crate) struct Session<'a> {
    options: &'a Options,
    sampler: Sampler,
    pub(crate) raw: RawFile,
}

#[derive(PartialEq)]
enum Ending {
    Finished,
    Interrupted,
    TimeUp,
}

impl<'a> Session<'a> {
    /// Asks the kernel for everything, so that a refusal comes before the program starts.
    pub(crate) fn open(options: &'a Options, progress: &mut Progress) -> Result<Self> {
        let processes = if options.attach.is_empty() {
            Vec::new()
        } else {
            attach::processes(&options.attach, progress)?
        };
        let threads = if options.attach.is_empty() { vec![0] } else { attach::threads(&processes) };
        let sampler = Sampler::open(options, &threads, progress)?;
        let mut raw = RawFile::create(&options.output, &sampler.request)
            .with_context(|| format!("cannot write {}", options.output.display()))?;
        if !processes.is_empty() {
            // In this order, no mapping falls between what /proc shows and what the kernel reports.
            sampler.start()?;
            processes.iter().for_each(|&pid| raw.add_process(pid));
        }
        Ok(Self { options, sampler, raw })
    }

    /// Runs the command, if any, and returns its exit status.
    pub(crate) fn run(
        &mut self,
        command: Option<Command>,
        signals: &Signals,
        progress: &mut Progress,
    ) -> Result<u8> {
        let request = &self.sampler.request;
        progress.say(format_args!("sampling {} at {} Hz; Ctrl-C stops", request.name(), request.frequency));
        let mut program = command.map(|command| Program::start(command, signals)).transpose()?;
        if request.kernel {
            // The flame graph will need them, and this way nobody waits.
            let _ = std::thread::Builder::new().spawn(jitperf_profile::preload_kernel_symbols);
        }
        let ending = self.sample(program.as_mut(), signals, progress)?;
        Ok(program.map_or(0, |mut program| program.end(ending == Ending::Interrupted, signals, progress)))
    }

    fn sample(
        &mut self,
        mut program: Option<&mut Program>,
        signals: &Signals,
        progress: &mut Progress,
    ) -> Result<Ending> {
        let start = Instant::now();
        let mut writing = true;
        loop {
            let time_left = self.options.duration.unwrap_or(Duration::MAX).saturating_sub(start.elapsed());
            self.sampler.wait(signals.as_fd(), time_left.min(LONGEST_WAIT))?;
            let ending = if signals.interrupted() {
                Some(Ending::Interrupted)
            } else if self.sampler.is_idle()
                || program.as_mut().and_then(|program| program.status()).is_some()
            {
                Some(Ending::Finished)
            } else {
                time_left.is_zero().then_some(Ending::TimeUp)
            };
            if ending.is_some() {
                self.sampler.stop()?;
            }
            if writing && let Err(error) = self.raw.add_round(&mut self.sampler, ending.is_some()) {
                progress.warn(format_args!("sampling stops early, since no more can be written: {error}"));
                self.sampler.stop()?;
                writing = false;
            }
            match ending {
                Some(ending) => return Ok(ending),
                None if !writing && program.is_none() => return Ok(Ending::Finished),
                None => {}
            }
        }
    }
}
