//! A name and a caller need evidence, and the summary can be believed in both directions.

use std::fs;
use std::path::PathBuf;

use jitperf_tests::{Chain, Perf, Run, Score, Scratch, ShownSample, project, tool};

struct Recorded {
    scratch: Scratch,
    messages: String,
    samples: Vec<ShownSample>,
}

impl Recorded {
    #[track_caller]
    fn new(scratch: Scratch, arguments: &[&str]) -> Self {
        let output = scratch.unprivileged_jitperf(&["record"]).args(arguments).finish();
        let messages = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{messages}");
        Self { samples: scratch.stacks("perf.data"), scratch, messages }
    }

    #[track_caller]
    fn scene(scene: &str, writer: &str) -> Self {
        let scratch = Scratch::new();
        compile(&scratch, &[]);
        Self::new(scratch, &["--", "./evidence", scene, writer])
    }

    /// The summary's percentage before `word`.
    #[track_caller]
    fn figure(&self, word: &str) -> f64 {
        let before = self.messages.split_once(&format!("% {word}")).expect(&self.messages).0;
        before.rsplit(' ').next().unwrap().parse().unwrap()
    }

    fn in_half(&self, half: &str, check: impl Fn(&ShownSample) -> bool) -> Score {
        Score::of(
            self.samples.iter().filter(|sample| sample.has(half) && !sample.has("clock_gettime")),
            check,
        )
    }
}

fn compile(scratch: &Scratch, flags: &[&str]) -> PathBuf {
    let include = format!("-I{}", project("capi/include").display());
    scratch.compile("tests/programs/evidence.c", &[&[&*include, "-pthread"], flags].concat())
}

#[test]
fn a_name_ends_with_its_mapping_an_exec_or_a_gap_in_logging() {
    let writers = ["api", "dump", "map"].into_iter();
    let scenes =
        writers.flat_map(|writer| [("unmapped", writer), ("exec", writer)]).chain([("paused", "api")]);
    for case @ (scene, writer) in scenes {
        let recorded = Recorded::scene(scene, writer);
        for samples in [&recorded.samples, &Perf::DEBIAN.samples(&recorded.scratch, "perf.data")] {
            let named = || samples.iter().filter(|sample| sample.frames[0] == "old");
            assert!(named().count() > 100, "{case:?}: {}", recorded.messages);
            Score::of(named(), |sample| sample.has("first_half")).require(100.0, case);
        }
        assert!(recorded.figure("named") < 70.0, "{case:?}: {}", recorded.messages);
    }
}

#[test]
fn a_dump_that_is_overwritten_before_it_is_read_names_nothing_in_the_earlier_program() {
    let recorded = Recorded::scene("exec-unseen", "dump");
    recorded.in_half("second_half", |sample| !sample.has("old")).require(100.0, "after");
    let in_code = |name| recorded.samples.iter().filter(|sample| sample.frames[0] == name).count();
    let named = recorded.samples.iter().filter(|sample| sample.frames[0] == "new");
    assert!(in_code("[unknown]") + in_code("old") > 10, "{}", recorded.messages);
    Score::of(named, |sample| sample.has("second_half")).require(100.0, "new");
}

#[test]
fn the_richest_description_wins_in_any_order_and_wrong_rules_are_not_followed() {
    let orders = ["rich-first", "rich-last"].into_iter();
    for case in orders.flat_map(|order| [(order, "map"), (order, "dump")]).chain([("wrong-rules", "api")]) {
        let recorded = Recorded::scene(case.0, case.1);
        Chain::new(&["rich"])
            .called_by(&["drive", "first_half", "main"])
            .score(&recorded.samples)
            .require(100.0, case);
    }
}

#[test]
fn a_perf_map_from_before_the_process_is_not_used() {
    let scratch = Scratch::new();
    compile(&scratch, &[]);
    let script =
        "echo /tmp/perf-$$.map >name; echo 300000000 e stale >$(cat name); touch -d yesterday $(cat name)
        exec ./evidence after-exec none";
    let recorded = Recorded::new(scratch, &["--no-setup", "--", "sh", "-c", script]);
    fs::remove_file(fs::read_to_string(recorded.scratch.path("name")).unwrap().trim()).unwrap();
    assert!(recorded.samples.len() > 100 && !recorded.samples.iter().any(|sample| sample.has("stale")));
    assert!(recorded.messages.contains("last written before process"), "{}", recorded.messages);
}

#[test]
fn code_that_is_copied_onto_anonymous_memory_keeps_its_names() {
    let recorded = Recorded::scene("copied", "none");
    for samples in [&recorded.samples, &Perf::DEBIAN.samples(&recorded.scratch, "perf.data")] {
        Chain::new(&["in_a_copy"]).called_by(&["main"]).score(samples).require(100.0, "copied");
    }
}

