//! Real runtimes that write their own dumps, through `jitperf inject` and into each viewer.

use std::fs;

use jitperf_tests::{
    Chain, Perf, Run, Scratch, built, function_of, hotspot_samples, project, remove_litter, samply_functions,
    tool,
};

const OPTIONS: &str = "-k 1 --call-graph dwarf,16384";

#[track_caller]
fn require_chain_everywhere(scratch: &Scratch, chain: &Chain, runtime: &str) {
    // The converted recording must not need these files, and a failure must not leave them.
    remove_litter(&Perf::DEBIAN.samples(scratch, "out.data"));
    for perf in Perf::ALL {
        chain.score(&perf.samples(scratch, "out.data")).require(99.0, (runtime, perf));
    }
    chain.score(&hotspot_samples(scratch, "out.data")).require(99.0, (runtime, "Hotspot"));
    let functions = samply_functions(scratch, "out.data");
    assert!(
        ["wl_leaf", "wl_outer"]
            .iter()
            .all(|&name| functions.iter().any(|function| function_of(function) == name)),
        "samply lacks {runtime}'s names"
    );
}

#[test]
fn cpython_also_after_a_fork() {
    for (version, arguments) in [("3.13", &["0.4", "fork"][..]), ("3.14", &["0.4"]), ("3.15", &["0.4"])] {
        let scratch = Scratch::new();
        let mut record = Perf::DEBIAN.record(&scratch, OPTIONS);
        record.arg(tool(&format!("python-{version}/bin/python"))).args(["-X", "perf_jit"]);
        record.arg(project("tests/workloads/chain.py")).args(arguments).succeed();
        scratch.inject(&[]);
        require_chain_everywhere(&scratch, &Chain::workload().through_cpython().in_at_least(50), version);
    }
}

#[test]
fn cpython_with_only_a_perf_map() {
    let scratch = Scratch::new();
    let mut record = Perf::DEBIAN.record(&scratch, OPTIONS);
    record.arg(tool("python-3.12/bin/python")).args(["-X", "perf"]);
    record.arg(project("tests/workloads/chain.py")).arg("0.3").succeed();
    scratch.inject(&[]);
    let samples = Perf::DEBIAN.samples(&scratch, "out.data");
    fs::remove_file(format!("/tmp/perf-{}.map", samples[0].pid)).unwrap();
    Chain::workload()
        .called_by(&["<module>"])
        .through_cpython()
        .in_at_least(50)
        .score(&samples)
        .require(99.0, "perf map");
}

#[test]
fn node_with_its_true_source_line() {
    let (scratch, script) = (Scratch::new(), project("tests/workloads/chain.js"));
    Perf::DEBIAN
        .record(&scratch, OPTIONS)
        .args(["node", "--perf-prof", "--no-turbo-inlining", "--interpreted-frames-native-stack"])
        .arg(&script)
        .arg("0.6")
        .succeed();
    scratch.inject(&[]);
    require_chain_everywhere(&scratch, &Chain::workload().in_at_least(50), "Node");
    let checked = scratch.command("sh").args(["-c", "$0 check jit-*.dump"]).arg(built("jitperf")).succeed();
    assert!(!checked.contains("cannot be used") && !checked.contains(" 0 with unwind rules"), "{checked}");

    let hot_line = 1 + fs::read_to_string(script)
        .unwrap()
        .lines()
        .position(|line| line.contains("the hot line"))
        .unwrap();
    let options = "report -i out.data --stdio -q --no-children -g none --sort srcline --symbol-filter wl_leaf --percent-limit 20";
    let report = Perf::LIBDW.command(&scratch).args(options.split(' ')).succeed();
    assert!(
        report.lines().next().unwrap().trim_end().ends_with(&format!(" chain.js:{hot_line}")),
        "{report}"
    );
}

#[test]
fn dart() {
    let scratch = Scratch::new();
    let mut record = Perf::DEBIAN.record(&scratch, "-k 1 --call-graph dwarf");
    record.arg(tool("dart-sdk/bin/dart")).args(["--disable-dart-dev", "--generate-perf-jitdump"]);
    record.arg(project("tests/workloads/chain.dart")).arg("30000").env("TMPDIR", scratch.root()).succeed();
    scratch.inject(&[]);
    require_chain_everywhere(&scratch, &Chain::workload().in_at_least(25), "Dart");
}
