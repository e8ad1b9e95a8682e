//! The questions that `report`, `diff` and `annotate` answer, asked of real runtimes.

use std::fs;
use std::time::{Duration, SystemTime};

use jitperf_tests::{Run, Scratch, ShownSample, built, project, tool};
use serde_json::Value;

/// Standard output and standard error. The arguments are split at spaces.
#[track_caller]
fn ask(scratch: &Scratch, arguments: &str) -> (String, String) {
    let output = scratch.jitperf(&[]).args(arguments.split(' ')).finish();
    assert!(output.status.success(), "{arguments}: {output:?}");
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

/// The rows of the first table.
fn rows(text: &str) -> Vec<&str> {
    let is_row = |line: &&str| {
        line.starts_with([' ', '1']) && line.trim_start().starts_with(|first: char| first.is_ascii_digit())
    };
    text.lines().skip_while(|line| !is_row(line)).take_while(is_row).collect()
}

/// The percentage in a column of the first row that has some text.
#[track_caller]
fn share(text: &str, row: &str, column: usize) -> f64 {
    let mut rows = text.lines().filter(|line| line.contains(row));
    rows.find_map(|row| row.split_whitespace().nth(column)?.strip_suffix('%')?.parse().ok()).expect(text)
}

fn record_phases() -> Scratch {
    let scratch = Scratch::new();
    fs::copy(project("tests/workloads/phases.js"), scratch.path("phases.js")).unwrap();
    ask(&scratch, "record -- node phases.js");
    scratch
}

#[test]
fn the_first_row_for_django_is_the_users_function() {
    let scratch = Scratch::new();
    let site = project("tests/workloads/django_site.py");
    scratch.jitperf(&["record", "--"]).arg(tool("django/bin/python")).arg(site).arg("2").succeed();
    let table = ask(&scratch, "report").0;
    assert!(rows(&table)[0].contains("  checksum  (workloads/django_site.py)"), "{table}");
    assert!(
        table.contains("(django/template/base.py)") && !rows(&table).concat().contains("(python3"),
        "{table}"
    );
    assert!(ask(&scratch, "report --all-frames").0.contains("py::checksum:/"));
}

#[test]
fn tiers_are_one_row_and_the_runtime_is_charged_to_the_program() {
    let scratch = record_phases();
    let table = ask(&scratch, "report -n 10000").0;
    let first = rows(&table)[0];
    assert!(first.contains(" jit ") && first.contains(" hash  (phases.js:2)  [optimized "), "{table:.2000}");
    assert_eq!(rows(&table).iter().filter(|row| row.contains(" hash  (")).count(), 1);
    assert!(table.contains(" Line\n") && table.contains("phases.js:4  (hash)"), "{table:.2000}");

    // Every sample in the collector is in its row, and no sample is lost or gained.
    let [all, own] = ["", " --own-frames"]
        .map(|it| ShownSample::from_folded(&ask(&scratch, &format!("report --format folded{it}")).0));
    let count = |samples: &[ShownSample], name| samples.iter().filter(|sample| sample.has(name)).count();
    assert!(all.len() == own.len() && count(&all, "JS:*hash /") > 0);
    assert!(count(&own, "[garbage collection]") >= count(&all, "Heap::CollectGarbage").max(1));
    assert!(!own.iter().any(|sample| sample.has("litter") && sample.has("v8::")));

    let by_total = ask(&scratch, "report --sort total").0;
    let totals: Vec<_> = rows(&by_total).iter().map(|row| share(row, "", 1)).collect();
    assert!(totals.is_sorted_by(|a, b| a >= b) && totals[0] > share(&table, " hash ", 1), "{by_total}");
}

#[test]
fn callers_callees_and_filters_work_in_each_format() {
    let scratch = record_phases();
    let callers = ask(&scratch, "report --callers hash").0;
    assert!(
        (share(&callers, " heavy ", 0) - 75.0).abs() < 10.0 && rows(&callers)[1].contains(" light "),
        "{callers}"
    );
    assert!(share(&ask(&scratch, "report --callees phases.js:heavy").0, " hash ", 0) > 90.0);

    let folded = |arguments: &str| {
        let samples =
            ShownSample::from_folded(&ask(&scratch, &format!("report --format folded {arguments}")).0);
        assert!(!samples.is_empty(), "{arguments}");
        samples
    };
    assert!(folded("--callers hash").iter().all(|sample| sample.frames[0].contains("hash ")));
    assert!(folded("--callees heavy").iter().all(|sample| sample.frames.last().unwrap().contains("heavy ")));
    assert!(
        folded("--focus hash --ignore heavy")
            .iter()
            .all(|sample| sample.has("hash ") && !sample.has("heavy "))
    );
    assert!(
        folded("--focus ^(light|litter)$").iter().all(|sample| sample.has("light ") || sample.has("litter "))
    );
    let [early, late] = ["--to 0.3", "--from 300ms"].map(folded);
    assert_eq!(early.len() + late.len(), folded("--from 2000-01-01T00:00:00Z").len());
    assert!(!early.iter().any(|sample| sample.has("litter ")));
    assert!(!ask(&scratch, "report --format svg --focus light").0.contains("heavy"));

    // A pprof file has all that the table needs.
    ask(&scratch, "report -o p.pb.gz");
    assert_eq!(ask(&scratch, "report -i p.pb.gz").0, ask(&scratch, "report").0);

    let (table, warning) = ask(&scratch, "report --ignore absent\x1b[2J");
    assert!(warning.contains("matches --ignore `absent\\u{1b}[2J`") && table.contains(" hash "), "{warning}");
    let (tables, warning) = ask(&scratch, "report --callers ^(light|heavy)$");
    assert!(
        warning.contains("matches 2 functions") && tables.matches("Callers of").count() == 2,
        "{warning}"
    );
}

#[test]
fn waiting_is_charged_to_the_function_and_idle_threads_stay_out() {
    let scratch = Scratch::new();
    let script = "import threading, time
def call_backend(): time.sleep(0.1)
for _ in range(8): threading.Thread(target=threading.Event().wait, daemon=True).start()
for _ in range(20): call_backend(); sum(range(100000))";
    scratch
        .jitperf(&["record", "--wall", "--"])
        .arg(tool("python-3.13/bin/python3"))
        .args(["-c", script])
        .succeed();
    let both = ask(&scratch, "report").0;
    assert!(rows(&both)[0].contains(" call_backend ") && rows(&both)[0].contains("blocked "), "{both}");
    assert!(both.contains("without 8 idle threads"), "{both}");
    assert!(rows(&ask(&scratch, "report --idle").0)[0].contains("Condition.wait"));
    assert!(!rows(&ask(&scratch, "report --state running").0)[0].contains(" call_backend "));
    ask(&scratch, "report -o p.pb.gz");
    assert_eq!(
        rows(&ask(&scratch, "report -i p.pb.gz --state blocked").0),
        rows(&ask(&scratch, "report --state blocked").0)
    );
}

#[test]
fn firefox_files_have_lines_inlining_and_their_start() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() * 1e3;
    let (before, scratch) = (now(), Scratch::new());
    let script = "\nconst mix = (x) => (x * 31 + 7) % 1000003;\nfor (let i = 0, x = 1; i < 3e7; i++) globalThis.x = x = mix(x);";
    fs::write(scratch.path("app.js"), script).unwrap();
    ask(&scratch, "record -- node app.js");
    let profile: Value =
        serde_json::from_str(&ask(&scratch, "report --format firefox --focus mix").0).unwrap();
    assert!((before..now()).contains(&profile["meta"]["startTime"].as_f64().unwrap()));
    let thread = &profile["threads"][0];
    let (frames, index) = (&thread["frameTable"], |value: &Value| value.as_u64().unwrap() as usize);
    let text = |column: &str, frame| {
        &thread["stringArray"][index(&thread["funcTable"][column][index(&frames["func"][frame])])]
    };
    let is_inlined_loop = |frame: usize| {
        text("name", frame).as_str().unwrap().contains("mix ")
            && frames["line"][frame] == 2
            && index(&frames["inlineDepth"][frame]) > 0
    };
    let frame = (0..index(&frames["length"])).find(|&frame| is_inlined_loop(frame)).unwrap();
    assert!(text("fileName", frame).as_str().unwrap().ends_with("/app.js"));
}

