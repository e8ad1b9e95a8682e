use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jitperf_report::{Format, Report};

use crate::view::{RecordedViewArgs, warn};

/// Show a recording as a table or a flame graph, or write it for another viewer
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jitperf report
  jitperf report --callers checksum
  jitperf report --sort total --ignore importlib --from 2s
  jitperf report --focus handle_request -o flamegraph.svg
  jitperf report -i slow.data --format pprof -o slow.pb.gz

A FUNCTION is a name, FILE:NAME, a part of a name or path, or a regular expression.")]
pub(crate) struct Args {
    /// A recording, a pprof file, or a folder of those from `record --every`
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    input: PathBuf,
    /// [default: by the ending of --output, or else top]
    #[arg(long, value_parser = PossibleValuesParser::new(Format::ALL.map(Format::name)).try_map(|name| name.parse::<Format>()))]
    format: Option<Format>,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show who calls this function
    #[arg(long, value_name = "FUNCTION")]
    callers: Option<String>,
    /// Show what this function calls
    #[arg(long, value_name = "FUNCTION")]
    callees: Option<String>,
    /// Show the program's own functions in folded, pprof and firefox too
    #[arg(long, conflicts_with_all = ["all_frames", "fold_interpreter"])]
    own_frames: bool,
    /// As --all-frames, without the runtime's frames that lead to JIT frames
    #[arg(long)]
    fold_interpreter: bool,
    /// The heading [default: the busiest process]
    #[arg(long)]
    title: Option<String>,
    #[command(flatten)]
    view: RecordedViewArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let output = args.output.filter(|path| path != "-");
    let format = args.format.or_else(|| Format::of_file(output.as_ref()?)).unwrap_or(Format::Top);
    let would_garble_terminal = format.is_gzip() && output.is_none() && io::stdout().is_terminal();
    ensure!(!would_garble_terminal, "{} is binary; name a file with -o", format.name());

    let (reader, mut options) = args.view.into_parts();
    options.fold_interpreter = args.fold_interpreter;
    options.title = args.title;
    options.callers = args.callers;
    options.callees = args.callees;
    options.own_frames = args.own_frames;
    let stacks = reader.read(&args.input, format.wanted())?;
    let report = Report::new(&stacks, &options)?;
    match output {
        Some(path) => report.save(format, &path)?,
        None => report.write(format, io::stdout().lock())?,
    }
    warn(&[&report]);
    Ok(ExitCode::SUCCESS)
}
