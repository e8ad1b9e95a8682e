//! Every stack is one that the program can have, and the hottest line is the true one.
//!
//! In each program, the line of a call has the callee's name. So a stack is possible only if each frame's line has the
//! name of the next frame, which checks the lines too. `JITPERF_ROUNDS` multiplies the work, for a measurement.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use jitperf_tests::{SOURCES, Scratch, built, project};

use crate::{Call, Recorded, installed, program};

/// The functions in which a stack may start. A Ruby fiber has a stack of its own.
const ROOTS: [&str; 5] = ["main chunk", "{main}", "<main>", "block in consume", "driver"];
const PHP_JIT: [&str; 3] =
    ["-dopcache.enable_cli=1", "-dopcache.jit=tracing", "-dopcache.jit_buffer_size=16M"];

struct Case {
    command: Vec<OsString>,
    source: PathBuf,
    is_compiled: bool,
}

impl Case {
    fn new(interpreter: impl AsRef<Path>, options: &[&str], source: &str, rounds: u32) -> Self {
        let source = program(source);
        let mut command = vec![interpreter.as_ref().into()];
        command.extend(options.iter().map(OsString::from));
        command.extend([source.clone().into(), scaled(rounds).into()]);
        Self { command, source, is_compiled: !options.is_empty() }
    }

    #[track_caller]
    fn check(&self) {
        self.check_with(&[]);
    }

    #[track_caller]
    fn check_with(&self, options: &[&str]) -> Recorded {
        let recorded = Recorded::of(&Scratch::new(), options, &self.command);
        let text = fs::read_to_string(&self.source).unwrap();
        let lines: Vec<&str> = [""].into_iter().chain(text.lines()).collect();
        let context = format!("{:?} {options:?}\n{}", self.command, recorded.summary);

        // Ruby runs its libraries' code while it starts.
        let mut stacks = recorded.calls();
        let is_of_program = |call: &Call| !ROOTS[..3].contains(&&*call.name) && defines(&text, &call.name);
        stacks.retain(|stack| stack.iter().any(is_of_program));
        let impossible: Vec<_> = stacks.iter().filter(|stack| !is_possible(stack, &lines)).collect();
        let dropped = count_dropped(&recorded, &text);
        let truncated = stacks.iter().filter(|stack| stack[0].lacks_callers).count();
        println!(
            "{:?} {options:?}: {} stacks, {} impossible, {dropped} dropped, {truncated} truncated",
            self.command,
            stacks.len(),
            impossible.len()
        );
        let examples = Vec::from_iter(impossible.iter().take(6).map(|stack| brief(stack)));
        assert!(stacks.len() > 50, "{context}");
        // A run of a few thousand samples may have one of the few in a hundred thousand.
        assert!(impossible.len() <= 1 + stacks.len() / 10_000, "impossible stacks: {examples:#?}\n{context}");
        assert!(dropped <= 2 + stacks.len() / 100, "{dropped} of {}\n{context}", stacks.len());

        assert!(truncated <= 2 + stacks.len() / 30, "{truncated} of {}\n{context}", stacks.len());

        let mut in_hot = BTreeMap::<&Call, usize>::new();
        for leaf in stacks.iter().filter_map(|stack| stack.last()).filter(|leaf| leaf.name == "hot") {
            *in_hot.entry(leaf).or_default() += 1;
        }
        let (hottest, _) = in_hot.iter().max_by_key(|&(_, count)| count).expect(&context);
        if self.is_compiled {
            assert!(!hottest.is_interpreted, "{in_hot:?}\n{context}");
        } else {
            assert!(
                hottest.is_interpreted && lines[hottest.line as usize].contains("hottest"),
                "{in_hot:?}\n{context}"
            );
        }
        recorded
    }
}

fn scaled(rounds: u32) -> String {
    let factor = std::env::var("JITPERF_ROUNDS").map_or(1, |factor| factor.parse().unwrap());
    (rounds * factor).to_string()
}

fn defines(text: &str, name: &str) -> bool {
    let name = name.rsplit([':', ' ']).next().unwrap();
    let is_definition = |line: &str| {
        let mut words = line.split([' ', '(']);
        words.any(|word| ["function", "def", "fn"].contains(&word)) && words.next() == Some(name)
    };
    text.lines().any(is_definition)
}

