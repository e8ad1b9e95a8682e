//! Node under `jitperf record`.

use std::fs;
use std::path::PathBuf;

use jitperf_tests::{RecordedSample, Run, Scratch, tool};

use crate::{Recording, program, write};

/// The releases whose objects jitperf reads. The one on the path is Node 20.
pub(crate) fn known_releases() -> [PathBuf; 5] {
    let installed = |release| tool(&format!("node-{release}/bin/node"));
    [installed("18"), "node".into(), installed("22"), installed("24"), installed("latest")]
}

fn module(path: &str) -> PathBuf {
    tool(&format!("node-programs/node_modules/{path}"))
}

#[track_caller]
pub(crate) fn require_the_services_frames(recording: &Recording) {
    recording.require_callers("mix /", 99, &["JS:~serve /", "many /", "round /", "mix /"]);
    assert_eq!(recording.hottest_line_of("mix /"), "service.js:3");
    assert_eq!(recording.hottest_line_of("round /"), "service.js:6");
    assert!(
        recording
            .samples
            .iter()
            .flat_map(|sample| &sample.frames)
            .any(|frame| frame.is_inlined && frame.function.contains("mix /"))
    );
}

/// Requires that no `callee_N` of `churn.js` has another caller than `caller_N`.
#[track_caller]
pub(crate) fn require_true_pairs(recording: &Recording) {
    let number = |sample: &RecordedSample, role: &str| {
        let (_, rest) = sample.frames.iter().find_map(|frame| frame.function.split_once(role))?;
        rest.split(' ').next()?.parse::<u32>().ok()
    };
    let pairs =
        recording.samples.iter().filter_map(|it| Some((number(it, "callee_")?, number(it, "caller_"))));
    let (right, others): (Vec<_>, Vec<_>) = pairs.partition(|&(callee, caller)| Some(callee) == caller);
    assert!(
        right.len() >= 50 && 100 * others.len() <= right.len(),
        "{} are right, and not {others:?}",
        right.len()
    );
}

#[test]
fn each_release_has_interpreted_compiled_and_inlined_frames() {
    for node in known_releases().into_iter().chain([tool("node-25/bin/node")]) {
        let scratch = Scratch::new();
        let recording = Recording::of(&scratch, &[node, program("service.js"), "500".into()]);
        require_the_services_frames(&recording);
        assert!(!recording.printed.contains("without names"), "{}", recording.printed);
    }
}

#[test]
fn names_follow_code_that_the_collector_moves() {
    for node in ["node".into(), tool("node-latest/bin/node")] {
        let flags = ["--expose-gc", "--compact-on-every-full-gc", "--always-sparkplug"].map(PathBuf::from);
        for flags in [&flags[..2], &flags] {
            let command =
                [std::slice::from_ref(&node), flags, &[program("churn.js"), "1000".into()]].concat();
            require_true_pairs(&Recording::of(&Scratch::new(), &command));
        }
    }
}

#[test]
fn code_caches_and_snapshots_are_accepted() {
    let scratch = Scratch::new();
    let script = "new (require('vm').Script)('(function twice(x) { return 2 * x })'";
    write(
        &scratch,
        "make.js",
        &format!("require('fs').writeFileSync('cache', {script}).createCachedData())"),
    );
    let check =
        format!("{script}, {{ cachedData: require('fs').readFileSync('cache') }}).cachedDataRejected");
    write(&scratch, "snapshot.js", "globalThis.greeting = 'from the snapshot'");
    for node in known_releases() {
        scratch.command(&node).arg("make.js").succeed();
        let recording = Recording::of(&scratch, &[node.clone(), "-p".into(), check.clone().into()]);
        assert!(recording.printed.starts_with("false\n"), "{node:?}: {}", recording.printed);
    }
    scratch.command("node").args(["--snapshot-blob", "blob", "--build-snapshot", "snapshot.js"]).succeed();
    let command =
        ["node".into(), "--snapshot-blob".into(), "blob".into(), program("service.js"), "400".into()];
    require_the_services_frames(&Recording::of(&scratch, &command));
}

