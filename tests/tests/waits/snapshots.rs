//! Tasks and the GIL in `jitperf stacks`.

use jitperf_tests::{Run, Scratch, wait_for};
use serde_json::Value;

use crate::{VERSIONS, alone, python, start};

fn snapshot(scratch: &Scratch, arguments: &[&str]) -> Value {
    serde_json::from_str(&scratch.jitperf(&["stacks", "--json"]).args(arguments).succeed()).unwrap()
}

#[track_caller]
fn check_tree(shown: &Value, case: &str) {
    let tasks = shown["tasks"].as_array().unwrap();
    assert_eq!(tasks.len(), 57, "{case}: {shown}");
    let named = |name: &str| tasks.iter().find(|task| task["name"] == name).unwrap();
    let awaiter = |task: &Value| task["awaiter"].as_u64().map(|index| &tasks[index as usize]);
    let outermost = |task: &Value| task["frames"].as_array().unwrap().last().unwrap()["function"].clone();

    let chain =
        Vec::from_iter(std::iter::successors(Some(named("stock")), |task| awaiter(task)).map(outermost));
    assert_eq!(chain, ["fetch", "checkout", "main"], "{case}");
    assert_eq!(named("stock")["tid"], shown["pid"], "{case}");
    assert!(named("circle-0")["state"] == "deadlocked" && named("request")["state"] == "suspended", "{case}");
}

#[test]
fn a_hung_process_and_its_core_show_the_tree_of_tasks() {
    let _alone = alone();
    for version in VERSIONS {
        let scratch = Scratch::new();
        let target = start(&scratch, python(version), "tree.py", "50");
        let pid = target.pid().to_string();
        check_tree(&snapshot(&scratch, &["-p", &pid]), version);

        let text = scratch.jitperf(&["stacks", "-p", &pid]).succeed();
        assert!(
            text.contains("\n    Task \"request\", suspended\n") && text.contains(" and 47 more, "),
            "{text}"
        );
        if ["3.11", "3.14"].contains(&version) {
            scratch.command("gdb").args(["-nx", "-batch", "-p", &pid, "-ex", "gcore saved"]).succeed();
            check_tree(&snapshot(&scratch, &["saved"]), version);
        }
    }
}

#[test]
fn a_thread_that_waits_for_the_gil_names_the_holder() {
    let _alone = alone();
    let scratch = Scratch::new();
    let target = start(&scratch, "/usr/bin/python3", "gil.py", "600");
    wait_for(|| {
        let shown = snapshot(&scratch, &["-p", &target.pid().to_string()]);
        assert_eq!(shown["deadlocks"], Value::Array(Vec::new()));
        let threads = shown["threads"].as_array().unwrap();
        let hog = threads.iter().find(|thread| thread["name"] == "hog").unwrap();
        let waiter =
            threads.iter().find(|thread| thread["lock"] == "GIL" && thread["holder"] == hog["tid"])?;
        assert_eq!(waiter["frames"][0]["function"], "[GIL]");
        Some(())
    });
}
