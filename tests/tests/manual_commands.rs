//! Runs the commands in today's manual and in that of release 0.2.0, page by page, on the programs in `tests/programs/manual`.
//!
//! `manual.rs` runs the page on converting, whose commands build on each other.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use jitperf_tests::{Background, CALM, Run, Scratch, built, project, tool, wait_for};

/// Lines with these need a cluster, or would build or install something. The Python package's tests run its launcher.
const NOT_RUN: &[&str] = &["docker ", "kubectl ", "cargo ", "pip install", "-m jitperf", "named.data"];

/// What the pages take for granted.
const PREPARATION: &str = "cp app.py script.py; cp app.js server.js
    echo '3_000_000.times { |number| number * number }' >app.rb
    echo 'void main() { print(List.generate(99999, (number) => number).length); }' >app.dart
    echo 'require(`fs`).appendFileSync(`maps`, ` /tmp/perf-${process.pid}.map`)' >note-map.js; touch maps
    javac App.java; jar cfe app.jar App App.class
    printf '#!/bin/sh\\nexec target/release/example-vm --rounds 100' >your-vm; chmod +x your-vm
    jitperf record --wall -o slow.data -- sh -c 'python3 app.py 1.5 & node app.js; sleep 0.6; node app.js; wait'
    jitperf record --every 1s -F 199 -o profiles -- python3 app.py 2.2";

struct Workplace {
    scratch: Scratch,
    /// Stands for the process and the server that the pages name.
    replacements: Vec<(&'static str, String)>,
    _running: [Background; 2],
}

impl Workplace {
    /// `root` has the manual and its examples.
    fn new(root: &Path) -> Self {
        let scratch = Scratch::new();
        for entry in fs::read_dir(project("tests/programs/manual")).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), scratch.path(entry.file_name())).unwrap();
        }
        symlink(built(".."), scratch.path("target")).unwrap();
        symlink(project("capi"), scratch.path("capi")).unwrap();
        symlink(root.join("examples"), scratch.path("examples")).unwrap();
        symlink("/usr/bin/python3", scratch.path("python")).unwrap();
        symlink(tool("dart-sdk/bin/dart"), scratch.path("dart")).unwrap();
        run(&scratch, PREPARATION);

        let mock = project("tests/programs/mock_pyroscope.py");
        let server = Background::start(scratch.command("python3").arg(mock));
        let port: u16 = wait_for(|| fs::read_to_string(scratch.path("port")).ok()?.parse().ok());
        let process = Background::start(scratch.command("/usr/bin/python3").args(["app.py", "3600"]));
        let pid = process.pid();
        let replacements = vec![
            ("https://pyroscope.example.com", format!("http://127.0.0.1:{port}")),
            (" --duration 30", String::new()),
            ("stacks -p 1234", format!("stacks -p {pid}")),
            ("-p 1234", format!("-p {pid} --duration 0.5")),
            ("-p PID", format!("-p {pid} --duration 0.5")),
            ("--from '2h ago' --split '1h ago'", "--from 0 --split 1".to_owned()),
            ("--from 2s", "--from 1s".to_owned()),
            // Node leaves its perf map in `/tmp`, so the test must learn the name.
            ("--perf-basic-prof", "--perf-basic-prof --require ./note-map.js".to_owned()),
            // By itself, it would clean the machine's `/tmp` too.
            ("jitperf clean", "jitperf clean .".to_owned()),
            // A real run may well have a fault, such as a library without symbols.
            ("check perf.data", "check perf.data || test $? = 1".to_owned()),
        ];
        Self { scratch, replacements, _running: [server, process] }
    }

    /// Returns the number of lines that were run.
    fn run_page(&self, page: &str) -> usize {
        let blocks = page.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
        let lines = Vec::from_iter(
            blocks.flat_map(str::lines).filter(|line| !NOT_RUN.iter().any(|word| line.contains(word))),
        );
        let mut script = lines.join("\n");
        for (text, replacement) in &self.replacements {
            script = script.replace(text, replacement);
        }
        // An earlier page may have recorded into any of these.
        let fresh = "for name in perf.data perf.data.old before.data after.data; do rm -f $name; cp seed.data $name; done";
        run(
            &self.scratch,
            &format!(
                "test -e seed.data || cp slow.data seed.data; {fresh}\n{script}\nrm -f $(cat maps); : >maps"
            ),
        );
        lines.len()
    }
}

#[track_caller]
fn run(scratch: &Scratch, script: &str) {
    let path = format!("PATH={}:$PWD:$PATH", built("").display());
    let mut shell = scratch.command("sh");
    // Into a pipe, `perf record` would write its recording.
    shell
        .args(["-exc", &format!("{path}; exec >printed\n{script}")])
        .envs(CALM)
        .env("no_proxy", "*")
        .succeed();
}

fn run_manual(root: &Path) {
    let workplace = Workplace::new(root);
    let mut pages =
        Vec::from_iter(fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path()));
    pages.retain(|page| page.extension().unwrap() == "md" && *page != project("docs/commands.md"));
    pages.extend(["README.md", "examples/README.md"].map(|page| root.join(page)));
    pages.sort();
    let lines: usize = pages.iter().map(|page| workplace.run_page(&fs::read_to_string(page).unwrap())).sum();
    assert!(lines > 50, "{lines}");
}

#[test]
fn the_commands_of_todays_manual_work() {
    run_manual(&project(""));
}

#[test]
fn the_commands_of_the_second_releases_manual_still_work() {
    let release = Scratch::new();
    release.command("tar").arg("xf").arg(project("tests/fixtures/0.2.0/examples.tar.gz")).succeed();
    run_manual(release.root());
}
