use std::borrow::Cow;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jitperf_profile::internal::read_stacks;
use jitperf_report::{Format, Options, Report};
use jitperf_stacks::{Detail, Keep, Wanted};

use crate::input::Sources;

/// Show a recording as a table or a flame graph, or write it for another viewer
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jitperf report
  jitperf report --format folded --thread worker
  jitperf report --fold-interpreter -o flamegraph.svg
  jitperf report -i slow.data --format pprof -o slow.pb.gz")]
pub(crate) struct Args {
    /// The recording, raw or injected
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    input: PathBuf,
    /// [default: by the ending of --output, or else top]
    #[arg(long, value_parser = PossibleValuesParser::new(Format::NAMES).try_map(|name| name.parse::<Format>()))]
    format: Option<Format>,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Only processes with this id or name; may be repeated
    #[arg(short, long, visible_alias = "pid", value_name = "PID|NAME")]
    process: Vec<String>,
    /// Only threads with this id or name; may be repeated
    #[arg(short, long, visible_alias = "tid", value_name = "TID|NAME")]
    thread: Vec<String>,
    /// The event to show, if the recording has several [default: the first]
    #[arg(short, long)]
    event: Option<String>,
    /// Leave out the runtime's own frames around JIT frames
    #[arg(long)]
    fold_interpreter: bool,
    /// The most rows in each table of top
    #[arg(short = 'n', long, value_name = "N", default_value_t = Options::default().rows)]
    rows: usize,
    /// The heading [default: the busiest process]
    #[arg(long)]
    title: Option<String>,
    #[command(flatten)]
    sources: Sources,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let output = args.output.filter(|path| path != "-");
    let format = args.format.or_else(|| Format::of_file(output.as_ref()?)).unwrap_or(Format::Top);
    let garbles = format == Format::Pprof && output.is_none() && io::stdout().is_terminal();
    ensure!(!garbles, "pprof is binary; name a file with -o");

    let detail = if format.shows_lines() { Detail::Lines } else { Detail::Names };
    let keep = if format == Format::Firefox { Keep::EachSample } else { Keep::Totals };
    let (stacks, summary) =
        read_stacks(&args.input, &args.sources.into_options(), Wanted::new(detail, keep))?;
    crate::progress::clear();
    eprintln!("{summary}");

    let mut options = Options::default();
    options.processes = args.process;
    options.threads = args.thread;
    options.event = args.event;
    options.fold_interpreter = args.fold_interpreter;
    options.rows = args.rows;
    options.title = args.title;
    let report = Report::of_stacks(Cow::Owned(stacks), &options)?;
    if let Some(warning) = report.warning() {
        eprintln!("warning: {warning}");
    }
    match output {
        Some(path) => report.save(format, &path)?,
        None => report.write(format, io::stdout().lock())?,
    }
    Ok(ExitCode::SUCCESS)
}
