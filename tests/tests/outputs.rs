//! No recording is lost in silence, and no other file is lost to a recording.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Output;

use jitperf_tests::{Background, Run, Scratch, built, let_run, wait_for};

/// A scratch directory with the programs `first` and `second`, which are busy in functions of those names.
fn workplace() -> Scratch {
    let scratch = Scratch::new();
    for name in ["first", "second"] {
        let program = scratch.compile("tests/programs/spin.c", &[&format!("-DHOT={name}")]);
        fs::rename(program, scratch.path(name)).unwrap();
    }
    scratch
}

fn record(scratch: &Scratch, options: &str, script: &str) -> Output {
    let mut command = scratch.command("timeout");
    command.args(["-s", "KILL", "60"]).arg(built("jitperf")).arg("record").args(options.split_whitespace());
    command.args(["--", "sh", "-c", script]).finish()
}

#[track_caller]
fn require(output: &Output, status: i32, message: &str) {
    let has_message = String::from_utf8_lossy(&output.stderr).contains(message);
    assert!(output.status.code() == Some(status) && has_message, "{output:?}");
}

fn samples_in(scratch: &Scratch, recording: &str, function: &str) -> usize {
    let is_in = |sample: &&jitperf_tests::ShownSample| sample.frames.iter().any(|frame| frame == function);
    scratch.stacks(recording).iter().filter(is_in).count()
}

/// The file that the summary names.
fn announced(output: &Output) -> String {
    let messages = String::from_utf8_lossy(&output.stderr);
    let line = messages.lines().find_map(|line| line.strip_prefix("recording: ")).expect("a recording");
    line.rsplit_once(" (").unwrap().0.to_owned()
}

#[test]
fn a_recording_that_is_removed_moved_or_replaced_is_saved() {
    for change in ["rm -r out", "rm out/p.data", "mv out elsewhere", "rm out/p.data; echo mine >out/p.data"] {
        let scratch = workplace();
        fs::create_dir(scratch.path("out")).unwrap();
        let script = format!("./first 400; {change}; ./second 100");
        let output = record(&scratch, "-o out/p.data", &script);
        require(&output, 0, "removed or replaced");
        let file = announced(&output);
        assert!(
            samples_in(&scratch, &file, "first") > 100 && samples_in(&scratch, &file, "second") > 20,
            "{change}"
        );
        assert!(scratch.path("out/p.data.svg").exists());
        if change.contains("mine") {
            assert_eq!(fs::read_to_string(scratch.path("out/p.data")).unwrap(), "mine\n");
        }
    }
}

#[test]
fn the_loss_of_a_recording_or_of_its_elf_files_is_told() {
    let scratch = workplace();
    fs::create_dir(scratch.path("out")).unwrap();
    let output = record(&scratch, "-o out/p.data", "./first 50; rm -r out; touch out");
    require(&output, 1, "cannot be written again");
    assert!(!String::from_utf8_lossy(&output.stderr).contains("recording: "));

    for change in [": >perf.data", "echo mine >perf.data"] {
        require(
            &record(&scratch, "", &format!("./first 300; {change}; ./first 50")),
            1,
            "has overwritten it",
        );
    }
    assert_eq!(fs::read_to_string(scratch.path("perf.data")).unwrap(), "mine\n");
    fs::remove_file(scratch.path("perf.data")).unwrap();

    let vm = built("example-vm");
    let script = format!(
        "{} --rounds 200; until [ -d perf.data.jit ]; do sleep 0.05; done; sleep 1; rm -r perf.data.jit",
        vm.display()
    );
    require(&record(&scratch, "", &script), 0, "went while it was written");
}

#[test]
fn a_second_writer_of_one_name_is_refused() {
    let scratch = workplace();
    record(&scratch, "-o other.data", "./second 20");
    let recorder = Background::start(&mut scratch.jitperf(&["record", "--", "./first", "60000"]));
    let_run(recorder.child());
    require(&record(&scratch, "-o ./perf.data", "touch ran"), 1, "another jitperf is writing");
    require(
        &scratch.jitperf(&["inject", "-i", "other.data", "-o", "perf.data"]).finish(),
        1,
        "another jitperf",
    );
    recorder.signal("TERM");
    assert_eq!(announced(&recorder.finish()), "perf.data");
    assert!(samples_in(&scratch, "perf.data", "first") > 50 && !scratch.path("ran").exists());
}

