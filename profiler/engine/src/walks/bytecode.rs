//! The interpreted functions that walkers have described.

use std::rc::Rc;

use jitperf_sampler::EPOCH;
use jitperf_unwind::Machine;
use rustc_hash::FxHashMap;

use crate::{InterpretedFunction, Location};

/// A function that an interpreter runs, as its runtime has decoded it.
#[derive(PartialEq, Eq, Hash)]
pub struct Bytecode {
    /// As the runtime would log it.
    pub name: String,
    pub file: String,
    /// In ascending order of their ends.
    pub lines: Vec<LineRun>,
}

/// A stretch of bytecode, from the end of the one before it.
#[derive(PartialEq, Eq, Hash)]
pub struct LineRun {
    pub end: u32,
    /// 0 if it has none.
    pub line: u32,
}

impl Bytecode {
    fn line_at(&self, offset: u32) -> u32 {
        let index = self.lines.partition_point(|run| run.end <= offset);
        self.lines.get(index).map_or(0, |run| run.line)
    }
}

struct Described {
    arrival: u64,
    bytecode: Rc<Bytecode>,
    function: Rc<InterpretedFunction>,
}

#[derive(Default)]
pub(super) struct DescribedCode {
    by_id: FxHashMap<u64, Described>,
    /// Each fork and each epoch describes a function again, under a new id. It stays one function.
    functions: FxHashMap<Rc<Bytecode>, Rc<InterpretedFunction>>,
    swept_at: u64,
}

impl DescribedCode {
    pub(super) fn add(&mut self, id: u64, bytecode: Bytecode, now: u64, machine: Machine) {
        let entry = self.functions.entry(Rc::new(bytecode));
        let bytecode = Rc::clone(entry.key());
        let function = entry.or_insert_with(|| {
            let lines = bytecode.lines.iter().map(|run| run.line);
            Rc::new(InterpretedFunction::new(&bytecode.name, &bytecode.file, lines, machine.elf_machine()))
        });
        self.by_id.insert(id, Described { arrival: now, function: Rc::clone(function), bytecode });
    }

    /// The frame at an offset in the code with this id.
    pub(super) fn locate(&self, id: u64, offset: u32) -> Option<Rc<Location>> {
        let described = self.by_id.get(&id)?;
        Some(described.function.at_line(described.bytecode.line_at(offset)))
    }

    /// Drops the descriptions that no walk from `time` on can refer to.
    pub(super) fn forget_old(&mut self, time: u64) {
        if time.saturating_sub(self.swept_at) > EPOCH {
            self.swept_at = time;
            self.by_id.retain(|_, described| time.saturating_sub(described.arrival) < EPOCH + EPOCH / 4);
            self.functions.retain(|_, function| Rc::strong_count(function) > 1);
        }
    }
}
