//! Keeps track of which runtimes a process has.
//!
//! A binary is examined when a stack first passes through it. Opening every mapped file would cost time and memory, so
//! that is done only for generated code whose stack does not lead back to any runtime.

use std::mem;
use std::rc::Rc;

use crate::{Backing, KnownRuntimes, MappedFile, Process, RuntimeId, Stack};

#[derive(Clone, Default)]
pub(crate) struct Detection {
    /// In the order in which they were found.
    runtimes: Rc<[RuntimeId]>,
    /// The files that stacks have passed through since the last examination.
    reached: Vec<Rc<MappedFile>>,
    /// Whether a file has been mapped since all were examined.
    has_new_files: bool,
}

impl Detection {
    pub(crate) fn note_mapped(&mut self, file: &MappedFile) {
        self.has_new_files |= file.backing == Backing::File;
    }

    pub(crate) fn note_reached(&mut self, file: &Rc<MappedFile>) {
        if file.backing == Backing::File && self.reached.last().is_none_or(|last| last.id != file.id) {
            self.reached.push(Rc::clone(file));
        }
    }

    pub(crate) fn add(&mut self, runtime: RuntimeId) {
        if !self.runtimes.contains(&runtime) {
            self.runtimes = self.runtimes.iter().copied().chain([runtime]).collect();
        }
    }
}

impl Process {
    /// The runtimes that have been found in it so far. The list only grows.
    pub fn runtimes(&self) -> &Rc<[RuntimeId]> {
        &self.detection.runtimes
    }

    /// Looks for runtimes after `stack` has been unwound. Returns whether there is a new one.
    pub(crate) fn detect_runtimes(&mut self, known: &KnownRuntimes, stack: &Stack) -> bool {
        let count_before = self.runtimes().len();
        let reached = mem::take(&mut self.detection.reached);
        for runtime in reached.iter().filter_map(|file| known.in_file(file)) {
            self.detection.add(runtime);
        }
        if self.runtimes().is_empty() && self.detection.has_new_files && is_stranded_in_generated_code(stack)
        {
            self.detection.has_new_files = false;
            for (_, mapping) in self.mappings.overlapping(0..u64::MAX) {
                if mapping.executable
                    && mapping.file.backing == Backing::File
                    && let Some(runtime) = known.in_file(&mapping.file)
                {
                    self.detection.add(runtime);
                }
            }
        }
        self.runtimes().len() > count_before
    }
}

fn is_stranded_in_generated_code(stack: &Stack) -> bool {
    let is_whole = stack.verdict.is_some_and(|verdict| verdict.is_whole);
    !is_whole && stack.frames.iter().any(|frame| frame.is_generated())
}
