//! A function's name and its script, from its `SharedFunctionInfo`.

use std::sync::{Arc, OnceLock};

use jitperf_lines::{LineIndex, Origin, Place, SourceFiles};
use rustc_hash::FxHashMap;

use crate::heap::{Heap, Object, small_integer};

/// The first field of a `SharedFunctionInfo` has its bytecode, or an object that leads to that.
const FUNCTION_DATA: usize = 8;
/// A script numbers its functions, and its own code has the number 0.
const NUMBER_AFTER_SCOPE_INFO: usize = 36;
/// While a debugger watches a function, its script may be behind a `DebugInfo`.
const SCRIPT_IN_DEBUG_INFO: usize = 24;
const BYTECODE_IN_INTERPRETER_DATA: usize = 8;

/// The fields of a `Script`.
const SOURCE: usize = 8;
const NAME: usize = 16;
const LINE_OFFSET: usize = 24;
const COLUMN_OFFSET: usize = 32;
const ID: usize = 64;

/// The fields of a `ScopeInfo`. Its variables follow them, and then the function's names.
const VARIABLE_COUNT: usize = 24;
const POSITION: usize = 32;
/// From so many variables on, their names are in one hash table.
const MOST_LISTED_VARIABLES: u64 = 75;

/// Nothing tells when a script is collected. Beyond these numbers, all are forgotten.
const MOST_SCRIPTS: usize = 20_000;
const MOST_FUNCTIONS: usize = 100_000;

/// What has been read of one isolate's scripts.
#[derive(Default)]
pub struct Scripts {
    /// By their ids.
    scripts: FxHashMap<i32, Arc<Script>>,
    /// By the script's id and the function's number in it. A function may be inlined in many others.
    functions: FxHashMap<(i32, u32), Arc<Function>>,
}

pub(crate) struct Script {
    name: String,
    line_offset: i32,
    column_offset: i32,
    origin: Origin,
    /// Most scripts have no function that needs this.
    lines: OnceLock<Option<LineIndex>>,
}

pub struct Function {
    /// Such as `parse /app/a.js:3:11`.
    pub name: String,
    pub first_line: u32,
    /// Whether it is the code of a whole script.
    pub is_top_level: bool,
    script: Arc<Script>,
}

impl Function {
    /// Where an offset in the function's script comes from.
    pub(crate) fn place(&self, offset: Option<u32>) -> Place<'_> {
        let nowhere = Place { file: &self.script.name, line: 0, column: 0 };
        offset.and_then(|offset| self.script.place(offset)).filter(|place| place.line != 0).unwrap_or(nowhere)
    }
}

impl Script {
    fn place(&self, offset: u32) -> Option<Place<'_>> {
        let (line, mut column) = self.lines.get()?.as_ref()?.place(offset);
        if line == 1 {
            column = column.saturating_add_signed(self.column_offset);
        }
        let line = line.saturating_add_signed(self.line_offset);
        Some(self.origin.trace(Place { file: &self.name, line, column }))
    }
}

impl Scripts {
    /// Whether the name that V8 gives the function has a true place.
    pub fn is_as_named(&mut self, heap: &mut Heap, shared: u64, files: &dyn SourceFiles) -> Option<bool> {
        let shared = heap.object_of_type(shared, heap.layout.types.shared_function_info)?;
        let script = script_of(heap, &shared)?;
        Some(self.read(heap, &script, files)?.origin.is_as_named())
    }

    /// Reads a function that has been compiled.
    pub fn function(
        &mut self,
        heap: &mut Heap,
        shared: u64,
        files: &dyn SourceFiles,
    ) -> Option<Arc<Function>> {
        let shared = heap.object_of_type(shared, heap.layout.types.shared_function_info)?;
        let object = script_of(heap, &shared)?;
        let number = shared.int(heap.layout.scope_info + NUMBER_AFTER_SCOPE_INFO);
        let key = (object.small_integer(ID)?, number);
        if let Some(known) = self.functions.get(&key) {
            return Some(Arc::clone(known));
        }

        let script = self.read(heap, &object, files)?;
        script.lines.get_or_init(|| heap.lines_of(object.word(SOURCE)));
        let Scope { name, start } = Scope::of(heap, &shared)?;
        let place = script.place(start).unwrap_or(Place { file: &script.name, line: 0, column: start });
        let name = format!("{name} {place}");
        let function = Arc::new(Function { name, first_line: place.line, is_top_level: number == 0, script });
        if self.functions.len() >= MOST_FUNCTIONS {
            self.functions.clear();
        }
        self.functions.insert(key, Arc::clone(&function));
        Some(function)
    }

