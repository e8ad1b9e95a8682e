//! Commands for the runtimes that `tests/workloads/calls` has a program for.

use crate::{Run, Scratch, project, tool};

/// Keeps runtimes off the network, and their idle threads from spinning.
pub const CALM: [(&str, &str); 5] = [
    ("DENO_NO_UPDATE_CHECK", "1"),
    ("DOTNET_CLI_TELEMETRY_OPTOUT", "1"),
    ("DO_NOT_TRACK", "1"),
    ("OMP_NUM_THREADS", "1"),
    ("ERL_FLAGS", "+sbwt none +sbwtdcpu none +sbwtdio none"),
];

/// The command that runs a runtime's program, which is compiled into `scratch` if need be. A number of rounds is
/// still to be added.
pub fn calls_on(runtime: &str, scratch: &Scratch) -> Vec<String> {
    let mut script = scratch.command(project("tests/workloads/calls/command"));
    let printed = script.arg(runtime).env("JITPERF_TOOLS", tool("")).envs(CALM).succeed();
    printed.lines().map(str::to_owned).collect()
}
