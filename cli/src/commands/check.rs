use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use crate::input::FileArgs;

/// Say what is wrong with a recording, a dump or a perf map, and how to mend it
///
/// Exits with 1 if it finds a fault. Warnings alone leave the status at 0.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jitperf check perf.data
  jitperf check /tmp/jitted-Ab12Cd/jit-4242.dump")]
pub(crate) struct Args {
    /// The file to check
    file: PathBuf,
    #[command(flatten)]
    files: FileArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let checked = jitperf_profile::check(&args.file, &args.files.into_options())?;
    crate::progress::clear();
    writeln!(io::stdout(), "{checked}")?;
    Ok(if checked.has_faults() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
