//! What would need memory or time without bound is folded or refused.

use std::fs;
use std::process::Output;

use jitperf_tests::{Run, Scratch, built};

#[test]
fn the_closing_table_and_graph_fold_rare_calls_and_the_recording_does_not() {
    let scratch = Scratch::new();
    scratch.compile("tests/programs/random_calls.c", &[]);
    let output = scratch.jitperf(&["record", "-F", "4999", "--", "./random_calls", "1500"]).finish();
    let messages = String::from_utf8(output.stderr).unwrap();
    assert!(messages.contains("fold [rare calls]"), "{messages}");

    let own_samples = |table: &str| {
        let row = table.lines().find(|row| row.contains(" leaf ")).unwrap();
        row.split_whitespace().nth(2).unwrap().to_owned()
    };
    assert_eq!(own_samples(&messages), own_samples(&scratch.jitperf(&["report"]).succeed()));
    let samples = scratch.stacks("perf.data");
    let in_leaf = Vec::from_iter(samples.iter().filter(|sample| sample.frames[0] == "leaf"));
    assert!(in_leaf.len() > 3000 && in_leaf.iter().all(|sample| sample.frames.len() > 200));

    let periods = ["record", "-F", "4999", "--every", "1h", "-o", "periods", "--", "./random_calls", "1500"];
    assert!(String::from_utf8(scratch.jitperf(&periods).finish().stderr).unwrap().contains("rarest calls"));
    assert!(
        scratch
            .jitperf(&["report", "-i", "periods", "--format", "folded"])
            .succeed()
            .contains("[rare calls]")
    );
}

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn message(field: u64, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    [varint(field << 3 | 2), varint(content.len() as u64), content].concat()
}

/// Location 1, with so many lines in function 1.
fn location(lines: usize) -> Vec<u8> {
    message(4, &[&number(1, 1), &message(4, &[&number(1, 1), &number(2, 1)]).repeat(lines)])
}

/// A sample with location 1 so many times.
fn sample(depth: usize) -> Vec<u8> {
    message(2, &[&message(1, &[&vec![1; depth]]), &number(2, 5)])
}

/// Reports on a pprof whose function 1 has this name and file, within 2 GB.
fn report(scratch: &Scratch, function: &str, file: &str, rest: &[u8]) -> Output {
    let strings = ["", "cpu", "nanoseconds", function, file].map(|text| message(6, &[text.as_bytes()]));
    let sample_type = message(1, &[&number(1, 1), &number(2, 2)]);
    let function = message(5, &[&number(1, 1), &number(2, 3), &number(4, 4)]);
    fs::write(scratch.path("p.pb"), [&sample_type, &function, &strings.concat(), rest].concat()).unwrap();
    scratch.command("gzip").args(["-f1", "p.pb"]).succeed();
    scratch
        .command("prlimit")
        .arg("--as=2000000000")
        .arg(built("jitperf"))
        .args(["report", "-i", "p.pb.gz"])
        .finish()
}

#[test]
fn a_pprof_that_expands_is_refused_with_its_limit() {
    let scratch = Scratch::new();
    let long_name = "f".repeat(500_000);
    for (function, rest, cause) in [
        ("f", message(2, &[]).repeat(30 << 20), "more than 4000000 samples"),
        ("f", message(6, &[]).repeat(30 << 20), "more than 4000000 locations"),
        ("f", location(100_000).repeat(100), "more than 4000000 locations"),
        ("f", [location(1), sample(50 << 20)].concat(), "an entry of more than 1 MiB"),
        ("f", [location(20_000), sample(20_000)].concat(), "more than 100000000 frames"),
        ("f", [location(3000), sample(3000)].concat(), "more than 5000000 distinct calls"),
        (&long_name, location(100_000), "more than 512 MiB"),
    ] {
        let output = report(&scratch, function, "", &rest);
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1) && error.contains("p.pb.gz: ") && error.contains(cause),
            "{error}"
        );
    }
    assert!(report(&scratch, "f", "", &[location(300), sample(300).repeat(100)].concat()).status.success());
}

#[test]
fn a_source_map_that_expands_is_passed_over_with_its_limit() {
    let scratch = Scratch::new();
    fs::write(scratch.path("app.js"), "f()\n//# sourceMappingURL=app.js.map\n").unwrap();
    let map = |root: &str, sources: usize, mappings: &str| {
        let sources = vec![r#""app.ts""#; sources].join(",");
        format!(
            r#"{{"version":3,"sourceRoot":"{root}","sources":[{sources}],"names":[],"mappings":"{mappings}"}}"#
        )
    };
    let long_paths = map(&"r".repeat(100_000), 100_000, "AAAA");
    let in_section =
        format!(r#"{{"version":3,"sections":[{{"offset":{{"line":0,"column":0}},"map":{long_paths}}}]}}"#);
    for (json, expected) in [
        (map("", 1, "AAAA"), "app.ts:1"),
        (map("", 1, &"A,".repeat(30 << 20)), "20000000 mappings"),
        (map("", 1_100_000, "AAAA"), "1000000 sources"),
        (long_paths, "256 MiB of paths"),
        (in_section, "256 MiB of paths"),
    ] {
        fs::write(scratch.path("app.js.map"), json).unwrap();
        let output = report(&scratch, "f", "app.js", &[location(1), sample(1)].concat());
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success() && text.contains(expected), "{text}");
    }
}
