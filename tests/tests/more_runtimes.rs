//! Each further runtime gets names under `jitperf record` with no flag, or else the summary names its switch.

use std::fs;
use std::path::Path;

use jitperf_tests::{CALM, Perf, Run, SOURCES, Scratch, calls_on, tool};

/// Records the program, requires that it behaves as it does alone and leaves no file, and gives the summary.
#[track_caller]
fn record(scratch: &Scratch, options: &[&str], command: &[String]) -> String {
    let alone = scratch.command(&command[0]).args(&command[1..]).arg("600").envs(CALM).finish();
    let files = || fs::read_dir(scratch.root()).unwrap().map(|entry| entry.unwrap().file_name());
    let before: Vec<_> = files().collect();
    let mut record = scratch.unprivileged_jitperf(&["record"]);
    record.args(options).args(["--", "sh", "-c", r#"echo $$ >pid; exec "$@" 600 2>errors"#, "-"]);
    let recorded = record.args(command).envs(CALM).finish();
    let summary = String::from_utf8(recorded.stderr).unwrap();
    assert!(alone.status.success() && recorded.status.success(), "{alone:?}\n{summary}");
    assert_eq!((alone.stdout, alone.stderr), (recorded.stdout, fs::read(scratch.path("errors")).unwrap()));

    let is_expected =
        |name: &str| ["perf.data", "pid", "errors", "."].iter().any(|start| name.starts_with(start));
    assert_eq!(files().find(|name| !before.contains(name) && !is_expected(name.to_str().unwrap())), None);
    let pid = fs::read_to_string(scratch.path("pid")).unwrap();
    assert!(!Path::new(&format!("/tmp/perf-{}.map", pid.trim())).exists());
    summary
}

/// Requires many samples whose stacks have these words in this order from the leaf on, and Debian's perf to agree.
#[track_caller]
fn require_names(runtime: &str, words: &[&str]) {
    for source in SOURCES {
        require_names_from(source, runtime, words);
    }
}

#[track_caller]
fn require_names_from(source: &[&str], runtime: &str, words: &[&str]) {
    // Timers alone take a quarter of the samples, or fewer.
    let enough = if source.is_empty() { 50 } else { 10 };
    let scratch = Scratch::new();
    let summary = record(&scratch, source, &calls_on(runtime, &scratch));
    // One tick of a timer may fall into a stub that the runtime does not log, and gives up to ten samples.
    let unlogged = summary.lines().find(|line| line.contains("no dump or perf map"));
    let unlogged = unlogged.map_or(0, |line| line.split(['(', ')']).nth(1).unwrap().parse().unwrap());
    assert!(!summary.contains("none of them names") && unlogged <= 10, "{summary}");
    let count = |samples: Vec<jitperf_tests::ShownSample>, words: &[&str]| {
        let has_all = |frames: &[String]| {
            let mut frames = frames.iter();
            words.iter().all(|word| frames.any(|frame| frame.contains(word)))
        };
        samples.iter().filter(|sample| has_all(&sample.frames)).count()
    };
    assert!(count(scratch.stacks("perf.data"), words) >= enough, "{summary}");
    assert!(
        count(Perf::DEBIAN.samples(&scratch, "perf.data"), &words[words.len() - 1..]) >= enough,
        "{summary}"
    );
}

#[test]
fn bun() {
    require_names("bun", &["outer#"]);
}

#[test]
fn bun_waits_for_the_disk_for_the_programs_files_and_not_for_its_dump() {
    let scratch = Scratch::new();
    let script = "for (let i = 0; i < 1e7; i++); fs.fsyncSync(fs.openSync('kept', 'w'))";
    let mut record = scratch.jitperf(&["record", "--", "strace", "-fy", "-o", "calls", "-e", "fsync,openat"]);
    record.arg(tool("bun/node_modules/.bin/bun")).args(["-e", script]).envs(CALM).succeed();
    let calls = fs::read_to_string(scratch.path("calls")).unwrap();
    let has = |call: &str, file: &str| calls.lines().any(|line| line.contains(call) && line.contains(file));
    assert!(has("openat(", ".dump") && has("fsync(", "kept") && !has("fsync(", ".dump"), "{calls}");
}

#[test]
fn deno() {
    require_names("deno", &["leaf", "middle", "outer"]);
}

#[test]
fn dotnet() {
    require_names("dotnet", &["Calls::outer(", "Calls::Main("]);
}

#[test]
fn dotnets_precompiled_code_has_names_and_all_read_as_in_the_source() {
    let scratch = Scratch::new();
    let summary = record(&scratch, &["-F", "4999"], &calls_on("dotnet", &scratch));
    assert!(!summary.contains(".dll") && !summary.contains(".dump"), "{summary}");
    let table = scratch.jitperf(&["report", "-n", "1000"]).succeed();
    assert!(table.contains(" Calls.Main(string[])") && !table.contains("::Main"), "{table}");
    assert!(scratch.stacks("perf.data").iter().any(|sample| sample.has("[PreJIT]")), "{table}");
}

#[test]
fn erlang() {
    require_names("erlang", &["calls:leaf/3", "calls:middle/1", "calls:outer/2"]);
}

#[test]
fn julia() {
    require_names("julia", &["leaf", "middle", "outer"]);
}

#[test]
fn onednn() {
    require_names("onednn", &["jit_", "dnnl_sgemm", "main"]);
}

#[test]
fn php() {
    require_names("php", &["php::leaf ", "php::middle ", "php::outer "]);
}

#[test]
fn ruby() {
    require_names("ruby", &["rb::leaf ", "rb::middle ", "rb::outer "]);
}

#[test]
fn the_summary_names_a_switch_that_is_missing() {
    for (runtime, options, switch) in
        [("luajit", &[][..], "LUAJIT_USE_PERFTOOLS"), ("bun", &["--no-setup"], "BUN_JSC_useJITDump=1")]
    {
        let scratch = Scratch::new();
        let summary = record(&scratch, options, &calls_on(runtime, &scratch));
        assert!(summary.contains(switch), "{summary}");
    }
}

#[test]
fn yjits_own_names_give_way_to_the_frames_of_its_methods() {
    let scratch = Scratch::new();
    let output = scratch.jitperf(&["record", "--"]).args(calls_on("ruby-perf", &scratch)).arg("300").finish();
    let summary = String::from_utf8(output.stderr).unwrap();
    assert!(
        summary.lines().any(|row| row.contains(" jit ") && row.contains(" leaf  ("))
            && !summary.contains("leaf@"),
        "{summary}"
    );
}
