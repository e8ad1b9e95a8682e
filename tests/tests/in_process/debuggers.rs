//! Plain gdb and LLDB know JIT code under `JITPERF_DEBUGGER=1`. The agent is dormant, so there is no dump.

use jitperf_tests::{Run, Scratch, project};

use crate::{compile, library, with_timeout};

/// Each frame's function, and its place in the source.
type Stack = [(&'static str, &'static str)];

const AT_THE_CRASH: &Stack = &[
    ("helper", "lib.lox:1020"),
    ("inner", "main.lox:21"),
    ("between", "crashes.c:20"),
    ("helper", "lib.lox:1010"),
    ("outer", "main.lox:11"),
    ("main", "crashes.c:"),
];
const AT_THE_BREAKPOINT: &Stack =
    &[("helper", "lib.lox:1010"), ("outer", "main.lox:11"), ("main", "crashes.c:")];

fn debug(scratch: &Scratch, arguments: &[&str]) -> String {
    let mut debugger = with_timeout(scratch);
    let output =
        debugger.args(arguments).env("JITPERF_DEBUGGER", "1").env("JITPERF_ENABLED", "auto").finish();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

fn gdb(scratch: &Scratch, commands: &[&str], files: &[&str]) -> String {
    let mut arguments = vec!["gdb", "-nx", "-batch", "-ex", "set breakpoint pending on"];
    arguments.extend(commands.iter().flat_map(|command| ["-ex", command]));
    debug(scratch, &[&arguments, files].concat())
}

/// Checks the last stack that a debugger has printed.
#[track_caller]
fn assert_stack(printed: &str, expected: &Stack) {
    let stack = &printed[printed.rfind("#0").unwrap_or_else(|| panic!("no stack: {printed}"))..];
    let frames: Vec<_> = stack.lines().filter(|line| line.contains('#')).collect();
    assert!(frames.len() >= expected.len(), "{printed}");
    for (frame, (name, place)) in frames.iter().zip(expected) {
        assert!(frame.contains(name) && frame.contains(place), "{name} at {place}:\n{printed}");
    }
}

#[test]
fn both_show_the_whole_stack_in_a_process_and_from_its_core_alone() {
    let scratch = Scratch::new();
    compile(&scratch, "crashes.c", &[&library("libjitperf.so")]);
    assert_stack(&gdb(&scratch, &["run", "gcore core", "bt"], &["./vm"]), AT_THE_CRASH);
    assert_stack(&gdb(&scratch, &["bt"], &["./vm", "core"]), AT_THE_CRASH);
    assert_stack(&debug(&scratch, &["lldb", "-x", "-b", "-c", "core", "-o", "bt", "./vm"]), AT_THE_CRASH);
    assert_eq!(scratch.command("find").args([".", "-name", "*.dump"]).succeed(), "");
    compile(&scratch, "crashes.c", &["-DFEW=1", &library("libjitperf.so")]);
    let live = ["lldb", "-x", "-b", "-o", "run", "-k", "bt", "-k", "kill", "-k", "quit", "./vm"];
    assert_stack(&debug(&scratch, &live), AT_THE_CRASH);
}

#[test]
fn both_stop_at_a_line_of_code_that_is_compiled_and_moved_later() {
    let scratch = Scratch::new();
    compile(&scratch, "crashes.c", &["-DFEW=1", &library("libjitperf.a")]);
    assert_stack(&gdb(&scratch, &["break lib.lox:1010", "run", "bt"], &["./vm"]), AT_THE_BREAKPOINT);
    let lldb = ["lldb", "-x", "-b", "-o", "b lib.lox:1010", "-o", "run", "-o", "bt", "-o", "kill", "./vm"];
    assert_stack(&debug(&scratch, &lldb), AT_THE_BREAKPOINT);
}

#[test]
fn freed_code_is_forgotten_and_the_rest_is_in_few_files() {
    let scratch = Scratch::new();
    compile(&scratch, "crashes.c", &[&library("libjitperf.so")]);
    let name_at = |slot: i32| format!("info symbol *(char **)&'crashes.c'::outer + {}", (slot - 300) * 24);
    let printed = gdb(&scratch, &["run", &name_at(5), &name_at(6), &name_at(7), "maint info jit"], &["./vm"]);
    assert_eq!(printed.matches("No symbol matches").count(), 2, "{printed}");
    assert!(printed.contains("filler in section"), "{printed}");
    let files = printed
        .lines()
        .skip_while(|line| !line.contains("jit_code_entry"))
        .filter(|line| line.starts_with("0x"));
    assert!((1..70).contains(&files.count()), "{printed}");
}

#[test]
fn the_installed_library_shares_one_list_with_another_copy_of_the_symbols() {
    let scratch = Scratch::new();
    scratch.command(project("capi/install")).arg("prefix").succeed();
    let other = project("tests/programs/in_process/other_jit.c").display().to_string();
    compile(&scratch, "crashes.c", &["-DFEW=1", "-DOTHER_JIT", "prefix/lib/libjitperf.a", &other]);
    assert_stack(&gdb(&scratch, &["run", "bt"], &["./vm"]), AT_THE_CRASH);
}

#[test]
fn a_stripped_program_needs_only_the_two_symbols() {
    let scratch = Scratch::new();
    compile(&scratch, "crashes.c", &["-DFEW=1", &library("libjitperf.a")]);
    scratch
        .command("strip")
        .args(["-K", "__jit_debug_descriptor", "-K", "__jit_debug_register_code", "vm"])
        .succeed();
    assert_stack(&gdb(&scratch, &["run", "bt"], &["./vm"]), &AT_THE_CRASH[..2]);
}
