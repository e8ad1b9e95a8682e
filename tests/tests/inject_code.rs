//! Each sample sees the code that was at its address at its moment, wherever that code lives.

use std::fs;

use jitperf_tests::{Perf, Run, Score, Toy, hotspot_samples};

#[test]
fn code_keeps_its_names_when_its_memory_grows_or_is_protected() {
    for memory in ["anonymous", "heap", "bss", "memfd", "file"] {
        let toy = Toy::recorded(&[&format!("memory={memory}"), "protect"]);
        toy.inject(&[]);
        toy.require_exact(&Perf::ALL, memory);
        let samples = Perf::DEBIAN.samples(&toy.scratch, "out.data");
        Score::of(&samples, |sample| sample.has("leaf_0")).require(75.0, memory);
    }
}

#[test]
fn reused_and_moved_code_is_that_of_the_samples_time() {
    let toy = Toy::recorded(&["generations=3", "move", "ms=40"]);
    toy.inject(&[]);
    toy.require_exact(&Perf::ALL, "reused and moved");
    let samples = Perf::DEBIAN.samples(&toy.scratch, "out.data");
    for leaf in ["leaf_0", "leaf_1", "leaf_2"] {
        Score::of(&samples, |sample| sample.has(leaf)).require(22.0, leaf);
    }
}

#[test]
fn a_forked_child_inherits_code_and_may_move_it() {
    let toy = Toy::recorded(&["fork", "move"]);
    toy.inject(&[]);
    toy.require_exact(&Perf::ALL, "fork");
    Toy::score(&hotspot_samples(&toy.scratch, "out.data")).require(100.0, "Hotspot");
    // Hotspot does not always carry the parent's mappings over, so they must be there under the child's pid.
    let child = Perf::DEBIAN
        .samples(&toy.scratch, "out.data")
        .into_iter()
        .find(|sample| sample.has("leaf_0"))
        .unwrap()
        .pid;
    let events = Perf::DEBIAN
        .command(&toy.scratch)
        .args(["script", "--show-mmap-events", "-F", "pid", "-i", "out.data"])
        .succeed();
    assert!(
        events.lines().any(|line| line.contains(&format!("MMAP2 {child}/")) && line.ends_with("toy_jit"))
    );
}

#[test]
fn exec_ends_the_old_code_even_at_the_same_addresses() {
    let toy = Toy::compile(&["-no-pie"]);
    fs::create_dir(toy.scratch.path("second")).unwrap();
    let mut record = Perf::DEBIAN.record(&toy.scratch, Toy::DWARF);
    record.args(["setarch", "-R"]).arg(&toy.program).args(["generations=2", "exec=dir=second"]).succeed();
    toy.inject(&[]);
    toy.require_exact(&[Perf::DEBIAN, Perf::LIBDW], "exec");
    let samples = Perf::DEBIAN.samples(&toy.scratch, "out.data");
    Score::of(&samples, |sample| sample.has("leaf_0")).require(55.0, "before and after the exec");
}

#[test]
fn few_of_many_functions_make_few_files_and_no_litter() {
    let toy = Toy::recorded(&["extras=200000", "called=100", "generations=0"]);
    let listing = || {
        let entries = [toy.scratch.root().to_owned(), toy.scratch.path("out.data.jit")]
            .map(|path| fs::read_dir(path).unwrap());
        entries.map(Iterator::count)
    };
    toy.inject(&[]);
    let first = listing();
    assert!((50..=100).contains(&first[1]), "{first:?}");
    for _ in 0..9 {
        toy.inject(&[]);
    }
    assert_eq!(listing(), first);

    toy.record(Perf::DEBIAN, Toy::DWARF).succeed();
    toy.inject(&[]);
    assert_eq!(listing()[1], first[1] + 4, "a copy of the replaced recording may need its files");
    toy.scratch.jitperf(&["clean", "."]).succeed();
    assert_eq!(listing()[1], 4);
    toy.require_exact(&[Perf::DEBIAN], "cleaned");
}

