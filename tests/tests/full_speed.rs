//! Node, Java and Dart are recorded as they run without a profiler, with their inlined and interpreted frames.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use jitperf_tests::{Chain, Perf, Run, Score, Scratch, ShownSample, function_of, project, tool};

fn nodes() -> [PathBuf; 3] {
    [tool("node-18/bin/node"), "node".into(), tool("node-latest/bin/node")]
}

/// JDK 8, Debian's 17, and 25.
fn jdks(program: &str) -> [PathBuf; 3] {
    [tool(&format!("jdk-8/bin/{program}")), program.into(), tool(&format!("jdk-25/bin/{program}"))]
}

fn with_classes(jdk: usize, sources: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch
        .command(&jdks("javac")[jdk])
        .args(["-d", "."])
        .args(sources.iter().map(|it| project(it)))
        .succeed();
    scratch
}

fn record(scratch: &Scratch, options: &[&str]) -> Command {
    let mut command = scratch.unprivileged_jitperf(&["record"]);
    command.args(options).arg("--");
    command
}

fn tiny_calls() -> Chain {
    Chain::new(&["link_3", "link_2", "link_1", "link_0", "round"]).in_at_least(25)
}

/// Requires possible stacks, the innermost callee, and that perf shows less: that the calls were inlined.
#[track_caller]
fn require_inlined_frames(scratch: &Scratch, case: impl std::fmt::Debug + Copy) {
    let count =
        |samples: &[ShownSample]| samples.iter().filter(|it| it.has("link_3") && it.has("link_2")).count();
    let samples = scratch.stacks("perf.data");
    tiny_calls().score(&samples).require(99.0, case);
    let (shown, physical) = (count(&samples), count(&Perf::DEBIAN.samples(scratch, "perf.data")));
    assert!(shown >= 10 && shown > physical, "{case:?}: {shown} and {physical}");
}

#[test]
fn node_shows_inlined_callees_also_in_a_worker() {
    for node in nodes() {
        for worker in [None, Some("worker")] {
            let scratch = Scratch::new();
            record(&scratch, &[])
                .arg(&node)
                .arg(project("tests/workloads/tiny.js"))
                .arg("1500")
                .args(worker)
                .succeed();
            require_inlined_frames(&scratch, (&node, worker));
            let lines = scratch.jitperf(&["report"]).succeed();
            assert!(lines.contains("tiny.js:6") && lines.contains("tiny.js:10"), "{lines}");
        }
    }
}

#[test]
fn java_threads_have_their_whole_names() {
    let scratch = with_classes(0, &["tests/programs/NamedThreads.java"]);
    for java in jdks("java") {
        record(&scratch, &[]).arg(&java).arg("NamedThreads").succeed();
        let thread = "order/processing-worker-2";
        let stacks = scratch.jitperf(&["report", "--format", "folded", "--thread", thread]).succeed();
        assert!(stacks.contains("second") && !stacks.contains("first"), "{java:?}: {stacks}");
    }
}

#[test]
fn java_shows_inlined_callees() {
    let scratch = with_classes(0, &["tests/workloads/Tiny.java"]);
    for java in jdks("java") {
        let output = record(&scratch, &[]).arg(&java).args(["Tiny", "2000"]).finish();
        assert!(output.status.success() && !String::from_utf8_lossy(&output.stderr).contains("Picked up"));
        require_inlined_frames(&scratch, &java);
    }
}

