//! Three levels of inlining, from the C interface to each viewer.

use std::fs;
use std::path::PathBuf;

use jitperf_tests::{Chain, Perf, Run, Scratch, ShownSample, built, hotspot_inlined_samples, project};

const NAMES: [&str; 4] = ["third", "second", "first", "outer"];
const PLACES: [&str; 4] = ["c.toy:41", "b.toy:31", "a.toy:21", "main.toy:11"];

fn recorded() -> Scratch {
    let scratch = Scratch::new();
    let program = scratch
        .compile("tests/programs/inlining_jit.c", &[&format!("-I{}", project("capi/include").display())]);
    let preload = format!("LD_PRELOAD={}", built("libjitperf_preload.so").display());
    Perf::DEBIAN.record(&scratch, "-k 1 --call-graph dwarf").args(["env", &preload]).arg(program).succeed();
    scratch
}

fn chain() -> Chain {
    Chain::new(&NAMES).called_by(&["main"]).without_root()
}

/// The program has a JIT phase and a native phase, whose lengths depend on the CPU. Each is judged without the other.
fn without_phase(samples: &[ShownSample], function: &str) -> Vec<ShownSample> {
    samples.iter().filter(|sample| !sample.frames.iter().any(|frame| frame == function)).cloned().collect()
}

/// The stacks must have every level, and not only the outer ones.
#[track_caller]
fn require_all_levels(samples: &[ShownSample], viewer: &str) {
    chain().score(&without_phase(samples, "native_outer")).require(100.0, viewer);
    let innermost = samples.iter().filter(|sample| sample.frames.starts_with(&NAMES.map(String::from)));
    assert!(innermost.count() >= 20, "{viewer}: {:?}", samples.get(samples.len() / 4));
}

#[test]
fn three_addr2lines_agree() {
    let scratch = recorded();
    scratch.inject(&[]);
    let files = fs::read_dir(scratch.path("out.data.jit")).unwrap().map(|entry| entry.unwrap().path());
    let file: PathBuf = files
        .filter(|path| path.is_file())
        .find(|path| path.extension().is_some_and(|it| it == "so"))
        .unwrap();
    let symbols = scratch.command("nm").arg(&file).succeed();
    let start = symbols.lines().find(|line| line.ends_with(" outer")).unwrap().split(' ').next().unwrap();
    let address = format!("{:#x}", u64::from_str_radix(start, 16).unwrap() + 4);
    for tool in ["addr2line", "llvm-addr2line", "eu-addr2line"] {
        let printed = scratch.command(tool).args(["-f", "-i", "-e"]).arg(&file).arg(&address).succeed();
        let lines: Vec<_> = printed.lines().collect();
        let names: Vec<_> = lines.iter().step_by(2).map(|line| line.split(' ').next().unwrap()).collect();
        let places_agree = lines[1..].iter().step_by(2).zip(PLACES).all(|(line, place)| line.contains(place));
        assert!(names == NAMES && places_agree, "{tool}: {printed}");
    }
}

#[test]
fn our_reports_hotspot_and_pprof_agree() {
    let scratch = recorded();
    scratch.inject(&[]);
    for recording in ["perf.data", "out.data"] {
        let samples = scratch.stacks(recording);
        require_all_levels(&samples, recording);
        let native = Chain::new(&["native_third", "native_second", "native_first", "native_outer"]);
        native.called_by(&["main"]).score(&without_phase(&samples, "outer")).require(100.0, "native");
        assert!(samples.iter().any(|sample| sample.has("native_third")));
    }
    require_all_levels(&hotspot_inlined_samples(&scratch, "out.data"), "Hotspot");

    scratch.jitperf(&["report", "-i", "out.data", "--format", "pprof", "-o", "out.pb.gz"]).succeed();
    let traces = scratch
        .command("go")
        .args(["tool", "pprof", "-symbolize=none", "-traces", "-lines", "out.pb.gz"])
        .succeed();
    let lines: Vec<_> = traces.lines().skip_while(|line| !line.contains(" third ")).take(4).collect();
    assert_eq!(lines.len(), 4, "{traces}");
    for (level, line) in lines.iter().enumerate() {
        let expected = format!(" {} {}", NAMES[level], PLACES[level]);
        assert!(line.contains(&expected) && line.contains("(inline)") == (level < 3), "{traces}");
    }
}

#[test]
fn perf_expands_them_in_stacks_that_it_unwinds_itself() {
    let scratch = recorded();
    scratch.inject(&["--keep-stacks"]);
    for perf in Perf::ALL {
        let script = perf
            .command(&scratch)
            .args("script --inline --ns -F pid,tid,time,ip,sym,dso -i out.data".split(' '))
            .succeed();
        require_all_levels(&ShownSample::parse(&script), perf.0);
    }
}
