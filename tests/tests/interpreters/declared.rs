//! VMs in C that declare their frames, rightly and wrongly.

use std::path::PathBuf;

use jitperf_tests::{Background, Perf, Run, SOURCES, Scratch, built, let_run, project, wait_for};

use crate::{Recorded, outside};

#[derive(Clone, Copy)]
enum Linking {
    /// The preload library of `record` is the agent.
    HeaderAlone,
    Archive,
    /// No library can be preloaded.
    Static,
}

fn compile(scratch: &Scratch, source: &str, linking: Linking) -> PathBuf {
    let include = format!("-I{}", project("capi/include").display());
    let archive = built("libjitperf.a");
    let mut flags = vec!["-O2", "-Wextra", "-Werror", "-pthread", &include];
    match linking {
        Linking::HeaderAlone => {}
        Linking::Archive => flags.extend(["-DJITPERF_LINK", archive.to_str().unwrap()]),
        Linking::Static => flags.extend(["-DJITPERF_LINK", archive.to_str().unwrap(), "-static"]),
    }
    scratch.compile(source, &flags)
}

const DECLARATIONS: &str = "tests/programs/interpreters/declarations.c";
const RECIPE: &str = "examples/recipes/declared_frames.c";

#[test]
fn the_recipe_has_its_frames_however_it_is_linked() {
    for linking in [Linking::HeaderAlone, Linking::Archive, Linking::Static] {
        for options in SOURCES {
            let scratch = Scratch::new();
            let recorded = Recorded::of(&scratch, options, &[compile(&scratch, RECIPE, linking)]);
            recorded.require(75, &["main", "start", "walk", "count"]);
            recorded.require_no_warning();
        }
    }
}

#[test]
fn every_viewer_has_the_frames_and_reports_call_them_interpreted() {
    let scratch = Scratch::new();
    let recorded = Recorded::of(&scratch, &[], &[compile(&scratch, RECIPE, Linking::HeaderAlone)]);
    let report = |arguments: &[&str]| scratch.jitperf(&["report"]).args(arguments).succeed();
    report(&["-o", "profile.pb.gz"]);
    for table in [recorded.summary, report(&[]), report(&["-i", "profile.pb.gz"])] {
        assert!(table.contains(" interpreted  toy::count") && !table.contains(" jit "), "{table}");
    }
    assert!(report(&["--format", "firefox"]).contains("\"Interpreted\""));
    let in_perf = Perf::DEBIAN.samples(&scratch, "perf.data");
    assert!(in_perf.iter().any(|sample| {
        sample.frames.starts_with(&["toy::count", "toy::walk", "toy::start", "main"].map(String::from))
    }));
}

#[test]
fn a_trace_takes_the_place_of_its_interpreted_frame() {
    let scratch = Scratch::new();
    let recorded =
        Recorded::of(&scratch, &[], &[compile(&scratch, "examples/recipes/tracing_jit.c", Linking::Archive)]);
    recorded.require(80, &["main", "start", "walk", "count"]);
    for calls in recorded.calls().iter().filter(|calls| calls.last().unwrap().name == "count") {
        let frames = Vec::from_iter(calls.iter().map(|call| (&*call.name, call.line, call.is_interpreted)));
        assert_eq!(frames, [("start", 2, true), ("walk", 6, false), ("count", 10, false)]);
    }
}

#[test]
fn an_array_of_frames_with_indices_is_read_in_many_threads_and_in_a_child() {
    let scratch = Scratch::new();
    let program = compile(&scratch, DECLARATIONS, Linking::Archive);
    let recorded = Recorded::of(&scratch, &[], &[program.as_os_str(), "everywhere".as_ref()]);
    recorded.require(50, &["outer", "middle", "inner"]);
    // The threads compete for the CPUs, so the main thread's share varies.
    recorded.require(3, &["main", "outer"]);
    recorded.require(85, &["outer"]);
    for calls in recorded.calls().iter().filter(|calls| calls.len() == 3) {
        assert!(calls[0].line == 12 && [21, 22].contains(&calls[1].line), "{calls:?}");
    }
}

#[test]
fn a_wrong_declaration_gives_a_warning_and_no_invented_frame() {
    let scratch = Scratch::new();
    let program = compile(&scratch, DECLARATIONS, Linking::HeaderAlone);
    for fault in ["stride", "count", "bytecode", "wild", "cycle"] {
        let recorded = Recorded::of(&scratch, &[], &[program.as_os_str(), fault.as_ref()]);
        assert!(
            recorded.summary.contains("frames that their VM has declared"),
            "{fault}: {}",
            recorded.summary
        );
        for calls in recorded.calls() {
            assert!(calls.len() == 1 && calls[0].name == "outer", "{fault}: an impossible stack: {calls:?}");
        }
    }
}

#[test]
fn a_declaration_that_loses_frames_or_lines_is_named_in_a_warning() {
    let scratch = Scratch::new();
    let program = compile(&scratch, DECLARATIONS, Linking::HeaderAlone);
    for (fault, field) in
        [("loop", "`dispatch_loop`"), ("native", "`is_native`"), ("scale", "`position_scale`")]
    {
        let recorded = Recorded::of(&scratch, &[], &[program.as_os_str(), fault.as_ref()]);
        assert!(recorded.summary.contains(field), "{fault}: {}", recorded.summary);
    }
}

#[test]
fn a_faulty_or_a_second_declaration_is_refused() {
    let scratch = Scratch::new();
    let printed = scratch.command(compile(&scratch, DECLARATIONS, Linking::Archive)).arg("refused").succeed();
    let expected = "needs first and stride\n0 0 -22 ";
    assert!(
        printed.starts_with("-22 ") && printed.contains(expected) && printed.contains("another declaration"),
        "{printed}"
    );
}

#[test]
fn a_stripped_vm_with_a_dormant_agent_is_read_from_outside() {
    let scratch = Scratch::new();
    let program = compile(&scratch, RECIPE, Linking::Archive);
    scratch.command("strip").arg(&program).succeed();
    let vm = Background::start(scratch.command(program).arg("60"));
    let_run(vm.pid());
    outside::attach(&scratch, &vm, &[]).require(70, &["start", "walk", "count"]);
    // The VM is not always in its interpreter.
    let frames = wait_for(|| outside::interpreted_frames(&scratch, &["-p", &vm.pid().to_string()]).pop());
    assert!(frames.last().unwrap().starts_with("toy::start walk.toy:"), "{frames:?}");
}

#[test]
fn a_core_has_the_declared_frames() {
    let scratch = Scratch::new();
    let mut command = scratch.command(built("example-vm"));
    let vm = Background::start(command.args(["--rounds", "1000000"]).arg(project("examples/vm/tiers.toy")));
    let_run(vm.pid());
    outside::save_core(&scratch, &vm);
    let frames = outside::interpreted_frames(&scratch, &["saved"]);
    assert!(frames[0].last().unwrap().starts_with("toy::driver tiers.toy:"), "{frames:?}");
}
