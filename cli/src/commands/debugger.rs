use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use jitperf_snapshot::debugger::{Debuggee, Debugger, SCRIPT, write_symbols};

use crate::input::FileArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print the script, to load it by hand, and start no debugger
    #[arg(long, exclusive = true)]
    print_script: bool,
    /// The debugger's own arguments
    #[arg(value_name = "ARGS", trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub(crate) const GDB_EXAMPLES: &str = "\
Examples:
  jitperf gdb ./vm core
  jitperf gdb -p 1234
  jitperf gdb --print-script > jitperf_debugger.py

The variable GDB names another program than gdb.";

pub(crate) const LLDB_EXAMPLES: &str = "\
Examples:
  jitperf lldb ./vm -c core
  jitperf lldb -p 1234
  jitperf lldb --print-script > jitperf_debugger.py

The variable LLDB names another program than lldb.";

pub(crate) fn run(debugger: Debugger, args: Args) -> anyhow::Result<ExitCode> {
    if args.print_script {
        io::stdout().write_all(SCRIPT.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut command = debugger.command(&std::env::current_exe()?, &args.arguments);
    Err(command.exec()).with_context(|| format!("cannot start {}", command.get_program().display()))
}

/// Write the JIT functions that the stacks on standard input point into, for the debuggers' script
#[derive(clap::Args)]
pub(crate) struct SymbolsArgs {
    #[arg(long, required_unless_present = "pid")]
    core: Option<PathBuf>,
    #[arg(long)]
    pid: Option<u32>,
    #[arg(long)]
    output: PathBuf,
    #[command(flatten)]
    files: FileArgs,
    /// Also write the functions whose name or file has one of these texts
    #[arg(value_name = "TEXT")]
    patterns: Vec<String>,
}

pub(crate) fn run_for_script(args: SymbolsArgs) -> anyhow::Result<ExitCode> {
    let mut stacks = Vec::new();
    io::stdin().read_to_end(&mut stacks)?;
    let debuggee = match args.pid {
        Some(pid) => Debuggee::Process(pid),
        None => Debuggee::Core(args.core.unwrap_or_default()),
    };
    let written =
        write_symbols(&debuggee, &args.files.into_options(), &stacks, &args.patterns, &args.output)?;
    for address in written.without_rules {
        writeln!(io::stdout(), "{address}")?;
    }
    for (address, name) in written.interpreted {
        writeln!(io::stdout(), "{address} {name}")?;
    }
    for warning in written.warnings {
        eprintln!("warning: {warning}");
    }
    Ok(ExitCode::SUCCESS)
}