#[test]
fn no_other_kind_of_file_is_replaced() {
    let scratch = workplace();
    record(&scratch, "-o kept.data", "./first 20");
    for name in ["app.js", "a.data.old", "b.data.svg", "c.data.failed"] {
        fs::write(scratch.path(name), "mine").unwrap();
    }
    fs::create_dir(scratch.path("folder")).unwrap();
    scratch.command("mkfifo").args(["fifo", "d.data.svg"]).succeed();
    for link in ["link", "e.data.svg"] {
        symlink("app.js", scratch.path(link)).unwrap();
    }
    for (options, message) in [
        ("-o app.js", "app.js is not a recording"),
        ("-o first", "first is not a recording"),
        ("-o a.data", "a.data.old is not a recording"),
        ("-o b.data", "b.data.svg is not a flame graph"),
        ("-o c.data", "c.data.failed is not a recording"),
        ("-o d.data", "regular file"),
        ("-o e.data", "symbolic link"),
        ("-o link", "symbolic link"),
        ("-o fifo", "regular file"),
        ("-o /dev/null", "regular file"),
        ("--flamegraph app.js", "is not a flame graph"),
        ("--flamegraph link", "is not a flame graph"),
        ("--flamegraph kept.data", "is not a flame graph"),
        ("--flamegraph folder", "regular file"),
        ("--flamegraph fifo", "nothing reads"),
        ("--flamegraph folder/../perf.data", "different names"),
        ("--flamegraph perf.data.old", "different names"),
    ] {
        require(&record(&scratch, options, "touch ran"), 1, message);
    }
    assert!(!scratch.path("ran").exists());

    // The program puts a link in the graph's place.
    require(&record(&scratch, "", "ln -s app.js perf.data.svg"), 0, "perf.data.svg");
    assert_eq!(fs::read_to_string(scratch.path("app.js")).unwrap(), "mine");
    require(&record(&scratch, "--flamegraph /dev/null", "true"), 0, "flame graph: /dev/null");
    let piped = record(&scratch, "--flamegraph /dev/stdout", "./first 20");
    assert!(piped.stdout.starts_with(b"<?xml") && piped.stdout.ends_with(b"</svg>\n"));
}

#[test]
fn failed_runs_do_not_push_out_the_last_good_recording() {
    let scratch = workplace();
    let has = |recording, function| samples_in(&scratch, recording, function) > 10;
    record(&scratch, "", "./first 100");
    record(&scratch, "", "exit 1");
    record(&scratch, "", "./second 100; kill -SEGV $$");
    require(&record(&scratch, "", "./absent"), 127, "perf.data.old is still the last good one");
    assert!(has("perf.data.old", "first") && has("perf.data.failed", "second"));

    // A run that is ended on purpose is a good one.
    record(&scratch, "", "./second 100; kill -INT $PPID; exec sleep 60");
    assert!(has("perf.data", "second") && has("perf.data.old", "first"));
    record(&scratch, "", "true");
    assert!(has("perf.data.old", "second"));

    // While there is no good one, each failed run can be compared with the one before.
    for script in ["exit 1", "./first 100; exit 1", "./second 100; exit 1"] {
        record(&scratch, "-o tests.data", script);
    }
    assert!(has("tests.data.old", "first") && has("tests.data", "second"));
}

#[test]
fn a_folder_of_periods_that_is_removed_is_made_and_locked_again() {
    let scratch = workplace();
    let periods = ["record", "--every", "100ms", "--keep", "3", "-o", "a/periods"];
    let recorder = Background::start(scratch.jitperf(&periods).args(["--", "./first", "60000"]));
    let count = || fs::read_dir(scratch.path("a/periods")).map_or(0, Iterator::count);
    for _ in 0..2 {
        wait_for(|| (count() >= 3).then_some(()));
        wait_for(|| fs::remove_dir_all(scratch.path("a")).ok());
    }
    wait_for(|| (count() >= 3).then_some(()));
    let rival = scratch.jitperf(&periods).args(["-p", &recorder.child().to_string()]).finish();
    require(&rival, 1, "another recorder");
    recorder.signal("TERM");
    require(&recorder.finish(), 143, " 0 dropped");
    assert_eq!(count(), 3);
}

#[test]
fn a_killed_recorder_keeps_one_processs_samples_while_another_holds_its_map_in_a_buffer() {
    let scratch = workplace();
    scratch.compile("tests/programs/buffered_map.c", &[]);
    let script = "./buffered_map & until [ -e ran ]; do sleep 0.02; done; exec ./first 60000";
    let recorder =
        Background::start(&mut scratch.jitperf(&["record", "--no-setup", "--", "sh", "-c", script]));
    wait_for(|| scratch.path("ran").exists().then_some(()));
    // The other's samples wait for a minute. By then the program has ended.
    for _ in 0..20 {
        let_run(recorder.child());
    }
    recorder.signal_group("KILL");
    recorder.finish();
    fs::remove_file(fs::read_to_string(scratch.path("ran")).unwrap()).unwrap();
    assert!(samples_in(&scratch, "perf.data", "first") > 500);
}
