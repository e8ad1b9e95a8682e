//! `record --every`: a pprof for each period, to a folder, to a server, or to both.

mod folder;
mod outbox;
mod push;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use jitperf_record::{Exit, Hooks, Messages, RecordOptions, Run, Wrapper};
use jitperf_report::{Format, Input, Report};
use jitperf_stacks::Stacks;

use self::folder::PeriodFolder;
use self::outbox::Outbox;
pub use self::push::PushOptions;
use self::push::{PeriodSplitter, Server};
use super::{CutterOptions, WarningChannel};

/// A prime number, which shares no rhythm with a program's timers.
const DEFAULT_FREQUENCY: u32 = 19;
const SHORTEST_PERIOD: Duration = Duration::from_millis(100);
/// At the end, periods that are still waiting get this long.
const LAST_WAIT: Duration = Duration::from_secs(5);

/// How long periods are, and where they go.
pub struct PeriodOptions {
    /// The length of each period.
    pub every: Duration,
    /// The folder for the periods, which is made if it is not there.
    pub folder: Option<PathBuf>,
    /// The most periods in the folder.
    pub keep: Option<usize>,
    /// A Pyroscope server.
    pub push: Option<PushOptions>,
}

/// A period that is ready to be delivered.
struct EncodedPeriod {
    start: SystemTime,
    end: SystemTime,
    /// Gzipped pprof files, which add up to the period.
    parts: Vec<Vec<u8>>,
}

impl EncodedPeriod {
    fn new(stacks: &Stacks, parts: Vec<Vec<u8>>) -> Self {
        let span = stacks.span.clone().unwrap_or(0..=0);
        let epoch_offset = stacks.epoch_offset.unwrap_or(0);
        let date = |time: u64| SystemTime::UNIX_EPOCH + Duration::from_nanos(epoch_offset.wrapping_add(time));
        Self { start: date(*span.start()), end: date(*span.end()), parts }
    }

    fn size(&self) -> usize {
        self.parts.iter().map(Vec::len).sum()
    }
}

fn as_pprof(stacks: &Stacks, options: &RecordOptions) -> io::Result<Vec<u8>> {
    let view = jitperf_report::ReportOptions { has_waits: options.wall, ..Default::default() };
    let mut pprof = Vec::new();
    Report::new(stacks, &view).map_err(io::Error::other)?.write(Format::Pprof, &mut pprof)?;
    Ok(pprof)
}

#[derive(Default)]
struct Outboxes {
    folder: Option<Outbox>,
    server: Option<Outbox>,
    splitter: Mutex<PeriodSplitter>,
}

impl Outboxes {
    fn add(&self, stacks: Stacks, options: &RecordOptions) -> io::Result<()> {
        if let Some(folder) = &self.folder {
            folder.add(EncodedPeriod::new(&stacks, vec![as_pprof(&stacks, options)?]));
        }
        if let Some(server) = &self.server {
            let mut period = EncodedPeriod::new(&stacks, Vec::new());
            let mut splitter = self.splitter.lock().unwrap_or_else(PoisonError::into_inner);
            period.parts = splitter.split(stacks, |part| as_pprof(part, options))?;
            server.add(period);
        }
        Ok(())
    }
}

/// As [`jitperf_record::record`], but it leaves periods in place of a recording.
///
/// The command is a service, so it runs whatever becomes of the profiling.
pub fn record_periods(
    options: &RecordOptions,
    periods: &PeriodOptions,
    messages: &mut dyn Write,
) -> Result<Exit> {
    ensure!(
        (SHORTEST_PERIOD..=Input::LONGEST_PERIOD).contains(&periods.every),
        "a period must last from 100ms to 1h"
    );
    let messages = &mut Messages(messages);
    let options = super::for_live(options, DEFAULT_FREQUENCY);
    let mut wrapper = Wrapper::new(&options)?;
    match profile(&options, periods, &mut wrapper, messages) {
        Err(error) if wrapper.wraps() && wrapper.may_start() => {
            messages.warn(format_args!("the program runs without profiling: {error:#}"));
            run_unprofiled(&mut wrapper, messages)
        }
        result => result,
    }
}

