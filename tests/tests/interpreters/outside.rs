//! Interpreters that were started with no thought of us: `record -p`, blocked threads, `stacks -p` and cores.

use std::fs;

use jitperf_tests::{Background, Run, Scratch, let_run, process_status, wait_for};
use serde_json::Value;

use crate::{Recorded, installed, program};

pub(crate) fn attach(scratch: &Scratch, target: &Background, options: &[&str]) -> Recorded {
    Recorded::read(scratch, scratch.attach(target.pid(), options))
}

pub(crate) fn save_core(scratch: &Scratch, target: &Background) {
    scratch
        .command("gdb")
        .args(["-nx", "-batch", "-p", &target.pid().to_string(), "-ex", "gcore saved"])
        .succeed();
}

/// What `jitperf stacks` shows of each thread that has interpreted frames: `FUNCTION FILE:LINE`, innermost first.
pub(crate) fn interpreted_frames(scratch: &Scratch, arguments: &[&str]) -> Vec<Vec<String>> {
    let shown: Value =
        serde_json::from_str(&scratch.jitperf(&["stacks", "--json"]).args(arguments).succeed()).unwrap();
    let describe = |frame: &Value| {
        let file = frame["file"].as_str().unwrap().rsplit('/').next().unwrap();
        format!("{} {file}:{}", frame["function"].as_str().unwrap(), frame["line"])
    };
    let of_thread = |thread: &Value| {
        let frames = thread["frames"].as_array().unwrap().iter();
        Vec::from_iter(frames.filter(|frame| frame["kind"] == "interpreted").map(describe))
    };
    shown["threads"].as_array().unwrap().iter().map(of_thread).filter(|frames| !frames.is_empty()).collect()
}

#[test]
fn each_runtime_is_attached_to() {
    let cases = [
        ("lua5.4".into(), "calls.lua", "main chunk"),
        ("php".into(), "calls.php", "{main}"),
        ("ruby".into(), "calls.rb", "<main>"),
        (installed("ruby"), "calls.rb", "<main>"),
    ];
    for (interpreter, source, root) in cases {
        let scratch = Scratch::new();
        let target = Background::start(scratch.command(interpreter).arg(program(source)).arg("10000000"));
        (0..3).for_each(|_| let_run(target.pid()));
        let recorded = attach(&scratch, &target, &[]);
        recorded.require(85, &[root, "driver"]);
        recorded.require(20, &[root, "driver", "hot"]);
    }
}

/// Each program sleeps on line 3, in a function that native code has called back.
#[test]
fn a_hung_program_has_its_frames_live_in_a_core_and_as_waiting_time() {
    let cases: [(&str, &str, &str, [&str; 3]); 3] = [
        (
            "lua5.4",
            "hung.lua",
            "local function inner()\n  io.open('ready', 'w')\n  io.open('fifo')\nend\nlocal function outer()\n  \
             string.gsub('x', 'x', inner)\nend\ncoroutine.wrap(outer)()\n",
            ["inner hung.lua:3", "outer hung.lua:6", "main chunk hung.lua:8"],
        ),
        (
            "php",
            "hung.php",
            "<?php function inner() {\n  touch('ready');\n  fopen('fifo', 'r');\n}\nfunction outer() {\n  \
             array_map('inner', [1]);\n}\nouter();\n",
            ["inner hung.php:3", "outer hung.php:6", "{main} hung.php:8"],
        ),
        (
            "ruby",
            "hung.rb",
            "def inner(_)\n  File.write('ready', '')\n  File.read('fifo')\nend\ndef outer\n  \
             [1].map(&method(:inner))\nend\nouter\n",
            ["inner hung.rb:3", "outer hung.rb:6", "<main> hung.rb:8"],
        ),
    ];
    for (interpreter, file, source, expected) in cases {
        let scratch = Scratch::new();
        fs::write(scratch.path(file), source).unwrap();
        scratch.command("mkfifo").arg("fifo").succeed();
        let target = Background::start(scratch.command(interpreter).arg(file));
        wait_for(|| {
            (scratch.path("ready").exists() && process_status(target.pid())?[0] == "S").then_some(())
        });
        let pid = target.pid().to_string();
        wait_for(|| {
            fs::read_to_string(format!("/proc/{pid}/wchan"))
                .ok()
                .filter(|place| place.contains("partner") || place.contains("fifo"))
        });
        assert_eq!(interpreted_frames(&scratch, &["-p", &pid]), [expected]);

        let output = scratch.jitperf(&["record", "--wall", "--duration", "0.5", "-p", &pid]).finish();
        let names = Vec::from_iter(expected.iter().rev().map(|frame| frame.rsplit_once(' ').unwrap().0));
        Recorded::read(&scratch, String::from_utf8(output.stderr).unwrap()).require(40, &names);

        save_core(&scratch, &target);
        assert_eq!(interpreted_frames(&scratch, &["saved"]), [expected]);
    }
}
