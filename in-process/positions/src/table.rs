use std::collections::BTreeMap;

use jitperf_agent::{Inline, Line};

/// A place in one function's source. A number that is not known is 0.
#[derive(Clone, Copy, Default)]
pub struct Frame<'a> {
    /// The name that the function has when it is compiled by itself.
    pub name: &'a str,
    /// Empty if it is not known.
    pub file: &'a str,
    /// On which the function starts.
    pub first_line: u32,
    /// From 1.
    pub line: u32,
    /// From 1.
    pub column: u32,
}

/// A function's lines and inlines, made from the stack of frames at each offset.
#[derive(Default)]
pub struct Positions<'a> {
    /// For [`jitperf_agent::Function::line_rows`].
    pub lines: Vec<Line<'a>>,
    /// For [`jitperf_agent::Function::inlines`].
    pub inlines: Vec<Inline<'a>>,
    /// The number of each inline, by its caller's number, the call's line and column, and its name.
    numbers: BTreeMap<(u32, u32, u32, &'a str), u32>,
    last_offset: u32,
}

impl<'a> Positions<'a> {
    /// Says where the code from `offset` on comes from, outermost frame first. Offsets must not decrease.
    pub fn push(&mut self, offset: u32, frames: impl IntoIterator<Item = Frame<'a>>) {
        let mut frames = frames.into_iter();
        let Some(mut caller) = frames.next().filter(|_| offset >= self.last_offset) else { return };
        let mut inside = 0;
        for callee in frames {
            let call = (inside, caller.line, caller.column, callee.name);
            inside = *self.numbers.entry(call).or_insert_with(|| {
                let inline = Inline::new(callee.name, caller.file, caller.line).column(caller.column);
                self.inlines.push(inline.first_line(callee.first_line).inside(inside));
                self.inlines.len() as u32
            });
            caller = callee;
        }
        let row = |offset| Line::new(offset, caller.file, caller.line).column(caller.column).inside(inside);
        if self.lines.last() != Some(&row(self.last_offset)) {
            if offset == self.last_offset {
                self.lines.pop();
            }
            self.lines.push(row(offset));
            self.last_offset = offset;
        }
    }
}
