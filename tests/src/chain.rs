//! The judge of stacks.
//!
//! A sample fails if a frame of the program is missing, invented, doubled or nameless. A sample may also lose every
//! frame of the program, or get a wrong name. It then looks like one of the runtime's own samples, so the judge also
//! bounds how many samples lie outside the program.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use crate::stacks::UNKNOWN;
use crate::{Score, ShownSample, function_of};

/// The percentage of all samples that a program has at least, if its start is short. Such programs have over 90%.
const USUAL_SHARE: f64 = 70.0;

/// The percentage of a thread's samples that the program has at least, between its first and its last sample there.
/// This leaves out the runtime's start and its other threads, so it depends little on the machine. Every runtime
/// has over 95%.
const SHARE_WHILE_RUNNING: f64 = 85.0;

/// The functions of a program whose calls are known, leaf first.
#[derive(Clone, Debug)]
pub struct Chain {
    functions: Vec<String>,
    /// How many of the functions are the program's own. The others only call the program.
    own_count: usize,
    /// The starts of the names of the runtime's frames that may stand between the program's frames.
    glue: Vec<&'static str>,
    needs_root: bool,
    /// The percentage of all samples that must be in the program.
    least_share: f64,
}

/// What CPython has between two Python functions.
const CPYTHON: &[&str] =
    &["_Py", "Py", "_TAIL_CALL_", "py_trampoline_evaluator", "run_eval_code_obj", "run_mod"];

impl Chain {
    /// The chain of the workloads.
    pub fn workload() -> Self {
        Self::new(&["wl_leaf", "wl_inner", "wl_middle", "wl_outer"])
    }

    /// A chain whose stacks must reach the root of their thread, and must have most of all samples.
    pub fn new(functions: &[&str]) -> Self {
        Self {
            functions: functions.iter().map(|&name| name.to_owned()).collect(),
            own_count: functions.len(),
            glue: Vec::new(),
            needs_root: true,
            least_share: USUAL_SHARE,
        }
    }

    /// Adds the frames that must come next. A sample that has only these lies outside the program.
    #[must_use]
    pub fn called_by(mut self, callers: &[&str]) -> Self {
        self.functions.extend(callers.iter().map(|&name| name.to_owned()));
        self
    }

    /// Allows frames between those of the chain, if their names start with one of `glue`.
    #[must_use]
    pub fn through(mut self, glue: &[&'static str]) -> Self {
        self.glue.extend(glue);
        self
    }

    /// As [`Chain::through`], for CPython's own functions.
    #[must_use]
    pub fn through_cpython(self) -> Self {
        self.through(CPYTHON)
    }

    /// For a recording that lacks the binaries, or the depth, to get to the root.
    #[must_use]
    pub fn without_root(self) -> Self {
        Self { needs_root: false, ..self }
    }

    /// Sets the program's least share of all samples. It is lower for a runtime whose start takes long.
    #[must_use]
    pub fn in_at_least(self, percent: u8) -> Self {
        Self { least_share: percent.into(), ..self }
    }

    /// Judges the samples of a whole recording. The score counts those that have one of the program's functions, and
    /// those that have lost their names. Too many samples outside the program are a fault at any score.
    pub fn score(&self, samples: &[ShownSample]) -> Score {
        let is_in_program = |sample: &ShownSample| self.innermost_own_frame(sample).is_some();
        let running = RunningTimes::of(samples.iter().filter(|sample| is_in_program(sample)));
        // A viewer may take JIT code for part of a binary. But a stripped library's constructor looks just the same.
        let is_nameless = |sample: &ShownSample| {
            sample.has_nameless_jit_leaf() || (sample.frames == [UNKNOWN] && running.has(sample))
        };
        let judged = samples.iter().filter(|sample| is_in_program(sample) || is_nameless(sample));
        let mut score = Score::of(judged, |sample| self.is_right(sample));

        score.also_require(
            &Score::of(samples, is_in_program),
            self.least_share,
            "of all samples in the program",
        );
        let while_running = Score::of(samples.iter().filter(|sample| running.has(sample)), is_in_program);
        score.also_require(&while_running, SHARE_WHILE_RUNNING, "in the program while it runs");

        // A stack that lacks only its leaf looks like a right sample in the caller.
        let leaf = &self.functions[0];
        if !samples.iter().flat_map(|sample| &sample.frames).any(|frame| function_of(frame) == leaf) {
            score.add_fault(format!("no sample has {leaf}"));
        }
        score
    }

    /// The index in the chain of a frame's function.
    fn place_of(&self, frame: &str) -> Option<usize> {
        let function = function_of(frame);
        self.functions.iter().position(|name| name == function)
    }

    fn is_own(&self, frame: &str) -> bool {
        self.place_of(frame).is_some_and(|place| place < self.own_count)
    }

    fn is_glue(&self, frame: &str) -> bool {
        self.place_of(frame).is_none() && self.glue.iter().any(|start| frame.starts_with(start))
    }

    fn innermost_own_frame(&self, sample: &ShownSample) -> Option<usize> {
        sample.frames.iter().position(|frame| self.is_own(frame))
    }

    /// Whether the sample has the rest of the chain from one of the program's functions on.
    fn is_right(&self, sample: &ShownSample) -> bool {
        let Some(innermost) = self.innermost_own_frame(sample) else { return false };
        if self.needs_root && !sample.reaches_root() {
            return false;
        }
        // Only the chain's leaf may call nameless code. Under any other function, that is likely to be the chain's.
        let calls_nameless_code =
            sample.has_nameless_jit_leaf() || (innermost == 1 && sample.frames[0] == UNKNOWN);
        let possible_starts = if calls_nameless_code { 0..1 } else { 0..self.own_count };

        let frames: Vec<&str> = sample.frames[innermost..]
            .iter()
            .map(String::as_str)
            .filter(|frame| !self.is_glue(frame))
            .collect();
        possible_starts.into_iter().any(|start| self.has_chain_from(start, &frames))
    }

    /// Whether `frames` begin with the chain's functions from `start` on, and have none of the program's after those.
    fn has_chain_from(&self, start: usize, frames: &[&str]) -> bool {
        let expected = &self.functions[start..];
        let Some((found, callers)) = frames.split_at_checked(expected.len()) else { return false };
        expected.iter().zip(found).all(|(name, frame)| name == function_of(frame))
            && !callers.iter().any(|frame| self.is_own(frame))
    }
}

/// By tid, the time from a thread's first to its last sample in the program. Folded stacks have no times, and so give none.
struct RunningTimes(HashMap<u32, RangeInclusive<u64>>);

impl RunningTimes {
    fn of<'a>(in_program: impl Iterator<Item = &'a ShownSample>) -> Self {
        let mut spans: HashMap<u32, RangeInclusive<u64>> = HashMap::new();
        for sample in in_program.filter(|sample| sample.time != 0) {
            let span = spans.entry(sample.tid).or_insert(sample.time..=sample.time);
            *span = sample.time.min(*span.start())..=sample.time.max(*span.end());
        }
        Self(spans)
    }

    fn has(&self, sample: &ShownSample) -> bool {
        self.0.get(&sample.tid).is_some_and(|span| span.contains(&sample.time))
    }
}
