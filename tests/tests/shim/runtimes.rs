//! Unmodified runtimes, under real perf.

use std::collections::HashSet;
use std::ffi::OsStr;

use jitperf_tests::{Background, Chain, Perf, Run, Scratch, ShownSample, project, tool, wait_for};

use crate::{dumps, include_flag, library, preloaded, throws};

const DART: &str = "dart-sdk/bin/dart";
const DART_MAP: &str = "--generate-perf-events-symbols";

/// Records a command, deletes its perf map, injects, and gives the stacks that perf then shows.
fn profile(scratch: &Scratch, command: &[&dyn AsRef<OsStr>]) -> Vec<ShownSample> {
    let mut record = Perf::DEBIAN.record(scratch, "-k 1 -F 499 --call-graph dwarf,16384");
    record.arg("env").arg(format!("LD_PRELOAD={}", library().display())).args(command).succeed();
    dumps::take_perf_maps(scratch);
    scratch.jitperf(&["inject", "-i", "perf.data", "-o", "jit.data"]).succeed();
    Perf::LIBDW.samples(scratch, "jit.data")
}

fn lines_of(scratch: &Scratch, name: &str) -> Vec<String> {
    dumps::functions(scratch).into_iter().filter(|it| it.name == name).flat_map(|it| it.lines).collect()
}

#[track_caller]
fn wait_until(mut is_so: impl FnMut() -> bool) {
    wait_for(|| is_so().then_some(()));
}

#[test]
fn the_c_example_links_nothing() {
    for flags in [["-fPIE", "-pie"], ["-fno-pie", "-no-pie"]] {
        let scratch = Scratch::new();
        let vm = scratch.compile("examples/c/vm.c", &[&include_flag(), flags[0], flags[1]]);
        scratch.command(&vm).arg("0.01").env_remove("LD_PRELOAD").succeed();
        assert!(dumps::paths(&scratch).is_empty());
        Chain::workload().called_by(&["main"]).score(&profile(&scratch, &[&vm, &"0.3"])).require(99.0, flags);
    }
}

#[test]
fn code_with_rules_and_no_name_unwinds() {
    let scratch = Scratch::new();
    let program = throws(&scratch, &[]);
    let samples = profile(&scratch, &[&program]);
    Chain::new(&["spin"])
        .called_by(&["jit_0x10000000", "through_jit(void (*)())", "main"])
        .score(&samples)
        .require(99.0, "C++");
}

#[test]
fn dart() {
    let workload = project("tests/workloads/chain.dart");
    Chain::workload()
        .in_at_least(25)
        .score(&profile(&Scratch::new(), &[&tool(DART), &DART_MAP, &workload, &"30000"]))
        .require(99.0, "Dart");
}

#[test]
fn the_dart_example_logs_its_own_code() {
    let samples = profile(&Scratch::new(), &[&tool(DART), &DART_MAP, &project("examples/dart/jit.dart")]);
    Chain::new(&["generated::countdown"])
        .called_by(&["spin", "main"])
        .through(&["CallNative", "*::_main_#ffi", "::_main_#ffi"])
        .in_at_least(20)
        .score(&samples)
        .require(99.0, "Dart");
}

#[test]
fn a_killed_dart_keeps_every_name_of_its_map() {
    let scratch = Scratch::new();
    let mut dart = preloaded(&scratch, tool(DART));
    let dart = dart.arg(DART_MAP).arg(project("tests/workloads/chain.dart")).arg("100000000");
    let dart = Background::start(dart);
    let map = format!("/tmp/perf-{}.map", dart.pid());
    wait_until(|| {
        !dumps::paths(&scratch).is_empty() && std::fs::metadata(&map).is_ok_and(|map| map.len() > 100_000)
    });
    drop(dart);
    let logged: HashSet<_> = dumps::functions(&scratch)
        .iter()
        .map(|function| format!("{:x} {:x} {}", function.address, function.code.len(), function.name))
        .collect();
    let map = dumps::take_perf_maps(&scratch);
    let whole_lines = &map[..map.rfind('\n').unwrap()];
    let lost: Vec<_> = whole_lines.lines().filter(|line| !logged.contains(*line)).take(5).collect();
    assert_eq!(lost, [""; 0]);
}

