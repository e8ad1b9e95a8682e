//! `jitperf record --wall` finds where threads wait, with no privilege.

use std::ffi::OsStr;

use jitperf_stacks::Detail;
use jitperf_tests::{Background, RecordedSample, Run, Scratch, process_status, project, tool, wait_for};

fn samples(scratch: &Scratch) -> Vec<RecordedSample> {
    RecordedSample::read_all(&scratch.path("perf.data"), Detail::Names)
}

/// A busy machine stretches sleeps, so the program's own measure is the right one. It is about 75%.
#[track_caller]
fn require_share(scratch: &Scratch, command: &[&dyn AsRef<OsStr>]) {
    let [share, measured] = shares(scratch, command);
    assert!((share - measured).abs() < 0.03, "{share} for {measured}");
}

/// The share of `wl_sleep` in the samples, and by the program's clock. All of the time must have samples.
#[track_caller]
fn shares(scratch: &Scratch, command: &[&dyn AsRef<OsStr>]) -> [f64; 2] {
    let mut record = scratch.unprivileged_jitperf(&["record", "--wall", "--"]);
    let measured: f64 = record.args(command).succeed().trim().parse().unwrap();
    let samples = samples(scratch);
    let sleeps = |sample: &&RecordedSample| sample.has("wl_sleep");
    let first = samples.iter().find(sleeps).unwrap();
    let last = samples.iter().rfind(sleeps).unwrap();
    let within = |sample: &&RecordedSample| {
        sample.thread == first.thread && (first.time + 1..=last.time).contains(&sample.time)
    };
    let total: u64 = samples.iter().filter(within).map(|sample| sample.weight).sum();
    let asleep: u64 = samples.iter().filter(within).filter(sleeps).map(|sample| sample.weight).sum();
    let (share, covered) = (asleep as f64 / total as f64, total as f64 / (last.time - first.time) as f64);
    println!("{record:?}: {share:.3} asleep, of {measured:.3}; {covered:.3} of the time has samples");
    assert!((covered - 1.0).abs() < 0.1, "{covered}");
    assert!(samples.iter().filter(sleeps).all(|sample| sample.has("_start") || sample.has("clone")));
    [share, measured]
}

#[test]
fn c_with_and_without_frame_pointers() {
    for flag in ["-fomit-frame-pointer", "-fno-omit-frame-pointer"] {
        let scratch = Scratch::new();
        require_share(&scratch, &[&scratch.compile("tests/programs/sleepers/sleeper.c", &[flag])]);
    }
}

#[test]
fn waits_that_are_shorter_than_a_period_are_all_counted() {
    let scratch = Scratch::new();
    shares(&scratch, &[&scratch.compile("tests/programs/sleepers/sleeper.c", &[]), &"0.0001"]);
    // A recorder that is short of CPU gives some no stack, but none a wrong one.
    let blocked = scratch.jitperf(&["report", "--format", "folded", "--state", "blocked"]).succeed();
    assert!(blocked.contains("main;wl_sleep") && !blocked.contains("wl_work"), "{blocked}");
}

#[test]
fn python() {
    let python = tool("python-3.14/bin/python3");
    require_share(&Scratch::new(), &[&python, &project("tests/programs/sleepers/sleeper.py")]);
}

#[test]
fn node() {
    require_share(&Scratch::new(), &[&"node", &project("tests/programs/sleepers/sleeper.js")]);
}

#[test]
fn java() {
    let scratch = Scratch::new();
    scratch.command("javac").args(["-d", "."]).arg(project("tests/programs/sleepers/Sleeper.java")).succeed();
    require_share(&scratch, &[&"java", &"Sleeper"]);
}

#[test]
fn a_thread_that_waits_throughout_is_blocked_and_not_preempted() {
    let (scratch, source) =
        (Scratch::new(), "import time\ndef stuck(): open('here', 'w'); time.sleep(60)\nstuck()");
    let target = Background::start(scratch.command(tool("python-3.10/bin/python3")).args(["-c", source]));
    wait_for(|| (scratch.path("here").exists() && process_status(target.pid())?[0] == "S").then_some(()));
    scratch.jitperf(&["record", "--wall", "-d", "1.2", "-p", &target.pid().to_string()]).succeed();
    let samples = samples(&scratch);
    let stuck = samples.iter().filter(|sample| sample.has("py::stuck"));
    assert!(stuck.clone().count() > 1 && stuck.map(|sample| sample.weight).sum::<u64>() > 1_100_000_000);
    let report =
        |state| scratch.jitperf(&["report", "--idle", "--format", "folded", "--state", state]).finish();
    let shows = |state| String::from_utf8(report(state).stdout).unwrap().contains("py::stuck");
    assert!(shows("blocked") && !shows("preempted") && !shows("running"));
}

#[test]
fn two_programs_on_one_cpu_are_preempted_where_they_run() {
    let scratch = Scratch::new();
    let script =
        r#"cpu=$(cut -d' ' -f39 /proc/self/stat); for _ in 1 2; do taskset -c $cpu "$0" 0.3 & done; wait"#;
    let sleeper = scratch.compile("tests/programs/sleepers/sleeper.c", &[]);
    scratch.unprivileged_jitperf(&["record", "--wall", "--", "sh", "-c", script]).arg(sleeper).succeed();
    let preempted = scratch.jitperf(&["report", "--format", "folded", "--state", "preempted"]).succeed();
    assert!(preempted.contains("main;wl_work"), "{preempted}");
}