#[test]
fn a_stripped_copy_under_another_name_is_known() {
    let scratch = Scratch::new();
    scratch.command("sh").args(["-c", "strip -o shop $(command -v node)"]).succeed();
    require_the_services_frames(&Recording::of(
        &scratch,
        &["./shop".into(), program("service.js"), "500".into()],
    ));
}

#[test]
fn our_logging_is_a_row_of_its_own() {
    let scratch = Scratch::new();
    write(
        &scratch,
        "templates.js",
        "for (let i = 0; i < 30000; i++) new Function('a', `return a + ${i}`)(i)",
    );
    Recording::of(&scratch, &["node", "templates.js"]);
    let folded =
        |options: &[&str]| scratch.jitperf(&["report", "--format", "folded"]).args(options).succeed();
    let count = |folded: &str, word: &str| -> u32 {
        let stacks = folded.lines().filter(|stack| stack.contains(word));
        stacks.map(|stack| stack.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum()
    };
    let in_logger = count(&folded(&[]), "JitLogger::");
    assert!(in_logger > 0 && count(&folded(&["--own-frames"]), "[jitperf]") >= in_logger);
}

#[test]
fn code_that_a_loader_has_compiled_has_its_sources_lines_or_none() {
    let scratch = Scratch::new();
    fs::copy(program("hot.ts"), scratch.path("hot.ts")).unwrap();
    write(&scratch, "tsconfig.json", "{}");
    let typescript = PathBuf::from(format!("TYPESCRIPT={}", module("typescript").display()));
    let loader = |node: PathBuf, mode: &str| {
        vec!["env".into(), typescript.clone(), node, program("loader.js"), mode.into()]
    };
    let cases = [
        (loader("node".into(), "mapped"), "hot.ts:9"),
        (loader("node".into(), "plain"), ""),
        // This release is read through V8's log.
        (loader(tool("node-25/bin/node"), "mapped"), "hot.ts:9"),
        (loader(tool("node-25/bin/node"), "plain"), ""),
        (vec!["node".into(), module("tsx/dist/cli.mjs"), "--no-cache".into(), "hot.ts".into()], "hot.ts:9"),
        (
            vec![
                "node".into(),
                module("ts-node/dist/bin.js"),
                "-T".into(),
                "-O".into(),
                r#"{"module":"nodenext"}"#.into(),
                "hot.ts".into(),
            ],
            "hot.ts:9",
        ),
        (vec![tool("node-latest/bin/node"), "hot.ts".into()], "hot.ts:9"),
        // Deno keeps its map to itself.
        (vec![tool("deno/bin/deno"), "run".into(), "hot.ts".into()], ""),
    ];
    for (command, line) in cases {
        let recording = Recording::of(&scratch, &command);
        assert_eq!(recording.hottest_line_of("grind "), line, "{command:?}");
        let start = if line.is_empty() { "grind  (hot.ts)" } else { "grind  (hot.ts:8)" };
        assert!(recording.printed.contains(start), "{command:?}: {}", recording.printed);
    }
}

#[test]
fn a_test_under_jest_has_its_own_lines() {
    let scratch = Scratch::new();
    write(&scratch, "package.json", "{}");
    let test = "test('grinds', () => { for (let round = 0; round < 600; round++) grind(round); });\n\n\n\n\
                function grind(state) { let step = 0;\n\n  \
                while (step < 100000) state = (state * 31 + step++) % 1000003;\n  return state; }\n";
    write(&scratch, "hot.test.js", test);
    let recording = Recording::of(
        &scratch,
        &["node".into(), module("jest/bin/jest.js"), "--cacheDirectory=cache".into()],
    );
    assert_eq!(recording.hottest_line_of("grind "), "hot.test.js:7");
}