#[test]
fn positions_follow_the_source_maps_that_typescript_writes() {
    for flags in ["--sourceMap", "--inlineSourceMap --inlineSources"] {
        let scratch = Scratch::new();
        fs::copy(project("tests/workloads/typed.ts"), scratch.path("typed.ts")).unwrap();
        let mut compile = scratch.command("node");
        compile.arg(tool("typescript/node_modules/typescript/lib/tsc.js")).args(flags.split(' '));
        compile.args(["--noCheck", "--outDir", "out", "typed.ts"]).succeed();
        ask(&scratch, "record -- node out/typed.js");
        let table = ask(&scratch, "report").0;
        assert!(
            table.contains(" hotLoop  (typed.ts:5)") && table.contains(" typed.ts:8  (hotLoop)"),
            "{table}"
        );
        if flags == "--sourceMap" {
            fs::write(scratch.path("out/typed.js.map"), "{").unwrap();
            let (table, warning) = ask(&scratch, "report");
            assert!(
                table.contains(" hotLoop  (out/typed.js:1)") && warning.contains("typed.js.map: "),
                "{warning}"
            );
        } else {
            fs::remove_file(scratch.path("typed.ts")).unwrap();
            assert!(ask(&scratch, "annotate hotLoop").0.contains("5  function hotLoop(n: number): number {"));
        }
    }
}

