use std::path::PathBuf;
use std::process::ExitCode;

use jitperf_convert::StackCopies;

use crate::input::{FileArgs, quoted};

/// perf shows no more frames than this unless it is told to.
const PERF_MAX_STACK: usize = 127;

/// Convert a recording, so that any viewer shows JIT names, lines and whole stacks
///
/// Replaces `perf inject --jit`. The ELF files for the sampled functions go into OUTPUT.jit/.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  perf record -k 1 --call-graph dwarf -- node --perf-prof app.js
  jitperf inject -i perf.data -o jit.data
  perf report -i jit.data")]
pub(crate) struct Args {
    /// The recording: a file, a directory from `perf record --threads`, or - for a pipe
    #[arg(short, long, default_value = "perf.data")]
    input: PathBuf,
    /// The converted recording
    #[arg(short, long)]
    output: PathBuf,
    /// Leave the samples as they are, for perf's own unwinders
    #[arg(long)]
    keep_stacks: bool,
    #[command(flatten)]
    files: FileArgs,
    /// No effect; accepted as by `perf inject`
    #[arg(short, long)]
    jit: bool,
    /// No effect; accepted as by `perf inject`
    #[arg(short, long)]
    force: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    crate::heap::prefer_huge_pages();
    let options = args.files.into_options();
    let stack_copies = if args.keep_stacks { StackCopies::Keep } else { StackCopies::Unwind };
    let summary = jitperf_convert::inject(&args.input, &args.output, &options, stack_copies)?;
    crate::progress::clear();
    let output = quoted(&args.output);
    let mut next = format!("jitperf report -i {output}");
    if let Some(symfs) = &options.symfs {
        next += &format!(" --symfs {}", quoted(symfs));
    } else {
        next += &format!("    or: perf report -i {output}");
        if summary.deepest > PERF_MAX_STACK {
            next += &format!(" --max-stack {}", summary.deepest);
        }
    }
    eprintln!("{summary}\nnext: {next}");
    Ok(ExitCode::SUCCESS)
}
