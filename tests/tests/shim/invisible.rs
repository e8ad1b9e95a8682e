//! A process behaves as it would without the library.

use std::fs;

use jitperf_tests::{Run, Scratch, project};

use crate::{dumps, host, library, preloaded, throws};

#[test]
fn ordinary_programs_behave_the_same_and_leave_no_file() {
    const SCRIPT: &str = "set -e
        seq 1000 | sort -r | tee numbers | awk '{ sum += $1 } END { print sum }'
        yes | head -1
        cat missing 2>&1 || echo $?
        git init -q . 2>/dev/null && git add numbers && git write-tree
        echo 'int main(void) { return 3; }' | gcc -x c -o three - && { ./three || echo $?; }
        ls -A";
    let (plain, hooked) = (Scratch::new(), Scratch::new());
    let expected = plain.command("sh").args(["-c", SCRIPT]).finish();
    assert!(expected.status.success() && expected.stdout.starts_with(b"500500\n"), "{expected:?}");
    assert_eq!(preloaded(&hooked, "sh").args(["-c", SCRIPT]).env("JITPERF_DEBUG", "1").finish(), expected);
}

#[test]
fn no_hook_starts_a_thread() {
    assert_eq!(host(&Scratch::new(), "api map frames threads").succeed(), "1\n");
}

#[test]
fn errors_are_those_of_libc() {
    let scratch = Scratch::new();
    host(&scratch, "errors").succeed();
    assert_eq!(dumps::names(&scratch), ["mapped"]);
}

#[test]
fn a_signal_handler_may_write_lines() {
    let scratch = Scratch::new();
    host(&scratch, "signals").succeed();
    let map = fs::read_to_string(&dumps::files(scratch.root(), "perf-")[0]).unwrap();
    assert_eq!(dumps::names(&scratch).len(), map.lines().count());
}

#[test]
fn children_are_forked_and_a_writer_is_cancelled() {
    let scratch = Scratch::new();
    assert_eq!(host(&scratch, "forks").succeed(), "cleaned up\n");
    assert_eq!(dumps::paths(&scratch).len(), 21);
    assert_eq!(dumps::names(&scratch).iter().filter(|name| *name == "child").count(), 20);
}

#[test]
fn a_child_of_vfork_leaves_its_parent_alone() {
    let scratch = Scratch::new();
    host(&scratch, "map vforks").succeed();
    assert_eq!(dumps::names(&scratch), ["mapped", "mapped"]);
}

#[test]
fn a_plugin_throws_through_its_code_whatever_the_switches() {
    let scratch = Scratch::new();
    throws(&scratch, &["-shared", "-fPIC"]);
    for disabled in ["", "all"] {
        assert_eq!(host(&scratch, "plugin").env("JITPERF_DISABLE_HOOKS", disabled).succeed(), "caught 42\n");
    }
    assert_eq!(dumps::names(&scratch), ["jit_0x10000000"]);
}

#[test]
fn another_jvmti_agent_still_reaches_its_own_functions() {
    let scratch = Scratch::new();
    let agent = scratch.compile("tests/programs/shim/other_agent.c", &["-shared", "-fPIC", "-O2"]);
    let mut java = preloaded(&scratch, "java");
    let said = java.arg(format!("-agentpath:{}=this", agent.display())).arg("--version").succeed();
    assert!(said.starts_with("the other agent got this\n"), "{said}");
    assert!(dumps::paths(&scratch).is_empty());
}

#[test]
fn the_library_is_small_needs_only_libc_and_exports_what_the_manual_lists() {
    let scratch = Scratch::new();
    scratch.command("strip").args(["-o", "stripped"]).arg(library()).succeed();
    assert!(scratch.path("stripped").metadata().unwrap().len() < 1_700_000);

    let dynamic = scratch.command("readelf").args(["-d", "stripped"]).succeed();
    assert!(!dynamic.contains("libgcc") && !dynamic.contains("libm."), "{dynamic}");

    let manual = fs::read_to_string(project("docs/shim.md")).unwrap();
    let exports = scratch.command("nm").args(["-D", "--defined-only", "-j", "stripped"]).succeed();
    assert!(exports.contains("jitperf_log"));
    for name in exports.lines() {
        assert!(name.starts_with("jitperf_") || manual.contains(&format!("`{name}`")), "{name} is exported");
    }
}
