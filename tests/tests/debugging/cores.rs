//! `jitperf stacks CORE`.

use std::fs;

use jitperf_tests::{Run, Scratch, built, tool};

use crate::{CALLERS, Dumper, Shown, dump_in, frames, program, require_order, require_run, workplace};

fn crashed(mode: &str) -> Scratch {
    let scratch = workplace();
    Dumper::all()[0].crash(&scratch, &["./crashing_vm", mode]);
    scratch
}

#[test]
fn a_crash_in_jit_code_has_its_whole_stack_with_lines_and_inlines() {
    for dumper in Dumper::all() {
        let scratch = workplace();
        dumper.crash(&scratch, &["./crashing_vm", "crash"]);
        let shown = Shown::of(&scratch, &["saved"]);
        let thread = &shown.threads()[0];
        assert_eq!(frames(thread)[0], "leaf main.toy:31", "{dumper:?}");
        require_run(thread, &CALLERS[1..]);
        assert_eq!(
            [&thread["state"], &thread["signal"], &thread["fault_address"]],
            ["crashed", "SIGSEGV", "0x8"]
        );
        assert_eq!([1, 2].map(|depth| &thread["frames"][depth]["inlined"]), [true, false]);
        assert_eq!([2, 3].map(|depth| &thread["frames"][depth]["kind"]), ["jit", "native"]);
        assert_eq!((shown.threads().len(), shown.warnings().as_str()), (4, ""), "{dumper:?}");
    }
}

#[test]
fn a_call_of_null_has_its_callers() {
    let shown = Shown::of(&crashed("null"), &["saved"]);
    assert_eq!(shown.threads()[0]["frames"][0]["address"], "0x0");
    require_run(&shown.threads()[0], &CALLERS);
}

#[test]
fn a_handler_on_its_own_stack_leads_back_to_the_fault() {
    let scratch = workplace();
    let gdb = ["-nx", "-batch", "-ex", "run", "-ex", "continue", "-ex", "gcore saved", "--args"];
    scratch.command("gdb").args(gdb).args(["./crashing_vm", "handled"]).succeed();
    require_order(&Shown::of(&scratch, &["saved"]).threads()[0], &["on_fault", "leaf main.toy:31", "main "]);
}

#[test]
fn an_overflow_has_its_whole_stack_and_is_shown_briefly() {
    let scratch = workplace();
    Dumper::all()[0].crash(&scratch, &["prlimit", "--stack=8388608", "./crashing_vm", "overflow"]);
    require_run(&Shown::of(&scratch, &["saved"]).threads()[0], &CALLERS);
    let text = scratch.jitperf(&["stacks", "saved"]).succeed();
    assert!(text.lines().count() < 80 && text.contains(" more times)"), "{text:.3000}");
}

#[test]
fn what_the_process_has_logged_after_the_core_was_saved_does_not_count() {
    let scratch = workplace();
    let commands = ["handle SIGSTOP nopass", "run", "gcore first", "continue", "gcore second", "continue"];
    let mut gdb = scratch.command("gdb");
    gdb.args(["-nx", "-batch"]).args(commands.iter().flat_map(|command| ["-ex", command]));
    gdb.args(["--args", "./crashing_vm", "reuse"]).succeed();
    require_run(&Shown::of(&scratch, &["first"]).threads()[0], &CALLERS);
    require_order(&Shown::of(&scratch, &["second"]).threads()[0], &["trap", "later", "helper"]);
}

#[test]
fn a_dump_that_is_missing_or_is_another_processs_is_named_and_one_that_has_moved_is_found() {
    let scratch = crashed("crash");
    let dump = dump_in(&scratch);
    fs::rename(&dump, scratch.path("moved")).unwrap();
    let shown = Shown::of(&scratch, &["saved"]);
    assert!(shown.warnings().contains(".dump is missing, so JIT frames have no names"), "{}", shown.0);
    assert_eq!(shown.threads()[0]["frames"][0]["kind"], "unknown");
    require_run(&Shown::of(&scratch, &["saved", "--dump", "moved"]).threads()[0], &CALLERS[1..]);

    // A debugger gives each run the same addresses, unless the run has to map more code.
    scratch.command("./crashing_vm").args(["crash", "1000000"]).env("JITPERF", "1").finish();
    fs::rename(dump_in(&scratch), &dump).unwrap();
    let warnings = Shown::of(&scratch, &["saved"]).warnings();
    assert!(warnings.contains("another process has written it"), "{warnings}");
}

