//! Recordings that are read somewhere else.

use std::fs;

use jitperf_tests::{Chain, Perf, Run, Scratch, ShownSample, Toy, project};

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
        Toy::score(&ShownSample::from_folded(&report)).require(100.0, archive);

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

/// The files are as version 0.1.0 wrote them. They must never be made anew.
#[test]
fn what_the_first_release_wrote_still_opens() {
    let scratch = Scratch::new();
    scratch.command("tar").arg("xf").arg(project("tests/fixtures/0.1.0/converted.tar.gz")).succeed();
    let samples = ShownSample::from_folded(&folded(&scratch, "perf.data"));
    Chain::workload()
        .called_by(&["main", "_start"])
        .score(&samples)
        .require(100.0, "an archive of a converted recording");

    // `record` left its recordings unmarked. Its callers' addresses are inside their calls all the same.
    let recorded = Scratch::new();
    recorded.command("tar").arg("xf").arg(project("tests/fixtures/0.1.0/recorded.tar.gz")).succeed();
    Chain::workload()
        .called_by(&["main", "_start"])
        .score(&recorded.stacks("perf.data"))
        .require(100.0, "recorded");
    let checked = recorded.jitperf(&["check", "perf.data"]).succeed();
    assert!(checked.contains("100% whole") && !checked.contains("warning"), "{checked}");
    recorded.inject(&[]);
    assert!(
        Perf::DEBIAN
            .command(&recorded)
            .args(["evlist", "-v", "-i", "out.data"])
            .succeed()
            .contains("max_stack: 8000")
    );

    let checked = scratch.jitperf(&["check"]).arg(project("tests/fixtures/0.1.0/agent.dump")).succeed();
    assert!(
        checked.contains("4 functions, 4 with source lines, 4 with unwind rules")
            && !checked.contains("warning"),
        "{checked}"
    );
}
