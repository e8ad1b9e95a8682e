//! The recipes, and the steps for unusual frames, through `jitperf inject` and through each perf's own.

use std::fs;

use jitperf_tests::{Perf, Run, Score, Scratch, ShownSample, built, project, samply_functions};

/// Requires of each converter and each perf that every sample in a frame named `leaf` is `right`.
#[track_caller]
fn check(source: &str, argument: &str, leaf: &str, right: impl Fn(&[String]) -> bool) {
    let scratch = Scratch::new();
    let (include, library) = (format!("-I{}", project("capi/include").display()), built("libjitperf.a"));
    let program = scratch
        .compile(source, &["-Wextra", "-Werror", &include, "-DJITPERF_LINK", library.to_str().unwrap()]);
    // perf's libdw unwinder needs the dump's path to start with `/tmp/jitted-`.
    let dumps = tempfile::Builder::new().prefix("jitted-").tempdir_in("/tmp").unwrap();
    let mut record = Perf::DEBIAN.record(&scratch, "-k 1 --call-graph dwarf");
    record.arg(program).arg(argument).env("JITPERF_DIR", dumps.path()).env("JITPERF_ENABLED", "1").succeed();

    let require = |samples: Vec<ShownSample>, case| {
        let in_leaf: Vec<_> =
            samples.iter().filter(|sample| sample.frames.iter().any(|frame| frame == leaf)).collect();
        assert!(in_leaf.len() * 10 > samples.len() * 8, "{case:?}: {} of {}", in_leaf.len(), samples.len());
        Score::of(in_leaf, |sample| right(&sample.frames)).require(100.0, case);
    };
    scratch.inject(&[]);
    assert!(samply_functions(&scratch, "perf.data").contains(leaf));
    for perf in Perf::ALL {
        require(perf.samples(&scratch, "out.data"), (argument, "ours", perf));
        // Each build makes its own kind of ELF file, and the cache would serve the last one's.
        let _ = fs::remove_dir_all(scratch.path(".debug"));
        let inject =
            perf.command(&scratch).args("inject --jit -f -i perf.data -o stock.data".split(' ')).finish();
        assert!(inject.status.success() && inject.stderr.is_empty(), "{perf:?}: {inject:?}");
        require(perf.samples(&scratch, "stock.data"), (argument, "stock", perf));
    }
}

fn is_called_by_main(frames: &[String]) -> bool {
    frames.get(..3).is_some_and(|frames| frames == ["count", "run", "main"])
}

#[test]
fn a_cold_part_has_its_functions_callers() {
    check("examples/recipes/hot_and_cold.c", "", "count", is_called_by_main);
}

#[test]
fn code_that_takes_over_a_frame_has_its_callers() {
    check("examples/recipes/on_stack_replacement.c", "", "count", is_called_by_main);
}

#[test]
fn code_that_is_freed_and_logged_again_has_its_callers_wherever_it_moves() {
    check("examples/recipes/moving_code.c", "", "count", is_called_by_main);
}

#[test]
fn a_fibers_stack_ends_at_its_outermost_frame() {
    check("examples/recipes/fiber.c", "", "count", |frames| frames == ["count", "fiber"]);
}

#[test]
fn an_interpreter_shows_its_guest_functions() {
    const STACK: [&str; 7] =
        ["evaluate", "toy::count", "evaluate", "toy::walk", "evaluate", "toy::start", "main"];
    check("examples/recipes/interpreter.c", "", "toy::count", |frames| {
        [&STACK[..], &STACK[1..]]
            .iter()
            .any(|stack| frames.get(..stack.len()).is_some_and(|frames| frames == *stack))
    });
}

#[test]
fn a_frame_base_and_a_switched_stack_lead_to_the_caller() {
    for kind in ["base", "register", "stored"] {
        check("tests/programs/odd_frames.c", kind, "count", |frames| {
            frames.get(..4).is_some_and(|frames| frames == ["count", "odd", "run", "main"])
        });
    }
}
