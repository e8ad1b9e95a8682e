use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use clap::ArgGroup;
use jitperf_live::{BackgroundLog, PeriodOptions, PushOptions, record_periods};
use jitperf_record::Exit;

use crate::input::quoted;
use crate::sampling::{SamplingArgs, StandardError};
use crate::time::duration;

const USUAL_PERIOD: Duration = Duration::from_secs(10);

/// Sample a program, and leave a finished recording and a flame graph
#[derive(clap::Args)]
#[command(group = ArgGroup::new("periods").args(["every", "push"]).multiple(true), after_help = "\
Examples:
  jitperf record -- node app.js
  jitperf record -F 4999 -o slow.data -- python3 -m pytest
  jitperf record -p 1234 --duration 30
  jitperf record --every 10s --keep 8640 -o profiles -- java -jar shop.jar
  jitperf record --push http://localhost:4040 --service shop --label zone=a -p 1234

Signals go on to the program, and the exit status is the program's. For --push, credentials come from JITPERF_PUSH_TOKEN, or JITPERF_PUSH_USER and
JITPERF_PUSH_PASSWORD, and the tenant from JITPERF_PUSH_TENANT.")]
pub(crate) struct Args {
    /// The recording; an earlier one becomes FILE.old. With --every, a folder [default: perf.data]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The flame graph [default: the recording's name, plus .svg]
    #[arg(long, value_name = "FILE", conflicts_with = "periods")]
    flamegraph: Option<PathBuf>,
    #[command(flatten)]
    sampling: SamplingArgs,
    /// Leave a pprof file for each period of this length, in place of a recording
    #[arg(long, value_name = "TIME", value_parser = duration, help_heading = "Always on")]
    every: Option<Duration>,
    /// Keep only the newest N periods in the folder
    #[arg(long, value_name = "N", requires_all = ["periods", "output"], help_heading = "Always on")]
    keep: Option<std::num::NonZeroUsize>,
    /// Send each period to this Pyroscope server; --every is then 10s by default
    #[arg(long, value_name = "URL", help_heading = "Always on")]
    push: Option<String>,
    /// The name under which the server shows the periods [default: the program's]
    #[arg(long, value_name = "NAME", requires = "push", help_heading = "Always on")]
    service: Option<String>,
    /// A label for the server; may be repeated
    #[arg(long, value_name = "KEY=VALUE", requires = "push", help_heading = "Always on")]
    label: Vec<String>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let exit = if args.every.is_some() || args.push.is_some() { periods(args)? } else { recording(args)? };
    Ok(exit.imitate())
}

fn recording(args: Args) -> anyhow::Result<Exit> {
    let mut options = args.sampling.into_options();
    options.output = args.output.unwrap_or(options.output);
    options.flamegraph = args.flamegraph;
    let finished = jitperf_record::record(&options, &mut StandardError)?;
    suggest_report(&finished.recording, &mut StandardError);
    Ok(finished.exit)
}

fn periods(args: Args) -> anyhow::Result<Exit> {
    ensure!(
        args.output.is_some() || args.push.is_some(),
        "--every needs a folder with -o, or a server with --push"
    );
    let options = args.sampling.into_options();
    let periods = PeriodOptions {
        every: args.every.unwrap_or(USUAL_PERIOD),
        folder: args.output,
        keep: args.keep.map(usize::from),
        push: args.push.map(|url| PushOptions { url, service: args.service, labels: args.label }),
    };
    let mut log = BackgroundLog::start();
    let exit = record_periods(&options, &periods, &mut log)?;
    if let Some(folder) = periods.folder.filter(|folder| folder.is_dir()) {
        suggest_report(&folder, &mut log);
    }
    Ok(exit)
}

fn suggest_report(input: &Path, messages: &mut impl Write) {
    let _ = messages.write_all(format!("next: jitperf report -i {}\n", quoted(input)).as_bytes());
}
