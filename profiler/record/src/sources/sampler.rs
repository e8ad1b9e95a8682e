//! Runs all sources as one.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use jitperf_engine::live::{EarlyFiles, EarlyOpener};
use jitperf_perf_data::{Record, Schema};
use jitperf_sampler::MAILBOX_VARIABLE;
use jitperf_sampler::timer::{Coverage, Notice};
use rustix::event::{PollFd, PollFlags, poll};

use super::interpreter::ProcessInterpreter;
use super::round::{Round, Wakeups};
use super::{EventDescription, Opening, SOURCES, SharedState, Source, mailbox};
use crate::sys::Mailbox;
use crate::{Messages, RecordOptions, clock, machine};

/// In Hz.
const DEFAULT_FREQUENCY: u32 = 999;
/// In Hz, when attaching to an interpreter. Each sample then takes a ptrace stop, which costs much more than a signal.
const TRACED_FREQUENCY: u32 = 99;
/// Each lane takes 2 MiB of every sampled process's address space.
const MOST_LANES: usize = 48;

pub(crate) struct Sampler {
    sources: Vec<Box<dyn Source>>,
    event: EventDescription,
    schema: Schema,
    shared: SharedState,
    round: Round,
    /// Records of tasks that are in the output already, and that the sources have yet to observe.
    unobserved: Vec<Record>,
    early_opener: EarlyOpener,
    mailbox: Arc<Mailbox>,
    /// Whether the command gets the preload library, which needs the mailbox.
    is_preloaded: bool,
    /// Room for the contents of one lane of the mailbox.
    lane_buffer: Vec<u8>,
}

impl Sampler {
    /// Opens the sources for the `attached` processes and all that they start. Without any such process, they are for
    /// the next command that this process starts.
    pub(crate) fn open(options: &RecordOptions, attached: &[u32], messages: &mut Messages) -> Result<Self> {
        let mut shared = SharedState::default();
        let mut default_frequency = DEFAULT_FREQUENCY;
        for &pid in attached {
            if let Some(interpreter) = ProcessInterpreter::find(pid, &mut shared.warnings) {
                shared.tasks.set_interpreted(pid, Some(interpreter));
                default_frequency = TRACED_FREQUENCY;
            }
        }

        let frequency = options.frequency.unwrap_or(default_frequency);
        let lanes = (2 * machine::listed_cpus().len() + 8).min(MOST_LANES);
        let mailbox = Arc::new(Mailbox::new(lanes).context("cannot make memory for samples")?);
        let mut opening = Opening {
            options,
            attached,
            frequency,
            event: None,
            perf_events: None,
            perf_refusal: None,
            timers_of_interpreters: Coverage::Nothing,
            mailbox: &mailbox,
        };
        let mut sources = Vec::new();
        for open in SOURCES {
            let Some(source) = open(&mut opening, messages)? else { continue };
            let described = source.describe();
            let unit = described.unit;
            let event = opening.event.get_or_insert(described);
            ensure!(unit == event.attr.unit(), "samples in {unit:?} cannot be recorded as {}", event.name);
            sources.push(source);
        }

        let event = opening.event.context("there is no source of samples")?;
        Ok(Self {
            sources,
            schema: Schema::new(vec![event.attr.clone()]).context("no event")?,
            event,
            shared,
            round: Round::default(),
            unobserved: Vec::new(),
            early_opener: EarlyOpener::default(),
            mailbox,
            is_preloaded: options.setup && attached.is_empty(),
            lane_buffer: Vec::new(),
        })
    }

    /// The recording's event.
    pub(crate) fn event(&self) -> &EventDescription {
        &self.event
    }

    /// The layout of the records that [`Sampler::drain`] gives.
    pub(crate) fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The mapped files that were opened as soon as their records came.
    pub(crate) fn early_files(&self) -> EarlyFiles {
        self.early_opener.files()
    }

    /// Changes the command, just before it starts.
    pub(crate) fn prepare(&self, command: &mut Command) {
        if self.is_preloaded {
            command.env(MAILBOX_VARIABLE, self.mailbox.address());
        }
        for source in &self.sources {
            source.prepare(command);
        }
    }

