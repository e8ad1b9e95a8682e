//! Gives gdb and LLDB the JIT code of a process or a core, from its dump.
//!
//! [`SCRIPT`] runs in the debugger. At each stop it sends the threads' stacks to `jitperf debugger-symbols`, and loads the
//! file that [`write_symbols`] makes of the functions that those stacks point into.

mod symbols;

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

pub use self::symbols::{Debuggee, Written, write_symbols};

/// The script for both debuggers.
pub const SCRIPT: &str = include_str!("jitperf_debugger.py");

/// A debugger that can run [`SCRIPT`].
#[derive(Clone, Copy)]
pub enum Debugger {
    /// GNU's.
    Gdb,
    /// LLVM's.
    Lldb,
}

impl Debugger {
    /// The command that starts the debugger with the script. `jitperf` is the program that the script is to call.
    ///
    /// The script is passed in the environment, so that no file has to outlast us.
    pub fn command(self, jitperf: &Path, arguments: &[OsString]) -> Command {
        let (program, variable) = match self {
            Self::Gdb => ("gdb", "GDB"),
            Self::Lldb => ("lldb", "LLDB"),
        };
        let mut command = Command::new(std::env::var_os(variable).unwrap_or(program.into()));
        command.env("JITPERF_COMMAND", jitperf).env("JITPERF_DEBUGGER_SCRIPT", SCRIPT);
        let start = "import os, sys, types; \
                     sys.modules['jitperf_debugger'] = jitperf_debugger = types.ModuleType('jitperf_debugger'); \
                     exec(os.environ.pop('JITPERF_DEBUGGER_SCRIPT'), vars(jitperf_debugger))";
        match self {
            Self::Gdb => command.args([
                "-ex",
                &format!("python {start}"),
                "-ex",
                "unset environment JITPERF_DEBUGGER_SCRIPT",
            ]),
            Self::Lldb => command
                .args(["-o", &format!("script {start}; jitperf_debugger.start_in_lldb(lldb.debugger)")]),
        };
        command.args(arguments);
        command
    }
}
