//! Virtual threads that switch all the time have their whole stacks, and never another's frames.

use jitperf_tests::{Background, Run, Score, Scratch, ShownSample, function_of, let_run, project, tool};

/// A small young generation makes the collector move the frozen frames many times a second.
const SMALL_HEAP: &str = "-Xmn8m";

fn with_churn() -> Scratch {
    let scratch = Scratch::new();
    let source = project("tests/programs/Churn.java");
    scratch.command(tool("jdk-25/bin/javac")).args(["-d", "."]).arg(source).succeed();
    scratch
}

/// The methods of the chain that a sample is in, outermost first.
fn chain_of(sample: &ShownSample) -> Vec<&str> {
    let own = sample.frames.iter().rev().filter(|frame| frame.starts_with("Churn."));
    let is_in_chain =
        |name: &&str| matches!(name.as_bytes(), b"serve" | b"spin" | [b'a'..=b'c', b'1'..=b'4']);
    own.map(|frame| function_of(frame)).filter(is_in_chain).collect()
}

/// Whether the program makes this chain of calls. A truncated stack must be the inner part of one that it makes.
fn is_possible(sample: &ShownSample) -> bool {
    const CHAINS: [[&str; 5]; 3] = [
        ["serve", "a1", "a2", "a3", "a4"],
        ["serve", "b1", "b2", "b3", "b4"],
        ["serve", "c1", "c2", "c3", "c4"],
    ];
    let chain = chain_of(sample);
    let callers = chain.strip_suffix(&["spin"]).unwrap_or(&chain);
    if sample.has("[truncated]") {
        callers.is_empty() || CHAINS.iter().any(|all| all.windows(callers.len()).any(|part| part == callers))
    } else {
        let starts_at_root = sample.frames.last().is_some_and(|root| root.contains("Continuation.enter("));
        starts_at_root && !callers.is_empty() && CHAINS.iter().any(|all| all.starts_with(callers))
    }
}

#[track_caller]
fn require_whole_and_possible(scratch: &Scratch, case: &str) {
    let folded = scratch.jitperf(&["report", "--format", "folded", "--all-frames"]).succeed();
    let mut samples = ShownSample::from_folded(&folded);
    samples.retain(|sample| !chain_of(sample).is_empty());
    assert_eq!(Score::of(&samples, is_possible).check(99.9), Ok(()), "{case}: impossible stacks");
    let at_work = samples.iter().filter(|sample| function_of(&sample.frames[0]) == "spin");
    Score::of(at_work, |sample| !sample.has("[truncated]")).require(95.0, (case, "whole"));
}

#[test]
fn frozen_frames_are_read_in_each_tier_and_under_each_collector_that_stops_the_program() {
    let scratch = with_churn();
    let cases = [
        ("jdk-25", ["-XX:+UseG1GC", "-Xmixed"]),
        ("jdk-25", ["-XX:+UseSerialGC", "-Xint"]),
        ("jdk-27", ["-XX:+UseParallelGC", "-XX:-Inline"]),
    ];
    for (jdk, flags) in cases {
        let mut record = scratch.unprivileged_jitperf(&["record", "-F", "3000", "--"]);
        record
            .arg(tool(&format!("{jdk}/bin/java")))
            .args(flags)
            .args([SMALL_HEAP, "Churn", "1500"])
            .succeed();
        require_whole_and_possible(&scratch, &format!("{jdk} {flags:?}"));
    }
}

#[test]
fn frozen_frames_are_read_in_a_jvm_that_is_attached_to() {
    let scratch = with_churn();
    // Without these, code that was compiled before the attach may give the time of `spin` to the next call.
    let exact_inlining = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"];
    let arguments = ["-XX:+UseG1GC", SMALL_HEAP, "Churn", "600000"];
    let jvm =
        Background::start(scratch.command(tool("jdk-25/bin/java")).args(exact_inlining).args(arguments));
    (0..5).for_each(|_| let_run(jvm.pid()));
    scratch.attach(jvm.pid(), &["-F", "999"]);
    require_whole_and_possible(&scratch, "attached");
}