#[test]
fn node() {
    // V8 gives interpreted functions no frames of their own names, unless it is asked to.
    let (map, frames) = ("--perf-basic-prof", "--interpreted-frames-native-stack");
    let workload = project("tests/workloads/chain.js");
    let samples =
        profile(&Scratch::new(), &[&"node", &map, &frames, &"--no-turbo-inlining", &workload, &"0.7"]);
    Chain::workload().in_at_least(50).score(&samples).require(99.0, "Node");
}

#[test]
fn cpython_3_12() {
    let python = tool("python-3.12/bin/python");
    let samples =
        profile(&Scratch::new(), &[&python, &"-Xperf", &project("tests/workloads/chain.py"), &"0.5"]);
    Chain::workload().through_cpython().in_at_least(50).score(&samples).require(99.0, "CPython");
}

#[test]
fn lli_with_each_of_its_linkers() {
    for engine in ["-jit-kind=orc", "-jit-kind=mcjit", "-jit-linker=jitlink"] {
        let scratch = Scratch::new();
        // LLVM writes a dump of its own, by default in /tmp.
        let samples =
            profile(&scratch, &[&"JITDUMPDIR=.", &"lli", &engine, &project("tests/programs/shim/chain.ll")]);
        Chain::workload().called_by(&["main"]).score(&samples).require(99.0, engine);
        assert!(lines_of(&scratch, "wl_leaf").contains(&"/src/chain.toy:12".into()), "{engine}");
    }
}

#[test]
fn numba_whose_descriptor_is_hidden() {
    let (python, workload) = (tool("python-dev/bin/python"), project("tests/programs/shim/chain_numba.py"));
    Chain::workload()
        .through(&["cfunc."])
        .in_at_least(20)
        .score(&profile(&Scratch::new(), &[&python, &workload]))
        .require(99.0, "Numba");
}

#[test]
fn wasmtime_with_its_perf_map_or_its_debug_info() {
    let workload = std::fs::read_to_string(project("tests/workloads/chain_wasm.py")).unwrap();
    for setting in ["profiler = \"perfmap\"", "debug_info = True"] {
        let (scratch, script) = (Scratch::new(), workload.replace("profiler = \"jitdump\"", setting));
        assert_ne!(script, workload);
        let samples = profile(&scratch, &[&tool("wasmtime/bin/python"), &"-c", &script, &"0.3"]);
        Chain::workload().in_at_least(50).score(&samples).require(99.0, setting);
    }
}

fn compile_java(scratch: &Scratch) {
    scratch.command("javac").args(["-d", "."]).arg(project("tests/workloads/Chain.java")).succeed();
}

#[test]
fn java_without_frame_pointers() {
    let scratch = Scratch::new();
    compile_java(&scratch);
    let agent = format!("JAVA_TOOL_OPTIONS=-agentpath:{}", library().display());
    // The interpreter's frames have no names of methods, so the chain is compiled early.
    let early = "-XX:CompileCommand=CompileThresholdScaling,Chain::wl_*,0.01";
    let samples = profile(&scratch, &[&agent, &"java", &"-XX:-Inline", &"-Xbatch", &early, &"Chain", &"1.5"]);
    Chain::workload().in_at_least(50).score(&samples).require(95.0, "Java");
    assert!(lines_of(&scratch, "Chain.wl_leaf(int)").contains(&"Chain.java:7".into()));
}

#[test]
fn a_running_jvm_tells_of_its_earlier_code() {
    let scratch = Scratch::new();
    compile_java(&scratch);
    let mut java = scratch.command("java");
    java.args(["-XX:-Inline", "-Xlog:jit+compilation=debug:compiled", "Chain", "300"]);
    let java = Background::start(&mut java);
    wait_until(|| {
        std::fs::read_to_string(scratch.path("compiled")).is_ok_and(|log| log.matches("::wl_").count() >= 8)
    });
    let pid = java.pid().to_string();
    scratch.command("jcmd").args([&pid, "JVMTI.agent_load"]).arg(library()).succeed();
    drop(java);
    let _left_by_the_kill = std::fs::remove_file(format!("/tmp/.java_pid{pid}"));
    let names = dumps::names(&scratch);
    for name in ["Interpreter", "Chain.wl_leaf(int)"] {
        assert!(names.iter().any(|logged| logged == name), "{name} is not among {} names", names.len());
    }
}
