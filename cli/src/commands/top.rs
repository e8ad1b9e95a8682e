use std::process::ExitCode;
use std::time::Duration;

use jitperf_live::{TopOptions, top};

use crate::sampling::{SamplingArgs, StandardError};
use crate::time::duration;
use crate::view::ViewArgs;

/// Watch a program's hottest functions while it runs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jitperf top -- python3 app.py
  jitperf top -p 1234 --wall
  jitperf top -p 1234 --interval 10s >> top.log

On a terminal the table adds up until you reset it. Elsewhere each table covers one interval.")]
pub(crate) struct Args {
    /// The time from one table to the next [default: 1s on a terminal, or else 3s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    interval: Option<Duration>,
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let display = TopOptions { interval: args.interval, view: args.view.into_options() };
    Ok(top(&args.sampling.into_options(), &display, &mut StandardError)?.imitate())
}
