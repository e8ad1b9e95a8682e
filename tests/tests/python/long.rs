//! Too long for CI. `JITPERF_SUITE_PYTHON` names an interpreter that has CPython's `test` package, and gevent.

use std::process::Command;

use jitperf_tests::{Run, Scratch};

use crate::program;

fn python() -> std::ffi::OsString {
    std::env::var_os("JITPERF_SUITE_PYTHON").expect("JITPERF_SUITE_PYTHON names an interpreter")
}

fn record(scratch: &Scratch) -> Command {
    let mut command = scratch.jitperf(&["record", "-F", "9999", "--"]);
    command.arg(python());
    command
}

#[test]
#[ignore = "takes minutes"]
fn cpythons_own_tests_give_the_same_results() {
    for suite in ["generators", "threading", "signal", "subprocess", "sys_settrace", "sys_setprofile"] {
        let scratch = Scratch::new();
        let [alone, recorded] = [scratch.command(python()), record(&scratch)].map(|mut command| {
            let output = command.args(["-m", "unittest", &format!("test.test_{suite}")]).finish().stderr;
            let is_result = |line: &&str| ["OK", "FAIL", "ERROR"].iter().any(|word| line.starts_with(word));
            Vec::from_iter(String::from_utf8_lossy(&output).lines().filter(is_result).map(str::to_owned))
        });
        assert!(!alone.is_empty() && alone == recorded, "{suite}: {alone:#?} {recorded:#?}");
    }
}

#[test]
#[ignore = "takes ten minutes"]
fn new_code_greenlets_and_forks_from_threads() {
    let scratch = Scratch::new();
    record(&scratch).arg(program("soak.py")).arg("600").succeed();
}
