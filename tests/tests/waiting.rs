//! `jitperf record --wall` finds where threads wait, with no privilege.

use std::ffi::OsStr;

use jitperf_profile::{Profile, ReadOptions, Sample};
use jitperf_tests::{Background, Run, Scratch, process_status, project, tool, wait_for};

fn profile(scratch: &Scratch) -> Profile {
    Profile::read(&scratch.path("perf.data"), &ReadOptions::default(), false).unwrap().0
}

fn has(profile: &Profile, sample: &Sample, name: &str) -> bool {
    profile.stacks[sample.stack as usize]
        .iter()
        .any(|&frame| profile.frames[frame as usize].function.contains(name))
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
    let profile = profile(scratch);
    let sleeps = |sample: &&Sample| has(&profile, sample, "wl_sleep");
    let (first, last) =
        (profile.samples.iter().find(sleeps).unwrap(), profile.samples.iter().rfind(sleeps).unwrap());
    let within = |it: &&Sample| it.thread == first.thread && (first.time + 1..=last.time).contains(&it.time);
    let total: u64 = profile.samples.iter().filter(within).map(|it| it.period).sum();
    let asleep: u64 = profile.samples.iter().filter(within).filter(sleeps).map(|it| it.period).sum();
    let (share, covered) = (asleep as f64 / total as f64, total as f64 / (last.time - first.time) as f64);
    println!("{record:?}: {share:.3} asleep, of {measured:.3}; {covered:.3} of the time has samples");
    assert!((covered - 1.0).abs() < 0.1, "{covered}");
    assert!(
        profile
            .samples
            .iter()
            .filter(sleeps)
            .all(|it| has(&profile, it, "_start") || has(&profile, it, "clone"))
    );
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
    let profile = profile(&scratch);
    let stuck = profile.samples.iter().filter(|sample| has(&profile, sample, "py::stuck"));
    assert!(stuck.clone().count() > 1 && stuck.map(|it| it.period).sum::<u64>() > 1_100_000_000);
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
