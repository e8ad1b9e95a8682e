//! `jitperf record` and `jitperf clean`: starting, stopping, attaching, refusals, and what is left on disk.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output};

use jitperf_tests::{
    Background, Chain, Perf, Run, Scratch, ShownSample, built, let_run, process_status, wait_for,
};

/// Minutes of work: the test ends the VM, or fails.
const ENDLESS: [&str; 2] = ["--rounds", "200000"];

fn chain() -> Chain {
    Chain::new(&["toy::mix", "toy::block", "toy::checksum"])
}

#[track_caller]
fn require_chains(scratch: &Scratch, recording: &str) {
    chain().score(&Perf::DEBIAN.samples(scratch, recording)).require(100.0, recording);
}

fn record_vm(scratch: &Scratch, options: &[&str]) -> Command {
    let mut command = scratch.jitperf(&["record"]);
    command.args(options).arg("--").arg(built("example-vm")).args(["--rounds", "200"]);
    command
}

fn files(scratch: &Scratch) -> BTreeSet<String> {
    fs::read_dir(scratch.root())
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

#[track_caller]
fn require(output: &Output, status: i32, message: &str) {
    let messages = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(status) && messages.contains(message),
        "{}\n{messages}",
        output.status
    );
}

#[test]
fn leaves_a_recording_a_flame_graph_and_nothing_else() {
    let scratch = Scratch::new();
    let output = record_vm(&scratch, &[]).env("PATH", "").finish();
    require(&output, 0, "toy::");
    assert!(
        String::from_utf8(output.stdout).unwrap().trim().parse::<u64>().is_ok(),
        "the output is the VM's"
    );
    assert_eq!(Vec::from_iter(files(&scratch)), ["perf.data", "perf.data.jit", "perf.data.svg"]);
    assert!(fs::read_to_string(scratch.path("perf.data.svg")).unwrap().contains("toy::squeeze"));
    for perf in Perf::ALL {
        chain().score(&perf.samples(&scratch, "perf.data")).require(100.0, perf);
        let report = perf.command(&scratch).args(["report", "--stdio", "--header"]).succeed();
        assert!(report.contains("toy::stir") && report.contains("jitperf record"), "{perf:?}: {report}");
    }
}

#[test]
fn keeps_the_earlier_recording() {
    let scratch = Scratch::new();
    record_vm(&scratch, &[]).succeed();
    require(&scratch.jitperf(&["record", "--", "./absent"]).finish(), 1, "cannot run ./absent");
    assert!(!files(&scratch).contains("perf.data.old"), "a failed start moves nothing");
    scratch.jitperf(&["record", "--", "true"]).succeed();
    require_chains(&scratch, "perf.data.old");
}

