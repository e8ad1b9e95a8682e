//! Go's own signals neither end a stack nor take its time.

use jitperf_tests::{CALM, Run, Scratch, tool};

use crate::{Shown, program, require_order};

fn built() -> Scratch {
    let scratch = Scratch::new();
    let mut build = scratch.command("go");
    build.args(["build", "-o", "crashing"]).arg(program("crashing.go")).env("CGO_ENABLED", "0");
    build.env("GOCACHE", tool("").join("build/go")).env("GOPROXY", "off").envs(CALM).succeed();
    scratch
}

#[test]
fn a_stack_in_gos_handler_leads_back_to_the_fault() {
    let scratch = built();
    let commands = [
        "handle SIGURG pass nostop",
        "run",
        "break runtime.sighandler if sig == 11",
        "continue",
        "gcore saved",
    ];
    let mut gdb = scratch.command("gdb");
    gdb.args(["-nx", "-batch"])
        .args(commands.iter().flat_map(|command| ["-ex", command]))
        .arg("crashing")
        .succeed();
    let shown = Shown::of(&scratch, &["saved"]);
    require_order(&shown.threads()[0], &["runtime.sighandler", "main.write crashing.go:20", "main.main"]);
}

#[test]
fn a_timers_sample_is_not_charged_to_a_preemption_that_has_overtaken_it() {
    let scratch = built();
    // On one CPU, each thread waits for the other just after a tick, and Go's signal comes meanwhile.
    let command = ["record", "-e", "timer", "--", "taskset", "-c", "0", "./crashing", "400000000"];
    scratch.jitperf(&command).env("GOMAXPROCS", "2").succeed();
    let stacks = scratch.stacks("perf.data");
    let in_spin = stacks.iter().filter(|stack| stack.frames[0].contains("main.spin")).count();
    let preempted = stacks.iter().filter(|stack| stack.frames[0].contains("asyncPreempt")).count();
    assert!(preempted * 20 <= in_spin && in_spin > 0, "{preempted} and {in_spin} of {}", stacks.len());
}