#[test]
fn a_program_that_has_changed_is_not_used_and_its_copy_is() {
    let scratch = crashed("crash");
    let copy = scratch.path("root").join(scratch.root().strip_prefix("/").unwrap());
    fs::create_dir_all(&copy).unwrap();
    fs::rename(scratch.path("crashing_vm"), copy.join("crashing_vm")).unwrap();
    fs::copy("/bin/sh", scratch.path("crashing_vm")).unwrap();

    let shown = Shown::of(&scratch, &["saved"]);
    assert!(shown.warnings().contains("crashing_vm with the build id "), "{}", shown.0);
    assert_eq!(frames(&shown.threads()[0])[2..4], ["outer main.toy:12", "[crashing_vm] :null"]);
    require_run(&Shown::of(&scratch, &["saved", "--symfs", "root"]).threads()[0], &CALLERS[1..]);
}

#[test]
fn a_core_that_is_cut_or_damaged_gives_what_it_has_or_a_clear_error() {
    let scratch = crashed("crash");
    let core = fs::read(scratch.path("saved")).unwrap();
    for size in [0, 10, 100, 3000, core.len() / 2] {
        fs::write(scratch.path("cut"), &core[..size]).unwrap();
        let message = String::from_utf8(scratch.jitperf(&["stacks", "cut"]).finish().stderr).unwrap();
        assert!(
            message.contains("cut: at offset") || message.contains("cut is cut off at offset"),
            "{size}: {message}"
        );
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        let mut damaged = core[..1 << 18].to_vec();
        for _ in 0..40 {
            damaged[random.usize(20..12_000)] = random.u8(..);
        }
        fs::write(scratch.path("damaged"), damaged).unwrap();
        let output = scratch.jitperf(&["stacks", "damaged"]).finish();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    }
    let message = String::from_utf8(scratch.jitperf(&["stacks", "crashing_vm"]).finish().stderr).unwrap();
    assert!(message.contains("it is a program or a library"), "{message}");
}

#[test]
fn a_core_of_any_python_has_its_frames_and_the_names_of_its_threads() {
    for (version, dumper) in
        ["3.9", "3.11", "3.12", "3.14"].into_iter().zip(Dumper::all().into_iter().cycle())
    {
        let scratch = Scratch::new();
        dumper.crash(&scratch, &[tool(&format!("python-{version}/bin/python3")), program("stuck.py")]);
        let shown = Shown::of(&scratch, &["saved"]);
        require_order(
            &shown.threads()[0],
            &["inner stuck.py:17", "outer stuck.py:23", "<module> stuck.py:37"],
        );
        require_order(shown.thread_named("a-rather-long-name-2"), &["acquire stuck.py:12"]);
        assert_eq!(shown.warnings(), "", "{version}");
    }
}

#[test]
fn a_core_of_node_has_its_frames_with_the_dump_that_record_has_kept() {
    let scratch = Scratch::new();
    let dumper = Dumper::all()[0];
    let mut record = scratch.command(built("jitperf"));
    record.args(["record", "--"]).args(dumper.prefix()).arg("node").arg(program("aborting.js")).succeed();
    let shown = Shown::of(&scratch, &["saved"]);
    require_order(&shown.threads()[0], &["node::Abort", "outer aborting.js:", "node::Start"]);
    let frames = shown.threads()[0]["frames"].as_array().unwrap();
    assert_eq!(frames.iter().find(|frame| frame["function"] == "outer").unwrap()["first_line"], 8);
}
