//! The agent's dumps through tools that are not ours: `perf inject --jit` in seven builds, and samply.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use jitperf_tests::{Chain, Perf, Run, Score, Scratch, ShownSample, built, project, tool};

const DWARF: &str = "-k 1 --call-graph dwarf,8192";
const CHAIN: [&str; 14] =
    ["f11", "f10", "f9", "f8", "f7", "f6", "f5", "f4", "f3", "f2", "f1", "f0", "run", "main"];

struct Jit {
    scratch: Scratch,
    program: PathBuf,
    dumps: tempfile::TempDir,
}

impl Jit {
    fn new(flags: &[&str]) -> Self {
        let scratch = Scratch::new();
        let (include, library) = (project("capi/include"), built("libjitperf.so"));
        let linking = ["-I", include.to_str().unwrap(), "-DJITPERF_LINK", library.to_str().unwrap()];
        let program = scratch.compile("tests/programs/packed_jit.c", &[&linking, flags].concat());
        Self { scratch, program, dumps: Perf::dump_directory() }
    }

    fn record(&self, options: &str, arguments: &str) -> Command {
        let mut command = Perf::DEBIAN.record(&self.scratch, options);
        command.arg(&self.program).args(arguments.split_whitespace()).env("JITPERF_DIR", self.dumps.path());
        command
    }

    fn samples(&self, perf: Perf) -> Vec<ShownSample> {
        perf.samples_after_stock_inject(&self.scratch)
    }

    #[track_caller]
    fn require_whole_stacks(&self, perfs: &[Perf], case: &str) {
        for &perf in perfs {
            exact(&self.samples(perf)).require(100.0, (case, perf));
        }
    }
}

/// Of the samples in the leaf, those with exactly the true chain.
#[track_caller]
fn exact(samples: &[ShownSample]) -> Score {
    let in_leaf: Vec<_> =
        samples.iter().filter(|sample| sample.frames.first().is_some_and(|leaf| leaf == CHAIN[0])).collect();
    assert!(
        in_leaf.len() * 3 > samples.len(),
        "{} of {} samples name the leaf",
        in_leaf.len(),
        samples.len()
    );
    Score::of(in_leaf, |sample| sample.frames.get(..CHAIN.len()).is_some_and(|frames| frames == CHAIN))
}

fn whole_stacks_in_each_kind_of_memory(flags: &[&str]) {
    for arguments in ["", "heap descending long"] {
        let jit = Jit::new(flags);
        jit.record(DWARF, arguments).succeed();
        jit.require_whole_stacks(&Perf::ALL, arguments);
    }
}

#[test]
fn packed_code_has_whole_stacks_in_a_position_independent_program() {
    whole_stacks_in_each_kind_of_memory(&["-fPIE", "-pie"]);
}

#[test]
fn packed_code_has_whole_stacks_in_a_program_at_a_fixed_address() {
    whole_stacks_in_each_kind_of_memory(&["-fno-PIE", "-no-pie"]);
}

#[test]
fn without_the_recipe_libunwind_has_only_names() {
    let jit = Jit::new(&[]);
    jit.record(DWARF, "descending").env("JITPERF_STOCK_PERF", "0").succeed();
    assert_eq!(exact(&jit.samples(Perf::LIBUNWIND)).percent(), 0.0);
    jit.require_whole_stacks(&[Perf::LIBDW, Perf::NEWEST], "no recipe");
}

#[test]
fn names_still_work_when_the_reserve_has_run_out() {
    let jit = Jit::new(&["-fno-PIE", "-no-pie"]);
    jit.record(DWARF, "heap bulk").succeed();
    assert_eq!(exact(&jit.samples(Perf::LIBUNWIND)).percent(), 0.0);
    jit.require_whole_stacks(&[Perf::LIBDW, Perf::NEWEST], "no reserve");
}

#[test]
fn the_other_writers_give_whole_stacks_too() {
    for variable in [("JITPERF_BACKEND", "writev"), ("JITPERF_THREAD", "1")] {
        let jit = Jit::new(&[]);
        jit.record(DWARF, "").envs([variable]).succeed();
        jit.require_whole_stacks(&[Perf::DEBIAN], variable.0);
    }
}

#[test]
fn perf_converts_the_dump_once_and_finds_the_last_line() {
    let jit = Jit::new(&[]);
    jit.record(DWARF, "").succeed();
    jit.samples(Perf::LIBUNWIND);
    let perf = |arguments: &str| Perf::LIBUNWIND.command(&jit.scratch).args(arguments.split(' ')).succeed();
    let maps = perf("script -i stock.data -G -F pid --show-mmap-events");
    let loads_and_shadows = maps.lines().filter(|line| line.ends_with("-12.so")).count();
    assert_eq!(loads_and_shadows, 2, "{maps}");
    let lines = perf("report -i stock.data --stdio -g none --no-children --sort sym,srcline");
    assert!(lines.contains("chain.src:211"), "{lines}");
}

#[test]
fn code_that_is_mapped_twice_resolves_where_it_runs() {
    let jit = Jit::new(&[]);
    jit.record(DWARF, "memfd").succeed();
    jit.require_whole_stacks(&[Perf::DEBIAN, Perf::LIBDW, Perf::NEWEST], "memfd");
}

