//! The native unwinder, against known chains and against perf's two unwinders.

use std::fs;

use jitperf_tests::{Chain, Perf, Run, Score, Scratch, ShownSample, Toy, project, tool};

/// What libc has between `raise` and a handler.
const SIGNALLING: &[&str] = &["__restore_rt", "__pthread_kill"];

fn record_native(flags: &[&str], record_options: &str) -> Scratch {
    let scratch = Scratch::new();
    let program = scratch
        .compile("tests/programs/native_frames.c", &[&["-O2", "-fno-builtin", "-pthread"], flags].concat());
    Perf::DEBIAN
        .record(&scratch, &format!("-k 1 --call-graph dwarf,16384 {record_options}"))
        .arg(program)
        .succeed();
    scratch
}

/// Whether the outermost `repeat` has its true caller, and the stack its root.
fn is_whole(sample: &ShownSample) -> bool {
    let caller =
        sample.frames.iter().rposition(|frame| frame == "repeat").and_then(|at| sample.frames.get(at + 1));
    caller.is_some_and(|caller| ["main", "in_thread", "in_handler"].contains(&caller.as_str()))
        && sample.reaches_root()
}

#[track_caller]
fn require_whole(scratch: &Scratch, case: &str) {
    let samples = Perf::LIBDW.samples(scratch, "out.data");
    Score::of(&samples, is_whole).require(97.0, case);
    Score::of(samples.iter().filter(|sample| sample.has("repeat")), is_whole).require(100.0, case);
    let raised = Chain::new(&["in_handler"]).called_by(&["raise", "main"]).through(SIGNALLING);
    // The handler is one of five equal phases.
    raised.in_at_least(15).score(&samples).require(100.0, case);
}

/// Runs `jitperf compare`, and requires agreement in 99.9% of the samples on which the perfs agree.
#[track_caller]
fn require_agreement(scratch: &Scratch) {
    let mut compare = scratch.jitperf(&["compare"]);
    for perf in [Perf::LIBUNWIND, Perf::LIBDW] {
        compare.arg("--perf").arg(tool(&format!("perfs/perf-{}", perf.0)));
    }
    let printed = compare.succeed();
    let after = |words: &str| {
        printed.rsplit(words).next().unwrap().split_whitespace().next().unwrap().parse::<u32>().unwrap()
    };
    let (agreed, different) = (after("another on "), after("differs on "));
    println!("{printed}");
    assert!(agreed >= 100 && different * 1000 <= agreed, "{printed}");
}

#[test]
fn signal_frames_plt_stubs_the_vdso_and_realigned_stacks() {
    let scratch = record_native(&[], "");
    scratch.inject(&[]);
    require_whole(&scratch, ".eh_frame");
    require_agreement(&scratch);
}

#[test]
fn binaries_with_only_debug_frame_or_with_no_tables() {
    for debug in ["-g", "-gz", "-g0"] {
        let scratch = record_native(&["-fno-asynchronous-unwind-tables", debug], "");
        scratch.inject(&[]);
        require_whole(&scratch, debug);
    }
}

#[test]
fn a_32_bit_program_on_a_64_bit_kernel() {
    let scratch = Scratch::new();
    let mut compile = scratch.command("i686-linux-gnu-gcc");
    compile
        .args(["-O2", "-static", "-fno-builtin", "-o", "program"])
        .arg(project("tests/programs/native_frames.c"))
        .succeed();
    Perf::DEBIAN.record(&scratch, Toy::DWARF).arg("./program").succeed();
    scratch.inject(&[]);
    let samples = Perf::LIBDW.samples(&scratch, "out.data");
    let plain = samples
        .iter()
        .filter(|sample| (sample.has("realigned") || sample.has("through_plt")) && !sample.has("in_handler"));
    Score::of(plain, is_whole).require(100.0, "i686");
}

#[test]
fn a_replaced_binary_is_refused_and_then_found_by_build_id() {
    let scratch = record_native(&[], "");
    Perf::DEBIAN.command(&scratch).args(["buildid-cache", "--add", "native_frames"]).succeed();
    scratch.compile("tests/programs/native_frames.c", &["-O0"]);
    fs::rename(scratch.path(".debug"), scratch.path("hidden")).unwrap();
    let printed = scratch.inject(&[]);
    assert!(printed.contains("native_frames: ") && printed.contains("missing or has changed"), "{printed}");

    fs::rename(scratch.path("hidden"), scratch.path(".debug")).unwrap();
    fs::remove_file(scratch.path("native_frames")).unwrap();
    assert!(!scratch.inject(&[]).contains("missing"));
    require_whole(&scratch, "from the cache");
}

#[test]
fn jit_code_under_a_signal_handler() {
    let toy = Toy::recorded(&["signal"]);
    toy.inject(&[]);
    let samples = Perf::DEBIAN.samples(&toy.scratch, "out.data");
    let chain = Chain::new(&["leaf_0", "inner_0", "middle_0", "outer_0"]).through(SIGNALLING);
    chain.called_by(&["run_0", "on_signal", "raise", "main"]).score(&samples).require(100.0, "signal");
}

#[test]
fn cpython_agrees_with_perfs_unwinders() {
    let scratch = Scratch::new();
    let mut record = Perf::DEBIAN.record(&scratch, "-k 1 --call-graph dwarf,16384");
    record.arg(tool("python-3.13/bin/python")).arg(project("tests/workloads/chain.py")).arg("0.4").succeed();
    require_agreement(&scratch);
}
