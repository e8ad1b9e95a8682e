//! `libjitperf_preload.so`, in real runtimes and in a host that tries its limits.

mod dumps;
mod hooks;
mod invisible;
mod runtimes;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use jitperf_tests::{Run, Scratch, built, project};

fn library() -> PathBuf {
    built("libjitperf_preload.so")
}

fn preloaded(scratch: &Scratch, program: impl AsRef<OsStr>) -> Command {
    let mut command = scratch.command(program);
    command.env("LD_PRELOAD", library());
    command
}

fn include_flag() -> String {
    format!("-I{}", project("capi/include").display())
}

/// `host.c`, to take these steps.
fn host(scratch: &Scratch, steps: &str) -> Command {
    let program =
        scratch.compile("tests/programs/shim/host.c", &[&include_flag(), "-fexceptions", "-pthread"]);
    let mut command = preloaded(scratch, program);
    command.args(steps.split(' '));
    command
}

/// Builds `throws.cpp`.
fn throws(scratch: &Scratch, flags: &[&str]) -> PathBuf {
    let source = project("tests/programs/shim/throws.cpp");
    scratch.command("g++").args(["-O0", "-o", "throws"]).arg(source).args(flags).succeed();
    scratch.path("throws")
}
