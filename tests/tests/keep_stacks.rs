//! With `--keep-stacks`, perf's own unwinders walk through packed code, by rules derived from it.

use jitperf_tests::{Perf, Run, ShownSample, Toy};

/// perf 7.2 keeps the rules of the first file that it has seen at an address for as long as the process lives.
fn older_perfs() -> Vec<Perf> {
    Perf::ALL.into_iter().filter(|&perf| perf != Perf::NEWEST).collect()
}

#[test]
fn packed_code_in_any_memory() {
    for (memory, flags) in [("anonymous", &[][..]), ("heap", &["-no-pie"]), ("bss", &[]), ("memfd", &[])] {
        let toy = Toy::compile(flags);
        toy.record(Perf::DEBIAN, Toy::DWARF)
            .args([&format!("memory={memory}"), "protect", "ms=40"])
            .succeed();
        toy.inject(&["--keep-stacks"]);
        // The program's own file covers its bss.
        toy.require_exact(&if memory == "bss" { older_perfs() } else { Perf::ALL.to_vec() }, memory);
    }
}

#[test]
fn inherited_code() {
    let toy = Toy::recorded(&["fork"]);
    toy.inject(&["--keep-stacks"]);
    toy.require_exact(&Perf::ALL, "fork");
}

#[test]
fn reused_and_moved_code() {
    let toy = Toy::recorded(&["generations=3", "move", "ms=30"]);
    toy.inject(&["--keep-stacks"]);
    toy.require_exact(&older_perfs(), "reused and moved");
    let mut samples = Perf::NEWEST.samples(&toy.scratch, "out.data");
    samples.retain(|sample: &ShownSample| sample.frames.first().is_some_and(|leaf| leaf.ends_with("_0")));
    Toy::score(&samples).require(100.0, "the first code at each address");
}

#[test]
fn in_a_directory_that_libdw_treats_specially() {
    for (arguments, perfs) in [(&["generations=3"][..], older_perfs()), (&[], vec![Perf::NEWEST])] {
        let toy = Toy::recorded(arguments);
        let directory = Perf::dump_directory();
        let output = directory.path().join("out.data");
        toy.scratch.jitperf(&["inject", "--keep-stacks", "-o"]).arg(&output).succeed();
        std::fs::copy(output, toy.scratch.path("out.data")).unwrap();
        toy.require_exact(&perfs, "/tmp/jitted-");
    }
}
