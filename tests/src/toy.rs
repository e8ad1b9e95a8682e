//! A JIT in C whose stacks are known exactly.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::stacks::UNKNOWN;
use crate::{Perf, Run, Score, Scratch, ShownSample};

/// The functions that the program generates, leaf first. Each name ends in the number of its generation.
const JIT_FUNCTIONS: [&str; 4] = ["leaf", "inner", "middle", "outer"];

/// The percentage of all samples that generated code has at least, the program's extra functions included.
const LEAST_SHARE: f64 = 50.0;

/// `tests/programs/toy_jit.c`, compiled in a scratch directory.
pub struct Toy {
    /// The directory in which the program runs.
    pub scratch: Scratch,
    /// The executable.
    pub program: PathBuf,
}

impl Toy {
    /// The options of `perf record` that jitperf works best with.
    pub const DWARF: &str = "-k 1 --call-graph dwarf";

    /// Compiles the program.
    pub fn compile(flags: &[&str]) -> Self {
        let scratch = Scratch::new();
        let program = scratch.compile("tests/programs/toy_jit.c", flags);
        Self { scratch, program }
    }

    /// Compiles the program and records it, with stack copies, into `perf.data`.
    pub fn recorded(arguments: &[&str]) -> Self {
        let toy = Self::compile(&[]);
        toy.record(Perf::DEBIAN, Self::DWARF).args(arguments).succeed();
        toy
    }

    /// `perf record` of the program, whose arguments are still to be added.
    pub fn record(&self, perf: Perf, options: &str) -> Command {
        let mut command = perf.record(&self.scratch, options);
        command.arg(&self.program);
        command
    }

    /// The only dump in the scratch directory.
    pub fn dump(&self) -> PathBuf {
        let entries = fs::read_dir(self.scratch.root()).expect("the scratch directory");
        let mut paths = entries.map(|entry| entry.expect("an entry").path());
        paths.find(|path| path.extension().is_some_and(|extension| extension == "dump")).expect("a dump")
    }

    /// Converts `perf.data` to `out.data`, and returns what that printed.
    #[track_caller]
    pub fn inject(&self, options: &[&str]) -> String {
        self.scratch.inject(options)
    }

    /// Requires that each of `perfs` shows the exact stack for every JIT sample of `out.data`.
    #[track_caller]
    pub fn require_exact(&self, perfs: &[Perf], case: impl std::fmt::Debug) {
        for perf in perfs {
            let mut samples = perf.samples(&self.scratch, "out.data");
            if Self::score(&samples).percent() < 100.0 {
                let excused = self.times_without_stack();
                assert!(excused.len() * 100 <= samples.len(), "{case:?}: {excused:?} have no stack");
                samples.retain(|sample| !excused.contains(&sample.time));
            }
            Self::score(&samples).require(100.0, (&case, perf));
        }
    }

    /// The samples of `perf.data` with an empty copy of the stack, from which no unwinder can find a caller. The
    /// kernel takes no page fault for a copy, and the page may be untouched or on its way to other memory.
    pub fn times_without_stack(&self) -> Vec<u64> {
        let listing = Perf::DEBIAN.command(&self.scratch).args(["report", "-D", "-i", "perf.data"]).succeed();
        let time_of = |record: &str| {
            let heading = record.lines().find(|line| line.contains("RECORD_SAMPLE"))?;
            heading.split(' ').next()?.parse().ok()
        };
        listing
            .split("\n\n")
            .filter(|record| record.contains("ustack: size 0,"))
            .filter_map(time_of)
            .collect()
    }

    /// Scores the samples that are in JIT code, or in code with no name. Too many other samples are a fault.
    pub fn score(samples: &[ShownSample]) -> Score {
        let is_in_jit_code = |sample: &ShownSample| ToyLeaf::of(sample).is_some();
        // A library's nameless code has named callers; a JIT frame without its name has few or none.
        let is_lost = |sample: &ShownSample| {
            sample.has_nameless_jit_leaf()
                || (sample.frames.iter().take(JIT_FUNCTIONS.len()).all(|frame| frame == UNKNOWN)
                    && sample.has("run_"))
        };
        let judged = samples.iter().filter(|sample| is_in_jit_code(sample) || is_lost(sample));
        let mut score = Score::of(judged, |sample| {
            ToyLeaf::of(sample).is_some_and(|leaf| sample.frames.starts_with(&leaf.stack()))
        });
        let is_in_any_jit_code = |sample: &ShownSample| is_in_jit_code(sample) || sample.has("extra_");
        score.also_require(
            &Score::of(samples, is_in_any_jit_code),
            LEAST_SHARE,
            "of all samples in JIT code",
        );
        score
    }
}

/// The JIT function in which a sample was taken, such as `inner_2`.
struct ToyLeaf<'a> {
    /// An index into [`JIT_FUNCTIONS`].
    place: usize,
    generation: &'a str,
}

impl<'a> ToyLeaf<'a> {
    fn of(sample: &'a ShownSample) -> Option<Self> {
        let (function, generation) = sample.frames.first()?.rsplit_once('_')?;
        Some(Self { place: JIT_FUNCTIONS.iter().position(|&known| known == function)?, generation })
    }

    /// The only right stack, from this function to `main`.
    fn stack(&self) -> Vec<String> {
        let functions = JIT_FUNCTIONS[self.place..].iter().chain(&["run"]);
        let mut stack: Vec<_> = functions.map(|function| format!("{function}_{}", self.generation)).collect();
        stack.push("main".to_owned());
        stack
    }
}
