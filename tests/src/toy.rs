use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::{Perf, Run, Score, Scratch, ShownSample};

/// `tests/programs/toy_jit.c`, compiled in a scratch directory.
pub struct Toy {
    /// Where it runs.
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
        let records = listing.split("\n\n").filter(|record| record.contains("ustack: size 0,"));
        let heading =
            |record: &'_ str| record.lines().find(|line| line.contains("RECORD_SAMPLE")).map(str::to_owned);
        records.filter_map(|record| heading(record)?.split(' ').next()?.parse().ok()).collect()
    }

    /// Scores the samples that are in JIT code, or in code with no name.
    pub fn score(samples: &[ShownSample]) -> Score {
        const ROLES: [&str; 6] = ["leaf", "inner", "middle", "outer", "run", "main"];
        let role = |sample: &ShownSample| {
            let (role, generation) = sample.frames.first()?.rsplit_once('_')?;
            Some((ROLES[..4].iter().position(|&known| known == role)?, generation.to_owned()))
        };
        // A library's nameless code has named callers; a JIT frame without its name has few or none.
        let is_lost = |sample: &ShownSample| {
            sample.frames.iter().take(4).all(|frame| frame == "[unknown]") && sample.has("run_")
        };
        Score::of(samples.iter().filter(|sample| role(sample).is_some() || is_lost(sample)), |sample| {
            let Some((depth, generation)) = role(sample) else { return false };
            let name =
                |&role: &&str| if role == "main" { role.to_owned() } else { format!("{role}_{generation}") };
            sample.frames.starts_with(&ROLES[depth..].iter().map(name).collect::<Vec<_>>())
        })
    }
}
