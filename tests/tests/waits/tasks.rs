//! The chains of asyncio's tasks, in recordings and in periods.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use jitperf_stacks::State;
use jitperf_tests::{RecordedSample, Run, Scratch};

use crate::{
    Recording, VERSIONS, alone, name, program, python, python_with_packages, row_with, seconds, start,
};

const CHAINS: [[&str; 5]; 3] = [
    ["main", "client", "a1", "a2", "a3"],
    ["main", "client", "b1", "b2", "b3"],
    ["main", "client", "c1", "c2", "c3"],
];

/// The functions of `churn.py` in a sample's tasks, outermost first.
fn chain(sample: &RecordedSample) -> Vec<&str> {
    let names = sample.frames.iter().filter_map(name);
    names.filter(|name| CHAINS.as_flattened().contains(name)).collect()
}

/// Requires that `churn.py` can have each chain, that all three reach their ends, and that nearly all reach the root.
#[track_caller]
fn check_chains(samples: &[RecordedSample], case: &str) {
    let mut whole = BTreeSet::new();
    let mut rooted = 0.0;
    let in_tasks = Vec::from_iter(samples.iter().filter(|sample| !chain(sample).is_empty()));
    for &sample in &in_tasks {
        // A task that nobody awaits yet is a root.
        let chain = chain(sample);
        let is_possible = CHAINS.iter().any(|known| known.windows(chain.len()).any(|part| part == chain));
        assert!(is_possible, "{case}: an impossible stack: {chain:?}");
        if chain[0] == "main" {
            rooted += seconds([sample]);
        }
        if chain.len() == 5 {
            whole.insert(chain[4]);
        }
    }
    assert_eq!(whole.len(), 3, "{case}");
    assert!(rooted > 0.9 * seconds(in_tasks.iter().copied()), "{case}: {rooted} s of {}", seconds(in_tasks));
}

#[test]
fn suspended_and_running_tasks_are_under_the_tasks_that_await_them() {
    let mut cases = VERSIONS.map(|version| (python(version), "asyncio")).to_vec();
    cases.push((python_with_packages(), "uvloop"));
    for (interpreter, event_loop) in cases {
        let recording = Recording::of(&["--wall"], &interpreter, "churn.py", &["2", event_loop]);
        let case = format!("{} {event_loop}", interpreter.display());
        check_chains(&recording.samples(State::Awaiting), &case);
        check_chains(&recording.samples(State::Running), &case);
    }
}

#[test]
fn a_running_task_has_its_ancestors_without_wall_and_without_perf() {
    for source in ["cpu-clock", "timer"] {
        let recording = Recording::of(&["-e", source], python("3.12"), "churn.py", &["3"]);
        assert!(recording.samples(State::Awaiting).is_empty());
        check_chains(&recording.samples(State::Running), source);
    }
}

#[test]
fn the_tasks_of_a_running_process_are_read() {
    let _alone = alone();
    for interpreter in ["/usr/bin/python3".into(), python("3.14")] {
        let scratch = Scratch::new();
        let target = start(&scratch, &interpreter, "churn.py", "600");
        let summary = scratch.attach(target.pid(), &["--wall"]);
        let recording = Recording { scratch, output: String::new(), summary };
        check_chains(&recording.samples(State::Awaiting), &recording.summary);
        check_chains(&recording.samples(State::Running), &recording.summary);
    }
}

