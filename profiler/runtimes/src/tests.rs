//! Runs made-up samples of small libraries through the engine, to see which runtime it finds and what follows from that.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use jitperf_engine::live::{EarlyFiles, LiveFiles};
use jitperf_engine::recorded::GivenPaths;
use jitperf_engine::{Engine, EngineSettings, RecordingState, Sink, Unwound};
use jitperf_perf_data::{Attr, CONTEXT_USER, FileIdentity, Mmap, Record, SampleBuilder, Schema, Task};
use jitperf_unwind::Machine;
use tempfile::TempDir;

use crate::{ALL, Service, SymbolRole, for_engine, with_id};

const LIBRARY_START: u64 = 0x7000_0000;
const JIT_START: u64 = 0x1000_0000;

/// Compiles a library that defines one function.
fn library(folder: &TempDir, file_name: &str, function: &str) -> PathBuf {
    let (source, library) = (folder.path().join("library.c"), folder.path().join(file_name));
    fs::write(&source, format!("void {function}(void) {{}}")).unwrap();
    let compiled = Command::new("cc").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(&source).status();
    assert!(compiled.unwrap().success());
    library
}

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    runtimes: Vec<&'static str>,
    remedies: Vec<&'static str>,
}

impl Sink for Outcome {
    fn sample(&mut self, unwound: &Unwound<'_>) {
        self.runtimes = unwound.process.runtimes().iter().map(|id| id.as_str()).collect();
    }
}

fn schema() -> Schema {
    const IP_TID_TIME_CALLCHAIN: u64 = 0b10_0111;
    const SAMPLE_ID_ALL: u64 = 1 << 18;
    let words = [0, 0, 1, IP_TID_TIME_CALLCHAIN, 0, SAMPLE_ID_ALL, 0, 0];
    Schema::new(vec![Attr::new(words.map(u64::to_le_bytes).as_flattened(), Vec::new())]).unwrap()
}

/// Takes one sample of a process that has `library` mapped. The stack is of generated code, whose outer function is
/// named `Interpreter`.
fn sample_beside(library: &Path, folder: &TempDir) -> Outcome {
    let pid = std::process::id();
    let perf_map = folder.path().join(format!("perf-{pid}.map"));
    fs::write(&perf_map, format!("{JIT_START:x} 100 leaf\n{:x} 100 Interpreter\n", JIT_START + 0x100))
        .unwrap();

    let schema = schema();
    let machine = Machine::named(std::env::consts::ARCH);
    let path = folder.path().join("perf.data");
    let given = GivenPaths { logs: &[perf_map], symfs: None };
    let files = LiveFiles::new(&path, given, machine.elf_machine(), EarlyFiles::default());
    let state = RecordingState::Live { log_timeout: 0 };
    let settings =
        EngineSettings { path, schema: schema.clone(), machine, locates_as_recorded: false, state };
    let mut engine = Engine::new(settings, Box::new(files), for_engine());

    for (start, path) in [(LIBRARY_START, library.as_os_str().as_bytes()), (JIT_START, b"//anon")] {
        let range = start..start + 0x10000;
        let mmap =
            Mmap { pid, range, file_offset: 0, executable: true, path, identity: FileIdentity::Unknown };
        engine.push(schema.mmap(&mmap, 1));
    }
    let mut bytes = Vec::new();
    let chain = [CONTEXT_USER, JIT_START, JIT_START + 0x180];
    SampleBuilder::new(&schema.attrs()[0], Task { pid, tid: pid }, 2)
        .ip(JIT_START)
        .call_chain(&chain)
        .write(&mut bytes);
    engine.push(Record { bytes: bytes.into(), time: 2, offset: 0 });

    let mut outcome = Outcome::default();
    let census = engine.finish(&mut outcome);
    assert_eq!((census.samples, census.named), (1, 1));
    outcome.remedies = census.gaps.keys().map(|gap| gap.remedy).collect();
    outcome
}

#[test]
fn a_runtime_of_one_file_and_one_row_is_detected_and_gives_its_own_advice() {
    let folder = TempDir::new().unwrap();
    let outcome = sample_beside(&library(&folder, "anything.so", "toy_start"), &folder);
    assert_eq!(outcome, Outcome { runtimes: vec!["toy"], remedies: vec!["start the toy with --names"] });

    let toy = with_id(outcome.runtimes[0]).unwrap();
    assert_eq!(toy.read_name("fib@fib.toy").unwrap().summary(), "fib|fib.toy|0|");
    assert_eq!(toy.role("toy_sweep"), Some(SymbolRole::EntryOf(Service::Collection)));
}

#[test]
fn a_binary_is_known_by_what_it_holds_and_not_by_its_name() {
    let folder = TempDir::new().unwrap();
    let impostor = sample_beside(&library(&folder, "libjvm.so", "my_vm_start"), &folder);
    assert_eq!(impostor, Outcome::default());

    let renamed = sample_beside(&library(&folder, "libengine.so", "JNI_CreateJavaVM"), &folder);
    assert_eq!(renamed.runtimes, ["hotspot"]);
    assert!(renamed.remedies[0].contains("-Xcomp"));
}

#[test]
fn a_program_need_not_export_the_runtime_that_is_linked_into_it() {
    let folder = TempDir::new().unwrap();
    let (source, program) = (folder.path().join("program.c"), folder.path().join("program"));
    fs::write(&source, "static int toy_start(void) { return 0; } int main(void) { return toy_start(); }")
        .unwrap();
    assert!(Command::new("cc").arg("-o").arg(&program).arg(&source).status().unwrap().success());
    assert_eq!(sample_beside(&program, &folder).runtimes, ["toy"]);
}

#[test]
fn a_precompiled_dart_gets_no_advice_that_is_for_the_jit() {
    let folder = TempDir::new().unwrap();
    let advice = |function| {
        let outcome = sample_beside(&library(&folder, &format!("{function}.so"), function), &folder);
        with_id(outcome.runtimes[0]).unwrap().advice_without_names()
    };
    assert!(advice("Dart_Initialize").is_some() && advice("Dart_LoadELF").is_none());
}

#[test]
fn where_there_are_only_names_tags_and_dispatch_loops_tell_the_runtime() {
    let id = |function| crate::that_names(function).map(|runtime| runtime.id().as_str());
    assert_eq!(
        [id("py::f:a.py"), id("vm_exec_core"), id("gc_collect")],
        [Some("cpython"), Some("ruby"), None]
    );
}

#[test]
fn a_binary_that_is_gone_is_known_by_its_name() {
    let folder = TempDir::new().unwrap();
    assert_eq!(sample_beside(&folder.path().join("libjvm.so"), &folder).runtimes, ["hotspot"]);
}

#[test]
fn ids_are_distinct_words() {
    for (row, runtime) in ALL.iter().enumerate() {
        let id = runtime.id();
        assert!(id.as_str().bytes().all(|byte| byte.is_ascii_alphanumeric()), "{id:?}");
        assert!(ALL[..row].iter().all(|earlier| earlier.id() != id), "{id:?}");
    }
    assert!(ALL.len() <= 64, "reports keep a set of runtimes in one word");
}
