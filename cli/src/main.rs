//! The `jitperf` command. Each subcommand parses its arguments, calls a library and prints the result.

mod commands;
mod heap;
mod input;
mod progress;
mod sampling;
mod time;
mod view;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Names and whole stacks for JIT-compiled code in Linux profilers.
#[derive(Parser)]
#[command(name = "jitperf", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

const EXAMPLES: &str = "\
Examples:
  jitperf record -- node app.js            from nothing to a flame graph
  jitperf report                           the hottest functions and lines
  jitperf diff perf.data.old perf.data     what changed since the last recording
  jitperf stacks -p 1234                   where each thread of a hung process is
  jitperf inject -i perf.data -o jit.data  convert a recording that perf made";

fn main() -> ExitCode {
    let result = Cli::parse().command.run();
    progress::clear();
    result.unwrap_or_else(|error| {
        if is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        let _ = writeln!(io::stderr(), "error: {error:#}");
        ExitCode::FAILURE
    })
}

/// A reader such as `head` has seen enough, which is no failure.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        cause.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
            || cause.downcast_ref().is_some_and(jitperf_profile::Error::is_closed_pipe)
    })
}
