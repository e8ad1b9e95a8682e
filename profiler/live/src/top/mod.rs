//! `jitperf top`: the table of `report`, while the program runs.

mod browser;
mod latest;
mod screen;

use std::fs::File;
use std::io::{self, IsTerminal, Seek, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jitperf_record::{Exit, Hooks, Messages, RecordOptions, Run, Wrapper};
use jitperf_report::Report;
use jitperf_report::Table;
use jitperf_stacks::Stacks;

use self::latest::LatestStacks;
use super::{CutterOptions, WarningChannel};

const DEFAULT_FREQUENCY: u32 = 99;
const TERMINAL_INTERVAL: Duration = Duration::from_secs(1);
const PRINTING_INTERVAL: Duration = Duration::from_secs(3);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);

/// What to show, and how often.
pub struct TopOptions {
    /// The time from one table to the next.
    pub interval: Option<Duration>,
    /// Which samples and frames to show, as for a report.
    pub view: jitperf_report::ReportOptions,
}

/// Samples as [`jitperf_record::record`] does, and shows the samples on standard output.
pub fn top(options: &RecordOptions, top: &TopOptions, messages: &mut dyn Write) -> Result<Exit> {
    let is_interactive = io::stdin().is_terminal() && io::stdout().is_terminal();
    let length = top.interval.unwrap_or(if is_interactive { TERMINAL_INTERVAL } else { PRINTING_INTERVAL });
    ensure!(
        (SHORTEST_INTERVAL..=LONGEST_INTERVAL).contains(&length),
        "the interval must be from 100ms to 1h"
    );
    let options = super::for_live(options, DEFAULT_FREQUENCY);
    let mut wrapper = Wrapper::new(&options)?;
    let mut run = Run::open(&options, &mut Messages(messages))?;

    // The table takes the whole screen, so the program's output and our messages are held back until the end.
    let mut held_messages = Vec::new();
    let mut held_output = None;
    if is_interactive {
        held_output = Some(tempfile::tempfile().context("cannot make a file for the program's output")?);
    }
    let adapt = |command: &mut Command| {
        if let Some(file) = &held_output {
            redirect(command, file);
        }
    };

    let latest = LatestStacks::default();
    let deliver = |stacks| latest.put(stacks);
    let reset = if is_interactive { Some(&latest.wants_reset) } else { None };
    let stop = Arc::clone(&wrapper.stop);
    let (exit, last_stacks) = thread::scope(|scope| {
        let display = scope.spawn(|| {
            let shown = if is_interactive {
                screen::show(&latest, top.view.clone(), &stop)
            } else {
                print_each(&latest, &top.view)
            };
            shown.inspect_err(|_| stop.store(true, Relaxed))
        });
        let exit = super::sample(
            &mut run,
            &mut wrapper,
            CutterOptions { length, reset, deliver: &deliver },
            &WarningChannel::new(),
            Hooks { adapt: &adapt, ..Hooks::default() },
            &mut Messages(if is_interactive { &mut held_messages } else { &mut *messages }),
        );
        latest.end_sampling();
        (exit, display.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });

    if let Some(mut file) = held_output {
        file.rewind()?;
        io::copy(&mut file, &mut io::stdout())?;
    }
    let _ = messages.write_all(&held_messages);
    let exit = exit?;
    if let Some(stacks) = last_stacks? {
        print(&stacks, &top.view)?;
    }
    Ok(exit)
}

/// Keeps the command off the terminal: it gets no input, and what it would show goes to `file`.
fn redirect(command: &mut Command, file: &File) {
    let stream = || file.try_clone().map_or(Stdio::null(), Stdio::from);
    command.stdin(Stdio::null()).stdout(stream());
    command.stderr(if io::stderr().is_terminal() { stream() } else { Stdio::inherit() });
}

fn table(stacks: &Stacks, view: &jitperf_report::ReportOptions) -> Result<Table> {
    Ok(Table::of(&Report::new(stacks, view)?))
}

fn print(stacks: &Stacks, view: &jitperf_report::ReportOptions) -> Result<()> {
    let table = table(stacks, view)?;
    let mut text = Vec::new();
    writeln!(text, "{}", table.caption)?;
    table.write(&mut text)?;
    writeln!(text)?;
    // In one write, since the program may share the stream.
    Ok(io::stdout().write_all(&text)?)
}

/// Prints a table for each period until the sampling has ended, and returns the last samples.
fn print_each(latest: &LatestStacks, view: &jitperf_report::ReportOptions) -> Result<Option<Stacks>> {
    loop {
        let update = latest.take(PRINTING_INTERVAL);
        if update.has_sampling_ended {
            return Ok(update.stacks);
        }
        if let Some(stacks) = &update.stacks {
            print(stacks, view)?;
        }
    }
}
