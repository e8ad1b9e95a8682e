use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use jitperf_record::{Event, Options};

use crate::input::{Sources, quoted};
use crate::time::duration;

/// Sample a program, and leave a finished recording and a flame graph
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jitperf record -- node app.js
  jitperf record -F 4999 -o slow.data -- python3 -m pytest
  jitperf record -p 1234 --duration 30

The exit status is the program's.")]
pub(crate) struct Args {
    /// The recording; an earlier one becomes FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,
    /// The flame graph [default: the recording's name, plus .svg]
    #[arg(long, value_name = "FILE")]
    flamegraph: Option<PathBuf>,
    /// Samples a second, in each running thread [default: 999, or 99 when attaching to Python]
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
    /// cycles or cpu-clock [default: cycles, where the machine counts them]
    #[arg(short, long)]
    event: Option<Event>,
    /// The most stack to copy for a sample; deeper stacks are cut [default: 65528, or half if memory is short]
    #[arg(long, value_name = "BYTES")]
    #[arg(value_parser = clap::value_parser!(u32).range(8..=65536))]
    stack_size: Option<u32>,
    /// Leave out time in the kernel, even where you may sample it
    #[arg(long)]
    user_only: bool,
    /// Keep Node and Java from inlining, for viewers that cannot show inlined frames; they then run slower
    #[arg(long, overrides_with = "keep_inlining")]
    no_inlining: bool,
    /// Let runtimes inline as usual, which is the default
    #[arg(long, hide = true, overrides_with = "no_inlining")]
    keep_inlining: bool,
    /// Set nothing: leave the command's environment as it is
    #[arg(long)]
    no_setup: bool,
    /// Show what was set to switch runtimes on
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    sources: Sources,
    /// The program to run. With --pid it is not sampled, and only sets how long to record
    #[arg(trailing_var_arg = true, required_unless_present = "pid")]
    command: Vec<OsString>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut options = Options::default();
    options.command = args.command;
    options.attach = args.pid;
    options.output = args.output;
    options.flamegraph = args.flamegraph;
    options.event = args.event;
    options.frequency = args.frequency.unwrap_or(options.frequency);
    options.frequency_is_chosen = args.frequency.is_some();
    options.wall = args.wall;
    options.stack_size = args.stack_size.map_or(options.stack_size, |size| size.next_multiple_of(16));
    options.duration = args.duration;
    options.user_only = args.user_only;
    options.setup = !args.no_setup;
    options.verbose = args.verbose;
    options.keep_inlining = !args.no_inlining;
    options.conversion = args.sources.into_options();
    let status = jitperf_record::record(&options, &mut Messages)?;
    let _ = writeln!(Messages, "next: jitperf report -i {}", quoted(&options.output));
    Ok(status.into())
}

/// Standard error, without a line of progress in the way.
struct Messages;

impl Write for Messages {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        crate::progress::clear();
        io::stderr().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
