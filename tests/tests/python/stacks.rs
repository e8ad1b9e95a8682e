use std::fs;

use jitperf_tests::{Perf, Run, SOURCES, Scratch, project, tool};

use crate::{VERSIONS, check_calls, count, name, program, python, record, stacks};

#[test]
fn every_version_has_only_stacks_that_can_be_with_native_frames_in_their_places() {
    let with_timers = ["3.9", "3.13", "3.15"].map(|version| (version, SOURCES[1], "1"));
    for (version, source, seconds) in
        VERSIONS.map(|version| (version, SOURCES[0], "0.15")).into_iter().chain(with_timers)
    {
        let scratch = Scratch::new();
        record(&scratch)
            .args(source)
            .arg(python(version))
            .arg("-I")
            .arg(program("calls.py"))
            .args([seconds, "0", "2"])
            .succeed();
        let (mut in_key, mut under_sort) = (0, 0);
        for stack in check_calls(&scratch, 0, version) {
            let place = |wanted| stack.iter().position(|frame| name(frame) == Some(wanted));
            if let (Some(caller), Some(key)) = (place("work"), place("rank")) {
                in_key += 1;
                under_sort += usize::from(stack[caller..key].iter().any(|it| it.function.contains("sort")));
            }
        }
        assert!(in_key > 10 && under_sort * 100 >= in_key * 95, "{version}: {under_sort} of {in_key}");
    }
}

#[test]
fn threads_have_the_names_that_the_program_gave_them() {
    let expected = [
        ("order-processing-worker-1", "plain"),
        ("order-processing-worker-2", "run"),
        ("späte Änderung", "renamed"),
    ];
    for version in VERSIONS {
        let scratch = Scratch::new();
        record(&scratch).arg(python(version)).arg(program("named_threads.py")).succeed();
        for (thread, function) in expected {
            let table = scratch.jitperf(&["report", "--thread", thread, "--callers", "spin"]).succeed();
            assert!(table.contains(function), "{version}: {table}");
        }
        for perf in Perf::ALL.into_iter().filter(|_| version == "3.11") {
            let names = perf.command(&scratch).args(["script", "-F", "comm"]).succeed();
            assert!(expected.iter().all(|(thread, _)| names.contains(thread)), "{perf:?}: {names}");
        }
    }
}

#[test]
fn a_stack_deeper_than_the_kernels_copy_keeps_its_python_frames() {
    for version in ["3.9", "3.12", "3.15"] {
        let scratch = Scratch::new();
        let mut record = scratch.unprivileged_jitperf(&["record"]);
        record.arg(python(version)).arg(program("calls.py")).args(["0.3", "1000"]).succeed();
        check_calls(&scratch, 1000, version);
    }
}

#[test]
fn the_hottest_line_is_the_one_in_the_loop() {
    for version in VERSIONS {
        let scratch = Scratch::new();
        // The gap takes the longest forms of each table of lines.
        let gap = "\n".repeat(700);
        let source = format!("def f(n):\n for _ in range(60):{gap}  n = 7 ** n % 3 + 30000\nf(30000)\n");
        fs::write(scratch.path("hot.py"), source).unwrap();
        record(&scratch).arg(python(version)).arg("hot.py").succeed();
        let stacks = stacks(&scratch);
        let lines =
            stacks.iter().flatten().filter(|frame| name(frame) == Some("f")).map(|it| it.source.clone());
        let (hot, others): (Vec<_>, Vec<_>) = lines.partition(|it| it.as_ref().is_some_and(|it| it.1 == 702));
        assert!(hot.len() > 20 + 20 * others.len(), "{version}: {} and {others:?}", hot.len());
    }
}

#[test]
fn a_subinterpreter_runs_within_its_caller() {
    let scratch = Scratch::new();
    record(&scratch).arg(python("3.14")).arg(program("subinterpreter.py")).succeed();
    assert!(count(&stacks(&scratch), &["host", "exec", "<module>", "guest"]) > 50);
}

#[test]
fn a_stripped_library_that_is_loaded_late_and_privately() {
    let scratch = Scratch::new();
    let host = scratch.compile("tests/programs/python/embeds.c", &["-ldl"]);
    let library = tool("python-3.12/lib/libpython3.12.so.1.0");
    scratch.command("strip").arg(library).args(["-o", "libpython3.12.so"]).succeed();
    let mut command = record(&scratch);
    command.arg(host).arg("./libpython3.12.so").arg(project("tests/workloads/chain.py")).arg("0.2");
    command.env("PYTHONHOME", tool("python-3.12")).succeed();
    assert!(count(&stacks(&scratch), &["<module>", "wl_outer", "wl_middle", "wl_inner", "wl_leaf"]) > 50);
}

#[test]
fn an_unknown_interpreter_gets_native_stacks_and_a_warning() {
    let scratch = Scratch::new();
    let future = scratch.compile("tests/programs/python/future.c", &["-rdynamic"]);
    let messages = String::from_utf8(record(&scratch).arg(future).finish().stderr).unwrap();
    assert!(
        messages.contains("it is CPython 3.99") && messages.contains("have no Python frames"),
        "{messages}"
    );
    let is_native = |stack: &&Vec<_>| stack.iter().all(|frame| name(frame).is_none()) && stack.len() > 2;
    assert!(stacks(&scratch).iter().filter(is_native).count() > 50);
}

#[test]
fn numba_is_named_without_the_package() {
    let scratch = Scratch::new();
    let mut record = scratch.unprivileged_jitperf(&["record"]);
    record.arg(tool("python-dev/bin/python")).arg(project("tests/programs/shim/chain_numba.py")).succeed();
    let stacks = stacks(&scratch);
    let compiled =
        stacks.iter().filter(|stack| &*stack.last().unwrap().function == "numba::__main__.wl_leaf");
    assert!(count(&Vec::from_iter(compiled.cloned()), &["<module>"]) > 300);
}

#[test]
fn code_from_cpythons_jit_keeps_its_python_frames() {
    let scratch = Scratch::new();
    let mut record = record(&scratch);
    record.env("PYTHON_JIT", "1").arg(python("3.14")).arg(program("calls.py")).arg("0.3").succeed();
    check_calls(&scratch, 0, "JIT");
}
