//! Recordings of other CPUs' programs give their stacks here. `scripts/make-foreign-fixtures` makes them.

use jitperf_tests::{Chain, Perf, Run, Score, Scratch, ShownSample, corpus, project};

const CHAIN: [&str; 6] = ["wl_leaf", "wl_inner", "wl_middle", "wl_outer", "main", "_start"];

fn report(scratch: &Scratch, arguments: &[&str]) -> Vec<ShownSample> {
    ShownSample::from_folded(&scratch.jitperf(&["report", "--format", "folded"]).args(arguments).succeed())
}

/// The program logs no unwind info, and has no frame pointers below `wl_outer`.
#[track_caller]
fn require_exact(samples: &[ShownSample], case: &str) {
    Chain::workload().called_by(&CHAIN[4..]).score(samples).require(100.0, case);
    let in_jit = samples.iter().filter(|sample| sample.has("wl_"));
    Score::of(in_jit, |sample| sample.frames == CHAIN[CHAIN.len().saturating_sub(sample.frames.len())..])
        .require(100.0, case);
}

fn check_fixture(cpu: &str) {
    let scratch = Scratch::new();
    scratch.command("tar").arg("xzf").arg(project(&format!("tests/fixtures/foreign/{cpu}.tar.gz"))).succeed();
    require_exact(&report(&scratch, &["-i", "perf.data", "--symfs", "."]), cpu);
    scratch.jitperf(&["inject", "-i", "perf.data", "-o", "jit.data", "--symfs", "."]).succeed();
    require_exact(&report(&scratch, &["-i", "jit.data", "--symfs", "."]), cpu);
}

#[test]
fn aarch64_with_signed_return_addresses() {
    check_fixture("aarch64");
}

#[test]
fn i686() {
    check_fixture("i686");
}

#[test]
fn an_i686_program_on_this_64_bit_kernel() {
    let scratch = Scratch::new();
    let flags = "-O1 -ffreestanding -nostdlib -static -fno-pie -fno-stack-protector -o jit";
    scratch
        .command("i686-linux-gnu-gcc")
        .args(flags.split(' '))
        .arg(project("tests/fixtures/foreign/jit.c"))
        .succeed();
    Perf::DEBIAN.record(&scratch, "-k 1 --call-graph dwarf,512").arg("./jit").succeed();
    require_exact(&report(&scratch, &["-i", "perf.data"]), "i686");
}

#[test]
#[ignore = "needs the corpus"]
fn the_corpus_recordings_give_their_chains() {
    // That of Node lacks Node's library, and starts while the leaf's callers are interpreted and have no
    // names.
    let cases = [
        ("aarch64-unwind", 5, 100.0),
        ("aarch64-perf61-unwind", 5, 100.0),
        ("i686-unwind", 5, 100.0),
        ("aarch64-node", 4, 95.0),
    ];
    for (name, frames, percent) in cases {
        let [recording, root] = ["perf.data", "root"].map(|file| corpus(&format!("cross/{name}/{file}")));
        let samples =
            report(&Scratch::new(), &["-i", recording.to_str().unwrap(), "--symfs", root.to_str().unwrap()]);
        Chain::workload()
            .called_by(&CHAIN[4..frames])
            .without_root()
            .in_at_least(50)
            .score(&samples)
            .require(percent, name);
    }
}
