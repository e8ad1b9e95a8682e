use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

/// Remove the dumps of processes that have ended, and ELF files that no recording needs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jitperf clean --dry-run
  jitperf clean

A raw recording needs its dumps, so run `jitperf inject` on it first.")]
pub(crate) struct Args {
    /// Only list them
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Where to look [default: for dumps $JITPERF_DIR, $JITDUMPDIR and /tmp; for ELF files .]
    #[arg(value_name = "DIR")]
    places: Vec<PathBuf>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    jitperf_clean::clean(&args.places, args.dry_run, &mut io::stdout(), &mut io::stderr())?;
    Ok(ExitCode::SUCCESS)
}
