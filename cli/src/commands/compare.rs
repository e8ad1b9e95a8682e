use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use crate::input::FileArgs;

/// Compare jitperf's unwinder with perf's, sample by sample
///
/// Prints the samples on which the perfs agree with one another, and jitperf neither gives nor extends their
/// stack. Give it one perf built with libunwind and one with libdw.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jitperf compare -i perf.data --perf /usr/bin/perf --perf ./perf-with-libdw")]
pub(crate) struct Args {
    /// A recording made with `perf record --call-graph dwarf`
    #[arg(short, long, default_value = "perf.data")]
    input: PathBuf,
    /// A perf to compare with (may be repeated)
    #[arg(long = "perf", value_name = "PROGRAM", default_value = "perf")]
    perfs: Vec<PathBuf>,
    /// How many disagreements to print
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    show: usize,
    #[command(flatten)]
    files: FileArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let comparison = jitperf_convert::compare(&args.input, &args.perfs, &args.files.into_options())?;
    crate::progress::clear();
    let mut out = io::stdout().lock();
    for disagreement in comparison.disagreements.iter().take(args.show) {
        writeln!(out, "{disagreement}")?;
    }
    writeln!(out, "{comparison}")?;
    Ok(ExitCode::SUCCESS)
}