#[test]
fn tasks_are_chosen_and_grouped_by_name_and_add_nothing_to_their_thread() {
    let recording = Recording::of(&["--wall"], python("3.13"), "churn.py", &["2"]);
    let threads = recording.report(&["--by", "thread"]);
    let of_thread: f64 = row_with(&threads, " s  ").iter().sum();
    assert!((2.0..10.0).contains(&of_thread), "{threads}");

    // Of the 200 clients, 16 keep their names. One of those may have been read only as an ancestor.
    let tasks = recording.report(&["--by", "task", "-n", "100"]);
    let clients = Vec::from_iter(tasks.lines().filter(|row| row.contains("client-")));
    assert!((2..=17).contains(&clients.len()), "{tasks}");
    assert!((250.0..1000.0).contains(&row_with(&tasks, "client-*")[0]), "{tasks}");

    let one = clients.iter().find(|row| !row.ends_with('*')).unwrap().rsplit(' ').next().unwrap();
    let folded = recording.report(&["--task", one, "--state", "awaiting", "--format", "folded"]);
    assert!(
        folded.lines().count() > 0 && folded.lines().all(|stack| stack.contains(&format!("[task {one}]")))
    );
    let refused = recording.scratch.jitperf(&["report", "--task", "server"]).finish();
    assert!(
        !refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("choose from client-")
    );
}

#[test]
fn periods_keep_the_time_of_tasks_apart_from_that_of_threads() {
    let recording =
        Recording::of(&["--wall", "--every", "1s", "-o", "periods"], python("3.13"), "steady.py", &[]);
    let screen = recording.report(&["-i", "periods"]);
    let waited = row_with(&screen, "main > client > save > fetch")[0];
    assert!((11.0..15.0).contains(&waited), "{screen}");

    let files = Vec::from_iter(
        fs::read_dir(recording.scratch.path("periods")).unwrap().map(|file| file.unwrap().path()),
    );
    let top = |options: &[&str]| {
        recording
            .scratch
            .command("go")
            .args(["tool", "pprof", "-top", "-symbolize=none"])
            .args(options)
            .args(&files)
            .succeed()
    };
    let of_threads = top(&[]);
    assert!(of_threads.contains("Type: wall") && !of_threads.contains("py::sleep"), "{of_threads}");
    assert!(top(&["-sample_index=awaiting"]).contains("py::sleep"));
}

/// The peer samples only the tasks that await no other task, which here are those in `sleep`.
#[test]
fn the_chains_and_their_times_agree_with_pythons_own_profiler() {
    let recording = Recording::of(&["--wall"], python("3.15"), "steady.py", &[]);
    let mut ours = BTreeMap::<String, f64>::new();
    for sample in recording.samples(State::Awaiting) {
        let frames = sample.frames.iter().map(|frame| match (name(frame), &frame.source) {
            (Some(name), Some((_, line))) => format!("{name}:{line}"),
            _ => "task".to_owned(),
        });
        *ours.entry(Vec::from_iter(frames).join(" ")).or_default() += seconds([&sample]);
    }

    let _alone = alone();
    let mut peer = recording.scratch.command(python("3.15"));
    peer.args("-m profiling.sampling run --async-aware --async-mode all --collapsed -o peer".split(' '));
    peer.arg(program("steady.py")).succeed();
    let mut theirs = BTreeMap::<String, f64>::new();
    for line in fs::read_to_string(recording.scratch.path("peer")).unwrap().lines() {
        let (stack, count) = line.rsplit_once(' ').unwrap();
        let frames = stack.split(';').skip(1).map(|frame| match frame.split_once(':').unwrap() {
            ("<task>", _) => "task",
            (_file, function_and_line) => function_and_line,
        });
        *theirs.entry(Vec::from_iter(frames).join(" ")).or_default() += count.parse::<f64>().unwrap();
    }

    let [ours, theirs] = [ours, theirs].map(shares_in_sleep);
    assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()));
    assert_eq!(ours.len(), 2);
    assert!(ours.iter().all(|(chain, share)| (share - theirs[chain]).abs() < 0.05), "{ours:?}\n{theirs:?}");
}

fn shares_in_sleep(mut chains: BTreeMap<String, f64>) -> BTreeMap<String, f64> {
    chains.retain(|chain, _| chain.contains(" sleep:"));
    let all: f64 = chains.values().sum();
    chains.into_iter().map(|(chain, time)| (chain, time / all)).filter(|&(_, share)| share > 0.01).collect()
}
