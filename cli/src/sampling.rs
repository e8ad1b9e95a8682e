//! The arguments of every subcommand that samples a program.

use std::ffi::OsString;
use std::io::{self, Write};
use std::time::Duration;

use jitperf_record::{RecordOptions, SamplingEvent};

use crate::input::FileArgs;
use crate::time::duration;

/// What to sample, and how.
#[derive(clap::Args)]
pub(crate) struct SamplingArgs {
    /// Samples a second, in each running thread [default: 999; 99 in top or when attaching to Python; 19 with --every]
    #[arg(short = 'F', long = "freq", value_name = "HZ")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    frequency: Option<u32>,
    /// Also sample the time that threads spend blocked or waiting for a CPU
    #[arg(long)]
    wall: bool,
    /// Attach to running processes and their children
    #[arg(short, long, value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..))]
    pid: Vec<u32>,
    /// Stop after this long, and end COMMAND: 10, 0.5, 500ms, 30s or 2m
    #[arg(short, long, value_name = "SECONDS", value_parser = duration)]
    duration: Option<Duration>,
    /// Only one source: timer, or perf's cpu-clock or cycles [default: timer, with cpu-clock where perf is allowed]
    #[arg(short, long)]
    event: Option<SamplingEvent>,
    /// The most stack to copy for a sample; deeper stacks are cut [default: 65528, or half if memory is short]
    #[arg(long, value_name = "BYTES")]
    #[arg(value_parser = clap::value_parser!(u32).range(8..=65536))]
    stack_size: Option<u32>,
    /// Leave out time in the kernel
    #[arg(long)]
    user_only: bool,
    /// Keep Node and Java from inlining, for viewers that cannot show inlined frames; they then run slower
    #[arg(long)]
    no_inlining: bool,
    /// Set nothing: leave the command's environment as it is
    #[arg(long)]
    no_setup: bool,
    /// Show what was set to switch runtimes on
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    files: FileArgs,
    /// The program to run. With --pid it is not sampled, and only sets how long to record
    #[arg(trailing_var_arg = true, required_unless_present = "pid")]
    command: Vec<OsString>,
}

impl SamplingArgs {
    pub(crate) fn into_options(self) -> RecordOptions {
        RecordOptions {
            command: self.command,
            attach: self.pid,
            event: self.event,
            frequency: self.frequency,
            wall: self.wall,
            stack_size: self.stack_size,
            duration: self.duration,
            user_only: self.user_only,
            setup: !self.no_setup,
            verbose: self.verbose,
            keep_inlining: !self.no_inlining,
            conversion: self.files.into_options(),
            ..RecordOptions::default()
        }
    }
}

/// Standard error, without a line of progress in the way.
pub(crate) struct StandardError;

impl Write for StandardError {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        crate::progress::clear();
        io::stderr().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
