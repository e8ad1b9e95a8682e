//! Files open as other tools and editors really write them.

use std::fs;

use jitperf_tests::{Run, Scratch};

const SCRIPT: &str = "function hot() { let s = 0; for (let i = 0; i < 1e5; i++) s += i % 7; return s; }
for (const end = Date.now() + 400; Date.now() < end;) hot();
";

fn recorded_script() -> Scratch {
    let scratch = Scratch::new();
    fs::write(scratch.path("app.js"), SCRIPT).unwrap();
    scratch.jitperf(&["record", "--", "node", "app.js"]).succeed();
    scratch
}

#[test]
fn a_pprof_need_not_be_packed_whoever_has_written_it() {
    let scratch = recorded_script();
    scratch.jitperf(&["report", "-o", "ours.pb.gz"]).succeed();
    let script = "go tool pprof -symbolize=none -proto ours.pb.gz >theirs.gz && gzip -dc ours.pb.gz >ours && gzip -d theirs.gz";
    scratch.command("sh").args(["-c", script]).succeed();
    let [packed, ours, theirs] = ["ours.pb.gz", "ours", "theirs"]
        .map(|file| scratch.jitperf(&["report", "-n", "1", "-i", file]).succeed());
    assert!(packed == ours && packed.contains("hot") && theirs.contains("hot"), "{packed}{ours}{theirs}");
}

#[test]
fn source_maps_are_followed_in_the_forms_that_browsers_accept() {
    let scratch = recorded_script();
    let map = r#"{"version":3,"sources":["original.ts"],"names":[],"mappings":"AAAA;AACA","sourcesContent":["TEXT"]}"#;
    let link = "//# sourceMappingURL=app.js.map";
    for (link, map) in [
        (format!("{link}?v=3#top"), map.to_owned()),
        ("//@ sourceMappingURL=app.js.map".to_owned(), map.to_owned()),
        ("/*# sourceMappingURL=app.js.map */\r\n\r\n// The end.\r".to_owned(), map.to_owned()),
        (link.to_owned(), format!(")]}}'\n{map}")),
        (link.to_owned(), format!("\u{feff}{map}")),
        (link.to_owned(), map.replace("TEXT", r"\ud800 \\ud800 \ud83d\ude00 \uDC00")),
        (link.to_owned(), map.replace(r#""names":[],"#, "").replace(r#""TEXT""#, "null")),
        (
            link.to_owned(),
            format!(r#"{{"version":3,"sections":[{{"offset":{{"line":0,"column":0}},"map":{map}}}]}}"#),
        ),
    ] {
        fs::write(scratch.path("app.js"), format!("{SCRIPT}{link}")).unwrap();
        fs::write(scratch.path("app.js.map"), &map).unwrap();
        let output = scratch.jitperf(&["report"]).finish();
        assert!(
            String::from_utf8_lossy(&output.stdout).contains("hot  (original.ts"),
            "{link} {map}: {output:?}"
        );
    }
}

#[test]
fn a_source_reads_the_same_with_a_mark_of_its_encoding_and_any_line_ends() {
    let scratch = recorded_script();
    let annotated = || scratch.jitperf(&["annotate", "hot"]).succeed();
    let clean = annotated();
    assert!(clean.contains("1  function hot()"), "{clean}");
    let utf_16 = format!("\u{feff}{SCRIPT}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [format!("\u{feff}{SCRIPT}"), SCRIPT.replace('\n', "\r\n"), SCRIPT.replace('\n', "\r")];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf_16]) {
        fs::write(scratch.path("app.js"), bytes).unwrap();
        assert_eq!(annotated(), clean);
    }
}

/// Few machines for tests have the hardware, so this writes what `perf record --call-graph lbr -o -` would.
#[test]
fn the_calls_that_the_cpu_has_recorded_are_the_stack() {
    const USER: u64 = 2;
    const CONTEXT_USER: u64 = -512_i64 as u64;
    let scratch = Scratch::new();
    let program = scratch.compile("tests/workloads/shares.c", &["-no-pie"]);
    let symbols = scratch.command("nm").arg(&program).succeed();
    let inside = |name: &str| {
        let line = symbols.lines().find(|line| line.ends_with(&format!(" {name}"))).unwrap();
        u64::from_str_radix(&line[..16], 16).unwrap() + 1
    };
    let record =
        |kind: u64, body: &[u64]| [&[(8 + 8 * body.len() as u64) << 48 | USER << 32 | kind], body].concat();

    // The fields are the address, the ids, the call chain and the branches, which are the stack of calls in user space.
    let mut attr = [0; 14];
    attr[..4].copy_from_slice(&[112 << 32, 0, 1, 1 | 2 | 1 << 5 | 1 << 11]);
    attr[9] = 1 | 1 << 11;
    let ids = 7 << 32 | 7;
    let mut path = program.to_str().unwrap().as_bytes().to_vec();
    path.resize(path.len() / 8 * 8 + 8, 0);
    let path = Vec::from_iter(path.chunks(8).map(|word| u64::from_le_bytes(word.try_into().unwrap())));
    let chain = [3, CONTEXT_USER, inside("parse"), 0xdead_beef];
    let calls = [2, inside("main"), inside("parse") - 1, 0, inside("_start"), inside("main") - 1, 0];
    let words = [
        vec![u64::from_le_bytes(*b"PERFILE2"), 16],
        record(64, &attr),
        record(1, &[&[ids, 0x40_0000, 0x2000, 0][..], &path].concat()),
        record(9, &[&[inside("parse"), ids][..], &chain, &calls].concat()),
    ];
    fs::write(
        scratch.path("perf.data"),
        Vec::from_iter(words.concat().iter().flat_map(|word| word.to_le_bytes())),
    )
    .unwrap();
    assert_eq!(scratch.jitperf(&["report", "--format", "folded"]).succeed(), "_start;main;parse 1\n");
}
