use std::path::PathBuf;
use std::process::ExitCode;

use crate::input::{FileArgs, quoted};

/// Pack a recording with all that another machine needs to read it
///
/// The archive is a tar file with the recording, its dumps and ELF files, the sampled binaries and the vDSO.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jitperf archive -i perf.data -o run.tar.gz
  tar xf run.tar.gz && jitperf report -i perf.data    # on the other machine")]
pub(crate) struct Args {
    /// The recording, raw or converted
    #[arg(short, long, default_value = "perf.data")]
    input: PathBuf,
    /// The archive; compressed if its name ends in .gz, .tgz or .zst
    #[arg(short, long)]
    output: PathBuf,
    #[command(flatten)]
    files: FileArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let summary = jitperf_convert::archive(&args.input, &args.output, &args.files.into_options())?;
    crate::progress::clear();
    eprintln!(
        "{summary}\nnext, on any machine: tar xf {} && jitperf report -i perf.data",
        quoted(&args.output)
    );
    Ok(ExitCode::SUCCESS)
}
