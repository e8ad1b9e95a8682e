use std::path::PathBuf;
use std::process::ExitCode;

use jitperf_convert::StackCopies;

use crate::input::{Sources, quoted};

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
    sources: Sources,
    /// No effect; accepted as by `perf inject`
    #[arg(short, long)]
    jit: bool,
    /// No effect; accepted as by `perf inject`
    #[arg(short, long)]
    force: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let options = args.sources.into_options();
    let stack_copies = if args.keep_stacks { StackCopies::Keep } else { StackCopies::Unwind };
    let summary = jitperf_convert::inject(&args.input, &args.output, &options, stack_copies)?;
    crate::progress::clear();
    let output = quoted(&args.output);
    let max_stack = if summary.deepest > PERF_MAX_STACK {
        format!(" --max-stack {}", summary.deepest)
    } else {
        String::new()
    };
    let symfs = options.symfs.map_or_else(String::new, |symfs| format!(" --symfs {}", quoted(&symfs)));
    let perf =
        if symfs.is_empty() { format!("    or: perf report -i {output}{max_stack}") } else { String::new() };
    eprintln!("{summary}\nnext: jitperf report -i {output}{symfs}{perf}");
    Ok(ExitCode::SUCCESS)
}
