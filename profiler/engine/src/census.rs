//! Counts how the samples came out.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::path::PathBuf;

use jitperf_code::{Function, Module, ModuleId, Tally};
use rustc_hash::FxHashSet;

use crate::location::Naming;
use crate::{Backing, Finding, Gap, KnownRuntimes, LocatedCode, Problem, Stack, Unwound};

/// Further findings are dropped, so that a recording of any length takes bounded memory.
const MAX_FINDINGS: usize = 10_000;

/// Unless a field says otherwise, it is a number of samples.
#[derive(Default)]
pub struct Census {
    pub samples: u64,
    /// The innermost user frame has the name of a function, and so has all generated code. No file is missing.
    pub named: u64,
    pub with_stack: u64,
    pub whole: u64,
    pub cut_short: u64,
    pub by_frame_pointer: u64,
    pub inferred: u64,
    /// With a frame in JIT memory that nothing describes.
    pub unlogged: u64,
    /// With a frame in JIT code that was logged without a name.
    pub placeholders: u64,
    /// By the file, whose innermost user frame has no symbol.
    pub without_symbols: BTreeMap<PathBuf, u64>,
    /// By what a runtime has found lacking in their stacks.
    pub gaps: BTreeMap<&'static Gap, u64>,
    /// Whose stacks a runtime has ended before their root. `gaps` has the causes.
    pub ended_by_runtime: u64,
    /// In code that was logged only afterwards.
    pub early: u64,
    /// With registers of a CPU that cannot be unwound.
    pub foreign: u64,
    /// By the file, with a frame in one that cannot be read.
    pub in_missing_files: BTreeMap<(PathBuf, Backing), u64>,
    /// The frames of the deepest stack.
    pub deepest: usize,
    /// How many bytes the deepest cut stack had, as far as the mappings tell.
    pub deepest_cut: u64,
    /// Records that the kernel dropped.
    pub lost: u64,
    /// How often the kernel paused sampling.
    pub throttled: u64,
    /// Functions in the dumps and perf maps.
    pub functions: u64,
    pub findings: Vec<Finding>,
    pub(crate) malformed: Tally,
    checked: FxHashSet<ModuleId>,
}

impl Census {
    pub(crate) fn count(
        &mut self,
        Unwound { sample, stack, process, .. }: &Unwound<'_>,
        runtimes: &KnownRuntimes,
    ) {
        let (mut named, mut unlogged, mut early) = (true, false, false);
        let mut missing = Vec::new();
        for (depth, location) in stack.frames.iter().enumerate() {
            match (&location.code, location.mapping.as_ref().filter(|mapping| mapping.executable)) {
                (LocatedCode::Native(..) | LocatedCode::Interpreted { .. }, _) => {}
                (LocatedCode::Jit { placement, .. }, _) => {
                    early |= placement.time > sample.time;
                    if self.checked.insert(placement.function.id()) {
                        self.check_function(&placement.function, sample.user.is_some());
                    }
                }
                // The kernel's walk by frame pointers usually ends in a stray value, which is no frame.
                (LocatedCode::Unknown, None) => named &= depth > 0,
                (LocatedCode::Unknown, Some(_)) if location.is_unlogged() => {
                    (named, unlogged) = (false, true)
                }
                (LocatedCode::Unknown, Some(mapping)) => {
                    named = false;
                    if !missing.contains(&mapping.file.id) {
                        missing.push(mapping.file.id);
                        *self
                            .in_missing_files
                            .entry((mapping.file.path.clone(), mapping.file.backing))
                            .or_default() += 1;
                    }
                }
            }
        }
        self.samples += 1;
        self.named += u64::from(self.count_names(stack) && named);
        let gaps = runtimes.readers(process.runtimes()).filter_map(|reader| reader.gap_in(stack));
        for gap in gaps.chain(stack.cause_of_early_end) {
            *self.gaps.entry(gap).or_default() += 1;
        }
        self.unlogged += u64::from(unlogged);
        self.early += u64::from(early);
        self.deepest = self.deepest.max(stack.kernel.len() + stack.frames.len());
        let Some(verdict) = stack.verdict else { return self.foreign += u64::from(sample.user.is_some()) };
        self.with_stack += 1;
        self.whole += u64::from(verdict.is_whole);
        self.by_frame_pointer += u64::from(verdict.by_frame_pointer);
        self.inferred += u64::from(verdict.is_inferred);
        self.ended_by_runtime +=
            u64::from(stack.cause_of_early_end.is_some() && !verdict.is_whole && !verdict.is_cut);
        if verdict.is_cut {
            self.cut_short += 1;
            let mapping = process.mappings.get(stack.stack_pointer).filter(|_| sample.user.is_some());
            self.deepest_cut =
                self.deepest_cut.max(mapping.map_or(u64::MAX, |it| it.range.end - stack.stack_pointer));
        }
    }

    /// Whether the code that is known has names where they matter.
    fn count_names(&mut self, stack: &Stack) -> bool {
        let has_placeholder =
            stack.frames.iter().any(|frame| frame.is_generated() && frame.naming() == Naming::Placeholder);
        self.placeholders += u64::from(has_placeholder);
        let Some(leaf) = stack.frames.first() else { return true };
        let stripped = leaf
            .mapping
            .as_ref()
            .filter(|_| matches!(leaf.code, LocatedCode::Native(..)) && leaf.naming() == Naming::Nameless);
        if let Some(path) = stripped.map(|mapping| &mapping.file.path) {
            match self.without_symbols.get_mut(path) {
                Some(count) => *count += 1,
                None => drop(self.without_symbols.insert(path.clone(), 1)),
            }
        }
        stripped.is_none() && !has_placeholder
    }

    /// Reports what is wrong with a function's description, once for each dump.
    fn check_function(&mut self, function: &Function, is_unwound: bool) {
        let Some((dump, _, tables)) = function.place_in_dump() else { return };
        let name = || function.name().into_owned();
        let rules = is_unwound.then(|| function.contradiction()).flatten().map(|code_offset| {
            Finding::new(dump, tables, Problem::WrongRules { functions: 1, name: name(), code_offset })
        });
        let inlines = function.inline_fault().map(|(offset, error)| {
            Finding::new(dump, offset, Problem::UnusableInlines { functions: 1, name: name(), error })
        });
        for new in rules.into_iter().chain(inlines) {
            let is_alike = |old: &&mut Finding| {
                old.file == new.file && discriminant(&old.problem) == discriminant(&new.problem)
            };
            match self.findings.iter_mut().find(is_alike).map(|finding| &mut finding.problem) {
                Some(Problem::WrongRules { functions, .. } | Problem::UnusableInlines { functions, .. }) => {
                    *functions += 1;
                }
                _ => self.add([new]),
            }
        }
    }

    pub(crate) fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings.into_iter().take(MAX_FINDINGS.saturating_sub(self.findings.len())));
    }
}