#[test]
fn moved_code_has_whole_stacks() {
    let jit = Jit::new(&[]);
    jit.record(DWARF, "move").succeed();
    jit.require_whole_stacks(&Perf::ALL, "move");
}

#[test]
fn code_that_lies_a_multiple_of_4_gib_from_the_reserve_has_whole_stacks() {
    let jit = Jit::new(&[]);
    jit.record(DWARF, "aligned").succeed();
    jit.require_whole_stacks(&[Perf::DEBIAN, Perf::LIBUNWIND], "aligned");
}

#[test]
fn the_example_vms_have_whole_stacks_in_every_perf() {
    let (scratch, dumps) = (Scratch::new(), Perf::dump_directory());
    let (include, library) = (format!("-I{}", project("capi/include").display()), built("libjitperf.so"));
    let linking = [&include, "-DJITPERF_LINK", library.to_str().unwrap()];
    let in_c = scratch.compile("examples/c/vm.c", &linking);
    // Trampolines lie inside the file that has the agent, which here has frames on the stack too.
    let archive = built("libjitperf.a");
    let interpreter = scratch
        .compile("examples/recipes/interpreter.c", &[&include, "-DJITPERF_LINK", archive.to_str().unwrap()]);
    let toy = ["toy::stir", "toy::mix", "toy::block", "toy::checksum"];
    let vms = [
        (in_c, "0.2", Chain::workload().called_by(&["main"])),
        (built("example-vm"), "--rounds 300", Chain::new(&toy)),
        (
            interpreter,
            "",
            Chain::new(&["toy::count", "toy::walk", "toy::start"])
                .through(&["evaluate"])
                .called_by(&["main"]),
        ),
    ];
    for (vm, arguments, chain) in vms {
        for recorder in [Perf::DEBIAN, Perf::NEWEST] {
            let mut record = recorder.record(&scratch, "-k 1 --call-graph dwarf");
            record.arg(&vm).args(arguments.split_whitespace()).env("JITPERF_DIR", dumps.path());
            record.env("JITPERF_ENABLED", "1").succeed();
            let in_vdso = recorder.times_in_vdso(&scratch);
            let readers = if recorder == Perf::DEBIAN { &Perf::ALL[..] } else { &[Perf::NEWEST] };
            for perf in readers {
                let mut samples = perf.samples_after_stock_inject(&scratch);
                // The chain has no branch for `squeeze`.
                samples.retain(|sample| !sample.has("toy::squeeze") && !in_vdso.contains(&sample.time));
                chain.score(&samples).require(100.0, (&vm, recorder, perf));
            }
        }
    }
}

#[test]
fn forked_workers_inherit_names_without_a_copy_of_the_dump() {
    let jit = Jit::new(&[]);
    // Stock perf makes a file of each function, which is slow. `JITPERF_INHERITED=10000` makes it the long run.
    let inherited = std::env::var("JITPERF_INHERITED").unwrap_or("300".into());
    jit.record(DWARF, "fork").env("FUNCTIONS", inherited).succeed();
    let dumps = fs::read_dir(jit.dumps.path())
        .unwrap()
        .flat_map(|entry| fs::read_dir(entry.unwrap().path()).unwrap());
    let mut sizes: Vec<_> = dumps.map(|dump| dump.unwrap().metadata().unwrap().len()).collect();
    sizes.sort();
    assert!(sizes.len() == 17 && sizes[15] < 1000, "{sizes:?}");
    for perf in [Perf::DEBIAN, Perf::LIBDW, Perf::NEWEST] {
        let samples = jit.samples(perf);
        exact(&samples).require(100.0, perf);
        let mut workers: Vec<_> =
            samples.iter().filter(|sample| sample.has(CHAIN[0])).map(|sample| sample.pid).collect();
        workers.dedup();
        assert_eq!(workers.len(), 32);
    }
}

#[test]
fn a_profiler_that_attaches_late_sees_earlier_functions() {
    let jit = Jit::new(&[]);
    let mut command = jit.scratch.command(&jit.program);
    command.arg("wait").env("JITPERF_DIR", jit.dumps.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut process = command.spawn().unwrap();
    BufReader::new(process.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    Perf::DEBIAN
        .record(&jit.scratch, &format!("{DWARF} -p {}", process.id()))
        .args(["sleep", "0.6"])
        .succeed();
    assert!(process.wait().unwrap().success());
    jit.require_whole_stacks(&[Perf::DEBIAN, Perf::LIBDW, Perf::NEWEST], "attached");
}

#[test]
fn samply_names_every_function() {
    let jit = Jit::new(&[]);
    jit.record(DWARF, "leaves").succeed();
    let import = ["import", "perf.data", "--save-only", "-o", "profile.json"];
    jit.scratch.command(tool("samply/bin/samply")).args(import).succeed();
    // The profile holds only the names of functions that were sampled.
    let profile = fs::read_to_string(jit.scratch.path("profile.json")).unwrap();
    for name in &CHAIN[..12] {
        assert!(profile.contains(&format!("\"{name}\"")), "{name} is missing");
    }
}
