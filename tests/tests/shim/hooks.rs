//! What each hook logs.

use std::fs;

use jitperf_tests::{Run, Scratch};

use crate::{dumps, host, preloaded};

const NAMELESS: &str = "jit_0x10000000";

fn names_after(steps: &str) -> Vec<String> {
    let scratch = Scratch::new();
    host(&scratch, steps).succeed();
    dumps::names(&scratch)
}

#[test]
fn each_way_to_write_a_line_logs_the_code_of_that_moment() {
    let ways = ["map", "bytewise", "gathered", "stream", "buffered", "like_ofstream", "late"];
    let scratch = Scratch::new();
    host(&scratch, &ways.join(" rewrite ")).succeed();
    let functions = dumps::functions(&scratch);
    assert_eq!(functions.len(), ways.len());
    for (function, rewrites) in functions.iter().zip(0..) {
        assert_eq!((&*function.name, function.address, function.code.len()), ("mapped", 0x1000_0000, 11));
        assert_eq!(function.code[..4], [0x48, 0x83, 0xec, 24 + rewrites]);
    }
    let map = fs::read_to_string(&dumps::files(scratch.root(), "perf-")[0]).unwrap();
    assert_eq!(map, "10000000 b mapped\n".repeat(ways.len()));
}

#[test]
fn bad_lines_are_skipped_and_unreadable_code_keeps_its_name() {
    assert_eq!(names_after("junk map"), ["unreadable code", "mapped"]);
}

#[test]
fn only_the_own_map_counts() {
    assert_eq!(names_after("other_files"), [""; 0]);
}

#[test]
fn code_that_two_hooks_see_is_logged_once() {
    assert_eq!(names_after("api map frames"), ["given"]);
    assert_eq!(names_after("map frames unframes frames"), ["mapped"]);
}

#[test]
fn new_code_at_an_old_address_is_logged() {
    assert_eq!(names_after("api rewrite map map rewrite frames"), ["given", "mapped", "mapped", NAMELESS]);
}

#[test]
fn a_name_that_comes_later_gets_the_registered_rules() {
    let scratch = Scratch::new();
    host(&scratch, "frames unframes map rewrite one_fde map").succeed();
    let functions = dumps::functions(&scratch);
    let logged: Vec<_> = functions.iter().map(|function| (&*function.name, function.has_rules)).collect();
    assert_eq!(logged, [(NAMELESS, true), ("mapped", false), (NAMELESS, true), ("mapped", true)]);
}

#[test]
fn each_hook_has_a_switch_and_says_that_it_fired() {
    let hooks = [("c-api", "given"), ("perf-map", "mapped"), ("register-frame", NAMELESS)];
    for disabled in ["c-api", "perf-map", "register-frame,c-api", "all"] {
        let scratch = Scratch::new();
        let mut host = host(&scratch, "api rewrite map rewrite frames");
        let output = host.env("JITPERF_DISABLE_HOOKS", disabled).env("JITPERF_DEBUG", "1").finish();
        let on = hooks.iter().filter(|(hook, _)| disabled != "all" && !disabled.contains(hook));
        let (fired, names): (Vec<_>, Vec<_>) =
            on.map(|&(hook, name)| (format!("{hook}: fired"), name)).unzip();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(said.lines().map(|line| line.split_once("]: ").unwrap().1).collect::<Vec<_>>(), fired);
        assert_eq!(dumps::names(&scratch), names);
    }
}

#[test]
fn an_unknown_switch_is_named() {
    let output = host(&Scratch::new(), "map map").env("JITPERF_DISABLE_HOOKS", "maps").finish();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(said.lines().count() == 1 && said.contains("\"maps\" is none of c-api, perf-map"), "{said}");
}

#[test]
fn the_inlined_calls_of_llvms_objects_are_kept() {
    const PROGRAM: &str = "
        static volatile int sink;
        static void inner(int x) { sink = x; }
        static void middle(int x) { inner(x); sink = 0; }
        static void outer(int x) { middle(x); sink = 1; }
        int main(int count, char **words) { outer(count); }";
    for engine in ["--jit-kind=orc", "--jit-kind=mcjit"] {
        let scratch = Scratch::new();
        fs::write(scratch.path("a.c"), PROGRAM).unwrap();
        scratch.command("clang").args(["-O2", "-g", "-emit-llvm", "-c", "a.c"]).succeed();
        preloaded(&scratch, "lli").args([engine, "a.bc"]).env("JITDUMPDIR", scratch.root()).succeed();
        let main = dumps::functions(&scratch).into_iter().rfind(|function| function.name == "main").unwrap();
        let inlined: Vec<_> = main.inlined.iter().filter(|stack| *stack != "main").collect();
        assert_eq!(inlined, ["inner middle outer main", "middle outer main", "outer main"], "{engine}");
    }
}
