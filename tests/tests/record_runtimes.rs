//! `jitperf record` switches real runtimes on, with no flag from the user and no privilege.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use jitperf_tests::{Chain, Perf, Run, SOURCES, Scratch, ShownSample, built, project, tool};

/// `jitperf record`, with no capabilities even if the tests run as root. The command is still to be added.
fn record(scratch: &Scratch, options: &[&str]) -> Command {
    let mut command = scratch.unprivileged_jitperf(&["record"]);
    command.args(options).arg("--");
    command
}

/// Runs the command, and returns what it wrote to standard output and to standard error.
#[track_caller]
fn run(command: &mut Command) -> [String; 2] {
    let output = command.finish();
    let text = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{command:?}: {text:#?}");
    text
}

fn python_at(version: &str) -> PathBuf {
    tool(&format!("python-{version}/bin/python3"))
}

fn workload(name: &str) -> PathBuf {
    project(&format!("tests/workloads/{name}"))
}

/// Requires the chain in every perf, and that the runtime left no file behind.
#[track_caller]
fn require_chains(scratch: &Scratch, chain: &Chain, percent: f64, case: &str) -> Vec<ShownSample> {
    let mut samples = Vec::new();
    for perf in Perf::ALL {
        samples = perf.samples(scratch, "perf.data");
        chain.score(&samples).require(percent, (case, perf));
    }
    let names =
        fs::read_dir(scratch.root()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let litter: Vec<_> =
        names.filter(|name| !name.starts_with("perf.data") && !name.starts_with('.')).collect();
    assert_eq!(litter, [""; 0], "{case}");
    for pid in samples.iter().map(|sample| sample.pid) {
        let map = fs::metadata(format!("/tmp/perf-{pid}.map")).and_then(|map| map.modified());
        let start = fs::metadata(scratch.root()).and_then(|directory| directory.created()).unwrap();
        assert!(!map.is_ok_and(|written| written >= start), "{case}: the map of {pid} is left");
    }
    samples
}

#[track_caller]
fn record_chains(command: &[&OsStr], chain: &Chain, percent: f64) {
    for source in SOURCES {
        let scratch = Scratch::new();
        // perf does not show inlined frames.
        run(record(&scratch, &[source, &["--no-inlining"]].concat()).args(command));
        require_chains(&scratch, chain, percent, &format!("{source:?} {command:?}"));
    }
}

#[test]
fn the_executable_alone_preloads_its_library_and_starts_with_one_line() {
    let scratch = Scratch::new();
    fs::copy(built("jitperf"), scratch.path("alone")).unwrap();
    let probe = ["record", "--", "sh", "-c", "echo started >&2; cat /proc/self/maps"];
    let [maps, messages] = run(scratch.command("./alone").args(probe));
    assert!(maps.contains("/libjitperf_preload.so"), "{maps}");
    assert_eq!(messages.lines().nth(1), Some("started"), "{messages}");
    let [maps, messages] = run(scratch.command("./alone").args(probe).env("JITPERF_SHIM", ""));
    assert!(!maps.contains("libjitperf_preload") && messages.contains("no preload library"), "{messages}");
}

#[test]
fn python() {
    for version in ["3.12", "3.13"] {
        let command = [python_at(version), workload("chain.py"), "0.4".into()];
        record_chains(
            &command.each_ref().map(|word| word.as_os_str()),
            &Chain::workload().through_cpython().in_at_least(50),
            99.0,
        );
    }
}

#[test]
fn python_40_calls_deep_in_a_child_that_is_killed() {
    for version in ["3.12", "3.13", "3.14", "3.15"] {
        let scratch = Scratch::new();
        run(record(&scratch, &[]).arg(python_at(version)).arg(project("tests/programs/deep_chain.py")));
        let chain = Chain::new(
            &[&["wl_leaf", "wl_inner"][..], &["descend"; 41], &["wl_middle", "wl_outer"]].concat(),
        );
        require_chains(
            &scratch,
            &chain.called_by(&["<module>"]).through_cpython().in_at_least(50),
            99.0,
            version,
        );
    }
}

#[test]
fn node_started_by_a_script() {
    let chain = workload("chain.js");
    let command = ["sh".as_ref(), "-c".as_ref(), r#"node "$0" 0.5; :"#.as_ref(), chain.as_os_str()];
    record_chains(&command, &Chain::workload().in_at_least(50), 99.0);
}

#[test]
fn dart() {
    let command = [tool("dart-sdk/bin/dart"), workload("chain.dart"), "30000".into()];
    record_chains(&command.each_ref().map(|word| word.as_os_str()), &Chain::workload().in_at_least(25), 99.0);
}

#[test]
fn java() {
    let classes = Scratch::new();
    classes.command("javac").args(["-d", "."]).arg(workload("Chain.java")).succeed();
    let command =
        ["java".as_ref(), "-cp".as_ref(), classes.root().as_os_str(), "Chain".as_ref(), "2".as_ref()];
    record_chains(&command, &Chain::workload().in_at_least(50), 95.0);
}

#[test]
fn adds_to_the_users_variables_and_says_so() {
    let scratch = Scratch::new();
    // LD_PRELOAD has no way to quote this.
    let shim = scratch.path("a b:c.so");
    fs::copy(built("libjitperf_preload.so"), &shim).unwrap();
    let users = [("LD_PRELOAD", "libm.so.6"), ("JAVA_TOOL_OPTIONS", "-Xmx1g")];
    let [environment, messages] =
        run(record(&scratch, &["-v", "--no-inlining"]).arg("env").envs(users).env("JITPERF_SHIM", shim));
    for (variable, value) in users {
        let line = environment.lines().find(|line| line.starts_with(variable)).unwrap();
        assert!(line.contains(value) && line.len() > variable.len() + value.len() + 1, "{line}");
        assert!(messages.contains(&format!("{variable}+=")), "{messages}");
    }
    assert!(!messages.contains("ld.so"), "{messages}");
    let [environment, _] = run(record(&scratch, &[]).arg("env"));
    assert!(!environment.contains("_OPTIONS=-") && !environment.contains("inlin"), "{environment}");
}

#[test]
fn with_no_setup_the_program_starts_as_it_would_alone() {
    let scratch = Scratch::new();
    // Signals 32 and 33 are glibc's own, and `posix_spawn` leaves them ignored.
    for probe in
        ["env", r"grep -oP ^Sig[BI].*\K.{7}$ /proc/self/status", "cat /proc/self/limits", "ls /proc/self/fd"]
    {
        let words: Vec<_> = probe.split(' ').collect();
        let [recorded, _] = run(record(&scratch, &["--no-setup"]).args(&words));
        let mut alone = scratch.command("setpriv");
        assert_eq!(recorded, alone.args(&words).succeed());
    }
}

#[test]
fn a_descendant_that_outlives_the_recording_can_still_start_node() {
    let scratch = Scratch::new();
    scratch.command("mkfifo").args(["go", "result"]).succeed();
    let daemon = "(read line <go; exec node -p 6*7 >result) >/dev/null 2>&1 &";
    let [_, messages] = run(record(&scratch, &[]).args(["sh", "-c", daemon]));
    let cleaned = scratch.jitperf(&["clean", "."]).succeed();
    fs::write(scratch.path("go"), "\n").unwrap();
    assert_eq!(fs::read_to_string(scratch.path("result")).unwrap(), "42\n");
    assert!(messages.contains("is still running") && cleaned.is_empty(), "{messages}{cleaned}");
}

#[test]
fn node_keeps_its_output_clean_in_a_read_only_directory() {
    let scratch = Scratch::new();
    let mut command = record(&scratch, &["-o", scratch.path("perf.data").to_str().unwrap()]);
    let [output, _] = run(command.args(["node", "-p", "6*7"]).current_dir("/proc"));
    assert_eq!(output, "42\n");
}
