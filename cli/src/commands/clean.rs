use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

/// List and remove your dump directories of processes that have ended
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
    /// Where to look [default: $JITPERF_DIR, $JITDUMPDIR and /tmp]
    #[arg(value_name = "DIR")]
    places: Vec<PathBuf>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    jitperf_record::clean(&args.places, args.dry_run, &mut io::stdout(), &mut io::stderr())?;
    Ok(ExitCode::SUCCESS)
}
