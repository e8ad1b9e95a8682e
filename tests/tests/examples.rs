//! The Rust examples under real `perf record`, through `jitperf inject`, as the seven perf builds show them.

use std::collections::BTreeSet;
use std::path::Path;

use jitdump_format::{Dump, Record};
use jitperf_tests::{Perf, Run, Score, Scratch, ShownSample, built, project, remove_litter};

/// Every call that the examples' JIT code makes, as callee and caller. The outermost have native callers.
const CALLS: &[(&str, &str)] = &[
    ("toy::stir", "toy::mix"),
    ("toy::mix", "toy::block"),
    ("toy::squeeze", "toy::block"),
    ("toy::block", "toy::checksum"),
    ("toy::checksum", "example_vm"),
    ("clif::leaf", "clif::inner"),
    ("clif::inner", "clif::middle"),
    ("clif::middle", "clif::outer"),
    ("clif::outer", "example_cranelift::main"),
];

fn record(perf: Perf, example: &str, flags: &str) -> Scratch {
    let scratch = Scratch::new();
    let mut command = perf.record(&scratch, "-k 1 --call-graph dwarf --user-callchains");
    command.arg(built(example)).args(["--rounds", "300"]).args(flags.split_whitespace()).succeed();
    scratch.jitperf(&["inject", "-i", "perf.data", "-o", "out.data"]).succeed();
    scratch
}

/// The converted samples, after requiring that none is in JIT code with no name. Native files have nameless
/// code of their own, such as `_init` of a stripped library.
#[track_caller]
fn shown_by(perf: Perf, scratch: &Scratch) -> Vec<ShownSample> {
    let leaves = perf.command(scratch).args("script -G -F ip,sym,dso -i out.data".split(' ')).succeed();
    let is_native = |file: &str| {
        file == "[vdso]" || Path::new(file).is_file() && !file.contains("/jitted-") && !file.ends_with(".map")
    };
    let mut nameless = leaves.lines().filter_map(|leaf| leaf.split_once("[unknown] (")?.1.strip_suffix(')'));
    assert_eq!(nameless.find(|file| !is_native(file)), None, "{perf:?}: a sample has no name");
    perf.samples(scratch, "out.data")
}

fn caller_of(function: &str) -> Option<&'static str> {
    CALLS.iter().find(|call| call.0 == function).map(|call| call.1)
}

fn is_exact(sample: &ShownSample) -> bool {
    has_exact_calls(sample) && sample.reaches_root()
}

fn has_exact_calls(sample: &ShownSample) -> bool {
    let jit_frames = sample.frames.iter().take_while(|frame| caller_of(frame).is_some()).count();
    // Some builds of perf do not demangle, so a name is matched by its parts.
    let is_right = |call: &[String]| {
        caller_of(&call[0]).is_some_and(|caller| caller.split("::").all(|part| call[1].contains(part)))
    };
    sample.frames.windows(2).take(jit_frames).all(is_right) && sample.frames.len() > jit_frames
}

/// Requires that each sample in JIT code has its exact chain.
#[track_caller]
fn require_exact(mut samples: Vec<ShownSample>, case: impl std::fmt::Debug) {
    let total = samples.len();
    samples.retain(|sample| caller_of(&sample.frames[0]).is_some());
    assert!(samples.len() * 2 > total, "{case:?}: {} of {total} samples are in JIT code", samples.len());
    Score::of(&samples, is_exact).require(100.0, case);
}

#[track_caller]
fn require_exact_everywhere(example: &str, flags: &str) {
    let scratch = record(Perf::DEBIAN, example, flags);
    // Under perf, Cranelift writes a perf map of its own.
    remove_litter(&Perf::DEBIAN.samples(&scratch, "perf.data"));
    for perf in Perf::ALL {
        require_exact(shown_by(perf, &scratch), (perf, flags));
    }
    let folded = scratch.jitperf(&["report", "--format", "folded"]).succeed();
    assert!(!folded.lines().any(|stack| stack.starts_with("[unknown] ")), "a sample has no name: {folded}");
    require_exact(ShownSample::from_folded(&folded), ("report on the raw recording", flags));
}

#[test]
fn vm_stacks_are_exact_wherever_the_code_is_and_in_any_order() {
    for place in ["", "--heap"] {
        for order in ["ascending", "descending", "mixed"] {
            require_exact_everywhere("example-vm", &format!("{place} --order {order}"));
        }
    }
}

#[test]
fn each_perf_can_be_the_recorder() {
    for perf in Perf::ALL {
        require_exact(shown_by(perf, &record(perf, "example-vm", "")), perf);
    }
}

#[test]
fn vm_stacks_are_exact_without_unwind_info() {
    require_exact_everywhere("example-vm", "--no-unwind");
    require_exact_everywhere("example-vm", "--no-unwind --heap --order descending");
}

/// `stir` is little but a prologue and an epilogue, which is what makes the scores above mean something.
#[test]
fn samples_land_in_prologues_and_epilogues() {
    let has_sample_without_whole_frame = || {
        let scratch = record(Perf::DEBIAN, "example-vm", "--no-unwind --rounds 400");
        require_exact(shown_by(Perf::DEBIAN, &scratch), "stir");
        let leaves = Perf::DEBIAN
            .command(&scratch)
            .args("script -i out.data -G -F ip,sym,symoff".split(' '))
            .succeed();
        // These are the offsets of `push`, `sub`, `pop` and `ret`.
        let offsets = ["0x0", "0x1", "0x23", "0x24"];
        offsets.iter().any(|offset| leaves.contains(&format!("toy::stir+{offset}\n")))
    };
    // In some runs, a CPU takes all its interrupts at the same three instructions.
    assert!((0..10).any(|_| has_sample_without_whole_frame()));
}

