//! Recordings that are read somewhere else.

use std::fs;

use jitperf_tests::{Perf, Run, Sample, Score, Scratch, Toy, corpus};

fn folded(scratch: &Scratch, recording: &str) -> String {
    scratch.jitperf(&["report", "--format", "folded", "-i", recording]).succeed()
}

#[test]
fn an_archive_gives_the_same_report_with_the_originals_gone() {
    for (recording, archive) in
        [("perf.data", "raw.tar"), ("out.data", "converted.tar.gz"), ("perf.data", "raw.tar.zst")]
    {
        let toy = Toy::recorded(&["generations=2"]);
        toy.inject(&[]);
        let report = folded(&toy.scratch, recording);
        Toy::score(&Sample::from_folded(&report)).require(100.0, archive);

        let elsewhere = Scratch::new();
        toy.scratch.jitperf(&["archive", "-i", recording, "-o"]).arg(elsewhere.path(archive)).succeed();
        drop(toy);
        elsewhere.command("tar").args(["xf", archive]).succeed();
        assert_eq!(folded(&elsewhere, "perf.data"), report, "{archive}");
        assert!(elsewhere.path("root/usr/lib/x86_64-linux-gnu/libc.so.6").exists());
        if recording == "out.data" {
            let script = Perf::DEBIAN
                .command(&elsewhere)
                .args(["script", "--symfs", "root", "-F", "ip,sym"])
                .succeed();
            assert!(script.contains("leaf_1") && script.contains("run_1"), "{script:.1000}");
        }
    }
}

#[test]
fn raw_and_converted_recordings_give_the_same_report_even_when_moved() {
    let toy = Toy::recorded(&["generations=2", "signal"]);
    toy.inject(&[]);
    let report = folded(&toy.scratch, "perf.data");
    fs::remove_file(toy.dump()).unwrap();
    fs::create_dir(toy.scratch.path("moved")).unwrap();
    toy.scratch.command("mv").args(["out.data", "out.data.jit", "moved"]).succeed();
    assert_eq!(folded(&toy.scratch, "moved/out.data"), report);
}

#[test]
#[ignore = "needs JITPERF_CORPUS"]
fn corpus_recordings_from_other_cpus() {
    let scratch = Scratch::new();
    let chain = ["wl_leaf", "wl_inner", "wl_middle", "wl_outer", "main"];
    for (name, frames, percent) in [
        ("aarch64-unwind", 5, 100.0),
        ("aarch64-perf61-unwind", 5, 100.0),
        ("i686-unwind", 5, 100.0),
        // In two of its samples V8 is still interpreting the callers, which thus have no frames of their own.
        ("aarch64-node", 4, 97.9),
    ] {
        let directory = corpus("cross").join(name);
        let mut report = scratch.jitperf(&["report", "--format", "folded", "-i"]);
        let folded =
            report.arg(directory.join("perf.data")).arg("--symfs").arg(directory.join("root")).succeed();
        let samples = Sample::from_folded(&folded);
        let in_leaf = samples.iter().filter(|sample| sample.frames[0].contains("wl_leaf"));
        Score::of(in_leaf, |sample| sample.has_chain(&chain[..frames])).require(percent, name);
    }
}
