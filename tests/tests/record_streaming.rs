//! `jitperf record` unwinds as it goes, and what it has written is a recording at any moment.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use jitperf_tests::{
    Background, Chain, Perf, Run, Score, Scratch, Toy, built, hotspot_samples, let_run, wait_for,
};

#[test]
fn a_recorder_that_is_killed_leaves_a_recording_with_names() {
    let toy = Toy::compile(&[]);
    let recorder = Background::start(&mut toy.scratch.jitperf(&["record", "--", "./toy_jit", "ms=60000"]));
    wait_for(|| fs::metadata(toy.scratch.path("perf.data")).ok().filter(|file| file.len() > 50_000));
    drop(recorder);
    Toy::score(&toy.scratch.stacks("perf.data")).require(100.0, "killed");
    Perf::ALL
        .iter()
        .for_each(|perf| Toy::score(&perf.samples(&toy.scratch, "perf.data")).require(100.0, perf));
}

#[test]
fn a_disk_that_fills_leaves_a_shorter_recording_with_names() {
    let toy = Toy::compile(&[]);
    let script = "mkdir small; mount -t tmpfs -o size=60k none small; $0 record -o small/perf.data ./toy_jit ms=1500; \
                  echo $?; $0 report -i small/perf.data -o left.folded";
    let mut unshare = toy.scratch.command("unshare");
    let output =
        unshare.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(built("jitperf")).finish();
    assert!(
        output.stdout == b"0\n" && String::from_utf8_lossy(&output.stderr).contains("No space left"),
        "{output:?}"
    );
    let samples = jitperf_tests::ShownSample::from_folded(
        &fs::read_to_string(toy.scratch.path("left.folded")).unwrap(),
    );
    assert!(samples.len() > 300, "{} samples", samples.len());
    Toy::score(&samples).require(100.0, "a full disk");
}

#[test]
fn its_own_output_is_marked_as_converted_and_passes_the_check() {
    let toy = Toy::compile(&[]);
    toy.scratch.jitperf(&["record", "--", "./toy_jit", "generations=3", "move", "ms=100"]).succeed();
    let checked = toy.scratch.jitperf(&["check", "perf.data"]).succeed();
    assert!(checked.contains("whole") && checked.contains("no faults"), "{checked}");
    for perf in Perf::ALL {
        Toy::score(&perf.samples(&toy.scratch, "perf.data")).require(100.0, perf);
        let events = perf.command(&toy.scratch).args(["evlist", "-v"]).succeed();
        assert!(events.contains("sample_max_stack: 8000"), "{events}");
    }
}

#[test]
fn thousands_of_functions_take_few_files_and_keep_their_names_in_every_viewer() {
    let toy = Toy::compile(&[]);
    let arguments = ["extras=1500", "called=1500", "generations=2", "rounds=1500000"];
    toy.scratch.jitperf(&["record", "-F", "5000", "--", "./toy_jit"]).args(arguments).succeed();
    assert!(fs::read_dir(toy.scratch.path("perf.data.jit")).unwrap().count() < 400);
    let perfs = Perf::ALL.map(|perf| perf.samples(&toy.scratch, "perf.data"));
    for samples in
        perfs.into_iter().chain([hotspot_samples(&toy.scratch, "perf.data"), toy.scratch.stacks("perf.data")])
    {
        let called =
            samples.iter().filter(|sample| sample.frames.get(1).is_some_and(|caller| caller == "run_extras"));
        let numbers: Vec<u32> =
            called.filter_map(|sample| sample.frames[0].strip_prefix("extra_")?.parse().ok()).collect();
        assert!(numbers.len() > 1000 && (numbers.is_sorted() || samples[0].pid == 0), "{numbers:?}");
    }
    Toy::score(&Perf::LIBDW.samples(&toy.scratch, "perf.data")).require(100.0, "after them");
}

#[test]
fn samples_wait_for_a_dump_that_is_flushed_only_at_exit() {
    let toy = Toy::compile(&[]);
    toy.scratch
        .jitperf(&["record", "--no-setup", "--", "./toy_jit", "buffered", "generations=2", "ms=800"])
        .succeed();
    let samples = toy.scratch.stacks("perf.data");
    Toy::score(&samples).require(100.0, "buffered");
    for leaf in ["leaf_0", "leaf_1"] {
        Score::of(&samples, |sample| sample.has(leaf)).require(40.0, leaf);
    }
}

#[test]
fn attaches_to_more_threads_than_the_soft_limit_has_descriptors_for() {
    let scratch = Scratch::new();
    let program = scratch.compile("tests/programs/spin.c", &["-pthread"]);
    let running = Background::start(scratch.command(program).args(["60000", "300"]));
    let_run(running.pid());
    let mut limited = scratch.command("prlimit");
    limited
        .arg("--nofile=64:")
        .arg(built("jitperf"))
        .args(["record", "-d", "0.5", "-p", &running.pid().to_string()])
        .succeed();
    Chain::new(&["spin", "hot"]).score(&scratch.stacks("perf.data")).require(100.0, "300 threads");
}

#[test]
fn a_containers_false_list_of_cpus_loses_no_samples() {
    let scratch = Scratch::new();
    scratch.compile("tests/programs/spin.c", &[]);
    let script = "echo 0,500-503 >online; mount --bind online /sys/devices/system/cpu/online; \
                  last=$(grep Cpus_allowed_list /proc/self/status | grep -oE '[0-9]+$'); $0 record taskset -c $last ./spin";
    scratch
        .command("unshare")
        .args(["--map-root-user", "--mount", "sh", "-ec", script])
        .arg(built("jitperf"))
        .succeed();
    Chain::new(&["spin", "hot"]).score(&scratch.stacks("perf.data")).require(100.0, "lxcfs");
}

#[test]
fn says_when_a_setuid_program_ends_the_sampling() {
    jitperf_tests::needs_root();
    let scratch = Scratch::new();
    fs::set_permissions(scratch.root(), fs::Permissions::from_mode(0o777)).unwrap();
    fs::set_permissions(scratch.compile("tests/programs/spin.c", &[]), fs::Permissions::from_mode(0o4755))
        .unwrap();
    scratch.command("cp").arg(built("jitperf")).arg(".").succeed();
    let mut record = scratch.command("./jitperf");
    let output =
        record.args(["record", "--", "sh", "-c", "./spin 500; echo finished"]).uid(65534).gid(65534).finish();
    assert!(
        output.stdout == b"finished\n" && String::from_utf8_lossy(&output.stderr).contains("setuid"),
        "{output:?}"
    );
}