#[test]
fn diff_finds_a_planted_regression_and_nothing_else() {
    let scratch = Scratch::new();
    for (name, flags) in [("a", &[][..]), ("b", &[]), ("slower", &["-DSLOWER", "-no-pie"])] {
        fs::rename(scratch.compile("tests/workloads/shares.c", flags), scratch.path(name)).unwrap();
        ask(&scratch, &format!("record -F 9999 --user-only -o {name}.data -- ./{name}"));
    }
    let is_unchanged = |row: &&str| {
        [" noise ", " alike ", " unknown  [unsampled]"].iter().any(|verdict| row.contains(verdict))
    };
    let same = ask(&scratch, "diff a.data b.data").0;
    assert!(rows(&same).len() >= 4 && rows(&same).iter().all(is_unchanged), "{same}");
    let changed = ask(&scratch, "diff a.data slower.data").0;
    let found: Vec<_> = rows(&changed).into_iter().filter(|row| !is_unchanged(row)).collect();
    assert!(matches!(found[..], [row] if row.contains(" slower   encode")), "{changed}");
}

#[test]
fn annotate_shows_lines_and_the_instructions_of_each_tier() {
    let scratch = record_phases();
    let (text, warnings) = ask(&scratch, "annotate hash --asm");
    assert!(
        share(&text, "4    for (let i = 0;", 0) > 90.0 && !warnings.contains("phases.js"),
        "{text}{warnings}"
    );
    assert!(text.contains("% in optimized code") && text.contains("; phases.js:4 in hash"), "{text}");

    let source = fs::File::options().write(true).open(scratch.path("phases.js")).unwrap();
    source.set_modified(SystemTime::now() + Duration::from_secs(1)).unwrap();
    assert!(ask(&scratch, "annotate hash").1.contains("phases.js has changed since the recording"));
    fs::create_dir(scratch.path("moved")).unwrap();
    fs::rename(scratch.path("phases.js"), scratch.path("moved/phases.js")).unwrap();
    let (text, warning) = ask(&scratch, "annotate hash");
    assert!(warning.contains("--source-dir") && share(&text, "%      4", 0) > 90.0, "{text}{warning}");
    assert!(ask(&scratch, "annotate hash --source-dir moved").0.contains("function hash(n) {"));
    let refusal = scratch.jitperf(&["annotate", "absent"]).finish();
    assert!(refusal.status.code() == Some(1) && String::from_utf8_lossy(&refusal.stdout).contains(" hash "));
}

