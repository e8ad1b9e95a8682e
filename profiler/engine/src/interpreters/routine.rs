use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use jitperf_code::Function;

use crate::{Code, Location};

/// A function that an interpreter runs, as a source of frames.
pub(crate) struct Routine {
    function: Arc<Function>,
    /// In ascending order, from 0 for no line.
    lines: Vec<u32>,
    locations: Vec<OnceCell<Rc<Location>>>,
}

impl Routine {
    /// `lines` are all that it has, in any order. `machine` is ELF's number for the CPU.
    pub(crate) fn new(name: &str, file: &str, lines: impl IntoIterator<Item = u32>, machine: u16) -> Self {
        let mut lines: Vec<_> = lines.into_iter().chain([0]).collect();
        lines.sort_unstable();
        lines.dedup();
        let function = Function::interpreted(name, file, &lines, machine);
        Self { function, locations: vec![OnceCell::new(); lines.len()], lines }
    }

    pub(crate) fn function(&self) -> &Function {
        &self.function
    }

    /// The frame for a line, or with no line if it is none of the function's.
    pub(crate) fn at(&self, line: u32) -> Rc<Location> {
        let index = self.lines.binary_search(&line).unwrap_or(0);
        let code = || Code::Interpreted { function: Arc::clone(&self.function), offset: index as u32 };
        Rc::clone(self.locations[index].get_or_init(|| Rc::new(Location::new(0, None, code()))))
    }
}
