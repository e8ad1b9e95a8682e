//! `jitperf report` in each format, also as read by Go's pprof. Scenario: names stay text.

use std::collections::BTreeSet;
use std::fs;

use jitperf_tests::{Run, Scratch, ShownSample, built, project};
use serde_json::Value;

/// A recording of `awkward_names.c`, and the id of its child process.
fn record_subject() -> (Scratch, String) {
    let scratch = Scratch::new();
    let include = format!("-I{}", project("capi/include").display());
    let program = scratch.compile("tests/programs/awkward_names.c", &[&include, "-pthread"]);
    let output = scratch.jitperf(&["record", "--user-only", "--"]).arg(program).finish();
    assert!(output.status.success(), "{output:?}");
    assert_is_text(&String::from_utf8(output.stderr).unwrap());
    (scratch, String::from_utf8(output.stdout).unwrap().trim().to_owned())
}

fn report(scratch: &Scratch, arguments: &str) -> String {
    scratch.jitperf(&["report"]).args(arguments.split_whitespace()).succeed()
}

fn stacks(scratch: &Scratch, arguments: &str) -> Vec<ShownSample> {
    ShownSample::from_folded(&report(scratch, &format!("--format folded {arguments}")))
}

/// How many samples stand for CPU time that has none, as on a busy machine. Totals include them.
fn unsampled(scratch: &Scratch) -> usize {
    let folded = report(scratch, "--format folded");
    folded
        .lines()
        .find_map(|line| line.strip_prefix("[unsampled] "))
        .map_or(0, |count| count.parse().unwrap())
}

#[track_caller]
fn assert_is_text(text: &str) {
    assert!(!text.contains(|letter: char| letter.is_control() && letter != '\n'), "{text:?}");
}

#[test]
fn names_stay_text_in_folded_stacks_and_in_top() {
    let (scratch, _) = record_subject();
    for format in ["folded", "top", "svg"] {
        assert_is_text(&report(&scratch, &format!("--format {format}")));
    }
    assert!(report(&scratch, "--rows 100").contains("jit      new\\nline 7\n"));

    let samples = stacks(&scratch, "--fold-interpreter");
    let deepest =
        samples.iter().find(|sample| sample.frames[0] == "spin" && sample.has("innermost")).unwrap();
    let expected = [
        "spin",
        "dispatch",
        "innermost",
        "Vec<u8>::café \u{ffff} \\xff",
        "\\u{1b}[2Jescape\\u{7}",
        "new\\nline 7",
        "]]>&amp:\"'\\",
        "</text><script>window.injected=1</script>",
        "semi:colon",
        "outermost",
    ];
    assert_eq!(deepest.frames[..expected.len()], expected);
}

#[test]
fn filters_choose_processes_and_threads() {
    let (scratch, child) = record_subject();
    let present = |arguments: &str| {
        let samples = stacks(&scratch, arguments);
        ["outermost", "in_thread", "in_child"].map(|name| samples.iter().any(|sample| sample.has(name)))
    };
    assert_eq!(present(""), [true, true, true]);
    assert_eq!(present("--process awkward_names"), [true, true, false]);
    assert_eq!(present(&format!("--pid {child}")), [false, false, true]);
    assert_eq!(present(&format!("--thread worker --tid {child}")), [false, true, true]);
    assert_eq!(present("--event cpu-clock"), [true, true, true]);

    let refusal = scratch.jitperf(&["report", "--thread", "absent"]).finish();
    let message = String::from_utf8(refusal.stderr).unwrap();
    assert!(refusal.status.code() == Some(1) && message.contains("(worker)"), "{message}");
    assert_is_text(&message);
}

