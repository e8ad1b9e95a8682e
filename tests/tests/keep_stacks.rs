//! With `--keep-stacks`, perf's own unwinders walk through packed code, by rules derived from it.

use jitperf_tests::{Perf, Run, Toy};

#[test]
fn packed_code_in_any_memory() {
    for (memory, flags) in [("anonymous", &[][..]), ("heap", &["-no-pie"]), ("bss", &[]), ("memfd", &[])] {
        let toy = Toy::compile(flags);
        toy.record(Perf::DEBIAN, Toy::DWARF)
            .args([&format!("memory={memory}"), "protect", "ms=40"])
            .succeed();
        toy.inject(&["--keep-stacks"]);
        toy.require_exact(&Perf::ALL, memory);
    }
}

#[test]
fn reused_moved_and_inherited_code() {
    for arguments in [&["generations=3", "move", "ms=30"][..], &["fork"]] {
        let toy = Toy::recorded(arguments);
        toy.inject(&["--keep-stacks"]);
        toy.require_exact(&Perf::ALL, arguments);
    }
}

#[test]
fn in_a_directory_that_libdw_treats_specially() {
    let toy = Toy::recorded(&["generations=3"]);
    let directory = tempfile::Builder::new().prefix("jitted-").tempdir_in("/tmp").unwrap();
    let output = directory.path().join("out.data");
    toy.scratch.jitperf(&["inject", "--keep-stacks", "-o"]).arg(&output).succeed();
    std::fs::copy(output, toy.scratch.path("out.data")).unwrap();
    toy.require_exact(&Perf::ALL, "/tmp/jitted-");
}

#[test]
fn the_samples_stay_and_can_be_converted_later() {
    let toy = Toy::recorded(&["generations=2"]);
    toy.inject(&["--keep-stacks"]);
    let registers = |recording| {
        Perf::DEBIAN.command(&toy.scratch).args(["script", "-F", "time,uregs", "-i", recording]).succeed()
    };
    assert_eq!(registers("out.data"), registers("perf.data"));

    std::fs::remove_file(toy.dump()).unwrap();
    std::fs::rename(toy.scratch.path("out.data"), toy.scratch.path("perf.data")).unwrap();
    toy.inject(&[]);
    toy.require_exact(&[Perf::DEBIAN, Perf::LIBDW], "converted from kept stacks");
}
