//! `record --every`: a pprof for each period, to a folder, to a server, or to both.

mod folder;
mod outbox;
mod push;

use std::borrow::Cow;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use jitperf_report::internal::Input;
use jitperf_report::{Format, Report};
use jitperf_stacks::Stacks;

use self::folder::Folder;
use self::outbox::Outbox;
pub use self::push::Push;
use self::push::Server;
use super::{Cutting, Notices};
use crate::run::Run;
use crate::{Messages, Options};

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
        let mut options = jitperf_report::Options::default();
        options.query.has_waits = wall;
        Report::of_stacks(Cow::Owned(stacks), &options)?.write(Format::Pprof, &mut period.pprof)?;
        Ok(period)
    }
}

/// As [`crate::record`], but it leaves periods in place of a recording.
pub fn record_periods(options: &Options, periods: &Periods, messages: &mut dyn Write) -> Result<u8> {
    ensure!(
        (SHORTEST..=Input::LONGEST_PERIOD).contains(&periods.every),
        "a period must last from 100ms to 1h"
    );
    let (options, messages, notices) = (super::for_live(options), &mut Messages(messages), Notices::new());
    let server = periods.push.as_ref().map(|push| Server::new(push, &options, messages)).transpose()?;
    // Threads must start after this, since it takes over signals.
    let mut run = Run::open(&options, messages)?;
    let folder = periods.folder.as_ref().map(|path| Folder::open(path, periods.keep)).transpose()?;
    let outboxes =
        [folder.map(|it| Outbox::start(it, &notices.0)), server.map(|it| Outbox::start(it, &notices.0))];
    let outboxes = outboxes.into_iter().flatten().collect::<Result<Vec<_>>>()?;

    let warnings = notices.0.clone();
    let deliver = |stacks| match Period::of(stacks, options.wall).map(Arc::new) {
        Ok(period) => outboxes.iter().for_each(|outbox| outbox.add(Arc::clone(&period))),
        Err(error) => drop(warnings.send(format!("a period is lost: {error:#}"))),
    };
    let cutting = Cutting { length: periods.every, reset: None, deliver: &deliver };
    // The program has no business with the server's credentials.
    let adapt = |command: &mut Command| push::VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
    let status = super::sample(&mut run, cutting, &notices, &adapt, messages);

    outboxes.iter().for_each(Outbox::close);
    let deadline = Instant::now() + LAST_CHANCE;
    let accounts: Vec<_> = outboxes.into_iter().map(|outbox| outbox.finish(deadline)).collect();
    notices.show(messages);
    status.inspect(|_| accounts.iter().for_each(|account| messages.say(account)))
}