#[test]
fn annotate_finds_the_instructions_that_objdump_finds() {
    let scratch = Scratch::new();
    scratch.jitperf(&["record", "--"]).arg(built("example-vm")).args(["--rounds", "200"]).succeed();
    let text = ask(&scratch, "annotate --asm toy::squeeze").0;
    let listing = text.split_once("Instruction\n").expect(&text).1.split("\n\n").next().unwrap();
    let ours: Vec<_> = listing.lines().map(|line| line[24..].split(' ').next().unwrap()).collect();
    let script = "objdump -M intel --no-show-raw-insn --disassemble=toy::squeeze perf.data.jit/*.so";
    let dump = scratch.command("sh").args(["-c", script]).succeed();
    let theirs = dump.lines().filter_map(|line| line.split_once(":\t")?.1.split(' ').next());
    assert_eq!(ours, theirs.map(|name| name.replace("movabs", "mov")).collect::<Vec<_>>());
    let shares = listing.lines().filter_map(|line| line[8..14].trim().strip_suffix('%')?.parse::<f64>().ok());
    assert!((shares.sum::<f64>() - 100.0).abs() < 1.0, "{text}");
}

#[test]
fn annotate_names_the_target_of_a_call_and_has_true_addresses_for_moved_code() {
    let scratch = Scratch::new();
    let include = format!("-I{}", project("capi/include").display());
    let program = scratch.compile("tests/programs/direct_calls.c", &[&include]);
    let loop_address = scratch.jitperf(&["record", "--"]).arg(program).succeed();
    assert!(ask(&scratch, "annotate --asm main").0.contains("call <compile>"));

    // Only the first functions of a recording stay in place.
    let text = ask(&scratch, "annotate --asm caller_39").0;
    let has_target =
        text.contains("call <loop>") || text.contains(&format!("call <{}>", loop_address.trim()));
    assert!(has_target, "{loop_address}{text}");
}

#[test]
fn diff_does_not_take_the_copies_of_a_timers_tick_for_evidence() {
    let scratch = Scratch::new();
    let program = scratch.compile("tests/workloads/shares.c", &[]);
    for name in ["a", "b"] {
        scratch.jitperf(&["record", "-e", "timer", "-F", "50000", "-o", name, "--"]).arg(&program).succeed();
    }
    let same = ask(&scratch, "diff a b").0;
    assert!(rows(&same).len() >= 4 && !same.contains(" slower ") && !same.contains(" faster "), "{same}");
}

#[test]
fn diff_gives_the_measured_times_when_most_or_all_of_a_profile_has_grown() {
    let scratch = Scratch::new();
    let program = project("tests/programs/python/three_phases.py");
    let record = |name: &str, seconds: &str| {
        scratch
            .jitperf(&["record", "-o", name, "--", "/usr/bin/python3"])
            .arg(&program)
            .args(seconds.split(' '))
            .succeed();
    };
    for (name, seconds) in [
        ("base", "0.6 0.3 0.3"),
        ("most", "1.2 0.6 0.3"),
        ("all", "1.2 0.6 0.6"),
        ("one", "0.3"),
        ("tripled", "0.9"),
    ] {
        record(name, seconds);
    }
    let check = |question: &str, expected: &[(&str, f64)]| {
        let table = ask(&scratch, question).0;
        for &(verdict_and_function, ratio) in expected {
            let row = table.lines().find(|row| row.contains(verdict_and_function)).expect(&table);
            let shown: f64 = row.split_whitespace().nth(4).unwrap().trim_end_matches('x').parse().unwrap();
            assert!((shown / ratio - 1.0).abs() < 0.25, "{table}");
        }
        table
    };
    check("diff base most", &[("slower   parse", 2.0), ("slower   validate", 2.0), ("noise    render", 1.0)]);
    check("diff one tripled", &[("slower   parse", 3.0)]);
    let alike = check("diff base all", &[("alike    parse", 2.0), ("alike    render", 2.0)]);
    assert!(alike.contains("All functions changed alike") && alike.contains("--scale"), "{alike}");
    check("diff base all --scale", &[("noise    parse", 1.0), ("noise    render", 1.0)]);
    assert!(check("diff base --to 0.5 --from 0.1 --split 0.2", &[]).contains(" ms/s before"));
}
