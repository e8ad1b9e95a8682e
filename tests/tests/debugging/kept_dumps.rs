//! `jitperf record` keeps the dump of a process that has crashed, and no other.

use jitperf_tests::{Run, Scratch};

use crate::{dump_in, workplace};

fn record(scratch: &Scratch, options: &[&str], script: &str) -> String {
    let output = scratch.jitperf(&["record"]).args(options).args(["--", "sh", "-c", script]).finish();
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_dump_of_a_crash_stays_until_it_is_cleaned() {
    let script = "ulimit -c 0; echo | ./crashing_vm hang; exec ./crashing_vm crash 100000";
    for options in [&[][..], &["-e", "timer"], &["--every", "10s", "-o", "periods"]] {
        let scratch = workplace();
        let messages = record(&scratch, options, script);
        let dump = dump_in(&scratch).canonicalize().unwrap();
        assert!(messages.contains("has crashed, so its dump is kept"), "{options:?}: {messages}");
        assert!(messages.contains(dump.to_str().unwrap()), "{messages}");
        scratch.jitperf(&["clean", "."]).succeed();
        assert!(!dump.exists());
    }
}

#[test]
fn a_process_that_is_killed_leaves_nothing() {
    let scratch = workplace();
    let messages = record(&scratch, &[], "timeout -s KILL 0.3 ./crashing_vm spin");
    assert_eq!(scratch.command("find").args([".", "-name", "jitperf-record-*"]).succeed(), "", "{messages}");
}