    pub(crate) fn command_has_started(&mut self, pid: u32) {
        for source in &mut self.sources {
            source.command_has_started(pid);
        }
    }

    /// Starts to sample the processes for which the sampler was opened.
    pub(crate) fn attach(&mut self, processes: &[u32]) -> io::Result<()> {
        for source in &mut self.sources {
            source.attach(processes, &mut self.shared)?;
        }
        Ok(())
    }

    /// Sleeps until a source needs a round, `other` can be read, or the timeout has passed.
    pub(crate) fn wait(&mut self, other: BorrowedFd<'_>, timeout: Duration) -> io::Result<()> {
        let mut wakeups = Wakeups { descriptors: vec![other], timeout };
        for source in &self.sources {
            source.request_wakeups(&self.shared.tasks, &mut wakeups);
        }
        let mut polled: Vec<_> =
            wakeups.descriptors.iter().map(|&fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        match poll(&mut polled, wakeups.timeout.try_into().ok().as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let hung_up = polled.iter().filter(|fd| fd.revents().contains(PollFlags::HUP));
        let hung_up: Vec<_> = hung_up.map(|fd| fd.as_fd().as_raw_fd()).collect();
        for descriptor in hung_up {
            for source in &mut self.sources {
                source.descriptor_hung_up(descriptor);
            }
        }
        Ok(())
    }

    /// Runs one round, and appends its records to `out`. Returns whether any is about a mapping or a process.
    pub(crate) fn drain(&mut self, out: &mut Vec<u8>) -> bool {
        self.round.begin(clock::now());
        self.mailbox.lanes().set_in_round(true);
        self.round.timer_messages = mailbox::drain(self.mailbox.lanes(), &mut self.lane_buffer, out);
        for notice in self.round.timer_messages.iter().filter_map(|message| Notice::parse(&message.bytes)) {
            self.shared.timed.hear(&notice);
        }

        let mut has_task_records = false;
        for index in 0..self.sources.len() {
            self.sources[index].drain(&mut self.round, &mut self.shared, out);
            if !self.round.task_records.is_empty() {
                has_task_records = true;
                self.write_task_records(out);
            }
            self.observe_task_records();
        }
        self.mailbox.lanes().set_in_round(false);
        has_task_records
    }

    fn write_task_records(&mut self, out: &mut Vec<u8>) {
        let bytes = Bytes::from(mem::take(&mut self.round.task_records));
        let mut records: Vec<_> = self.schema.records(&bytes).collect();
        // A process's `exec` and its mappings may come from two CPUs.
        records.sort_by_key(|record| record.time);
        for record in &records {
            let event = self.schema.event(record);
            if !self.sources.iter().any(|source| source.is_private(&event)) {
                self.early_opener.observe(&event);
                out.extend_from_slice(&record.bytes);
            }
        }
        self.unobserved.append(&mut records);
        self.unobserved.sort_by_key(|record| record.time);
    }

    /// A record from after the start of the round waits for the next round, since an earlier record may still lie in
    /// the ring of another CPU.
    fn observe_task_records(&mut self) {
        let due = self.unobserved.partition_point(|record| record.time < self.round.now);
        for record in self.unobserved.drain(..due) {
            let event = self.shared.tasks.apply(self.schema.event(&record), record.time);
            self.shared.timed.observe(&event);
            for source in &mut self.sources {
                source.observe(&event, &mut self.shared);
            }
        }
    }

    pub(crate) fn show_new_warnings(&mut self, messages: &mut Messages) {
        self.shared.warnings.show_new(messages);
    }

    pub(crate) fn have_all_threads_ended(&self) -> bool {
        self.sources.iter().any(|source| source.have_all_threads_ended())
    }

    /// Stops the sources, the last one first. The next round gives the records that remain.
    pub(crate) fn stop(&mut self) -> io::Result<()> {
        self.round.is_last = true;
        self.mailbox.lanes().close();
        for source in self.sources.iter_mut().rev() {
            source.stop()?;
        }
        Ok(())
    }
}
