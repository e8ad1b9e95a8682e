use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Error, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jitperf_report::{Diff, DiffOptions, Format, Input, Report};
use jitperf_stacks::{Detail, Keep, Stacks, State, TimeBound, Wanted};

use crate::time::time_bound;
use crate::view::{RecordedViewArgs, warn};

/// Show which functions became slower or faster from one recording to another
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jitperf diff perf.data.old perf.data
  jitperf diff before.data after.data -o diff.svg
  jitperf diff profiles --from '2h ago' --split '1h ago'")]
pub(crate) struct Args {
    /// A recording, a pprof file, or a folder of those from `record --every`
    before: PathBuf,
    /// Another one
    #[arg(required_unless_present = "split")]
    after: Option<PathBuf>,
    /// Compare the samples before this time with those from then on
    #[arg(long, value_name = "TIME", value_parser = time_bound, conflicts_with = "after")]
    split: Option<TimeBound>,
    /// Divide the times after by the ratio of the typical function, to take out a longer run or a slower machine
    #[arg(long)]
    scale: bool,
    /// [default: by the ending of --output, or else top]
    #[arg(long, value_parser = PossibleValuesParser::new(format_names()).try_map(|name| name.parse::<Format>()))]
    format: Option<Format>,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Compare only what leads to this function
    #[arg(long, value_name = "FUNCTION")]
    callers: Option<String>,
    /// Compare only this function and what it calls
    #[arg(long, value_name = "FUNCTION")]
    callees: Option<String>,
    #[command(flatten)]
    view: RecordedViewArgs,
}

fn format_names() -> impl Iterator<Item = &'static str> {
    Format::ALL.into_iter().filter(|format| format.can_compare()).map(Format::name)
}

/// Time without a CPU is the machine's doing, so it is never among them.
fn states_to_compare(before: &Stacks, after: &Stacks) -> Vec<State> {
    if before.has_waits() == after.has_waits() {
        return vec![State::Running, State::Blocked];
    }
    eprintln!("warning: only one side was recorded with --wall, so only the running time is compared");
    vec![State::Running]
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let output = args.output.filter(|path| path != "-");
    let format = args.format.or_else(|| Format::of_file(output.as_ref()?)).unwrap_or(Format::Top);
    ensure!(format.can_compare(), "a comparison is a table or an .svg file");
    let (mut reader, mut options) = args.view.into_parts();
    // Of stacks that end in one function, only the totals tell anything.
    options.sort_by_total |= args.callers.is_some();
    options.callers = args.callers;
    options.callees = args.callees;
    let are_periods = |after: &PathBuf| Input::is_of_periods(&args.before) && Input::is_of_periods(after);
    let diff_options =
        DiffOptions { by_the_second: args.after.as_ref().is_none_or(are_periods), scales: args.scale };

    let wanted = Wanted::new(Detail::Names, Keep::Totals);
    // With `--split`, the first window ends there and the second starts there.
    let window = reader.window;
    reader.window.to = args.split.or(window.to);
    let before = reader.read(&args.before, wanted)?;
    reader.window = window;
    reader.window.from = args.split.or(window.from);
    let after = reader.read(args.after.as_ref().unwrap_or(&args.before), wanted)?;
    if options.states.is_empty() {
        options.states = states_to_compare(&before, &after);
    }
    let before = Report::new(&before, &options)?;
    let after = Report::new(&after, &options)?;
    // A function may be new, or gone.
    before.require_matches(format).or_else(|_| after.require_matches(format))?;
    let diff = Diff::new(&before, &after, diff_options).map_err(Error::msg)?;
    match output {
        Some(path) => diff.save(format, &path)?,
        None => diff.write(format, io::stdout().lock())?,
    }
    warn(&[&before, &after]);
    Ok(ExitCode::SUCCESS)
}