#[test]
fn cranelift_stacks_are_exact() {
    jitperf_tests::needs_cranelift();
    require_exact_everywhere("example-cranelift", "");
    require_exact_everywhere("example-cranelift", "--no-unwind");
}

#[test]
fn cranelifts_own_tables_give_exact_stacks_in_stock_perf_too() {
    jitperf_tests::needs_cranelift();
    let scratch = Scratch::new();
    let dumps = Perf::dump_directory();
    let mut record = Perf::DEBIAN.record(&scratch, "-k 1 --call-graph dwarf");
    record
        .arg(built("example-cranelift"))
        .args(["--rounds", "500", "--tables"])
        .env("JITPERF_DIR", dumps.path())
        .succeed();
    for perf in Perf::ALL {
        let samples = perf.samples_after_stock_inject(&scratch);
        remove_litter(&samples);
        let in_jit = samples
            .iter()
            .filter(|sample| sample.frames.first().is_some_and(|leaf| caller_of(leaf).is_some()));
        Score::of(in_jit, is_exact).require(100.0, perf);
    }
}

#[test]
fn perf_shows_the_vms_lines_and_instructions() {
    let scratch = record(Perf::DEBIAN, "example-vm", "");
    let source = std::fs::read_to_string(project("examples/vm/checksum.toy")).unwrap();
    let function_at =
        |line: usize| source.lines().take(line).filter_map(|text| text.strip_prefix("fn ")).last();
    for perf in Perf::ALL {
        let run = |arguments: &str| perf.command(&scratch).args(arguments.split(' ')).succeed();
        let report = run("report -i out.data --stdio --no-children -g none -q --sort srcline,sym");
        let rows: Vec<&str> = report.lines().filter(|row| row.contains("toy::")).collect();
        assert!(rows.len() >= 5, "{perf:?}: {report}");
        for row in rows {
            let line =
                row.split_once("checksum.toy:").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
            let function = line.and_then(function_at).unwrap_or_else(|| panic!("{perf:?}: {row}"));
            assert!(row.contains(&format!("toy::{function}")), "{perf:?}: {row}");
        }
        let listing = run("annotate -i out.data --stdio -s toy::squeeze");
        assert!(listing.contains("imul") && listing.contains("xor 40503"), "{perf:?}: {listing}");
    }
}

#[test]
fn the_vm_inlines_three_levels_and_stock_perf_still_has_names_and_lines() {
    let scratch = Scratch::new();
    let result =
        |flags: &[&str]| scratch.command(built("example-vm")).args(["--rounds", "2"]).args(flags).succeed();
    assert_eq!(result(&["--inline"]), result(&[]));

    let scratch = Scratch::new();
    let mut record = Perf::DEBIAN.record(&scratch, "-k 1");
    record.arg(built("example-vm")).args(["--inline", "--rounds", "300"]).succeed();
    let dump = scratch.command("sh").args(["-c", "cat jitted-*/jit-*.dump"]).finish().stdout;
    let mut stacks = BTreeSet::new();
    for entry in Dump::parse(&dump).unwrap().records() {
        let Record::DebugInfo(info) = entry.unwrap().record else { continue };
        for inlines in info.inline_info().iter().map(|info| info.read(u64::MAX).unwrap()) {
            stacks.extend(inlines.rows().map(|(_, frames)| {
                frames
                    .map(|frame| format!("{}:{}", frame.name.escape_ascii(), frame.line))
                    .collect::<Vec<_>>()
            }));
        }
    }
    assert!(stacks.contains(
        &["toy::stir:4", "toy::mix:10", "toy::block:25", "toy::checksum:33"].map(String::from)[..]
    ));

    for perf in Perf::ALL {
        let inject =
            perf.command(&scratch).args("inject --jit -f -i perf.data -o stock.data".split(' ')).finish();
        assert!(inject.status.success() && inject.stderr.is_empty(), "{perf:?}: {inject:?}");
        let report = "report -i stock.data --stdio -q --sort sym,srcline";
        let report = perf.command(&scratch).args(report.split(' ')).succeed();
        let hottest = report.lines().next().unwrap();
        assert!(hottest.contains("toy::checksum") && hottest.contains("checksum.toy:"), "{perf:?}: {report}");
        std::fs::remove_dir_all(scratch.path(".debug")).ok();
    }
}

#[test]
fn vm_computes_what_the_program_says() {
    let scratch = Scratch::new();
    let run = |program: &str| {
        std::fs::write(scratch.path("test.toy"), program).unwrap();
        scratch.command(built("example-vm")).args(["--rounds", "1", "test.toy"]).finish()
    };
    let output = run(
        "fn twice\n mul 2\nend\nfn main\n repeat 3\n repeat 2\n call twice\n end\n add 1\n end\n xor 1\nend",
    );
    assert_eq!(output.stdout, b"84\n");
    let output = run("fn main\n call main\nend");
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("line 2"));
}
