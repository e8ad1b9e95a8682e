mod annotate;
mod archive;
mod check;
mod clean;
mod compare;
mod completions;
mod debugger;
mod diff;
mod dump;
mod elf;
mod inject;
mod record;
mod report;
mod stacks;
mod top;

use std::process::ExitCode;

use jitperf_profile::Finding;
use jitperf_snapshot::debugger::Debugger;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Record(record::Args),
    Report(report::Args),
    Top(top::Args),
    Annotate(annotate::Args),
    Diff(diff::Args),
    Stacks(stacks::Args),
    /// Start gdb, with names and lines for JIT code
    #[command(after_help = debugger::GDB_EXAMPLES)]
    Gdb(debugger::Args),
    /// Start LLDB, with names and lines for JIT code
    #[command(after_help = debugger::LLDB_EXAMPLES)]
    Lldb(debugger::Args),
    #[command(hide = true)]
    DebuggerSymbols(debugger::SymbolsArgs),
    Inject(inject::Args),
    Check(check::Args),
    Archive(archive::Args),
    Compare(compare::Args),
    Dump(dump::Args),
    Elf(elf::Args),
    Clean(clean::Args),
    Completions(completions::Args),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Record(args) => record::run(args),
            Self::Report(args) => report::run(args),
            Self::Top(args) => top::run(args),
            Self::Annotate(args) => annotate::run(args),
            Self::Diff(args) => diff::run(args),
            Self::Stacks(args) => stacks::run(args),
            Self::Gdb(args) => debugger::run(Debugger::Gdb, args),
            Self::Lldb(args) => debugger::run(Debugger::Lldb, args),
            Self::DebuggerSymbols(args) => debugger::run_for_script(args),
            Self::Inject(args) => inject::run(args),
            Self::Check(args) => check::run(args),
            Self::Archive(args) => archive::run(args),
            Self::Compare(args) => compare::run(args),
            Self::Dump(args) => dump::run(args),
            Self::Elf(args) => elf::run(args),
            Self::Clean(args) => clean::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}

fn warn_of_faults(findings: &[Finding]) {
    for fault in findings.iter().filter(|finding| finding.is_fault) {
        eprintln!("warning: {fault}");
    }
}
