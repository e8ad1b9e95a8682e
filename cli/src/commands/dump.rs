use std::io::{self, BufWriter};
use std::path::PathBuf;
use std::process::ExitCode;

use jitperf_profile::ListingFormat;

/// List the records of a jitdump
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jitperf dump jit-4242.dump
  jitperf dump jit-4242.dump --json | jq -r 'select(.type == \"load\").name'")]
pub(crate) struct Args {
    /// The jitdump
    dump: PathBuf,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let format = if args.json { ListingFormat::Json } else { ListingFormat::Text };
    let damage = jitperf_profile::list_dump(&args.dump, format, &mut BufWriter::new(io::stdout().lock()))?;
    super::warn_of_faults(&damage);
    Ok(ExitCode::SUCCESS)
}