#[test]
fn a_stripped_function_is_not_named_after_its_file_or_a_sizeless_neighbour() {
    let scratch = Scratch::new();
    let source = r#"__asm__(".globl sizeless; .type sizeless, @function; sizeless: ret");
        static __attribute__((noinline)) void hot(void) { for (volatile long i = 0; i < 400000000; i++) {} }
        int main(void) { hot(); }"#;
    fs::write(scratch.path("a.c"), source).unwrap();
    scratch.command("gcc").args(["-O1", "-s", "-rdynamic", "a.c", "-o", "stripped"]).succeed();
    let recorded = Recorded::new(scratch, &["--", "./stripped"]);
    Score::of(&recorded.samples, |sample| !sample.has("sizeless")).require(100.0, "sizeless");
    let says_which =
        recorded.messages.lines().any(|line| line.contains("/stripped: ") && line.contains("no symbol"));
    assert!(recorded.figure("named") < 15.0 && says_which, "{}", recorded.messages);
}

#[test]
fn a_stack_that_reaches_the_root_of_a_fiber_is_whole() {
    for (scene, root) in [("fiber", "__start_context"), ("own-fiber", "leave_fiber")] {
        let recorded = Recorded::scene(scene, "api");
        recorded
            .in_half("rich", |sample| sample.frames == ["rich", "drive", "first_half", root])
            .require(100.0, scene);
        assert!(recorded.figure("whole") > 97.0, "{}", recorded.messages);
    }
}

#[test]
fn a_stack_that_lacks_frames_shows_it() {
    let scratch = Scratch::new();
    compile(&scratch, &[]);
    let recorded = Recorded::new(scratch, &["--stack-size", "64", "--", "./evidence", "rich-first", "none"]);
    recorded.in_half("rich", |sample| sample.frames.last().unwrap() == "[truncated]").require(100.0, "cut");
}

#[test]
fn cpu_time_without_samples_is_reported() {
    let scratch = Scratch::new();
    compile(&scratch, &[]);
    let recorded = Recorded::new(scratch, &["-e", "cpu-clock", "--", "./evidence", "brief-threads", "none"]);
    assert!(recorded.messages.contains("of the CPU time has no sample"), "{}", recorded.messages);
    assert!(!jitperf_tests::has_warning(&Recorded::scene("rich-first", "none").messages));
}

#[test]
fn searched_stacks_are_true_or_short() {
    let milliseconds = std::env::var("JITPERF_SEARCH_MS").unwrap_or("1500".into());
    for entry in ["jump", "call"] {
        let scratch = Scratch::new();
        scratch.compile("tests/programs/jumped_into.c", &[]);
        let recorded = Recorded::new(scratch, &["-F", "4999", "--", "./jumped_into", &milliseconds, entry]);
        let callers = |sample: &ShownSample| {
            let trace = sample.frames.iter().position(|frame| frame == "[unknown]")?;
            Some(
                sample.frames[trace + 1..]
                    .iter()
                    .take_while(|frame| !frame.starts_with("__libc"))
                    .cloned()
                    .collect::<Vec<_>>()
                    .join("<"),
            )
        };
        let stacks: Vec<_> = recorded.samples.iter().filter_map(callers).collect();
        let truths = ["interpret<run_script<main", "interpret<builtin<interpret<nested<run_script<main"];
        let short = stacks.iter().filter(|stack| *stack == "[truncated]").count();
        let wrong: Vec<_> = stacks
            .iter()
            .filter(|stack| *stack != "[truncated]" && !truths.contains(&stack.as_str()))
            .collect();
        println!("{entry}: of {} stacks, {short} are short and {} wrong", stacks.len(), wrong.len());
        assert!(
            wrong.len() * 1000 < stacks.len(),
            "{entry}: {} of {}: {:?}",
            wrong.len(),
            stacks.len(),
            wrong.first()
        );
        assert!(short * 2 < stacks.len() && recorded.figure("inferred") > 30.0, "{}", recorded.messages);
    }
}

#[test]
fn luajits_traces_reach_main() {
    let script = "local s = 0 for i = 1, 2e7 do s = s + math.sin(i) end";
    let recorded =
        Recorded::new(Scratch::new(), &["--", tool("luajit/bin/luajit").to_str().unwrap(), "-e", script]);
    Score::of(&recorded.samples, |sample| sample.has("lua_pcall") && sample.reaches_root())
        .require(90.0, "LuaJIT");
}