#[test]
fn follows_children_and_exits_with_the_programs_status() {
    let scratch = Scratch::new();
    let shell =
        |script| scratch.jitperf(&["record", "--", "sh", "-c", script]).arg(built("example-vm")).finish();
    require(&shell("kill -KILL $$"), 137, "perf.data.svg");
    require(&shell(r#""$0" --rounds 100 & "$0" --rounds 100; wait; exit 7"#), 7, "perf.data.svg");
    require_chains(&scratch, "perf.data");
    let samples = Perf::DEBIAN.samples(&scratch, "perf.data");
    let pids: BTreeSet<_> =
        samples.iter().filter(|sample| sample.has("toy::")).map(|sample| sample.pid).collect();
    assert_eq!(pids.len(), 2);
}

#[test]
fn ctrl_c_and_other_signals_finish_cleanly() {
    for (signal, whole_group, status) in [("INT", true, 130), ("INT", false, 130), ("TERM", false, 143)] {
        let scratch = Scratch::new();
        let recorder = Background::start(record_vm(&scratch, &[]).args(ENDLESS));
        let vm = recorder.child();
        let_run(vm);
        if whole_group {
            recorder.signal_group(signal)
        } else {
            recorder.signal(signal)
        }
        require(&recorder.finish(), status, "perf.data.svg");
        assert!(process_status(vm).is_none() && files(&scratch).len() == 3, "{:?}", files(&scratch));
        require_chains(&scratch, "perf.data");
    }
}

#[test]
fn a_duration_ends_the_program_and_its_children() {
    let scratch = Scratch::new();
    let mut command =
        scratch.jitperf(&["record", "--duration", "1", "--", "sh", "-c", r#""$0" "$@"; echo survived"#]);
    let output = command.arg(built("example-vm")).args(ENDLESS).finish();
    require(&output, 0, "perf.data.svg");
    assert_eq!(output.stdout, b"");
    require_chains(&scratch, "perf.data");
}

#[test]
fn attaches_to_a_process_and_its_children_and_leaves_them_running() {
    let scratch = Scratch::new();
    let mut shell = scratch.command("sh");
    let shell =
        Background::start(shell.args(["-c", r#""$0" "$@"; :"#]).arg(built("example-vm")).args(ENDLESS));
    let vm = shell.child();
    let_run(vm);
    for (pid, limit) in [(vm, &["--duration", "0.7"][..]), (shell.pid(), &["--", "sleep", "0.7"])] {
        scratch.jitperf(&["record", "-p", &pid.to_string()]).args(limit).succeed();
        require_chains(&scratch, "perf.data");
    }

    // With no limit, the recording ends when the process does.
    let recorder =
        Background::start(&mut scratch.jitperf(&["record", "-o", "last.data", "-p", &vm.to_string()]));
    wait_for(|| files(&scratch).contains("last.data").then_some(()));
    let_run(vm);
    drop(shell);
    require(&recorder.finish(), 0, "toy::");
}

#[test]
fn reports_lost_samples_even_at_the_very_end() {
    let scratch = Scratch::new();
    let recorder = Background::start(record_vm(&scratch, &[]).args(["--rounds", "700"]));
    let vm = recorder.child();
    let_run(vm);
    recorder.signal("STOP");
    wait_for(|| (process_status(vm)?[0] == "Z").then_some(()));
    recorder.signal("CONT");
    require(&recorder.finish(), 0, "lower frequency");
    require_chains(&scratch, "perf.data");
}

#[test]
fn works_for_an_ordinary_user_with_little_locked_memory() {
    // The other tests' recordings would use up this user's locked memory.
    jitperf_tests::needs_root();
    let scratch = Scratch::new();
    fs::set_permissions(scratch.root(), fs::Permissions::from_mode(0o777)).unwrap();
    for program in ["jitperf", "example-vm"] {
        scratch.command("cp").arg(built(program)).arg(".").succeed();
    }
    let cpus: usize = scratch.command("getconf").arg("_NPROCESSORS_ONLN").succeed().trim().parse().unwrap();
    let mut command = scratch.command("prlimit");
    command
        .arg(format!("--memlock={}", cpus * 64 * 1024))
        .args("./jitperf record ./example-vm --rounds 300".split(' '));
    command.uid(65534).gid(65534);
    require(&command.finish(), 0, "perf.data.svg");
    let folded = scratch.jitperf(&["report", "--format", "folded"]).succeed();
    chain().score(&ShownSample::from_folded(&folded)).require(100.0, "nobody");
}

#[test]
fn a_full_disk_ends_the_sampling_and_not_the_program() {
    let scratch = Scratch::new();
    let mut command = scratch.command("prlimit");
    command
        .arg("--fsize=150000")
        .arg(built("jitperf"))
        .args(["record", "-F", "4999", "--"])
        .arg(built("example-vm"));
    let output = command.args(["--rounds", "2000"]).finish();
    require(&output, 0, "sampling stops early");
    assert!(!output.stdout.is_empty());
    require_chains(&scratch, "perf.data");
}

#[test]
fn refusals_name_the_remedy_before_the_program_runs() {
    let scratch = Scratch::new();
    let container = scratch.compile("tests/programs/forbid_perf_events.c", &[]);
    let output = scratch
        .command(container)
        .arg(built("jitperf"))
        .args(["record", "-e", "cpu-clock", "touch", "ran"])
        .finish();
    require(&output, 1, "--cap-add PERFMON");
    for (options, status, message) in [
        ("-o absent/perf.data", 1, "absent/perf.data"),
        ("-o .", 1, "regular file"),
        ("-p 4194305", 1, "no process 4194305"),
        ("-F 0", 2, "--freq"),
        ("--duration soon", 2, "seconds"),
    ] {
        let output =
            scratch.jitperf(&["record"]).args(options.split(' ')).args(["--", "touch", "ran"]).finish();
        require(&output, status, message);
    }
    assert_eq!(Vec::from_iter(files(&scratch)), ["forbid_perf_events"]);
}

#[test]
fn clean_removes_only_the_dumps_of_ended_processes() {
    let scratch = Scratch::new();
    scratch.command(built("example-vm")).args(["--rounds", "1"]).succeed();
    let ended = files(&scratch).pop_first().unwrap();
    fs::write(scratch.path(&ended).join("jitted-4194305-1.so"), "").unwrap();
    let running = Background::start(scratch.command(built("example-vm")).args(ENDLESS));
    let_run(running.pid());
    fs::create_dir(scratch.path("jitted-notes")).unwrap();
    fs::write(scratch.path("jitted-notes/todo.txt"), "").unwrap();
    std::os::unix::fs::symlink(scratch.path(&ended), scratch.path("jitted-link")).unwrap();
    let mut expected = files(&scratch);

    let listed = scratch.jitperf(&["clean", "--dry-run", "."]).succeed();
    assert!(listed.lines().count() == 1 && listed.contains(&ended), "{listed}");
    assert_eq!(files(&scratch), expected);
    assert!(scratch.jitperf(&["clean", "--dry-run"]).succeed().contains(&ended), "it looks in JITPERF_DIR");
    assert_eq!(scratch.jitperf(&["clean", "."]).succeed(), listed);
    expected.remove(&ended);
    assert_eq!(files(&scratch), expected);
}
