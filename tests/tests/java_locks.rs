//! A Java thread that waits for a lock has that lock as its innermost frame, and the lock's holder is named.

use std::path::{Path, PathBuf};

use jitperf_tests::{Background, Run, Scratch, project, tool, wait_for};
use serde_json::{Value, json};

const MONITOR: &str = "monitor Contended$Ledger";
const LOCK: &str = "lock java.util.concurrent.locks.ReentrantLock";
/// In nanoseconds. The program's threads run for over two seconds.
const BRIEF: f64 = 50e6;

/// JDK 8, Debian's 17, 25 and 27.
fn javas() -> [PathBuf; 4] {
    [tool("jdk-8/bin/java"), "java".into(), tool("jdk-25/bin/java"), tool("jdk-27/bin/java")]
}

fn with_program() -> Scratch {
    let scratch = Scratch::new();
    let source = project("tests/programs/Contended.java");
    scratch.command(tool("jdk-8/bin/javac")).args(["-d", "."]).arg(source).succeed();
    scratch
}

/// Returns the share of its time that the waiter has waited, by its own clock.
fn record(scratch: &Scratch, java: &Path, flags: &[&str], kind: &str) -> f64 {
    let mut record = scratch.unprivileged_jitperf(&["record", "--wall", "--"]);
    record.arg(java).args(flags).args(["Contended", kind]).succeed().trim().parse().unwrap()
}

/// Stacks as `root;…;leaf`, each with its nanoseconds.
struct Times(Vec<(String, f64)>);

impl Times {
    fn report(scratch: &Scratch, options: &[&str]) -> Self {
        let folded = scratch.jitperf(&["report", "--format", "folded"]).args(options).succeed();
        let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
        Self(lines.map(|(stack, time)| (stack.to_owned(), time.parse().unwrap())).collect())
    }

    fn sum(&self, counts: impl Fn(&str) -> bool) -> f64 {
        self.0.iter().filter(|(stack, _)| counts(stack)).map(|(_, time)| time).sum()
    }

    /// The stacks that have a lock as their innermost frame, each with the name of that lock.
    fn at_locks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(stack, _)| {
            let name = stack.rsplit_once(";[")?.1.strip_suffix(']')?;
            (name.starts_with("monitor") || name.starts_with("lock ")).then_some((stack.as_str(), name))
        })
    }
}

/// Requires that the waiter waits only for a lock with one of these names, and that the idle threads wait for none.
#[track_caller]
fn require_no_other_waits(all: &Times, names: &[&str], case: &str) {
    for (stack, name) in all.at_locks() {
        if stack.contains("Contended.visit(") {
            assert!(names.contains(&name), "{case}: {stack}");
        } else if !stack.contains("Contended.keep(") {
            // As they start, threads may meet briefly at the class loader's locks.
            assert!(all.sum(|other| other == stack) < BRIEF, "{case}: {stack}");
        }
    }
}

fn require_waits_and_holders(kind: &str, name: &str) {
    let scratch = with_program();
    let frame = format!(";[{name}]");
    for java in javas() {
        let case = java.display().to_string();
        let measured = record(&scratch, &java, &[], kind);

        let all = Times::report(&scratch, &["--idle"]);
        let is_waiter = |stack: &str| stack.contains("Contended.visit(");
        let waited = all.sum(|stack| is_waiter(stack) && stack.ends_with(&frame));
        let share = waited / all.sum(is_waiter);

        let holding = Times::report(&scratch, &["--state", "holding"]);
        let held = holding.sum(|_| true);
        let in_audit = holding.sum(|stack| stack.contains("Contended.audit("));
        println!(
            "{case}, {kind}: waits {share:.3}, of {measured:.3}; {:.3} of that has a holder, {:.3} in audit",
            held / waited,
            in_audit / held
        );
        assert!((share - measured).abs() < 0.05, "{case}");
        assert!((held / waited - 1.0).abs() < 0.15, "{case}");
        assert!(in_audit / held > 0.95, "{case}: {:?}", holding.0);
        require_no_other_waits(&all, &[name], &case);
    }
}

#[test]
fn a_monitor_has_its_class_its_share_and_its_holder() {
    require_waits_and_holders("monitor", MONITOR);
}

#[test]
fn a_reentrant_lock_has_its_class_its_share_and_its_holder() {
    require_waits_and_holders("lock", LOCK);
}

#[test]
fn a_collector_that_moves_objects_at_any_time_causes_no_wrong_answer() {
    let scratch = with_program();
    for java in &javas()[1..] {
        for (kind, names) in [("monitor", &[MONITOR, "monitor"][..]), ("lock", &[LOCK])] {
            let case = format!("{} {kind}", java.display());
            record(&scratch, java, &["-XX:+UseZGC", "-Xmx64m", "-Dgarbage=true"], kind);
            let all = Times::report(&scratch, &["--idle"]);
            assert!(all.at_locks().any(|(stack, _)| stack.contains("Contended.visit(")), "{case}");
            require_no_other_waits(&all, names, &case);

            let holding = Times::report(&scratch, &["--state", "holding"]);
            let elsewhere = holding.sum(|stack| stack.contains('(') && !stack.contains("Contended.audit("));
            assert!(elsewhere < BRIEF, "{case}: {:?}", holding.0);
        }
    }
}

/// The one thread that is in this method of the program.
#[track_caller]
fn thread_in<'a>(snapshot: &'a Value, method: &str) -> &'a Value {
    let is_method =
        |frame: &Value| frame["function"].as_str().unwrap().contains(&format!("Contended.{method}("));
    let is_in_method = |thread: &&Value| thread["frames"].as_array().unwrap().iter().any(is_method);
    snapshot["threads"].as_array().unwrap().iter().find(is_in_method).unwrap_or_else(|| panic!("{snapshot}"))
}

#[test]
fn a_snapshot_names_the_holders_and_points_out_a_deadlock() {
    for java in javas() {
        let scratch = with_program();
        let jvm = Background::start(scratch.command(&java).args(["Contended", "deadlock"]));
        wait_for(|| scratch.path("ready").exists().then_some(()));
        let stacks = || scratch.jitperf(&["stacks", "-p", &jvm.pid().to_string()]);

        let snapshot: Value = serde_json::from_str(&stacks().arg("--json").succeed()).unwrap();
        let first = thread_in(&snapshot, "monitorFirst");
        let second = thread_in(&snapshot, "lockFirst");
        let third = thread_in(&snapshot, "queueBehind");
        for (waiter, name, holder) in
            [(first, LOCK, second), (second, MONITOR, first), (third, MONITOR, first)]
        {
            assert_eq!(waiter["lock"], name, "{java:?}");
            assert_eq!(waiter["holder"], holder["tid"], "{java:?}");
        }
        let threads = snapshot["threads"].as_array().unwrap();
        assert_eq!(threads.iter().filter(|thread| !thread["lock"].is_null()).count(), 3, "{java:?}");
        let mut circle = [first["tid"].as_u64(), second["tid"].as_u64()];
        circle.sort();
        assert_eq!(snapshot["deadlocks"], json!([circle]), "{java:?}");

        // The first snapshot has stopped the threads, so a wait with a timeout is now in `restart_syscall`.
        let text = stacks().succeed();
        let held = format!("waiting for [{MONITOR}], held by thread {}", first["tid"]);
        assert!(text.contains("Deadlock:") && text.contains(&held), "{text}");
    }
}