fn run_unprofiled(wrapper: &mut Wrapper, messages: &mut Messages) -> Result<Exit> {
    let mut command = wrapper.plain_command();
    if let Some(command) = &mut command {
        hide_credentials(command);
    }
    wrapper.start(command)?;
    leave_streams_to_service(messages);
    wrapper.wait(messages);
    Ok(wrapper.finish(messages))
}

/// The program must not see the server's credentials.
fn hide_credentials(command: &mut Command) {
    for name in push::VARIABLES {
        command.env_remove(name);
    }
}

/// Closes our copies of the pipes and sockets that the service has inherited.
fn leave_streams_to_service(messages: &mut Messages) {
    if let Err(error) = jitperf_record::release_inherited_streams() {
        messages.warn(format_args!("the program's pipes and sockets stay open here too: {error}"));
    }
}

/// Opens the folder and the server. While we run a service, a fault in one of them is only a warning if possible.
fn open_outboxes(
    options: &RecordOptions,
    periods: &PeriodOptions,
    warnings: &WarningChannel,
    messages: &mut Messages,
) -> Result<Outboxes> {
    let is_service = options.attach.is_empty();
    let mut outboxes = Outboxes::default();
    if let Some(path) = &periods.folder {
        let mut folder = PeriodFolder::new(path, periods.keep);
        match folder.claim() {
            Ok(()) => {}
            Err(error) if is_service => {
                messages.warn(format_args!("{error:#}; it is tried again for each period"))
            }
            Err(error) => return Err(error),
        }
        outboxes.folder = Some(Outbox::start(folder, &warnings.sender)?);
    }
    if let Some(push) = &periods.push {
        match Server::new(push, options, messages) {
            Ok(server) => outboxes.server = Some(Outbox::start(server, &warnings.sender)?),
            Err(error) if is_service && outboxes.folder.is_some() => {
                messages.warn(format_args!("nothing is pushed: {error:#}"))
            }
            Err(error) => return Err(error),
        }
    }
    Ok(outboxes)
}

fn profile(
    options: &RecordOptions,
    periods: &PeriodOptions,
    wrapper: &mut Wrapper,
    messages: &mut Messages,
) -> Result<Exit> {
    let warnings = WarningChannel::new();
    let mut run = Run::open(options, messages)?;
    let outboxes = open_outboxes(options, periods, &warnings, messages)?;

    let sender = warnings.sender.clone();
    let deliver = |stacks| {
        if let Err(error) = outboxes.add(stacks, options) {
            let _ = sender.send(format!("a period is lost: {error}"));
        }
    };
    let mut length = periods.every;
    if outboxes.server.is_some() && length > push::LONGEST_PERIOD {
        length = push::LONGEST_PERIOD;
        messages.warn(format_args!(
            "periods last {} minutes, since Pyroscope refuses what is an hour old",
            length.as_secs() / 60
        ));
    }
    let cutter_options = CutterOptions { length, reset: None, deliver: &deliver };
    let hooks = Hooks { adapt: &hide_credentials, started: &leave_streams_to_service, ..Hooks::default() };
    let exit = super::sample(&mut run, wrapper, cutter_options, &warnings, hooks, messages);

    let outboxes: Vec<Outbox> = outboxes.folder.into_iter().chain(outboxes.server).collect();
    for outbox in &outboxes {
        outbox.close();
    }
    let deadline = Instant::now() + LAST_WAIT;
    let totals: Vec<String> = outboxes.into_iter().map(|outbox| outbox.finish(deadline)).collect();
    warnings.show(messages);
    let exit = exit?;
    for line in totals {
        messages.say(line);
    }
    Ok(exit)
}
