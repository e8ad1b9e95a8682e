//! `jitperf top`: the table of `report`, while the program runs.

mod browser;
mod screen;

use std::io::{self, IsTerminal, Seek, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jitperf_record::{Exit, Hooks, Messages, RecordOptions, Run, Wrapper};
use jitperf_report::Report;
use jitperf_report::Table;
use jitperf_stacks::Stacks;

use super::{Cutting, Notices};

const DEFAULT_FREQUENCY: u32 = 99;
const ON_A_TERMINAL: Duration = Duration::from_secs(1);
const ELSEWHERE: Duration = Duration::from_secs(3);
const SHORTEST: Duration = Duration::from_millis(100);

/// What to show, and how often.
pub struct Top {
    /// The time from one table to the next.
    pub interval: Option<Duration>,
    /// As for a report.
    pub view: jitperf_report::ReportOptions,
}

/// Between the engine and the display. One that is slow misses tables, and holds nothing up.
#[derive(Default)]
struct Feed {
    /// The newest samples that have not been taken, and whether the sampling has ended.
    state: Mutex<(Option<Stacks>, bool)>,
    changed: Condvar,
    reset: AtomicBool,
}

impl Feed {
    fn update(&self, change: impl FnOnce(&mut (Option<Stacks>, bool))) {
        change(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner));
        self.changed.notify_all();
    }

    fn take(&self, patience: Duration) -> (Option<Stacks>, bool) {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.changed.wait_timeout_while(state, patience, |state| state.0.is_none() && !state.1);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        (state.0.take(), state.1)
    }

    /// The engine does it within a round.
    fn reset(&self) {
        self.reset.store(true, Relaxed);
        self.update(|state| state.0 = None);
    }
}

/// Samples as [`jitperf_record::record`] does, and shows the samples on standard output.
pub fn top(options: &RecordOptions, top: &Top, messages: &mut dyn Write) -> Result<Exit> {
    let is_interactive = io::stdin().is_terminal() && io::stdout().is_terminal();
    let length = top.interval.unwrap_or(if is_interactive { ON_A_TERMINAL } else { ELSEWHERE });
    ensure!(
        (SHORTEST..=Duration::from_secs(3600)).contains(&length),
        "the interval must be from 100ms to 1h"
    );
    let (options, feed, notices) =
        (super::for_live(options, DEFAULT_FREQUENCY), Feed::default(), Notices::new());
    let mut wrapper = Wrapper::new(&options)?;
    let stop = Arc::clone(&wrapper.stop);
    let mut run = Run::open(&options, &mut Messages(messages))?;

    // The screen is the table's, so what the program and we have to say waits until it is given back.
    let output = is_interactive
        .then(tempfile::tempfile)
        .transpose()
        .context("cannot make a file for the program's output")?;
    let adapt = |command: &mut Command| {
        if let Some(output) = &output {
            let stream = || output.try_clone().map_or(Stdio::null(), Stdio::from);
            command.stdin(Stdio::null()).stdout(stream());
            command.stderr(if io::stderr().is_terminal() { stream() } else { Stdio::inherit() });
        }
    };
    let deliver = |stacks| feed.update(|state| state.0 = Some(stacks));
    let cutting = Cutting { length, reset: is_interactive.then_some(&feed.reset), deliver: &deliver };
    let mut held = Vec::new();
    let (status, last) = thread::scope(|scope| {
        let display = scope.spawn(|| {
            let shown = if is_interactive {
                screen::show(&feed, top.view.clone(), &stop)
            } else {
                print_each(&feed, &top.view)
            };
            shown.inspect_err(|_| stop.store(true, Relaxed))
        });
        let status = super::sample(
            &mut run,
            &mut wrapper,
            cutting,
            &notices,
            Hooks { adapt: &adapt, ..Hooks::default() },
            &mut Messages(if is_interactive { &mut held } else { &mut *messages }),
        );
        feed.update(|state| state.1 = true);
        (status, display.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    if let Some(mut output) = output {
        output.rewind().and_then(|()| io::copy(&mut output, &mut io::stdout()))?;
    }
    let _ = messages.write_all(&held);
    let status = status?;
    last?.into_iter().try_for_each(|stacks| print(&stacks, &top.view))?;
    Ok(status)
}

fn table(stacks: &Stacks, view: &jitperf_report::ReportOptions) -> Result<Table> {
    Ok(Table::of(&Report::new(stacks, view)?))
}

fn print(stacks: &Stacks, view: &jitperf_report::ReportOptions) -> Result<()> {
    let (table, mut text) = (table(stacks, view)?, Vec::new());
    writeln!(text, "{}", table.caption)
        .and_then(|()| table.write(&mut text))
        .and_then(|()| writeln!(text))?;
    // In one write, since the program may share the stream.
    Ok(io::stdout().write_all(&text)?)
}

fn print_each(feed: &Feed, view: &jitperf_report::ReportOptions) -> Result<Option<Stacks>> {
    loop {
        match feed.take(ELSEWHERE) {
            (last, true) => return Ok(last),
            (stacks, false) => stacks.iter().try_for_each(|stacks| print(stacks, view))?,
        }
    }
}
