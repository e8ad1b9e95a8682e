//! A Node that has been started with no thought of us.

use std::path::Path;

use jitperf_stacks::FrameKind;
use jitperf_tests::{Background, RecordedSample, Run, Scratch, let_run, project, tool};

use crate::node::{known_releases, require_the_services_frames, require_true_pairs};
use crate::{Recording, program, wait_until_ready, write};

const LONG_ENOUGH: &str = "100000";

fn start_service(scratch: &Scratch, node: &Path) -> Background {
    let service = Background::start(scratch.command(node).arg(program("service.js")).arg(LONG_ENOUGH));
    wait_until_ready(scratch);
    let_run(service.pid());
    service
}

#[test]
fn each_release_is_read_from_outside() {
    for node in known_releases() {
        let scratch = Scratch::new();
        let service = start_service(&scratch, &node);
        require_the_services_frames(&Recording::attached(&scratch, &service));
        let stacks = scratch.jitperf(&["stacks", "-p", &service.pid().to_string()]).succeed();
        assert!(stacks.contains("interpreted  serve "), "{stacks}");
    }
}

#[test]
fn a_stripped_node_is_read_too() {
    let scratch = Scratch::new();
    scratch.command("sh").args(["-c", "strip -o shop $(command -v node)"]).succeed();
    require_the_services_frames(&Recording::attached(
        &scratch,
        &start_service(&scratch, &scratch.path("shop")),
    ));
}

#[test]
fn an_unknown_release_is_told_which_frames_it_lacks() {
    let scratch = Scratch::new();
    let service = start_service(&scratch, &tool("node-25/bin/node"));
    let printed = Recording::attached(&scratch, &service).printed;
    assert!(
        printed.contains("no interpreted or inlined ones") && printed.contains("without names"),
        "{printed}"
    );
}

#[test]
fn names_follow_code_that_the_collector_moves() {
    for node in ["node".into(), tool("node-latest/bin/node")] {
        let scratch = Scratch::new();
        let mut command = scratch.command(node);
        command.args(["--expose-gc", "--compact-on-every-full-gc"]).arg(program("churn.js")).arg(LONG_ENOUGH);
        let service = Background::start(&mut command);
        wait_until_ready(&scratch);
        require_true_pairs(&Recording::attached(&scratch, &service));
    }
}

#[test]
fn the_stacks_of_tiny_calls_are_possible_ones() {
    const CHAIN: [&str; 5] = ["round", "link_0", "link_1", "link_2", "link_3"];
    let calls_in = |sample: &RecordedSample| {
        let functions = sample.frames.iter().filter(|frame| frame.kind == FrameKind::Jit);
        Vec::from_iter(
            functions.filter_map(|frame| CHAIN.into_iter().find(|name| frame.function.contains(name))),
        )
    };
    for node in ["node".into(), tool("node-latest/bin/node")] {
        for flag in ["--turbo-inlining", "--no-turbo-inlining", "--no-opt", "--jitless"] {
            let scratch = Scratch::new();
            let tiny = project("tests/workloads/tiny.js");
            let service = Background::start(scratch.command(&node).arg(flag).arg(tiny).arg("10000000"));
            (0..2).for_each(|_| let_run(service.pid()));
            let recording = Recording::attached(&scratch, &service);
            let calls = Vec::from_iter(recording.samples.iter().map(calls_in));
            let possible = calls.iter().filter(|calls| !calls.is_empty() && CHAIN.starts_with(calls)).count();
            println!("{node:?} {flag}: {possible} of {} are possible", calls.len());
            assert!(100 * possible >= 99 * calls.len(), "{node:?} {flag}: {possible} of {}", calls.len());
        }
    }
}

#[test]
fn a_worker_is_read_and_the_program_notices_no_signal() {
    let scratch = Scratch::new();
    let script = format!(
        "for (const name of ['SIGWINCH', 'SIGURG', 'SIGUSR2', 'SIGPROF']) process.on(name, () => process.exit(3));\n\
         new (require('worker_threads').Worker)({:?}, {{ argv: [{LONG_ENOUGH}] }});",
        program("service.js")
    );
    write(&scratch, "main.js", &script);
    let service = Background::start(scratch.command("node").arg("main.js"));
    wait_until_ready(&scratch);
    require_the_services_frames(&Recording::attached(&scratch, &service));
    let_run(service.pid());
}

/// V8's own profiler gives this time to a caller of `loads`.
#[test]
fn time_in_a_builtin_without_a_frame_goes_to_the_function_that_has_called_it() {
    let scratch = Scratch::new();
    let script = "const shapes = Array.from({ length: 40 }, (_, i) => ({ ['p' + i]: 1, flags: i, id: i }));
        function loads(shape) { return shape.flags + shape.id; }
        function outer() { let sum = 0; for (let i = 0; i < 1e5; i++) sum |= loads(shapes[i % 40]); return sum; }
        require('fs').writeFileSync('ready', '');
        for (;;) outer();";
    write(&scratch, "shapes.js", script);
    let service = Background::start(scratch.command("node").arg("shapes.js"));
    wait_until_ready(&scratch);
    Recording::attached(&scratch, &service).require_callers("Builtins_LoadIC", 95, &["outer /", "loads /"]);
}
