//! The files that release 0.2.0 wrote, against today's code. They must never be made anew.
//!
//! Beside each file in `tests/fixtures/0.2.0` lies a transcript: commands, each followed by what 0.2.0 printed.

use std::fs;
use std::path::PathBuf;

use jitperf_tests::{Run, Scratch, project};

fn fixture(name: &str) -> PathBuf {
    project(&format!("tests/fixtures/0.2.0/{name}"))
}

fn unpacked(archive: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.command("tar").arg("xf").arg(fixture(archive)).succeed();
    scratch
}

fn copied(name: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.command("cp").arg("-r").arg(fixture(name)).arg(".").succeed();
    scratch
}

/// A later release may word a finding differently, so only its severity and its file count. And 0.2.0 had no kind
/// `interpreted`, which makes its column wider.
fn without_wording(printed: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for line in printed.lines() {
        if line.starts_with("fault: ") || line.starts_with("warning: ") {
            lines.push(line.split(": ").take(2).collect::<Vec<_>>().join(": "));
        } else if line.contains("%  ") || line.contains("  Kind  ") {
            let cells = line.split("  ").map(str::trim).filter(|cell| !cell.is_empty());
            lines.push(
                Vec::from_iter(cells.map(|cell| if cell == "interpreted" { "jit" } else { cell })).join("  "),
            );
        } else if !line.starts_with("  remedy: ") {
            lines.push(line.to_owned());
        }
    }
    lines
}

/// Runs each command of a transcript, and requires the same stacks, figures and findings.
#[track_caller]
fn require_transcript(scratch: &Scratch, name: &str) {
    let transcript = fs::read_to_string(fixture(name)).unwrap();
    let steps: Vec<&str> = transcript.split("$ jitperf ").skip(1).collect();
    assert!(steps.len() >= 2, "{name} has lost its commands");
    for step in steps {
        let (command, expected) = step.split_once('\n').unwrap();
        let output = scratch.jitperf(&[]).args(command.split(' ')).finish();
        let printed = String::from_utf8(output.stdout).unwrap();
        let messages = String::from_utf8_lossy(&output.stderr);
        assert_eq!(without_wording(&printed), without_wording(expected), "{name}: {command}\n{messages}");
    }
}

/// The interpreter and the C library are left out, and no machine has files with their build ids. So every
/// machine finds the same two faults.
#[test]
fn a_recording_keeps_its_python_frames_and_waiting_time() {
    require_transcript(&unpacked("python.tar.gz"), "python.txt");
}

#[test]
fn a_period_keeps_its_python_frames_and_waiting_time() {
    require_transcript(&copied("periods"), "periods.txt");
}

#[test]
fn a_dump_keeps_its_inlines_and_marks() {
    require_transcript(&copied("agent.dump"), "agent.txt");
}

/// Code that was freed, or that ran during the gap in logging, must stay without a name.
#[test]
fn an_archive_of_perfs_recording_follows_the_marks_in_its_dump() {
    require_transcript(&unpacked("raw.tar.gz"), "raw.txt");
}

#[test]
fn an_archive_of_a_converted_recording_keeps_its_inlines_and_lines() {
    require_transcript(&unpacked("converted.tar.gz"), "converted.txt");
}
