//! gdb and LLDB with the script.

use std::fs;

use jitperf_tests::{Run, Scratch, built};

use crate::{CALLERS, Dumper, program, workplace};

/// LLDB takes its Python's modules from beside the first `python3` that it finds.
const PATH: &str = "/usr/bin:/bin";

/// Runs `jitperf DEBUGGER` in batch mode, with one option for each command.
fn debug(scratch: &Scratch, debugger: &str, commands: &[&str], target: &[&str]) -> String {
    let (batch, option) = if debugger == "gdb" { (["-nx", "-batch"], "-ex") } else { (["-x", "-b"], "-o") };
    let mut command = scratch.jitperf(&[debugger]);
    command.args(batch).args(commands.iter().flat_map(|command| [option, command])).args(target);
    let output = command.env("PATH", PATH).env("TMPDIR", scratch.root()).finish();
    assert_eq!(scratch.command("find").args([".", "-name", "jitperf-debugger-*"]).succeed(), "");
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

/// Requires that the last backtrace has these frames one after the other, each given as `FUNCTION FILE:LINE`.
#[track_caller]
fn require_backtrace(printed: &str, expected: &[&str]) {
    let last = &printed[printed.rfind("#0").expect(printed)..];
    let lines: Vec<_> = last.lines().filter(|line| line.contains('#')).collect();
    let is_frame = |(line, frame): (&&str, &&str)| frame.split(' ').all(|part| line.contains(part));
    let is_there = lines.windows(expected.len()).any(|run| run.iter().zip(expected).all(is_frame));
    assert!(is_there, "{expected:?} in\n{printed}");
}

fn stack_of_crash() -> Vec<&'static str> {
    [&["leaf main.toy:31"], &CALLERS[1..]].concat()
}

#[test]
fn both_debuggers_show_the_whole_stack_of_a_core() {
    for dumper in Dumper::all() {
        let scratch = workplace();
        dumper.crash(&scratch, &["./crashing_vm", "crash", "100"]);
        require_backtrace(&debug(&scratch, "gdb", &["bt"], &["crashing_vm", "saved"]), &stack_of_crash());
        require_backtrace(
            &debug(&scratch, "lldb", &["bt"], &["crashing_vm", "-c", "saved"]),
            &stack_of_crash(),
        );
    }
}

#[test]
fn both_debuggers_show_the_whole_stack_of_a_program_that_they_run() {
    let scratch = workplace();
    require_backtrace(
        &debug(&scratch, "gdb", &["run", "bt"], &["--args", "./crashing_vm", "crash"]),
        &stack_of_crash(),
    );
    let lldb = ["-k", "bt", "-k", "kill", "-k", "quit", "--", "./crashing_vm", "crash"];
    require_backtrace(&debug(&scratch, "lldb", &["run"], &lldb), &stack_of_crash());
}

#[test]
fn code_that_has_been_replaced_has_its_new_name_at_the_next_stop() {
    let commands = ["handle SIGSTOP nopass", "run", "continue", "bt"];
    let printed = debug(&workplace(), "gdb", &commands, &["--args", "./crashing_vm", "reuse"]);
    require_backtrace(&printed, &["trap", "later", "helper lib.toy:21"]);
}

#[test]
fn a_function_that_is_asked_for_takes_breakpoints() {
    let scratch = workplace();
    let commands = ["break run", "run", "jit-load lib.toy", "break lib.toy:21", "continue", "bt"];
    require_backtrace(
        &debug(&scratch, "gdb", &commands, &["--args", "./crashing_vm", "crash"]),
        &CALLERS[1..],
    );
    let commands = ["b crashing_vm.c:79", "run", "jit-load leaf", "b main.toy:31", "continue", "bt", "kill"];
    require_backtrace(
        &debug(&scratch, "lldb", &commands, &["--", "./crashing_vm", "null"]),
        &stack_of_crash(),
    );
}

#[test]
fn the_script_can_be_loaded_by_hand() {
    let scratch = workplace();
    Dumper::all()[0].crash(&scratch, &["./crashing_vm", "crash"]);
    fs::write(scratch.path("jitperf_debugger.py"), scratch.jitperf(&["gdb", "--print-script"]).succeed())
        .unwrap();
    let path = format!("{}:{PATH}", built("").display());
    for command in [
        "gdb -nx -batch -ex 'source jitperf_debugger.py' -ex bt crashing_vm saved",
        "lldb -x -b -o 'command script import jitperf_debugger.py' -o bt crashing_vm -c saved",
    ] {
        let printed = scratch.command("sh").args(["-c", command]).env("PATH", &path).succeed();
        require_backtrace(&printed, &stack_of_crash());
    }
}

#[test]
fn gdb_gets_through_the_builtins_of_node_which_have_no_rules() {
    let scratch = Scratch::new();
    let mut record = scratch.jitperf(&["record", "--"]);
    record.args(Dumper::all()[0].prefix()).arg("node").arg(program("aborting.js")).succeed();
    let node = scratch.command("sh").args(["-c", "command -v node"]).succeed();
    let printed = debug(&scratch, "gdb", &["bt"], &[node.trim(), "saved"]);
    assert!(printed.contains("~outer ") && printed.contains("node::Start("), "{printed}");
}
