//! `record` under gVisor, which has no perf, no `process_vm_readv`, and timers that fire at any moment.

use std::process::Stdio;

use jitperf_tests::{Run, Scratch, built, needs_root, tool};

use crate::{CPUS, Profile, Recorded, program, workplace};

/// The sandbox's writes stay inside it, so it prints all that is needed.
fn record(scratch: &Scratch, command: &str) -> Recorded {
    needs_root();
    let _exclusive = CPUS.write();
    let jitperf = built("jitperf").display().to_string();
    let script = format!(
        "{jitperf} record {command} 2>summary; echo ===; cat summary; echo ===; {jitperf} report --format folded"
    );
    let mut sandbox = scratch.command("timeout");
    sandbox.args([
        "120",
        "runsc",
        "--network=none",
        "--ignore-cgroups",
        "--root",
        "state",
        "do",
        "sh",
        "-c",
        &script,
    ]);
    let printed = sandbox.stdin(Stdio::null()).succeed();
    let [output, summary, folded] = Vec::from_iter(printed.split("===\n"))[..] else { panic!("{printed}") };
    assert!(summary.starts_with("jitperf: perf_event_open is refused"), "{summary}");
    Recorded { output: output.into(), summary: summary.into(), profile: Profile::from_folded(folded) }
}

#[test]
fn python_has_its_frames_in_user_space_and_in_the_kernel() {
    let command =
        format!("{} {} 2000", tool("python-3.13/bin/python3").display(), program("split.py").display());
    let recorded = record(&workplace(), &command);
    // Python's start can take as long as the program here, so its share says nothing. A sample stands for 10 ms.
    for function in ["py::in_user", "py::in_calls"] {
        let seconds = recorded.profile.weight(&["_start", function]) / 100.0;
        assert!((0.75..1.4).contains(&seconds), "{function}: {seconds} s, not 1 s\n{}", recorded.summary);
    }
}

#[test]
fn the_example_vm_has_names_and_whole_stacks() {
    let recorded = record(&workplace(), &built("example-vm").display().to_string());
    recorded.require_share(&["main", "toy::checksum", "toy::block"], 100.0, 15.0);
    assert!(!recorded.summary.contains("ld.so"), "{}", recorded.summary);
}

#[test]
fn no_call_is_interrupted_or_cut_short() {
    let recorded = record(&workplace(), "./loads calls 30000");
    assert_eq!(recorded.output, "interrupted: 0; cut short: 0\n");
    assert!(recorded.profile.weight(&["calls"]) > 30.0, "{}", recorded.summary);
}

#[test]
fn a_static_program_runs_unsampled_and_is_said_to() {
    let recorded = record(&workplace(), "./static blocked_signals 500");
    assert!(recorded.summary.contains("static runs unsampled"), "{}", recorded.summary);
    recorded.require_share(&["[unsampled]"], 100.0, 0.0);
}
