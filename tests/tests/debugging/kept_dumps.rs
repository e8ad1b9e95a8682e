//! `jitperf record` keeps the dump of a process that has crashed, and no other.

use jitperf_tests::{Run, Scratch};

use crate::{Dumper, Shown, dump_in, require_order, workplace};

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

#[test]
fn a_forked_child_that_crashes_keeps_its_parents_dump_and_the_code_that_it_has_moved() {
    let scratch = workplace();
    let dumper = Dumper::all()[0];
    let script = match dumper {
        Dumper::Kernel => "ulimit -c unlimited; ./crashing_vm child; mv core* saved",
        Dumper::Gdb => {
            "gdb -nx -batch -ex 'set follow-fork-mode child' -ex run -ex 'gcore saved' -ex continue --args ./crashing_vm child"
        }
    };
    let messages = record(&scratch, &[], script);
    // An older kernel tells nothing of a child's end. Linux 6.15 has added that.
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version: Vec<u32> = release.split(['.', '-']).take(2).map(|part| part.parse().unwrap()).collect();
    if version[..] < [6, 15][..] {
        scratch.command("sh").args(["-c", script]).succeed();
    } else {
        assert_eq!(messages.matches("has crashed, so its dump is kept").count(), 2, "{messages}");
    }
    require_order(&Shown::of(&scratch, &["saved"]).threads()[0], &["leaf main.toy:31", "helper", "main "]);
}
