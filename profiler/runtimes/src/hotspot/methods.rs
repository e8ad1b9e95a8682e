//! Names an interpreted frame by its pointers to its `Method` and to its bytecode.

use std::rc::Rc;
use std::sync::Arc;

use jitperf_code::{JitFunction, Module, ModuleId};
use jitperf_engine::{InterpretedFunction, Location, ProcessAt};
use rustc_hash::FxHashMap;

/// Bounds the memory for a program that goes on making classes.
const MOST_METHODS: usize = 100_000;

#[derive(Default)]
pub(super) struct Methods {
    /// The methods that have been sampled, by their logged `Method` or their logged bytecode, and by file. A method has
    /// lines in several files if Kotlin has inlined functions into it.
    known: FxHashMap<(ModuleId, Arc<str>), Rc<InterpretedFunction>>,
}

impl Methods {
    /// The method whose `Method` is at this address.
    pub(super) fn at(&mut self, process: &ProcessAt<'_>, address: u64) -> Option<Rc<InterpretedFunction>> {
        let logged = process.bytecode_at(address).filter(|logged| logged.start == address)?;
        let (file, _) = logged.function.line_at(0).unwrap_or_default();
        Some(self.method_of(&logged.function, file))
    }

    /// The method's frame, at the line of the first of these addresses that is in its bytecode.
    pub(super) fn frame(
        &mut self,
        process: &ProcessAt<'_>,
        method: &InterpretedFunction,
        bytecode_pointers: [Option<u64>; 2],
    ) -> Rc<Location> {
        let mut pointers = bytecode_pointers.into_iter().flatten();
        let with_line = pointers.find_map(|address| self.frame_at_bytecode(process, method, address));
        with_line.unwrap_or_else(|| method.at_line(0))
    }

    /// The frame with the line of the bytecode at `address`, if that bytecode is the method's.
    fn frame_at_bytecode(
        &mut self,
        process: &ProcessAt<'_>,
        method: &InterpretedFunction,
        address: u64,
    ) -> Option<Rc<Location>> {
        let bytecode = process.bytecode_at(address)?;
        if bytecode.function.name() != method.name() {
            return None;
        }
        let (file, line) = bytecode.function.line_at((address - bytecode.start) as u32).unwrap_or_default();
        Some(self.method_of(&bytecode.function, file).at_line(line))
    }

    fn method_of(&mut self, logged: &Arc<JitFunction>, file: Arc<str>) -> Rc<InterpretedFunction> {
        if self.known.len() >= MOST_METHODS {
            self.known.clear();
        }
        let method = self.known.entry((logged.id(), file)).or_insert_with_key(|(_, file)| {
            let rows = logged.lines();
            let lines = rows.iter().filter(|row| *row.file == **file).map(|row| row.line);
            Rc::new(InterpretedFunction::new(&logged.name(), file, lines, logged.machine()))
        });
        Rc::clone(method)
    }
}
