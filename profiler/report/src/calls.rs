//! Samples counted by chain of functions, with no regard to lines or times.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jitperf_profile::printable;
use jitperf_stacks::{Frame, FrameKind, Stacks};
use rustc_hash::FxHashMap;

use crate::{Amount, Report};

/// A function as reports show it. The name is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Function<'a> {
    pub(crate) name: Cow<'a, str>,
    /// `jit`, `native`, `kernel` or `unknown`.
    pub(crate) kind: &'static str,
    /// The file name of native code's binary.
    pub(crate) module: Cow<'a, str>,
}

impl<'a> Function<'a> {
    pub(crate) fn of(frame: &'a Frame) -> Self {
        let name = if frame.function.trim().is_empty() { "[unnamed]" } else { &frame.function };
        let path = if frame.kind == FrameKind::Native { &*frame.module } else { "" };
        let module = path.rsplit('/').next().unwrap_or_default();
        Self { name: printable(name), kind: frame.kind.name(), module: printable(module) }
    }
}

/// A report's functions, in the order of their names.
pub(crate) struct Functions<'a> {
    pub(crate) list: Vec<Function<'a>>,
    /// For each frame, an index into `list`.
    of_frame: Vec<u32>,
}

/// The amount of each chain. A chain is indices into [`Functions::list`], root first.
pub(crate) type Chains = BTreeMap<Vec<u32>, Amount>;

impl<'a> Functions<'a> {
    pub(crate) fn new(stacks: &'a Stacks) -> Self {
        let frames = &stacks.frames;
        let mut sorted: Vec<_> = frames.iter().map(Function::of).zip(0..).collect();
        sorted.sort_unstable();
        let mut functions = Self { list: Vec::new(), of_frame: vec![0; frames.len()] };
        for (function, frame) in sorted {
            if functions.list.last() != Some(&function) {
                functions.list.push(function);
            }
            functions.of_frame[frame] = functions.list.len() as u32 - 1;
        }
        functions
    }

    /// Counts the report's samples. `root` may give each thread an index to put before its chains.
    pub(crate) fn chains(
        &self,
        report: &Report,
        fold_interpreter: bool,
        root: impl Fn(u32) -> Option<u32>,
    ) -> Chains {
        let mut counts = FxHashMap::<_, Amount>::default();
        for sample in &report.samples {
            *counts.entry((root(sample.thread), sample.stack)).or_default() += report.amount(sample);
        }
        let mut chains = Chains::new();
        for ((root, stack), count) in counts {
            let frames = report.frames(stack, fold_interpreter);
            let functions = frames.iter().map(|&frame| self.of_frame[frame as usize]);
            *chains.entry(root.into_iter().chain(functions).collect()).or_default() += count;
        }
        chains
    }
}
