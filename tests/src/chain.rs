//! The judge of stacks. A missing, an invented and a doubled frame all fail.

use crate::{Score, ShownSample};

/// The functions of a program whose calls are known, leaf first.
#[derive(Clone, Debug)]
pub struct Chain {
    functions: Vec<String>,
    /// How many of them are the program's own. The others only call it.
    own: usize,
    /// How the names of the runtime's frames start that may stand between the program's.
    glue: Vec<&'static str>,
    needs_root: bool,
    /// The percentage of all samples that must be in the program.
    share: usize,
}

/// What CPython has between two Python functions.
const CPYTHON: &[&str] =
    &["_Py", "Py", "_TAIL_CALL_", "py_trampoline_evaluator", "run_eval_code_obj", "run_mod"];

/// The name in the source of a frame's function, whichever runtime has decorated it.
pub fn function_of(frame: &str) -> &str {
    if let Some(python) = frame.strip_prefix("py::") {
        return python.split(':').next().unwrap_or(python);
    }
    let javascript = ["JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Builtin:"]
        .iter()
        .find_map(|tier| frame.strip_prefix(tier));
    let name = javascript.map_or(frame, |rest| rest.split(' ').next().unwrap_or(rest));
    let name = name.trim_start_matches(['*', '~', '^', '+', '\'']);
    // Dart puts the library first, Java the class, wasmtime the module and Numba the module.
    let after = |separator| name.rsplit_once(separator).map(|(_, rest)| rest);
    let java = name.strip_suffix(')').and_then(|it| it.split_once('(')?.0.rsplit_once('.')).map(|it| it.1);
    let dart =
        after("::_").filter(|_| !name.contains("__main__::")).map(|it| it.split('@').next().unwrap_or(it));
    let numba = name.strip_prefix("__main__::").and_then(|it| it.split('[').next());
    let qualified = after("]::").or(numba);
    java.or(dart).or(qualified).unwrap_or(name)
}

impl Chain {
    /// The chain of the workloads.
    pub fn workload() -> Self {
        Self::new(&["wl_leaf", "wl_inner", "wl_middle", "wl_outer"])
    }

    /// A chain whose stacks must reach the root of their thread, and have half of all samples.
    pub fn new(functions: &[&str]) -> Self {
        let functions: Vec<_> = functions.iter().map(|&name| name.to_owned()).collect();
        Self { own: functions.len(), functions, glue: Vec::new(), needs_root: true, share: 50 }
    }

    /// Adds the frames that must come next. A sample in these alone is not judged.
    #[must_use]
    pub fn called_by(mut self, callers: &[&str]) -> Self {
        self.functions.extend(callers.iter().map(|&name| name.to_owned()));
        self
    }

    /// Lets frames whose names start so stand between those of the chain.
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

    /// For a recording that lacks the binaries, or the depth, to get there.
    #[must_use]
    pub fn without_root(self) -> Self {
        Self { needs_root: false, ..self }
    }

    /// For a runtime whose start takes most of the samples.
    #[must_use]
    pub fn in_at_least(self, percent: usize) -> Self {
        Self { share: percent, ..self }
    }

    /// Judges every sample that has one of the program's functions, and every one that has no name at all.
    #[track_caller]
    pub fn score(&self, samples: &[ShownSample]) -> Score {
        let is_own =
            |frame: &String| self.functions[..self.own].iter().any(|name| name == function_of(frame));
        let in_program = samples.iter().filter(|sample| sample.frames.iter().any(is_own));
        let count = in_program.clone().count();
        assert!(
            count * 100 >= samples.len() * self.share,
            "{count} of {} samples are in {self:?}: {:#?}",
            samples.len(),
            samples.get(samples.len() / 2)
        );
        let nameless = samples.iter().filter(|sample| sample.frames == ["[unknown]"] && sample.address != 0);
        Score::of(in_program.chain(nameless), |sample| {
            let Some(innermost) = sample.frames.iter().position(is_own) else { return false };
            let is_glue = |frame: &&String| {
                !self.functions.iter().any(|name| name == function_of(frame))
                    && self.glue.iter().any(|start| frame.starts_with(start))
            };
            let frames: Vec<_> = sample.frames[innermost..].iter().filter(|frame| !is_glue(frame)).collect();
            let continues_from = |start: usize| {
                let (expected, rest) = (&self.functions[start..], frames.get(self.functions.len() - start..));
                // A callee without a name is likely to be one of the chain.
                let has_lost_callee = start > 0 && innermost == 1 && sample.frames[0] == "[unknown]";
                expected.iter().zip(&frames).all(|(name, frame)| name == function_of(frame))
                    && rest.is_some_and(|rest| !rest.iter().any(|frame| is_own(frame)))
                    && !has_lost_callee
            };
            (0..self.own).any(continues_from) && (!self.needs_root || sample.reaches_root())
        })
    }
}
