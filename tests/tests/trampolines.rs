//! A trampoline's frame is no obstacle to the unwinders of a process, or to gdb.

use jitperf_tests::{Run, Scratch, built, project, tool};

const THROWN: &str = "left the inner frame\ncaught 7 with 56\n";

fn compile(scratch: &Scratch, flags: &[&str]) {
    let mut compiler = scratch.command("g++");
    compiler.args(["-O1", "-g", "-pthread", "-o", "vm", "-DJITPERF_LINK", "-I"]).arg(project("capi/include"));
    compiler.arg(project("tests/programs/through_trampolines.cpp")).args(flags).succeed();
}

/// What the program prints while its agent is awake. That must be what it prints while the agent sleeps.
#[track_caller]
fn output(scratch: &Scratch, mode: &str, preload: &str) -> String {
    let [asleep, awake] = [("auto", "asleep\n"), ("1", "awake\n")].map(|(enabled, state)| {
        let mut vm = scratch.command("timeout");
        vm.args(["-s", "KILL", "60", "env", &format!("LD_PRELOAD={preload}"), "./vm", mode]);
        let output = vm.env("JITPERF_ENABLED", enabled).finish();
        assert!(output.status.success() && output.stderr == state.as_bytes(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    });
    assert_eq!(asleep, awake);
    awake
}

#[test]
fn exceptions_thread_exits_and_backtraces_pass_through_however_the_agent_is_linked() {
    let expected = format!("{THROWN}left the thread\nmany walks, 0 of them short\nwalked while throwing\n");
    let [shared, archive, preload] = ["libjitperf.so", "libjitperf.a", "libjitperf_preload.so"]
        .map(|name| built(name).display().to_string());
    let ways: [&[&str]; 4] =
        [&[&shared], &[&preload], &[&archive, "-Wl,--gc-sections"], &[&archive, "-no-pie", "-fuse-ld=gold"]];
    for flags in ways {
        let scratch = Scratch::new();
        compile(&scratch, flags);
        assert_eq!(output(&scratch, "", ""), expected, "{flags:?}");
    }
}

#[test]
fn an_exception_passes_through_with_other_unwinders() {
    let scratch = Scratch::new();
    let archive = built("libjitperf.a").display().to_string();
    compile(&scratch, &[&archive]);
    let newer_libgcc = tool("python-3.13/lib/libgcc_s.so.1");
    assert_eq!(output(&scratch, "throw", newer_libgcc.to_str().unwrap()), THROWN);
    compile(&scratch, &[&archive, "-static"]);
    assert_eq!(output(&scratch, "throw", ""), THROWN);
    let llvms = tool("musl-unwinder/libunwind.a").display().to_string();
    compile(
        &scratch,
        &[&archive, "-static-libstdc++", "-Wl,--whole-archive", &llvms, "-Wl,--no-whole-archive"],
    );
    assert_eq!(output(&scratch, "throw", ""), THROWN);
}

#[test]
fn gdb_shows_the_callers_in_a_process_and_in_its_core() {
    let scratch = Scratch::new();
    compile(&scratch, &[built("libjitperf.so").to_str().unwrap()]);
    let live = ["-ex", "run", "-ex", "bt", "-ex", "gcore core", "--args", "./vm", "crash"];
    for arguments in [&live[..], &["-ex", "bt", "./vm", "core"]] {
        let printed = scratch.command("gdb").args(["-nx", "-batch"]).args(arguments).succeed();
        let frame = |number| printed.lines().find(|line| line.starts_with(number)).unwrap_or_default();
        let is_whole = frame("#0").contains("crashes") && frame("#2").contains(" main ");
        assert!(is_whole && frame("#1").contains("TRAMPOLINES"), "{printed}");
    }
}