#[test]
fn very_many_sampled_functions_share_a_file() {
    // Neighbours keep their distance in the file; functions far apart do not.
    for (extras, case) in [("extras=1500", "neighbours"), ("extras=150000", "scattered")] {
        let toy = Toy::compile(&[]);
        let arguments = [extras, "called=1500", "generations=2", "ms=20", "rounds=1500000"];
        toy.record(Perf::DEBIAN, "-k 1 -F 5000 --call-graph dwarf,1024").args(arguments).succeed();
        toy.inject(&[]);
        assert!(fs::read_dir(toy.scratch.path("out.data.jit")).unwrap().count() < 20);
        toy.require_exact(&Perf::ALL, case);
        let stride = if case == "neighbours" { 1 } else { 100 };
        for (viewer, samples) in [
            ("perf", Perf::LIBDW.samples(&toy.scratch, "out.data")),
            ("Hotspot", hotspot_samples(&toy.scratch, "out.data")),
        ] {
            let numbers: Vec<u32> = (samples
                .iter()
                .filter(|sample| sample.frames.get(1).is_some_and(|caller| caller == "run_extras")))
            .filter_map(|sample| sample.frames[0].strip_prefix("extra_")?.parse().ok())
            .collect();
            assert!(numbers.len() > 1000, "{viewer}, {case}: {}", numbers.len());
            assert!(
                numbers.is_sorted() && numbers.iter().all(|number| number % stride == 0),
                "{viewer}, {case}: {numbers:?}"
            );
        }
    }
}

#[test]
fn a_sample_for_which_the_kernel_has_copied_no_stack_has_its_leaf_and_no_more() {
    let toy = Toy::recorded(&["untouched", "ms=1500"]);
    toy.inject(&[]);
    let (empty, samples) = (toy.times_without_stack(), Perf::DEBIAN.samples(&toy.scratch, "out.data"));
    let mut lone = samples.iter().filter(|sample| empty.contains(&sample.time) && sample.has("leaf_"));
    assert!(lone.clone().count() > 0 && lone.all(|sample| sample.frames == ["leaf_0"]));
    toy.require_exact(&[Perf::DEBIAN], "all the others");
}

#[test]
fn cut_stacks_are_counted_and_the_advice_works() {
    let toy = Toy::recorded(&["deep=12000"]);
    let printed = toy.inject(&[]);
    let size =
        printed.split("--call-graph dwarf,").nth(1).and_then(|rest| rest.split('`').next()).expect(&printed);
    assert!(printed.contains("are cut short") && printed.contains("8192 bytes"), "{printed}");
    assert_eq!(toy.scratch.jitperf(&["check", "perf.data"]).finish().status.code(), Some(1));

    toy.record(Perf::DEBIAN, &format!("-k 1 --call-graph dwarf,{size}")).arg("deep=12000").succeed();
    assert!(toy.inject(&[]).contains(" 0% cut short"));
    toy.require_exact(&[Perf::DEBIAN], "deep");
}

#[test]
fn a_perf_map_alone_gives_names() {
    for memory in ["anonymous", "heap"] {
        let toy = Toy::compile(&[]);
        // The tests may run under the shim, which would turn the map into a dump.
        let mut record = toy.record(Perf::DEBIAN, Toy::DWARF);
        record.args(["perf-map", &format!("memory={memory}")]).env_remove("LD_PRELOAD").succeed();
        let pid = Perf::DEBIAN.samples(&toy.scratch, "perf.data")[0].pid;
        let path = format!("/tmp/perf-{pid}.map");
        let untidy = |line: &str| format!("0x{}  (hot, inlined)\r\n\r\n", line.replacen(' ', "\t0X", 1));
        let map: String = fs::read_to_string(&path).unwrap().lines().map(untidy).collect();
        fs::write(&path, format!("\u{feff}{map}not a line\n")).unwrap();
        let printed = toy.inject(&[]);
        fs::remove_file(&path).unwrap();
        assert!(
            printed.contains(&format!("offset {} ", map.len() + 3))
                && printed.contains("1 line not understood"),
            "{printed}"
        );
        for perf in Perf::ALL {
            let samples = perf.samples(&toy.scratch, "out.data");
            Score::of(&samples, |sample| sample.frames[0] == "leaf_0  (hot, inlined)")
                .require(80.0, (memory, perf));
        }
    }
}
