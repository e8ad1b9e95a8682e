//! Stalls that are planted in saturated loops.

use jitperf_tests::{Run, tool};

use crate::{Recording, python, python_with_packages};

/// Requires the planted stalls in their order, and no other than those that the program has noticed itself.
#[track_caller]
fn check_stalls(recording: &Recording) -> String {
    let report = recording.report(&["--stalls", "40ms"]);
    let context = format!("{}\n{report}", recording.output);
    let measured = recording.output.lines().map(|line| line.split_once(' ').unwrap());
    let (by_machine, planted): (Vec<_>, Vec<_>) = measured.partition(|&(function, _)| function == "saturate");
    let is_planted = |stall: &&str| stall.contains("\n    compute ") || stall.contains("\n    block ");
    let (listed, others): (Vec<_>, Vec<_>) = report.split("\nAt ").skip(1).partition(is_planted);
    assert!(listed.len() == 5 && planted.len() == 5 && others.len() <= by_machine.len(), "{context}");

    let mut exact = 0;
    for (stall, (function, milliseconds)) in listed.iter().zip(planted) {
        let (length, parts) = stall.split_once("), ").unwrap().1.split_once(" ms: ").unwrap();
        assert!(stall.contains(&format!("\n    {function} ")), "{context}");
        assert!(parts.lines().next().unwrap().contains(function), "{context}");
        let ratio = length.parse::<f64>().unwrap() / milliseconds.parse::<f64>().unwrap();
        exact += usize::from((0.8..1.2).contains(&ratio));
    }
    // A busy machine may keep the recorder from looking just when a stall starts or ends.
    assert!(exact >= 4, "{context}");
    assert!(recording.summary.contains("stalls of an event loop"), "{}", recording.summary);
    report
}

#[test]
fn stalls_of_asyncio_and_uvloop_are_listed_with_their_tasks() {
    for (interpreter, event_loop) in
        [(python("3.9"), "asyncio"), (python("3.15"), "asyncio"), (python_with_packages(), "uvloop")]
    {
        let report = check_stalls(&Recording::of(&[], interpreter, "stalls.py", &[event_loop]));
        assert_eq!(report.matches(", task planted ").count(), 4, "{report}");
    }
}

#[test]
fn stalls_of_node_are_listed() {
    for node in ["node".into(), tool("node-18/bin/node"), tool("node-latest/bin/node")] {
        check_stalls(&Recording::of(&[], node, "stalls.js", &[]));
    }
}

#[test]
fn a_threshold_that_was_not_recorded_and_a_file_without_times_are_refused() {
    let recording = Recording::of(&["--every", "10s", "-o", "periods"], python("3.13"), "churn.py", &["0.2"]);
    for (arguments, cause) in
        [(["--stalls", "5ms"], "not recorded"), (["--stalls", "-iperiods"], "only a recording")]
    {
        let refused = recording.scratch.jitperf(&["report"]).args(arguments).finish();
        assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains(cause));
    }
}

#[test]
fn a_loop_without_the_gil_is_stalled_and_an_eager_task_has_its_maker() {
    let report = Recording::of(&[], python("3.13"), "locked_out.py", &[]).report(&["--stalls", "150ms"]);
    let stalls = Vec::from_iter(report.split("\nAt ").skip(1));
    assert!(matches!(stalls[..], [gil, _] if gil.contains("\n    [GIL]")), "{report}");
    assert!(
        ["child", "parent", "main"].iter().all(|name| stalls[1].contains(&format!("\n    {name} "))),
        "{report}"
    );
}