#[test]
fn dart_shows_inlined_callees_and_lines_behind_a_wrapper() {
    let scratch = Scratch::new();
    let (dart, program) = (tool("dart-sdk/bin/dart"), project("tests/workloads/tiny.dart"));
    record(&scratch, &[]).args(["sh", "-c", r#""$@"; :"#, "sh"]).args([dart, program]).arg("2500").succeed();
    require_inlined_frames(&scratch, "Dart");
    let lines = scratch.jitperf(&["report"]).succeed();
    assert!(lines.contains("tiny.dart:7") && lines.contains("tiny.dart:11"), "{lines}");
}

#[test]
fn darts_arithmetic_is_not_charged_to_the_callee_before_it() {
    let scratch = Scratch::new();
    record(&scratch, &[])
        .arg(tool("dart-sdk/bin/dart"))
        .arg(project("tests/workloads/charged.dart"))
        .succeed();
    let samples = scratch.stacks("perf.data");
    let count = |name| samples.iter().filter(|it| it.frames.iter().any(|frame| frame.contains(name))).count();
    let [main, looping, getter] = ["_main", "_looping", "Box_get_first"].map(count);
    assert!(looping * 4 > main && looping * 4 < main * 3 && getter * 10 < main, "{main} {looping} {getter}");
    let lines = scratch.jitperf(&["report"]).succeed();
    let in_test = lines.lines().find(|row| row.contains("charged.dart:9 "));
    let in_test = in_test.map_or(0, |row| row.split_whitespace().nth(1).unwrap().parse().unwrap());
    // On some CPUs, the instructions of the test itself get a third of the loop's samples.
    assert!(in_test * 2 < looping, "the loop's test has the time of its body: {lines}");
}

#[test]
fn without_inlining_every_perf_shows_every_call() {
    let scratch = with_classes(0, &["tests/workloads/Tiny.java"]);
    let script = project("tests/workloads/tiny.js");
    for command in [["node", script.to_str().unwrap(), "500"], ["java", "Tiny", "3000"]] {
        record(&scratch, &["--no-inlining"]).args(command).succeed();
        for perf in Perf::ALL {
            tiny_calls().score(&perf.samples(&scratch, "perf.data")).require(99.0, (command, perf));
        }
    }
}

#[test]
fn interpreted_java_has_exact_chains_and_lines_in_every_perf() {
    let scratch = with_classes(0, &["tests/workloads/Chain.java"]);
    for java in jdks("java") {
        record(&scratch, &[]).arg(&java).args(["-Xint", "-Xcheck:jni", "Chain", "1"]).succeed();
        for perf in Perf::ALL {
            let chain = Chain::workload().called_by(&["main"]).in_at_least(30);
            chain.score(&perf.samples(&scratch, "perf.data")).require(99.9, (&java, perf));
        }
        let lines = scratch.jitperf(&["report"]).succeed();
        assert!(lines.contains("Chain.java:7"), "{lines}");
    }
}

#[test]
fn javacs_frames_have_method_names() {
    let scratch = Scratch::new();
    record(&scratch, &[]).args(["javac", "-d", "."]).arg(project("tests/programs/Replaced.java")).succeed();
    let is_named = |sample: &ShownSample| {
        !sample.frames.iter().any(|frame| frame == "Interpreter" || frame == "[unknown]")
    };
    Score::of(&scratch.stacks("perf.data"), is_named).require(99.0, "javac");
}

#[test]
fn unloaded_code_does_not_lend_its_name() {
    let scratch = with_classes(0, &["tests/programs/Replaced.java"]);
    for java in jdks("java") {
        record(&scratch, &[]).arg(&java).arg("Replaced").succeed();
        let samples = scratch.stacks("perf.data");
        let at_work = samples.iter().filter(|sample| sample.has(".applyAsInt") && sample.has("Phase"));
        // The JVM tells of an unloading from another thread, which a busy machine may hold up for a sample or two.
        Score::of(at_work, |sample| sample.has("Work0") == sample.has("evenPhase")).require(98.0, &java);
    }
}

#[test]
fn a_resumed_virtual_thread_is_not_called_whole_under_zgc_and_switches_at_no_extra_cost() {
    let scratch = with_classes(2, &["tests/programs/Resumed.java"]);
    let messages =
        record(&scratch, &[]).arg(&jdks("java")[2]).args(["-XX:+UseZGC", "Resumed"]).finish().stderr;
    assert!(String::from_utf8_lossy(&messages).contains("resumed virtual threads"));
    let samples = scratch.stacks("perf.data");
    let at_work = samples.iter().filter(|sample| function_of(&sample.frames[0]) == "work");
    Score::of(at_work, |it| {
        (it.has("lambda") || it.has("Lambda")) && it.has("handler") || it.has("[truncated]")
    })
    .require(99.0, "work");
    Score::of(&samples, |sample| !sample.has("VTMS")).require(99.5, "transitions");
}

#[test]
fn node_keeps_a_log_that_the_user_has_asked_for() {
    let scratch = Scratch::new();
    let flags = ["node", "--prof", "--no-logfile-per-isolate", "--logfile=mine.log"];
    record(&scratch, &[]).args(flags).arg(project("tests/workloads/tiny.js")).arg("500").succeed();
    assert!(fs::read_to_string(scratch.path("mine.log")).unwrap().contains("\ntick,"));
    assert!(scratch.stacks("perf.data").iter().any(|sample| sample.has("round")));
}

#[test]
fn node_has_names_while_its_own_profiler_runs() {
    for node in nodes() {
        let scratch = Scratch::new();
        let program = project("tests/workloads/tiny.js");
        record(&scratch, &[]).arg(&node).arg("--cpu-prof").arg(program).arg("500").succeed();
        let samples = scratch.stacks("perf.data");
        let count = |name| samples.iter().filter(|sample| sample.has(name)).count();
        assert!(count("round") > 50 && count("[unknown]") * 20 < samples.len(), "{node:?}");
    }
}

#[test]
fn nodes_own_profiler_does_not_hang_on_frames_that_we_have_asked_for() {
    // Each error looks up the code of interpreted frames, as the profiler's signal handler does.
    let program = "const all = Array.from({ length: 3000 }, (_, i) => new Function('next', `return next ? next(${i}) : new Error()`));
        for (const end = Date.now() + 1000; Date.now() < end; ) for (const one of all) one(() => all[0]());
        console.log('done');";
    for node in nodes() {
        let scratch = Scratch::new();
        let flags = ["--no-opt", "--cpu-prof", "--cpu-prof-interval", "50", "-e", program];
        let printed = record(&scratch, &["-d", "60"]).arg(&node).args(flags).succeed();
        assert_eq!(printed, "done\n", "{node:?}");
    }
}
