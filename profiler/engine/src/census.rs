//! Counts how the samples came out.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::path::PathBuf;

use jitperf_code::{JitFunction, Module, ModuleId, Occurrences, PlaceInDump};
use jitperf_perf_data::{State, Verdict};
use rustc_hash::FxHashSet;

use crate::location::Naming;
use crate::{Backing, Finding, Gap, KnownRuntimes, LocatedCode, Location, Problem, Stack, Unwound};

/// Further findings are dropped, so that a recording of any length takes bounded memory.
const MAX_FINDINGS: usize = 10_000;

/// Unless a field says otherwise, it is the number of samples of which its comment is true.
#[derive(Default)]
pub struct Census {
    pub samples: u64,
    /// The periods of the samples of running threads, added up.
    pub sampled_weight: u64,
    /// The same for the records of CPU time that has no sample. No other field counts those.
    pub unsampled_weight: u64,
    /// The innermost user frame has the name of a function, and so has all generated code. No file is missing.
    pub named: u64,
    /// The stack has a verdict. The next four fields count what the verdicts say.
    pub with_stack: u64,
    pub whole: u64,
    pub cut_short: u64,
    pub by_frame_pointer: u64,
    pub inferred: u64,
    /// A frame is in JIT memory that nothing describes.
    pub unlogged: u64,
    /// A frame is in JIT code that was logged without a name.
    pub placeholders: u64,
    /// The innermost user frame has no symbol. These samples are counted by file.
    pub without_symbols: BTreeMap<PathBuf, u64>,
    /// A runtime has found something lacking in the stack. These samples are counted by what they lack.
    pub gaps: BTreeMap<&'static Gap, u64>,
    /// The stack ends before its root, for no cause that `cut_short` or `gaps` has. These samples are counted by where it ends.
    pub early_ends: BTreeMap<EarlyEnd, u64>,
    /// A frame is in code that was logged only afterwards.
    pub early: u64,
    /// The registers are of a CPU that cannot be unwound.
    pub foreign: u64,
    /// A frame is in a file that cannot be read. These samples are counted by file.
    pub in_missing_files: BTreeMap<(PathBuf, Backing), u64>,
    /// How many frames the deepest stack has.
    pub deepest: usize,
    /// How many bytes the deepest cut stack had, as far as the mappings tell.
    pub deepest_cut: u64,
    /// How many records the kernel dropped.
    pub lost: u64,
    /// How often the kernel paused sampling.
    pub throttled: u64,
    /// How many functions the dumps and perf maps have.
    pub functions: u64,
    pub findings: Vec<Finding>,
    pub(crate) malformed: Occurrences,
    /// The functions whose descriptions have been checked.
    checked_functions: FxHashSet<ModuleId>,
}

/// Where a stack ends that does not reach its root.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum EarlyEnd {
    /// The sample is of a wait, whose stack the recorder has not caught.
    Uncaught,
    /// In the generated code of a VM that is no known runtime, and whose author may well be the reader.
    InOwnVm,
    Elsewhere,
}

impl Census {
    pub(crate) fn count(&mut self, unwound: &Unwound<'_>, runtimes: &KnownRuntimes) {
        let Unwound { sample, stack, process, .. } = *unwound;
        if sample.origin.is_unsampled {
            self.unsampled_weight = self.unsampled_weight.saturating_add(sample.period);
            return;
        }
        if !sample.origin.state.is_of_thread() {
            return;
        }
        if sample.origin.state == State::Running {
            self.sampled_weight = self.sampled_weight.saturating_add(sample.period);
        }
        self.samples += 1;
        self.deepest = self.deepest.max(stack.kernel.len() + stack.frames.len());

        let is_all_known = self.count_code(unwound);
        let has_placeholder = self.count_placeholder(stack);
        let lacks_symbol = self.count_missing_symbol(stack);
        if is_all_known && !has_placeholder && !lacks_symbol {
            self.named += 1;
        }

        let gaps = runtimes.readers(process.runtimes()).filter_map(|reader| reader.gap_in(stack));
        for gap in gaps.chain(stack.own_gaps()) {
            *self.gaps.entry(gap).or_default() += 1;
        }
        if sample.origin.state != State::Running && sample.ip.is_some_and(|(_, address)| address == 0) {
            self.with_stack += 1;
            *self.early_ends.entry(EarlyEnd::Uncaught).or_default() += 1;
        } else if let Some(verdict) = stack.verdict {
            self.count_verdict(verdict, unwound);
        } else if sample.user.is_some() {
            self.foreign += 1;
        }
    }

