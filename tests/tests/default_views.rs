//! A default view hides nothing that could be the answer, and says the same whichever command shows it.

use std::fs;

use jitperf_tests::{Run, Scratch, needs_root, tool};

/// Returns the recorder's summary.
fn record_python(scratch: &Scratch, options: &[&str], script: &str) -> String {
    fs::write(scratch.path("app.py"), script).unwrap();
    let mut command = scratch.jitperf(&["record"]);
    let output = command.args(options).arg("--").arg(tool("python-3.13/bin/python3")).arg("app.py").finish();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// The first rows of the table of functions.
fn hottest(scratch: &Scratch, options: &[&str], count: usize) -> String {
    let report = scratch.jitperf(&["report"]).args(options).succeed();
    let rows = report.lines().skip_while(|line| !line.ends_with(" Function")).skip(1);
    Vec::from_iter(rows.take(count)).join("\n")
}

#[test]
fn deadlocked_threads_are_shown_and_a_filter_sees_idle_ones() {
    let scratch = Scratch::new();
    let script = "import threading, time
lock = threading.Lock()
def transfer(): lock.acquire()
lock.acquire()
for target in transfer, transfer, threading.Event().wait: threading.Thread(target=target, daemon=True).start()
for _ in range(10): sum(range(300000)); time.sleep(0.05)";
    record_python(&scratch, &["--wall"], script);
    let table = hottest(&scratch, &[], 3);
    assert!(
        table.lines().next().unwrap().contains(" transfer ") && !table.contains("Condition.wait"),
        "{table}"
    );
    assert!(hottest(&scratch, &["--focus", "Event.wait"], 1).contains("Condition.wait"));
}

#[test]
fn a_main_thread_that_only_joins_its_workers_does_not_top_the_table() {
    let worker = "import concurrent.futures, threading, time
def fetch(): time.sleep(0.4)
def parse(): time.sleep(0.3)
def work(): fetch(); parse()
";
    for main in [
        "thread = threading.Thread(target=work); thread.start(); thread.join()",
        "threading.Thread(target=work).start()",
        "concurrent.futures.ThreadPoolExecutor().submit(work).result()",
    ] {
        let scratch = Scratch::new();
        record_python(&scratch, &["--wall"], &format!("{worker}{main}"));
        let table = hottest(&scratch, &["--state", "blocked"], 2);
        assert!(table.contains(" fetch ") && table.contains(" parse "), "{main}\n{table}");
    }
}

#[test]
fn a_pools_waits_are_shown_inside_its_jobs_and_not_between_them() {
    let scratch = Scratch::new();
    let script = "import concurrent.futures, socket
pool = concurrent.futures.ThreadPoolExecutor(2)
ends = socket.socketpair()
ends[0].settimeout(0.6)
for job in pool.submit(ends[0].makefile().readline), pool.submit(sum, range(100)): job.exception()";
    record_python(&scratch, &["--wall"], script);
    let table = hottest(&scratch, &["--state", "blocked", "--sort", "total"], 25);
    let share_of = |function: &str| -> f64 {
        let row = table.lines().find(|row| row.contains(function)).expect(&table);
        row.split_whitespace().nth(1).unwrap().trim_end_matches('%').parse().unwrap()
    };
    assert!(share_of("SocketIO.readinto") > 70.0, "{table}");

    fs::rename(scratch.path("perf.data"), scratch.path("wall.data")).unwrap();
    record_python(&scratch, &[], script);
    let compared = scratch.jitperf(&["diff", "perf.data", "wall.data"]).finish();
    assert!(String::from_utf8_lossy(&compared.stderr).contains("only the running time"), "{compared:?}");
    assert!(!String::from_utf8_lossy(&compared.stdout).contains("slower   SocketIO"), "{compared:?}");
}

#[test]
fn an_extension_stays_itself_and_two_lambdas_are_two_rows() {
    let scratch = Scratch::new();
    let include = format!("-I{}", tool("python-3.13/include/python3.13").display());
    let library =
        scratch.compile("tests/programs/python/callback_extension.c", &["-shared", "-fPIC", &include]);
    fs::rename(library, scratch.path("callback_extension.so")).unwrap();
    let script = "import callback_extension, time
cheap = lambda: sum(range(8000))
costly = lambda: sum(range(16000))
while time.process_time() < 1: callback_extension.run(cheap); costly()";
    record_python(&scratch, &[], script);
    let table = hottest(&scratch, &[], 4);
    for row in ["churn  (callback_extension.so)", "<lambda>  (app.py:2)", "<lambda>  (app.py:3)"] {
        assert!(table.contains(row), "{row}\n{table}");
    }
}

#[test]
fn the_kernels_time_counts_for_the_frame_that_has_caused_it() {
    needs_root();
    let scratch = Scratch::new();
    scratch
        .jitperf(&[
            "record",
            "-e",
            "cpu-clock",
            "--",
            "dd",
            "if=/dev/urandom",
            "of=/dev/null",
            "bs=1M",
            "count=200",
        ])
        .succeed();
    let table = hottest(&scratch, &[], 1);
    assert!(table.contains("read  (libc.so.6)") && table.contains("in the kernel"), "{table}");
    assert!(hottest(&scratch, &["--all-frames"], 1).contains(" kernel "));
}

#[test]
fn a_filter_that_matches_nothing_gives_no_rows_and_fails() {
    let scratch = Scratch::new();
    record_python(&scratch, &[], "def work(): sum(range(9_000_000))\nwork()");
    for (command, cause) in [
        ("report --focus absent", "function `absent`"),
        ("report --focus work --focus absent --format folded", "function `absent`"),
        ("report --callers absent", "function `absent`"),
        ("report --callees absent -o graph.svg", "function `absent`"),
        ("diff perf.data perf.data --focus absent", "function `absent`"),
        ("report --focus work --ignore work", "no sample passes"),
        ("report --state blocked", "--wall"),
    ] {
        let refusal = scratch.jitperf(&Vec::from_iter(command.split(' '))).finish();
        assert!(refusal.status.code() == Some(1) && refusal.stdout.is_empty(), "{command}");
        assert!(String::from_utf8_lossy(&refusal.stderr).contains(cause), "{command}: {refusal:?}");
    }
    assert!(!scratch.path("graph.svg").exists());
    assert!(hottest(&scratch, &["--ignore", "absent"], 1).contains(" work "));
}

#[test]
fn record_report_and_check_give_the_same_figures_and_no_advice_for_a_vms_author() {
    let script = "import threading, time
def work():
    for _ in range(300): sum(range(3000)); time.sleep(0.0002)
for _ in range(8): threading.Thread(target=work).start()";
    for options in [&[][..], &["--wall"], &["--wall", "-e", "timer"]] {
        let scratch = Scratch::new();
        let recorded = record_python(&scratch, options, script);
        let figures = recorded.lines().find(|line| line.contains("% named")).unwrap();
        let reported = String::from_utf8(scratch.jitperf(&["report"]).finish().stderr).unwrap();
        let checked = String::from_utf8(scratch.jitperf(&["check", "perf.data"]).finish().stdout).unwrap();
        assert!(reported.contains(figures) && checked.contains(figures), "{figures}\n{reported}{checked}");
        assert!(!checked.contains("unwind info"), "{checked}");
    }
}

#[test]
fn pprof_is_named_after_the_program_and_firefox_keeps_symbols_apart() {
    let scratch = Scratch::new();
    let program = scratch.compile("tests/workloads/shares.c", &["-O2"]);
    scratch.jitperf(&["record", "--"]).arg(program).succeed();
    scratch.jitperf(&["report", "-o", "p.pb.gz"]).succeed();
    let top = scratch.command("go").args(["tool", "pprof", "-top", "-symbolize=none", "p.pb.gz"]).succeed();
    assert!(top.starts_with("File: shares\n"), "{top}");

    let script = "const { Worker, isMainThread } = require('node:worker_threads');
        const step = x => x * 3 + 1 | 0;
        function inMain() { let x = 0; for (let i = 0; i < 1e5; i++) x = step(x); return x; }
        function inWorker() { let x = 1; for (let i = 0; i < 1e5; i++) x = step(x); return x; }
        if (isMainThread) new Worker(__filename);
        for (let i = 0; i < 3000; i++) isMainThread ? inMain() : inWorker();";
    fs::write(scratch.path("app.js"), script).unwrap();
    scratch.jitperf(&["record", "--", "node", "app.js"]).succeed();
    let profile: serde_json::Value =
        serde_json::from_str(&scratch.jitperf(&["report", "--format", "firefox"]).succeed()).unwrap();
    let mut names = std::collections::BTreeMap::new();
    let mut threads_with_symbols = 0;
    for thread in profile["threads"].as_array().unwrap() {
        let [addresses, strings] =
            ["address", "name"].map(|column| thread["nativeSymbols"][column].as_array().unwrap());
        threads_with_symbols += usize::from(!addresses.is_empty());
        for (address, string) in addresses.iter().zip(strings) {
            let name = &thread["stringArray"][string.as_u64().unwrap() as usize];
            assert_eq!(*names.entry(address.as_u64()).or_insert(name), name);
        }
    }
    assert!(threads_with_symbols >= 2);
}
