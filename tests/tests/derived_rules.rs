//! Runtimes that log no unwind info get whole stacks, through rules derived from their machine code.

use std::ffi::OsStr;
use std::path::Path;

use jitperf_tests::{Chain, Perf, Run, Score, Scratch, ShownSample, project, remove_litter, tool};

const LINKS: [&str; 5] = ["link_3", "link_2", "link_1", "link_0", "drive"];

const DART_FLAGS: &str = "--generate-perf-jitdump";
const NODE_FLAGS: &str = "--perf-prof --no-turbo-inlining --interpreted-frames-native-stack";

/// The stacks of a program of the project, as perf shows them after `jitperf inject`.
fn profile(runtime: impl AsRef<OsStr>, flags: &str, program: &str, argument: &str) -> Vec<ShownSample> {
    let scratch = Scratch::new();
    let mut record = Perf::DEBIAN.record(&scratch, "-k 1 --call-graph dwarf,32768 -m 4096");
    record.arg(runtime).args(flags.split_whitespace()).arg(project(program)).arg(argument).succeed();
    scratch.jitperf(&["inject", "-i", "perf.data", "-o", "jit.data"]).succeed();
    let samples = Perf::DEBIAN.samples(&scratch, "jit.data");
    remove_litter(&samples);
    samples
}

#[track_caller]
fn require_whole_chain(samples: &[ShownSample], case: &str) {
    Chain::workload().in_at_least(25).score(samples).require(99.0, case);
}

/// A sample in any link must show each link from there outwards, once. A walk by frame pointers does not: it
/// skips the caller of a function that is in its prologue or its epilogue.
#[track_caller]
fn require_no_skipped_frame(samples: &[ShownSample], case: &str) {
    let links = |sample: &ShownSample| {
        let link = |frame: &String| LINKS.iter().position(|link| frame.contains(link));
        Vec::from_iter(sample.frames.iter().filter_map(link))
    };
    let in_links = || samples.iter().filter(|sample| !links(sample).is_empty());
    Score::of(in_links(), ShownSample::reaches_root).require(99.0, case);
    let has_every_link =
        |sample: &ShownSample| links(sample) == Vec::from_iter(links(sample)[0]..LINKS.len());
    Score::of(in_links().filter(|sample| sample.reaches_root()), has_every_link).require(100.0, case);
}

#[test]
fn dart() {
    let dart = tool("dart-sdk/bin/dart");
    require_whole_chain(&profile(&dart, DART_FLAGS, "tests/workloads/chain.dart", "50000"), "chain");
    require_no_skipped_frame(
        &profile(&dart, DART_FLAGS, "tests/programs/short_calls.dart", "2500"),
        "short calls",
    );
}

fn node(node: &Path, flags: &str) {
    let flags = format!("{NODE_FLAGS} {flags}");
    require_whole_chain(&profile(node, &flags, "tests/workloads/chain.js", "0.5"), "chain");
    for tier in ["", "--no-opt", "--no-opt --no-sparkplug"] {
        let samples = profile(node, &format!("{flags} {tier}"), "tests/programs/short_calls.js", "0.5");
        require_no_skipped_frame(&samples, &format!("short calls {tier}"));
    }
}

#[test]
fn debians_node() {
    node(Path::new("node"), "");
}

#[test]
fn latest_node() {
    node(&tool("node-latest/bin/node"), "--no-maglev-inlining");
}

#[test]
fn wasmtime() {
    let python = tool("wasmtime/bin/python");
    require_whole_chain(&profile(&python, "", "tests/workloads/chain_wasm.py", "0.5"), "chain");
    require_no_skipped_frame(
        &profile(&python, "", "tests/programs/short_calls_wasm.py", "0.7"),
        "short calls",
    );
}
