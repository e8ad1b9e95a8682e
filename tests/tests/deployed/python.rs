//! CPython, however it is linked, moved or confined.

use std::fs;
use std::process::Command;

use jitperf_tests::{Background, Run, Scratch, needs_root, tool};

use crate::{Recording, native, program, wait_until_ready, write};

const LIBRARY: &str = "libpython3.12.so.1.0";
const ARCHIVE: &str = "/usr/lib/python3.11/config-3.11-x86_64-linux-gnu/libpython3.11.a";
/// Its first argument is the seconds of CPU time, and its second a new root.
const SERVICE: &str = "import os, sys, time
def price(): return sum(i * i % 7 for i in range(20000))
def serve():
    while time.process_time() < float(sys.argv[1]): price()
ready = os.open('.', os.O_RDONLY)
if sys.argv[2:]: os.chroot(sys.argv[2])
os.close(os.open('ready', os.O_CREAT, dir_fd=ready))
serve()
";

fn scratch_with_service() -> Scratch {
    let scratch = Scratch::new();
    write(&scratch, "service.py", SERVICE);
    scratch
}

fn build_embedder(scratch: &Scratch, flags: &[&str]) {
    scratch
        .command("gcc")
        .args(["-no-pie", "-fno-pic", "-o", "shop"])
        .arg(program("embedder.c"))
        .args(flags)
        .succeed();
}

/// Builds `shop` with a copy of CPython's library, which has this name.
fn build_with_library(scratch: &Scratch, name: &str) -> String {
    fs::copy(tool(&format!("python-3.12/lib/{LIBRARY}")), scratch.path(name)).unwrap();
    scratch.command("patchelf").args(["--set-soname", name, name]).succeed();
    build_embedder(scratch, &[&format!("./{name}"), "-Wl,-rpath,$ORIGIN"]);
    format!("PYTHONHOME={}", tool("python-3.12").display())
}

#[track_caller]
fn require_frames(recording: &Recording) {
    recording.require_callers("py::price", 99, &["py::<module>", "py::serve", "py::price"]);
    let with_frames = recording.samples.iter().filter(|sample| sample.has("py::")).count();
    assert!(10 * with_frames >= 8 * recording.samples.len(), "{with_frames}: {}", recording.printed);
}

fn start(scratch: &Scratch, command: &mut Command) -> Background {
    let service = Background::start(command);
    wait_until_ready(scratch);
    service
}

#[test]
fn a_program_that_exports_nothing_of_it_has_its_frames() {
    for linking in ["-Wl,--as-needed", "-static"] {
        let scratch = scratch_with_service();
        build_embedder(&scratch, &[linking, ARCHIVE, "-lexpat", "-lz", "-lm"]);
        require_frames(&Recording::of(&scratch, &["./shop", "-S", "service.py", "0.8"]));
        fs::remove_file(scratch.path("ready")).unwrap();
        let service = start(&scratch, scratch.command("./shop").args(["-S", "service.py", "100"]));
        require_frames(&Recording::attached(&scratch, &service));
    }
}

#[test]
fn a_library_of_any_name_has_its_frames() {
    for name in [LIBRARY, "libscripting.so"] {
        let scratch = scratch_with_service();
        let home = build_with_library(&scratch, name);
        require_frames(&Recording::of(&scratch, &["env", &home, "./shop", "-S", "service.py", "0.5"]));
    }
}

/// Without privileges, the recorder cannot open a file that has lost its name, and reads the process's memory.
#[test]
fn a_library_that_has_been_replaced_or_deleted_is_still_read() {
    for change in ["cp /bin/true new && mv new $0", "rm $0"] {
        let scratch = scratch_with_service();
        let home = build_with_library(&scratch, LIBRARY);
        let service =
            start(&scratch, scratch.unprivileged("env").args([&home, "./shop", "-S", "service.py", "100"]));
        scratch.command("sh").args(["-c", change, LIBRARY]).succeed();
        let stacks = scratch.unprivileged_jitperf(&["stacks", "-p", &service.pid().to_string()]).succeed();
        assert!(stacks.contains("interpreted  serve "), "{stacks}");
        require_frames(&Recording::attached(&scratch, &service));
    }
}

#[test]
fn a_process_that_has_changed_its_root_is_still_read() {
    needs_root();
    let scratch = scratch_with_service();
    let home = build_with_library(&scratch, LIBRARY);
    fs::create_dir(scratch.path("empty")).unwrap();
    let service =
        start(&scratch, scratch.command("env").args([&home, "./shop", "-S", "service.py", "100", "empty"]));
    require_frames(&Recording::attached(&scratch, &service));
}

#[test]
fn the_frames_survive_a_call_onto_another_stack() {
    let scratch = Scratch::new();
    native::build_go(&scratch, "go".into(), &["-buildmode=c-shared", "-o", "libdigest.so"]);
    write(
        &scratch,
        "sign.py",
        "import ctypes\ndef sign(): ctypes.CDLL('./libdigest.so').Digest(ctypes.c_long(150))\nsign()\n",
    );
    for version in ["3.10", "3.11", "3.13"] {
        let recording =
            Recording::of(&scratch, &[tool(&format!("python-{version}/bin/python3")), "sign.py".into()]);
        recording.require_callers("main.grind", 90, &["py::<module>", "py::sign", "main.Digest"]);
    }
}

#[test]
fn a_stack_without_its_python_frames_is_not_called_whole() {
    let scratch = scratch_with_service();
    let python = tool("python-3.13/bin/python3");
    let output = scratch.jitperf(&["record", "--no-setup"]).arg(python).args(["service.py", "0.3"]).finish();
    let recording = Recording::read(&scratch, String::from_utf8(output.stderr).unwrap());
    assert!(recording.printed.contains("have no Python frames"), "{}", recording.printed);
    let mut in_interpreter =
        recording.samples.iter().filter(|sample| sample.has("_PyEval_EvalFrameDefault")).peekable();
    assert!(in_interpreter.peek().is_some() && in_interpreter.all(|sample| sample.is_truncated));
}

#[test]
fn one_without_any_symbols_gets_a_warning() {
    let scratch = scratch_with_service();
    build_embedder(&scratch, &["-s", ARCHIVE, "-lexpat", "-lz", "-lm"]);
    let printed = Recording::of(&scratch, &["./shop", "-S", "service.py", "0.3"]).printed;
    assert!(printed.contains("have no Python frames"), "{printed}");
}
