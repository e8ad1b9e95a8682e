//! The scripts and functions of one isolate, to which later lines of its log refer.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use jitperf_lines::{LineIndex, Origin, Place, SourceFiles};

use super::text;
use crate::Frame;

/// The log does not say when one is collected. Past these numbers, some are forgotten.
const MOST_SCRIPTS: usize = 20_000;
const MOST_FUNCTIONS: usize = 500_000;
/// Those of `eval` and `new Function`, which a service may make without end.
const MOST_NAMELESS_SCRIPTS: usize = 1000;
/// In bytes of V8's heap.
const SMALLEST_FUNCTION: usize = 32;

struct Script {
    name: String,
    lines: LineIndex,
    origin: Origin,
}

/// V8's `SharedFunctionInfo`.
#[derive(Default)]
pub(super) struct Function {
    /// Such as `f /app/a.js:3:11`.
    pub(super) name: String,
    script: Option<Rc<Script>>,
    pub(super) first_line: u32,
    /// A script may say that it starts on another line than the first.
    line_shift: u32,
}

impl Function {
    pub(super) fn frame<'a>(&'a self, name: &'a str, source_offset: Option<u32>) -> Frame<'a> {
        let mut frame = Frame { name, first_line: self.first_line, ..Frame::default() };
        let Some(script) = &self.script else { return frame };
        frame.file = &script.name;
        if let Some((line, column)) = source_offset.map(|offset| script.lines.place(offset)) {
            let ran = Place { file: &script.name, line: line.wrapping_add(self.line_shift), column };
            if let Place { file, line: line @ 1.., column } = script.origin.trace(ran) {
                frame = Frame { file, line, column, ..frame };
            }
        }
        frame
    }

    /// Puts the place in the source into the name, if a loader has made the script. The function starts at `offset`.
    fn trace_start(&mut self, offset: u32) -> Option<()> {
        let script = self.script.as_ref().filter(|script| !script.origin.is_as_named())?;
        let (own_name, _) = self.name.rsplit_once(&script.name)?;
        let (_, column) = script.lines.place(offset);
        let start = script.origin.trace(Place { file: &script.name, line: self.first_line, column });
        self.first_line = start.line;
        self.name = format!("{own_name}{start}");
        Some(())
    }
}

#[derive(Default)]
pub(super) struct Sources {
    scripts: BTreeMap<u32, Rc<Script>>,
    nameless_scripts: VecDeque<u32>,
    /// By their addresses in the heap.
    functions: BTreeMap<usize, Rc<Function>>,
}

impl Sources {
    pub(super) fn add_script(&mut self, id: u32, name: &[u8], source: &[u8], files: &dyn SourceFiles) {
        if self.scripts.len() >= MOST_SCRIPTS {
            // The oldest are the program's own files, and the newest may have functions to come.
            let middle = self.scripts.keys().skip(MOST_SCRIPTS / 2).take(MOST_SCRIPTS / 4);
            middle.copied().collect::<Vec<_>>().iter().for_each(|id| drop(self.scripts.remove(id)));
        }
        if matches!(name, b"" | b"<unknown>") {
            self.nameless_scripts.push_back(id);
            let surplus = self.nameless_scripts.len().saturating_sub(MOST_NAMELESS_SCRIPTS);
            self.nameless_scripts.drain(..surplus).for_each(|id| drop(self.scripts.remove(&id)));
        }
        let name = text::name(name);
        let units = Vec::from_iter(text::units(source));
        let origin = Origin::of(&name, units.len(), 1, || Some(String::from_utf16_lossy(&units)), files);
        let script = Script { name, lines: LineIndex::new(units.into_iter()), origin };
        self.scripts.insert(id, Rc::new(script));
    }

    /// `start` is the script's id and the function's offset in it.
    pub(super) fn add_function(
        &mut self,
        address: usize,
        name: &str,
        start: Option<(u32, u32)>,
    ) -> Rc<Function> {
        if self.functions.len() >= MOST_FUNCTIONS {
            self.functions.clear();
        }
        let first_line = name.rsplit(':').nth(1).and_then(|line| line.parse().ok()).unwrap_or(0_u32);
        let start = start.and_then(|(id, offset)| Some((self.scripts.get(&id)?, offset)));
        let line_shift = start
            .filter(|_| first_line > 0)
            .map_or(0, |(script, offset)| first_line.wrapping_sub(script.lines.place(offset).0));
        let script = start.map(|(script, _)| Rc::clone(script));
        let mut function = Function { name: name.to_owned(), script, first_line, line_shift };
        if let Some((_, offset)) = start {
            function.trace_start(offset);
        }
        let function = Rc::new(function);
        self.place(address, Some(Rc::clone(&function)));
        function
    }

    pub(super) fn move_function(&mut self, from: usize, to: usize) {
        let function = self.functions.remove(&from);
        self.place(to, function);
    }

    /// What it overlaps has been collected.
    fn place(&mut self, address: usize, function: Option<Rc<Function>>) {
        let near = address.saturating_sub(SMALLEST_FUNCTION - 1)..address.saturating_add(SMALLEST_FUNCTION);
        self.functions.extract_if(near, |_, _| true).for_each(drop);
        self.functions.extend(function.map(|function| (address, function)));
    }

    pub(super) fn function(&self, address: usize) -> Option<&Function> {
        self.functions.get(&address).map(|function| &**function)
    }
}
