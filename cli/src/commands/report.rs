use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jitperf_report::{Format, Input, Report, Subject};
use jitperf_stacks::{Keep, Stall};

use crate::input::quoted;
use crate::time::duration;
use crate::view::{RecordedViewArgs, warn};

/// Show a recording as a table or a flame graph, or write it for another viewer
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jitperf report
  jitperf report --callers checksum
  jitperf report --by thread
  jitperf report --stalls 100ms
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
    /// Show the time of each thread or task in each state
    #[arg(long, value_name = "WHAT", conflicts_with_all = ["callers", "callees", "state"])]
    by: Option<Grouping>,
    /// List each time that an event loop was held for this long or longer [default: 50ms]
    #[arg(long, value_name = "TIME", num_args = 0..=1, value_parser = stall_threshold)]
    #[arg(conflicts_with_all = ["by", "callers", "callees", "state"])]
    #[expect(clippy::option_option, reason = "this is clap's form of a flag whose value may be missing")]
    stalls: Option<Option<Duration>>,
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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Grouping {
    Thread,
    Task,
}

fn stall_threshold(text: &str) -> Result<Duration, String> {
    let threshold = duration(text)?;
    let shortest = Duration::from_nanos(Stall::SHORTEST);
    if threshold < shortest {
        return Err(format!("stalls under {}ms are not recorded", shortest.as_millis()));
    }
    Ok(threshold)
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
    options.subject = match (args.by, args.stalls) {
        (Some(Grouping::Thread), _) => Subject::Threads,
        (Some(Grouping::Task), _) => Subject::Tasks,
        (None, Some(threshold)) => {
            Subject::Stalls { threshold: threshold.unwrap_or(Subject::USUAL_THRESHOLD) }
        }
        (None, None) => Subject::Functions,
    };
    let has_tables = format == Format::Top;
    ensure!(
        has_tables || options.subject == Subject::Functions,
        "--by and --stalls give text, and no {}",
        format.name()
    );
    let mut wanted = format.wanted();
    if args.stalls.is_some() {
        ensure!(
            !Input::is_pprof(&args.input),
            "{} has no stalls, since only a recording keeps times",
            quoted(&args.input)
        );
        wanted.keep = Keep::EachSample;
    }
    let stacks = reader.read(&args.input, wanted)?;
    let report = Report::new(&stacks, &options)?;
    report.require_matches(format)?;
    match output {
        Some(path) => report.save(format, &path)?,
        None => report.write(format, io::stdout().lock())?,
    }
    warn(&[&report]);
    Ok(ExitCode::SUCCESS)
}
