//! `jitperf record` reads CPython's own frames, with nothing installed and no privilege.

mod attach;
mod guest;
mod long;
mod stacks;

use std::path::PathBuf;
use std::process::Command;

use jitperf_stacks::{Detail, Frame};
use jitperf_tests::{RecordedSample, Scratch, project, tool};

const VERSIONS: [&str; 8] = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"];

fn python(version: &str) -> PathBuf {
    tool(&format!("python-{version}/bin/python3"))
}

fn program(name: &str) -> PathBuf {
    project(&format!("tests/programs/python/{name}"))
}

fn record(scratch: &Scratch) -> Command {
    scratch.unprivileged_jitperf(&["record", "-F", "4999"])
}

/// Each sample's frames, from the root on.
fn stacks(scratch: &Scratch) -> Vec<Vec<Frame>> {
    let samples = RecordedSample::read_all(&scratch.path("perf.data"), Detail::Lines);
    samples.into_iter().map(|sample| sample.frames).collect()
}

/// A Python function's name without its class.
fn name(frame: &Frame) -> Option<&str> {
    frame.function.strip_prefix("py::")?.split(':').next()?.rsplit('.').next()
}

fn count(stacks: &[Vec<Frame>], calls: &[&str]) -> usize {
    let has_them = |stack: &&Vec<Frame>| Vec::from_iter(stack.iter().filter_map(name)).ends_with(calls);
    stacks.iter().filter(has_them).count()
}

/// Requires that `calls.py` can have each stack, and that nearly no sample lacks one. Returns those in `work`.
#[track_caller]
fn check_calls(scratch: &Scratch, depth: usize, case: &str) -> Vec<Vec<Frame>> {
    let source = std::fs::read_to_string(program("calls.py")).unwrap();
    let (lines, mut stacks) = (Vec::from_iter(source.lines()), stacks(scratch));
    let works = |stack: &Vec<Frame>| stack.iter().any(|frame| name(frame) == Some("work"));
    let (first, last) = (stacks.iter().position(works).expect(case), stacks.iter().rposition(works).unwrap());
    let without =
        stacks[first..last].iter().filter(|stack| stack.iter().all(|it| name(it).is_none())).count();
    assert!(without * 50 < last - first, "{case}: {without} of {} have no Python frame", last - first);

    stacks.retain(works);
    assert!(stacks.len() > 50, "{case}: {} samples", stacks.len());
    for stack in &stacks {
        let frames = Vec::from_iter(stack.iter().filter(|frame| name(frame).is_some()));
        assert!(matches!(name(frames[0]), Some("<module>" | "_bootstrap")), "{case}: {frames:#?}");
        let own = &frames[frames.iter().position(|frame| name(frame) == Some("descend")).unwrap()..];
        assert_eq!(own.iter().filter(|frame| name(frame) == Some("descend")).count(), depth + 1, "{case}");
        // The collector may run the callback of a weak reference at any line.
        let is_callback = |frame: &&Frame| name(frame).is_some_and(|name| name.ends_with("_remove"));
        let own = &own[..own.iter().position(is_callback).unwrap_or(own.len())];
        for pair in own.windows(2) {
            let line = pair[0].source.as_ref().map_or("", |(_, line)| lines[*line as usize - 1]);
            let callees = line.split_once("# calls ").unwrap_or_default().1;
            assert!(
                callees.split(' ').any(|it| Some(it) == name(pair[1])),
                "{case}: an impossible stack: {pair:#?}"
            );
        }
    }
    stacks
}
