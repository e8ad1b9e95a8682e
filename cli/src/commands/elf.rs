use std::path::PathBuf;
use std::process::ExitCode;

use crate::input::quoted;

/// Write an ELF file for every function of a jitdump
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jitperf elf jit-4242.dump -o functions
  objdump -dl functions/jitted-4242-7.so")]
pub(crate) struct Args {
    /// The jitdump
    dump: PathBuf,
    /// The directory for the files, which are named jitted-PID-INDEX.so
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let jitperf_convert::Exported { files: count, findings } =
        jitperf_convert::export_elf(&args.dump, &args.output)?;
    super::warn_of_faults(&findings);
    eprintln!("ELF files written to {}: {count}", quoted(&args.output));
    Ok(ExitCode::SUCCESS)
}
