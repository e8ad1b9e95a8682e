//! What the agent does for the process itself: its unwinder, its debugger and its crash handler.

mod crash_handler;
mod debuggers;
mod exceptions;
mod panics;

use std::path::PathBuf;
use std::process::Command;

use jitperf_tests::{Run, Scratch, built, project, tool};

/// Builds `./vm` from a program in `tests/programs/in_process`.
fn compile(scratch: &Scratch, source: &str, flags: &[&str]) {
    let mut compiler = scratch.command(if source.ends_with(".c") { "gcc" } else { "g++" });
    compiler
        .args(["-O1", "-g", "-Wall", "-pthread", "-o", "vm", "-DJITPERF_LINK", "-I"])
        .arg(project("capi/include"));
    compiler.arg(project("tests/programs/in_process").join(source)).args(flags).succeed();
}

fn library(name: &str) -> String {
    built(name).display().to_string()
}

/// A command that is killed if it hangs.
fn with_timeout(scratch: &Scratch) -> Command {
    let mut command = scratch.command("timeout");
    command.args(["-s", "KILL", "100"]);
    command
}

/// What to preload for each unwinder: the system's libgcc 12, a newer libgcc, and LLVM's libunwind.
fn unwinders() -> [PathBuf; 3] {
    let newer_libgcc = tool("libgcc/lib/libgcc_s.so.1");
    let llvms = PathBuf::from("/usr/lib/llvm-14/lib/libunwind.so.1");
    assert!(llvms.exists(), "LLVM's libunwind is missing: run scripts/install-tools");
    [PathBuf::new(), newer_libgcc, llvms]
}
