use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use crate::input::FileArgs;

/// Show the stack of every thread of a hung process, or of a core file
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jitperf stacks -p 1234
  jitperf stacks core
  jitperf stacks core --symfs copy-of-root --json")]
pub(crate) struct Args {
    /// A core file
    #[arg(required_unless_present = "pid", conflicts_with = "pid")]
    core: Option<PathBuf>,
    /// A process that is running
    #[arg(short, long)]
    pid: Option<u32>,
    /// Write JSON, with the frames of each thread
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    files: FileArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let options = args.files.into_options();
    let snapshot = match args.pid {
        Some(pid) => jitperf_snapshot::of_process(pid, &options, &mut io::stderr())?,
        None => jitperf_snapshot::of_core(&args.core.unwrap_or_default(), &options)?,
    };
    let mut out = BufWriter::new(io::stdout());
    if args.json {
        snapshot.write_json(&mut out)?;
    } else {
        snapshot.write_text(&mut out)?;
    }
    out.flush()?;
    for warning in &snapshot.warnings {
        eprintln!("warning: {warning}");
    }
    Ok(ExitCode::SUCCESS)
}
