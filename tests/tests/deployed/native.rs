//! Names from where stripped and packed programs really have them, and callers that only a search finds.

use std::path::PathBuf;

use jitperf_tests::{Run, Scratch, built, tool};

use crate::{Recording, program, write};

pub(crate) fn build_go(scratch: &Scratch, go: PathBuf, flags: &[&str]) {
    let mut build = scratch.command(go);
    build.env("GOCACHE", built("..").join("test-cache/go")).env("GOTELEMETRY", "off").env("GOPROXY", "off");
    build.env("CGO_ENABLED", "1").env("CC", "gcc").env("GOTOOLCHAIN", "local");
    build.arg("build").args(flags).arg(program("digest.go")).succeed();
}

#[test]
fn a_binary_with_mini_debug_info_has_names() {
    let scratch = Scratch::new();
    scratch.compile("tests/programs/deployed/grind.c", &[]);
    let pack = "objcopy --only-keep-debug grind mini && objcopy -g mini && xz mini && strip grind && \
                objcopy --add-section .gnu_debugdata=mini.xz grind";
    scratch.command("sh").args(["-c", pack]).succeed();
    Recording::of(&scratch, &["./grind"]).require_callers("grind", 100, &["main"]);
}

#[test]
fn a_debug_file_in_debuginfods_cache_is_used() {
    let scratch = Scratch::new();
    scratch.compile("tests/programs/deployed/grind.c", &["-Wl,--build-id=0xabcdef0123456789"]);
    let strip = "entry=debuginfod_client/abcdef0123456789 && mkdir -p $entry && \
                 objcopy --only-keep-debug grind $entry/debuginfo && strip grind";
    scratch.command("sh").args(["-c", strip]).succeed();
    assert!(Recording::of(&scratch, &["./grind"]).printed.contains("have no symbol"));
    for (variable, folder) in [("XDG_CACHE_HOME", ""), ("DEBUGINFOD_CACHE_PATH", "debuginfod_client")] {
        let table = scratch.jitperf(&["report"]).env(variable, scratch.path(folder)).succeed();
        assert!(table.contains("grind.c:5  (grind)"), "{variable}: {table}");
    }
}

#[test]
fn a_stripped_go_program_has_names_lines_and_whole_stacks() {
    let scratch = Scratch::new();
    for go in ["go".into(), tool("go-latest/bin/go")] {
        for mode in ["-buildmode=exe", "-buildmode=pie"] {
            build_go(&scratch, go.clone(), &[mode, "-ldflags=-s -w", "-o", "digest"]);
            let recording = Recording::of(&scratch, &["./digest"]);
            recording.require_callers("main.grind", 99, &["runtime.goexit", "runtime.main", "main.main"]);
            assert!(
                ["digest.go:8", "digest.go:9"].contains(&&*recording.hottest_line_of("main.grind")),
                "{go:?} {mode}"
            );
            let in_grind = Vec::from_iter(recording.samples.iter().filter(|sample| sample.has("main.grind")));
            let truncated = in_grind.iter().filter(|sample| sample.is_truncated).count();
            assert!(50 * truncated < in_grind.len(), "{go:?} {mode}: {}", recording.printed);
        }
    }
}

#[test]
fn a_compiled_dart_program_has_the_names_of_the_image_within_it() {
    let scratch = Scratch::new();
    let source = "@pragma('vm:never-inline')\nint grind(int x) { for (var i = 0; i < 20000; i++) x = (x * 31 + i) & 0xffffff; \
                  return x; }\nvoid main() { var x = 1; for (var n = 0; n < 10000; n++) x = grind(x); print(x); }\n";
    write(&scratch, "app.dart", source);
    let compile = ["--suppress-analytics", "compile", "exe", "app.dart", "-o", "app"];
    scratch.command(tool("dart-sdk/bin/dart")).args(compile).succeed();
    let recording = Recording::of(&scratch, &["./app"]);
    recording.require_callers("grind", 99, &["main"]);
    assert!(!recording.printed.contains("missing or has changed"), "{}", recording.printed);
}

#[test]
fn a_search_finds_all_callers_or_none() {
    let scratch = Scratch::new();
    scratch.compile("tests/programs/deployed/two_jumps.c", &["-O2"]);
    for command in [&["./two_jumps"][..], &["./two_jumps", "by return"]] {
        let recording = Recording::of(&scratch, command);
        let in_trace = Vec::from_iter(recording.samples.iter().filter(|sample| sample.has("[unknown]")));
        let whole = Vec::from_iter(in_trace.iter().filter(|sample| !sample.is_truncated));
        assert!(in_trace.len() > 50 && whole.iter().all(|sample| sample.has("outer") && sample.has("inner")));
        assert!(command.len() > 1 || 10 * whole.len() >= 9 * in_trace.len(), "{}", recording.printed);
    }
}
