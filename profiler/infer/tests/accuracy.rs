//! Derived rules against the `.eh_frame` of the C library of each CPU. The example `accuracy` has the method.

#[path = "../examples/accuracy/compare.rs"]
mod compare;
#[path = "../examples/accuracy/measure.rs"]
mod measure;
#[path = "../examples/accuracy/objdump.rs"]
mod objdump;

use std::path::Path;

fn check(path: &str) {
    // The limits are those of Debian 12's builds.
    assert!(std::env::var_os("JITPERF_BARE").is_none(), "Debian is missing: run scripts/install-tools");
    let tally = measure::measure(Path::new(path), &mut std::io::sink());
    let tally = tally.unwrap_or_else(|error| panic!("{path}: {error}: run scripts/install-tools"));
    assert!(
        tally.reachable > 200_000
            && tally.coverage() >= 97.0
            && tally.error_rate() <= 0.1
            && tally.false_alarms <= 1,
        "{tally:#?}"
    );
}

#[test]
fn x86_64() {
    check("/usr/lib/x86_64-linux-gnu/libc.so.6");
}

#[test]
fn i686() {
    check("/usr/i686-linux-gnu/lib/libc.so.6");
}

#[test]
fn aarch64() {
    check("/usr/aarch64-linux-gnu/lib/libc.so.6");
}
