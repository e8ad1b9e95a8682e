//! A function that an interpreter runs, as a source of frames.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use jitperf_code::JitFunction;

use crate::{LocatedCode, Location};

/// It has one [`Location`] for each of its lines, which all stacks share.
pub struct InterpretedFunction {
    function: Arc<JitFunction>,
    /// In ascending order. The first is 0, which stands for no line.
    lines: Vec<u32>,
    /// One for each of `lines`.
    locations: Vec<OnceCell<Rc<Location>>>,
}

impl InterpretedFunction {
    /// `lines` are all the lines that it has, in any order. `machine` is ELF's number for the CPU.
    pub fn new(name: &str, file: &str, lines: impl IntoIterator<Item = u32>, machine: u16) -> Self {
        let mut lines: Vec<_> = lines.into_iter().chain([0]).collect();
        lines.sort_unstable();
        lines.dedup();
        let function = JitFunction::interpreted(name, file, &lines, machine);
        Self { function, locations: vec![OnceCell::new(); lines.len()], lines }
    }

    /// The same function, for frames that a JIT's code runs in place of the interpreter.
    pub(crate) fn as_compiled(&self) -> Self {
        let locations = vec![OnceCell::new(); self.lines.len()];
        Self { function: self.function.as_compiled(), lines: self.lines.clone(), locations }
    }

    pub fn name(&self) -> Cow<'_, str> {
        self.function.name()
    }

    /// The frame for a line. If the function has no such line, the frame has none.
    pub fn at_line(&self, line: u32) -> Rc<Location> {
        let index = self.lines.binary_search(&line).unwrap_or(0);
        let location = self.locations[index].get_or_init(|| {
            let code =
                LocatedCode::Interpreted { function: Arc::clone(&self.function), offset: index as u32 };
            Rc::new(Location::new(0, None, code))
        });
        Rc::clone(location)
    }
}