    fn read(&mut self, heap: &mut Heap, object: &Object, files: &dyn SourceFiles) -> Option<Arc<Script>> {
        let id = object.small_integer(ID)?;
        if let Some(known) = self.scripts.get(&id) {
            return Some(Arc::clone(known));
        }
        let source = object.word(SOURCE);
        let length = heap.object(source)?.string_length()?;
        let name = heap.text(object.word(NAME)).unwrap_or_default();
        let line_offset = object.small_integer(LINE_OFFSET)?;
        let origin = Origin::of(&name, length, i64::from(line_offset) + 1, || heap.text(source), files);
        let column_offset = object.small_integer(COLUMN_OFFSET)?;
        let script = Arc::new(Script { name, line_offset, column_offset, origin, lines: OnceLock::new() });
        if self.scripts.len() >= MOST_SCRIPTS {
            self.scripts.clear();
        }
        self.scripts.insert(id, Arc::clone(&script));
        Some(script)
    }
}

fn script_of(heap: &mut Heap, shared: &Object) -> Option<Object> {
    let types = &heap.layout.types;
    let object = heap.object(shared.word(heap.layout.script_of_function()))?;
    if object.instance_type == types.debug_info {
        return heap.object_of_type(object.word(SCRIPT_IN_DEBUG_INFO), types.script);
    }
    (object.instance_type == types.script).then_some(object)
}

/// What a function's `ScopeInfo` tells.
struct Scope {
    name: String,
    /// The function's offset in its script.
    start: u32,
}

impl Scope {
    fn of(heap: &mut Heap, shared: &Object) -> Option<Self> {
        let layout = heap.layout;
        let scope = heap.object_of_type(shared.word(layout.scope_info), layout.types.scope_info)?;
        let count = u64::try_from(scope.small_integer(VARIABLE_COUNT)?).ok()?;
        let variable_words = if count < MOST_LISTED_VARIABLES { 2 * count } else { count + 1 };
        let position_words = if layout.scope_starts_with_position { 2 } else { 0 };
        let names = scope.address + POSITION as u64 + 8 * (position_words + variable_words);
        // The name comes with the index of a slot. Then a function, unlike a script, has the name that V8 has inferred.
        let mut slots = [[0; 8]; 4];
        heap.space.read([(names, slots.as_flattened_mut())])?;
        let [own_name, _, third, fourth] = slots.map(u64::from_ne_bytes);
        let own_name = heap.text(own_name).filter(|name| !name.is_empty());
        let start = match (layout.scope_starts_with_position, small_integer(third)) {
            (true, _) => scope.small_integer(POSITION)?,
            (false, Some(start)) => start,
            (false, None) => small_integer(fourth)?,
        };
        let name = own_name.or_else(|| heap.text(third)).unwrap_or_default();
        Some(Self { name, start: start.try_into().ok()? })
    }
}

impl Heap {
    /// The `SharedFunctionInfo` of a frame that has this `JSFunction` and this `BytecodeArray`. Returns `None` unless they
    /// belong together, which stale words on a stack do not.
    pub fn shared_of_frame(&mut self, function: u64, bytecode: u64) -> Option<u64> {
        let layout = self.layout;
        let shared = self.object(function)?.word(layout.shared);
        (self.bytecode_of(shared)? == bytecode).then_some(shared)
    }

    pub fn bytecode_of(&mut self, shared: u64) -> Option<u64> {
        let layout = self.layout;
        let mut data = self.object_of_type(shared, layout.types.shared_function_info)?.word(FUNCTION_DATA);
        if let Some(baseline) = self.object_of_type(data, layout.types.code) {
            data = baseline.word(layout.code.data);
        }
        self.bytecode_in(data)
    }

    /// The `BytecodeArray` that `data` is, or leads to.
    pub(crate) fn bytecode_in(&mut self, data: u64) -> Option<u64> {
        let types = &self.layout.types;
        let object = self.object(data)?;
        if object.instance_type == types.interpreter_data {
            return Some(object.word(BYTECODE_IN_INTERPRETER_DATA));
        }
        (object.instance_type == types.bytecode_array).then_some(data)
    }

    /// What tells a function from another that later has the same addresses.
    pub fn identity_of(&mut self, shared: u64) -> Option<[u64; 2]> {
        let shared = self.object_of_type(shared, self.layout.types.shared_function_info)?;
        Some([shared.word(self.layout.scope_info), script_of(self, &shared)?.word(ID)])
    }
}