fn is_possible(stack: &[Call], lines: &[&str]) -> bool {
    let is_call = |pair: &[Call]| {
        let line = lines.get(pair[0].line as usize).unwrap_or(&"");
        line.contains(&pair[1].name) || (line.contains("recurse") && pair[0].name == pair[1].name)
    };
    (stack[0].lacks_callers || ROOTS.contains(&&*stack[0].name)) && stack.windows(2).all(is_call)
}

/// The samples without any frame of the language, between the first and the last that are in the program.
fn count_dropped(recorded: &Recorded, text: &str) -> usize {
    let mut samples: Vec<_> = recorded.samples.iter().collect();
    samples.sort_by_key(|sample| sample.time);
    let names = |index: usize| samples[index].frames.iter().map(Call::of);
    let is_in_driver = |&index: &usize| names(index).any(|call| call.name == "driver");
    let (Some(first), Some(last)) =
        ((0..samples.len()).find(is_in_driver), (0..samples.len()).rfind(is_in_driver))
    else {
        return 0;
    };
    (first..last)
        .filter(|&index| !names(index).any(|call| ROOTS.contains(&&*call.name) || defines(text, &call.name)))
        .count()
}

fn brief(stack: &[Call]) -> String {
    let mut frames = Vec::from_iter(stack.iter().map(|call| format!("{}:{}", call.name, call.line)));
    frames.dedup();
    frames.join(" > ")
}

#[test]
fn debians_lua() {
    for options in SOURCES {
        let recorded = Case::new("lua5.4", &[], "calls.lua", 8000).check_with(options);
        recorded.require_no_warning();
        recorded.require(0, &["main chunk", "driver", "consume", "produce", "yielder"]);
        recorded.require(0, &["sorter", "compare"]);
    }
}

#[test]
fn a_later_lua() {
    Case::new(installed("lua-5.4"), &[], "calls.lua", 8000).check();
}

#[test]
fn debians_php() {
    for options in SOURCES {
        let recorded = Case::new("php", &[], "calls.php", 24000).check_with(options);
        recorded.require_no_warning();
        recorded.require(0, &["{main}", "driver", "consume", "produce", "yielder"]);
        recorded.require(0, &["{main}", "sorter", "Order::compare"]);
    }
}

#[test]
fn other_phps() {
    for (version, rounds) in [("php-8.0", 2000), ("php-8.1", 2000), ("php-8.5", 4000)] {
        Case::new(installed(version), &[], "calls.php", rounds).check();
    }
}

#[test]
fn phps_jit() {
    Case::new("php", &PHP_JIT, "calls.php", 16000).check();
    Case::new(installed("php-8.5"), &PHP_JIT, "calls.php", 10000).check();
}

#[test]
fn debians_ruby() {
    for options in SOURCES {
        let recorded = Case::new("ruby", &[], "calls.rb", 24000).check_with(options);
        recorded.require_no_warning();
        recorded.require(0, &["block in consume", "yielder"]);
        recorded.require(0, &["<main>", "sorter", "block in sorter", "key"]);
    }
}

#[test]
fn other_rubies() {
    for version in ["ruby-3.2", "ruby-3.3", "ruby-3.4", "ruby"] {
        Case::new(installed(version), &[], "calls.rb", 4000).check();
    }
}

#[test]
fn yjit() {
    for version in ["ruby-3.3", "ruby-3.4", "ruby"] {
        Case::new(installed(version), &["--yjit"], "calls.rb", 10000).check();
    }
}

#[test]
fn the_example_vm() {
    let source = project("examples/vm/tiers.toy");
    for (flag, options) in [("--inline", SOURCES[0]), ("--no-jit", SOURCES[1])] {
        let rounds = scaled(if flag == "--inline" { 2000 } else { 400 });
        let command = vec![
            built("example-vm").into(),
            flag.into(),
            "--rounds".into(),
            rounds.into(),
            source.clone().into(),
        ];
        let recorded = Case { command, source: source.clone(), is_compiled: false }.check_with(options);
        recorded.require_no_warning();
        recorded.require(0, &["driver", "produce", "churn"]);
        recorded.require(0, &["driver", "example_vm::interpreter::Interpreter::largest", "weigh", "churn"]);
        if flag == "--inline" {
            let has_every_kind = |frames: &[jitperf_stacks::Frame]| {
                matches!(frames, [.., interpreted, _, compiled, inlined]
                    if interpreted.is_interpreted && !compiled.is_interpreted && inlined.is_inlined)
            };
            assert!(recorded.samples.iter().any(|sample| has_every_kind(&sample.frames)));
        }
    }
}