    /// Counts what kinds of code the frames are in. Returns whether a binary or a log describes all of that code.
    fn count_code(&mut self, Unwound { sample, stack, .. }: &Unwound<'_>) -> bool {
        let mut is_leaf_unmapped = false;
        let mut has_unlogged_code = false;
        let mut has_early_code = false;
        let mut missing_files = Vec::new();
        for (depth, location) in stack.frames.iter().enumerate() {
            match &location.code {
                LocatedCode::Native(..) | LocatedCode::Interpreted { .. } => {}
                LocatedCode::Jit { placement, .. } => {
                    has_early_code |= placement.time > sample.time;
                    if self.checked_functions.insert(placement.function.id()) {
                        // Only a sample with registers has been unwound by the function's rules.
                        if sample.user.is_some() {
                            self.check_rules(&placement.function);
                        }
                        self.check_inlines(&placement.function);
                    }
                }
                LocatedCode::Unknown if location.is_unlogged() => has_unlogged_code = true,
                LocatedCode::Unknown => match &location.mapping {
                    Some(mapping) if mapping.executable => {
                        let file = &mapping.file;
                        if !missing_files.contains(&file.id) {
                            missing_files.push(file.id);
                            *self.in_missing_files.entry((file.path.clone(), file.backing)).or_default() += 1;
                        }
                    }
                    // The kernel's walk by frame pointers usually ends in a stray value, which is no frame.
                    _ => is_leaf_unmapped |= depth == 0,
                },
            }
        }
        self.unlogged += u64::from(has_unlogged_code);
        self.early += u64::from(has_early_code);
        !is_leaf_unmapped && !has_unlogged_code && missing_files.is_empty()
    }

    /// Returns whether some generated code has only a placeholder for a name.
    fn count_placeholder(&mut self, stack: &Stack) -> bool {
        let has_placeholder =
            stack.frames.iter().any(|frame| frame.is_generated() && frame.naming() == Naming::Placeholder);
        self.placeholders += u64::from(has_placeholder);
        has_placeholder
    }

    /// Returns whether the innermost user frame is in a binary that has no symbol for it.
    fn count_missing_symbol(&mut self, stack: &Stack) -> bool {
        let Some(leaf) = stack.frames.first() else { return false };
        let Some(mapping) = &leaf.mapping else { return false };
        if !leaf.is_native() || leaf.naming() != Naming::Nameless || is_runtimes_own_work(stack) {
            return false;
        }
        // An entry would need a copy of the path for each sample.
        if let Some(count) = self.without_symbols.get_mut(&mapping.file.path) {
            *count += 1;
        } else {
            self.without_symbols.insert(mapping.file.path.clone(), 1);
        }
        true
    }

    fn count_verdict(&mut self, verdict: Verdict, Unwound { sample, stack, process, .. }: &Unwound<'_>) {
        self.with_stack += 1;
        self.whole += u64::from(verdict.is_whole);
        self.by_frame_pointer += u64::from(verdict.by_frame_pointer);
        self.inferred += u64::from(verdict.is_inferred);
        if verdict.is_cut {
            self.cut_short += 1;
            let size = match process.mappings.get(stack.stack_pointer) {
                Some(mapping) if sample.user.is_some() => mapping.range.end - stack.stack_pointer,
                _ => u64::MAX,
            };
            self.deepest_cut = self.deepest_cut.max(size);
        } else if !verdict.is_whole && stack.cause_of_early_end.is_none() && !stack.lacks_walked_frames {
            let is_in_own_vm =
                process.runtimes().is_empty() && stack.frames.last().is_some_and(|last| last.is_generated());
            *self
                .early_ends
                .entry(if is_in_own_vm { EarlyEnd::InOwnVm } else { EarlyEnd::Elsewhere })
                .or_default() += 1;
        }
    }

    fn check_rules(&mut self, function: &JitFunction) {
        if let Some(PlaceInDump { path: dump, unwind: tables, .. }) = function.place_in_dump()
            && let Some(code_offset) = function.contradiction()
        {
            let problem =
                Problem::WrongRules { functions: 1, name: function.name().into_owned(), code_offset };
            self.add_once_for_each_dump(Finding::new(dump, tables, problem));
        }
    }

    fn check_inlines(&mut self, function: &JitFunction) {
        if let Some(PlaceInDump { path: dump, .. }) = function.place_in_dump()
            && let Some((offset, error)) = function.inline_fault()
        {
            let problem =
                Problem::UnusableInlines { functions: 1, name: function.name().into_owned(), error };
            self.add_once_for_each_dump(Finding::new(dump, offset, problem));
        }
    }

    /// Adds a finding about a function. If its dump has such a finding already, the function is only counted there.
    fn add_once_for_each_dump(&mut self, new: Finding) {
        for old in &mut self.findings {
            if old.file == new.file
                && discriminant(&old.problem) == discriminant(&new.problem)
                && let Problem::WrongRules { functions, .. } | Problem::UnusableInlines { functions, .. } =
                    &mut old.problem
            {
                *functions += 1;
                return;
            }
        }
        self.add_findings([new]);
    }

    pub(crate) fn add_findings(&mut self, findings: impl IntoIterator<Item = Finding>) {
        let room = MAX_FINDINGS.saturating_sub(self.findings.len());
        self.findings.extend(findings.into_iter().take(room));
    }
}

/// Whether the leaf is in a runtime's binary, below a function of the program. Reports charge it to that function, so it
/// needs no name, and distributions strip their runtimes.
fn is_runtimes_own_work(stack: &Stack) -> bool {
    let is_programs =
        |frame: &Location| frame.is_generated() || matches!(frame.code, LocatedCode::Interpreted { .. });
    stack.frames.first().is_some_and(|leaf| leaf.runtime_of_binary().is_some())
        && stack.frames.iter().any(|frame| is_programs(frame))
}
