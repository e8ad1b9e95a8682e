//! `record --every`: a pprof for each period, to a folder, to a server, or to both.

mod folder;
mod outbox;
mod push;

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use jitperf_record::{Exit, Hooks, Messages, RecordOptions, Run, SamplingEvent, Wrapper};
use jitperf_report::{Format, Input, Report};
use jitperf_stacks::Stacks;

use self::folder::Folder;
use self::outbox::Outbox;
pub use self::push::Push;
use self::push::Server;
use super::{Cutting, Notices};

/// A prime number, which shares no rhythm with a program's timers.
const DEFAULT_FREQUENCY: u32 = 19;
const SHORTEST: Duration = Duration::from_millis(100);
/// At the end, periods that are still waiting get this long.
const LAST_CHANCE: Duration = Duration::from_secs(5);

/// How long periods are, and where they go.
pub struct Periods {
    /// The length of each.
    pub every: Duration,
    /// It is made if it is not there.
    pub folder: Option<PathBuf>,
    /// The most periods in the folder.
    pub keep: Option<usize>,
    /// A Pyroscope server.
    pub push: Option<Push>,
}

struct Period {
    start: SystemTime,
    end: SystemTime,
    is_empty: bool,
    pprof: Vec<u8>,
}

impl Period {
    fn of(stacks: Stacks, wall: bool) -> Result<Self> {
        let (span, offset) = (stacks.span.clone().unwrap_or(0..=0), stacks.epoch_offset.unwrap_or(0));
        let [start, end] = [span.start(), span.end()]
            .map(|&it| SystemTime::UNIX_EPOCH + Duration::from_nanos(offset.wrapping_add(it)));
        let mut period = Self { start, end, is_empty: stacks.samples.is_empty(), pprof: Vec::new() };
        let options = jitperf_report::ReportOptions { has_waits: wall, ..Default::default() };
        Report::new(&stacks, &options)?.write(Format::Pprof, &mut period.pprof)?;
        Ok(period)
    }
}

/// As [`jitperf_record::record`], but it leaves periods in place of a recording.
///
/// The command is a service, so it runs whatever becomes of the profiling.
pub fn record_periods(options: &RecordOptions, periods: &Periods, messages: &mut dyn Write) -> Result<Exit> {
    ensure!(
        (SHORTEST..=Input::LONGEST_PERIOD).contains(&periods.every),
        "a period must last from 100ms to 1h"
    );
    let messages = &mut Messages(messages);
    let mut options = super::for_live(options, DEFAULT_FREQUENCY);
    // Servers add up the periods of different machines, whose cycles differ in length.
    options.event.get_or_insert(SamplingEvent::CpuClock);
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
    command.iter_mut().for_each(hide_credentials);
    wrapper.start(command)?;
    leave_streams_to_service(messages);
    wrapper.wait(messages);
    Ok(wrapper.finish(messages))
}

/// The program has no business with the server's credentials.
fn hide_credentials(command: &mut Command) {
    for name in push::VARIABLES {
        command.env_remove(name);
    }
}

fn leave_streams_to_service(messages: &mut Messages) {
    if let Err(error) = jitperf_record::release_inherited_streams() {
        messages.warn(format_args!("the program's pipes and sockets stay open here too: {error}"));
    }
}

/// With `is_service`, a place that does not work yet leaves the other one working.
fn open_outboxes(
    options: &RecordOptions,
    periods: &Periods,
    is_service: bool,
    notices: &Notices,
    messages: &mut Messages,
) -> Result<Vec<Outbox>> {
    let mut outboxes = Vec::new();
    if let Some(path) = &periods.folder {
        let mut folder = Folder::new(path, periods.keep);
        match folder.claim() {
            Ok(()) => {}
            Err(error) if is_service => {
                messages.warn(format_args!("{error:#}; it is tried again for each period"))
            }
            Err(error) => return Err(error),
        }
        outboxes.push(Outbox::start(folder, &notices.0)?);
    }
    if let Some(push) = &periods.push {
        match Server::new(push, options, messages) {
            Ok(server) => outboxes.push(Outbox::start(server, &notices.0)?),
            Err(error) if is_service && !outboxes.is_empty() => {
                messages.warn(format_args!("nothing is pushed: {error:#}"))
            }
            Err(error) => return Err(error),
        }
    }
    Ok(outboxes)
}

fn profile(
    options: &RecordOptions,
    periods: &Periods,
    wrapper: &mut Wrapper,
    messages: &mut Messages,
) -> Result<Exit> {
    let notices = Notices::new();
    let mut run = Run::open(options, messages)?;
    let outboxes = open_outboxes(options, periods, wrapper.wraps(), &notices, messages)?;

    let warnings = notices.0.clone();
    let deliver = |stacks| match Period::of(stacks, options.wall).map(Arc::new) {
        Ok(period) => outboxes.iter().for_each(|outbox| outbox.add(Arc::clone(&period))),
        Err(error) => drop(warnings.send(format!("a period is lost: {error:#}"))),
    };
    let cutting = Cutting { length: periods.every, reset: None, deliver: &deliver };
    let hooks = Hooks { adapt: &hide_credentials, started: &leave_streams_to_service, ..Hooks::default() };
    let status = super::sample(&mut run, wrapper, cutting, &notices, hooks, messages);

    outboxes.iter().for_each(Outbox::close);
    let deadline = Instant::now() + LAST_CHANCE;
    let accounts: Vec<_> = outboxes.into_iter().map(|outbox| outbox.finish(deadline)).collect();
    notices.show(messages);
    status.inspect(|_| accounts.iter().for_each(|account| messages.say(account)))
}
