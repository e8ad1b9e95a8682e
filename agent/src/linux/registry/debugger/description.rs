//! What is kept of a function, so that it can be put into another ELF file later.

use std::iter;
use std::ops::Range;

use jitperf_genelf::{ElfFunction, ElfTarget, InlineFrame, InlineTree};
use jitperf_guest::NoCancel;

use crate::platform::sys::CPU;
use crate::{Error, Function, Line};

#[derive(PartialEq)]
pub(super) struct Description {
    pub(super) code: Range<u64>,
    rules: Option<Box<[u8]>>,
    /// The names of the function, its callees and its files, one after another.
    text: String,
    name: Text,
    rows: Vec<Position>,
    /// Empty if any of the producer's numbers for them is wrong.
    calls: Vec<InlinedCall>,
}

/// A part of [`Description::text`].
type Text = Range<usize>;

#[derive(PartialEq)]
struct Position {
    offset: u32,
    file: Text,
    line: u32,
    /// The number of the call whose callee has this line, from 1, or 0 for the function itself.
    inside: u32,
}

#[derive(PartialEq)]
struct InlinedCall {
    callee: Text,
    first_line: u32,
    position: Position,
}

/// Collects a description's text. Most lines have the file of the line before, which is then stored once.
#[derive(Default)]
struct TextWriter<'a> {
    text: String,
    last_file: &'a [u8],
    last_file_text: Text,
}

impl<'a> TextWriter<'a> {
    fn add(&mut self, bytes: &[u8]) -> Text {
        let start = self.text.len();
        self.text.push_str(&String::from_utf8_lossy(bytes));
        start..self.text.len()
    }

    fn position(&mut self, row: Line<'a>) -> Position {
        if row.file != self.last_file {
            self.last_file = row.file;
            self.last_file_text = self.add(row.file);
        }
        Position { offset: row.offset, file: self.last_file_text.clone(), line: row.line, inside: row.inside }
    }
}

/// A function's lines, in one of the two forms that genelf takes.
enum Source<'a> {
    Lines(Vec<jitperf_genelf::Line<'a>>),
    Inlines(InlineTree<'a>),
}

impl Description {
    pub(super) fn new(function: &Function<'_>, rules: Option<&[u8]>) -> Self {
        let mut writer = TextWriter::default();
        let name = writer.add(function.name);
        let rows: Vec<_> =
            (0..function.lines.len()).map(|index| writer.position(function.lines.row(index))).collect();
        let mut calls = Vec::with_capacity(function.inlines.len());
        for inline in function.inlines {
            let position = writer.position(inline.call);
            calls.push(InlinedCall {
                callee: writer.add(inline.name),
                first_line: inline.first_line,
                position,
            });
        }
        let are_in_order =
            calls.iter().enumerate().all(|(index, call)| call.position.inside as usize <= index);
        if !are_in_order || rows.iter().any(|row| row.inside as usize > calls.len()) {
            calls.clear();
        }
        let code = function.address..function.address + function.size() as u64;
        Self { code, rules: rules.map(Box::from), text: writer.text, name, rows, calls }
    }

    pub(super) fn at(self, address: u64) -> Self {
        Self { code: address..address + (self.code.end - self.code.start), ..self }
    }

    fn text(&self, part: &Text) -> &str {
        &self.text[part.clone()]
    }

    fn source(&self) -> Source<'_> {
        if self.calls.is_empty() {
            let line = |row: &Position| jitperf_genelf::Line {
                offset: row.offset,
                file: self.text(&row.file).into(),
                line: row.line,
            };
            return Source::Lines(self.rows.iter().map(line).collect());
        }
        let mut tree = InlineTree::default();
        for row in &self.rows {
            let outwards =
                iter::successors(Some(row), |position| Some(&self.call_around(position)?.position));
            tree.push(row.offset, outwards.take(InlineTree::MAX_FRAMES).map(|position| self.frame(position)));
        }
        Source::Inlines(tree)
    }

    fn call_around(&self, position: &Position) -> Option<&InlinedCall> {
        self.calls.get(position.inside.checked_sub(1)? as usize)
    }

    fn frame(&self, position: &Position) -> InlineFrame<'_> {
        let (name, first_line) = match self.call_around(position) {
            Some(call) => (&call.callee, call.first_line),
            None => (&self.name, 0),
        };
        InlineFrame::new(self.text(name), self.text(&position.file), position.line).first_line(first_line)
    }

    fn as_elf_function<'a>(&'a self, source: &'a Source<'a>) -> ElfFunction<'a> {
        let size = (self.code.end - self.code.start) as u32;
        let mut function = ElfFunction::without_code(self.text(&self.name), size).at(self.code.start);
        if let Some(rules) = &self.rules {
            function = function.encoded_rules(rules);
        }
        match source {
            Source::Lines(lines) => function.lines(lines),
            Source::Inlines(tree) => function.inlines(tree),
        }
    }
}

/// One ELF file for functions that are in ascending order.
pub(super) fn write_elf(functions: &[&Description]) -> Result<Vec<u8>, Error> {
    // A thread's first hash table calls `getrandom`, which is a cancellation point.
    let _no_cancel = NoCancel::new();
    let sources: Vec<_> = functions.iter().map(|function| function.source()).collect();
    let functions: Vec<_> =
        functions.iter().zip(&sources).map(|(function, source)| function.as_elf_function(source)).collect();
    jitperf_genelf::write_for_debugger(ElfTarget::new(CPU.elf_machine(), false), &functions)
        .map_err(|_| Error::Invalid("the function cannot be described to a debugger"))
}