#[test]
fn gos_pprof_reads_the_same_stacks() {
    let (scratch, _) = record_subject();
    report(&scratch, "-o profile.pb.gz");
    let pprof = |arguments: &str| {
        scratch
            .command("go")
            .args(["tool", "pprof"])
            .args(arguments.split(' '))
            .arg("profile.pb.gz")
            .succeed()
    };
    let samples = stacks(&scratch, "");
    let top = pprof("-top -sample_index=samples");
    assert!(top.contains(&format!("of {} total", samples.len() + unsampled(&scratch))), "{top}");
    let row = top.lines().find(|row| row.ends_with("</text><script>window.injected=1</script>")).expect(&top);
    let below = samples.iter().filter(|sample| sample.has("window.injected")).count();
    assert_eq!(row.split_whitespace().nth(3), Some(&*below.to_string()), "{top}");
    assert_eq!(
        top.lines()
            .find(|row| row.contains('%')
                && row.starts_with(' ')
                && !row.contains("flat")
                && !row.ends_with("[unsampled]"))
            .map(|row| row.ends_with(" spin")),
        Some(true),
        "{top}"
    );
    assert!(pprof("-top -lines").contains("awkward_names.c:"));
    assert!(pprof("-tags").contains("worker"));
    assert_is_text(&pprof("-traces"));
}

#[test]
fn firefox_files_hold_the_same_stacks() {
    let (scratch, _) = record_subject();
    let profile: Value = serde_json::from_str(&report(&scratch, "--format firefox")).unwrap();
    let threads = profile["threads"].as_array().unwrap();
    let tids = BTreeSet::from_iter(threads.iter().map(|thread| thread["tid"].to_string()));
    assert!(tids.len() == 3 && threads.iter().any(|thread| thread["name"] == "worker"));

    let mut found = Vec::new();
    for thread in threads {
        let follow = |table: &str, column: &str, row: &Value| {
            thread[table][column][row.as_u64().unwrap() as usize].clone()
        };
        for leaf in thread["samples"]["stack"].as_array().unwrap() {
            let parent =
                |stack: &Value| Some(follow("stackTable", "prefix", stack)).filter(|stack| !stack.is_null());
            let names = std::iter::successors(Some(leaf.clone()), parent).map(|stack| {
                let function = follow("frameTable", "func", &follow("stackTable", "frame", &stack));
                let name = follow("funcTable", "name", &function).as_u64().unwrap();
                thread["stringArray"][name as usize].as_str().unwrap().replace(';', ":")
            });
            found.push(names.collect::<Vec<_>>());
        }
    }
    let mut expected: Vec<_> = stacks(&scratch, "").into_iter().map(|sample| sample.frames).collect();
    found.retain(|frames| frames != &["[unsampled]"]);
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}

#[test]
fn top_shows_hot_functions_and_lines() {
    let scratch = Scratch::new();
    scratch.jitperf(&["record", "--"]).arg(built("example-vm")).args(["--rounds", "200"]).succeed();
    let samples = stacks(&scratch, "");
    let top = report(&scratch, "--rows 1000");
    // A row may go on after the name, with the function's share in the kernel.
    let mut rows = top.lines().map(|row| Vec::from_iter(row.split_whitespace()));
    let row = rows.find(|row| row.get(4) == Some(&"toy::mix")).expect(&top);
    // An interrupt's time counts for the function that it struck.
    let innermost =
        samples.iter().filter_map(|sample| sample.frames.iter().find(|it| it.starts_with("toy::")));
    let own = innermost.filter(|&function| function == "toy::mix").count();
    let total = 100.0 * samples.iter().filter(|sample| sample.has("toy::mix")).count() as f64
        / (samples.len() + unsampled(&scratch)) as f64;
    assert_eq!(row[1..4], [&format!("{total:.1}%"), &own.to_string(), "jit"]);
    let is_in_loop =
        |row: &str| (16..=19).any(|line| row.contains(&format!("checksum.toy:{line}  (toy::squeeze)")));
    assert!(top.lines().any(is_in_loop), "{top}");
}

#[test]
fn a_report_never_replaces_a_recording() {
    let scratch = Scratch::new();
    scratch.jitperf(&["record", "--", "true"]).succeed();
    let recording = fs::read(scratch.path("perf.data")).unwrap();
    assert_eq!(scratch.jitperf(&["report", "-o", "./perf.data"]).finish().status.code(), Some(1));
    assert_eq!(fs::read(scratch.path("perf.data")).unwrap(), recording);
    assert!(report(&scratch, "--format svg -o /dev/stdout").ends_with("</svg>\n"));
}
