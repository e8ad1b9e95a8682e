use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use jitperf_code::text::printable;
use jitperf_report::{Annotation, Report, annotate};
use jitperf_stacks::{Detail, Keep, Wanted};

use crate::view::{RecordedViewArgs, warn};

/// Show a function's source with each line's share, and its machine code
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jitperf annotate checksum
  jitperf annotate --asm app.js:parse
  jitperf annotate --source-dir src/main/java Parser.next")]
pub(crate) struct Args {
    /// A name, FILE:NAME, a part of a name, or a regular expression
    function: String,
    /// A recording, a pprof file, or a folder of those from `record --every`
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    input: PathBuf,
    /// Add the machine code of each tier, with each instruction's share
    #[arg(long)]
    asm: bool,
    #[command(flatten)]
    view: RecordedViewArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (reader, mut options) = args.view.into_parts();
    // The function is the same in every tier, whatever frames it has around it.
    options.all_frames = false;
    let wanted = Wanted { machine_code: args.asm, ..Wanted::new(Detail::Lines, Keep::Totals) };
    let stacks = reader.read(&args.input, wanted)?;
    let report = Report::new(&stacks, &options)?;
    report.require_matches(jitperf_report::Format::Top)?;
    let annotation = Annotation { function: &args.function, with_machine_code: args.asm };
    let is_found = annotate(&report, &annotation, io::stdout().lock())?;
    warn(&[&report]);
    ensure!(
        is_found,
        "no sampled function matches `{}`; the table has the hottest ones",
        printable(&args.function)
    );
    Ok(ExitCode::SUCCESS)
}
