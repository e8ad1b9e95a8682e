//! One thread's tables of stacks, frames, functions, symbols and strings.

use indexmap::IndexSet;
use jitperf_code::text::printable;
use jitperf_stacks::{FrameKind, Node, ROOT, Tree};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::{Value, json};

use crate::View;
use crate::names::{FunctionKind, Tier};

/// The name and the colour of each category. [`category_of`] gives indices into this.
pub(super) const CATEGORIES: [(&str, &str); 6] = [
    ("Other", "grey"),
    ("JIT", "green"),
    ("Native", "blue"),
    ("Kernel", "orange"),
    ("Runtime", "purple"),
    ("Interpreted", "yellow"),
];

fn category_of(view: &View, place: u32) -> u32 {
    match view.names.own(place).kind {
        FunctionKind::Code(FrameKind::Unknown) => 0,
        FunctionKind::Code(FrameKind::Jit) if view.place(place).tier == Some(Tier::INTERPRETED) => 5,
        FunctionKind::Code(FrameKind::Jit) => 1,
        FunctionKind::Code(FrameKind::Native) => 2,
        FunctionKind::Code(FrameKind::Kernel) => 3,
        FunctionKind::Service => 4,
    }
}

/// The distinct rows of a table, in order.
type Rows<T> = IndexSet<T, FxBuildHasher>;

fn column<Row: Copy, Cell>(rows: &Rows<Row>, cell_of: impl FnMut(Row) -> Cell) -> Vec<Cell> {
    rows.iter().copied().map(cell_of).collect()
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FrameRow {
    place: u32,
    inline_depth: u32,
    /// The function that this frame is inlined into, or else its own.
    host: u32,
}

pub(super) struct ThreadTables<'a> {
    view: &'a View<'a>,
    /// Its values are indices into `frames`.
    stacks: Tree,
    /// For each node of the view that has been added, its node in `stacks`.
    copies: FxHashMap<Node, Node>,
    frames: Rows<FrameRow>,
    functions: Rows<u32>,
    /// The functions that others are inlined into.
    symbols: Rows<u32>,
    strings: Rows<&'a str>,
}

impl<'a> ThreadTables<'a> {
    pub(super) fn new(view: &'a View<'a>) -> Self {
        Self {
            view,
            stacks: Tree::default(),
            copies: FxHashMap::default(),
            frames: Rows::default(),
            functions: Rows::default(),
            symbols: Rows::default(),
            strings: Rows::default(),
        }
    }

    /// Adds the view's path to `node`, as far as it is new, and returns its row in the table of stacks.
    pub(super) fn add_stack(&mut self, node: Node) -> Option<usize> {
        let edges = self.view.tree.edges_above(node);
        let missing: Vec<_> = edges.take_while(|edge| !self.copies.contains_key(&edge.node)).collect();
        let last_copied = missing.last().map_or(node, |edge| edge.parent);
        let mut stack = self.copies.get(&last_copied).copied().unwrap_or(ROOT);
        for edge in missing.into_iter().rev() {
            let frame = self.add_frame(stack, edge.value);
            stack = self.stacks.push(stack, frame);
            self.copies.insert(edge.node, stack);
        }
        row_of(stack)
    }

    fn add_frame(&mut self, caller: Node, place: u32) -> u32 {
        let row = if self.view.place(place).is_inlined
            && let Some(outer) = self.stacks.value(caller)
        {
            let outer = self.frames[outer as usize];
            FrameRow { place, inline_depth: outer.inline_depth + 1, host: outer.host }
        } else {
            FrameRow { place, inline_depth: 0, host: self.view.function_of(place) }
        };
        self.frames.insert_full(row).0 as u32
    }

    pub(super) fn stack_table(&self) -> Value {
        let frames: Vec<_> = self.stacks.edges().map(|edge| edge.value).collect();
        let callers: Vec<_> = self.stacks.edges().map(|edge| row_of(edge.parent)).collect();
        json!({"frame": frames, "length": frames.len(), "prefix": callers})
    }

    pub(super) fn frame_table(&mut self) -> Value {
        let Self { view, frames, functions, symbols, .. } = self;
        let function_rows = column(frames, |frame| functions.insert_full(view.function_of(frame.place)).0);
        let symbol_rows = column(frames, |frame| {
            if frame.inline_depth > 0 { Some(symbols.insert_full(frame.host).0) } else { None }
        });
        json!({
            "address": column(frames, |_| -1),
            "category": column(frames, |frame| category_of(view, frame.place)),
            "column": column(frames, |_| Value::Null),
            "func": function_rows,
            "inlineDepth": column(frames, |frame| frame.inline_depth),
            "innerWindowID": column(frames, |_| 0),
            "length": frames.len(),
            "line": column(frames, |frame| view.place(frame.place).source.as_ref().map(|&(_, line)| line)),
            "nativeSymbol": symbol_rows,
            "subcategory": column(frames, |_| 0),
        })
    }

    pub(super) fn function_table(&mut self) -> Value {
        let Self { view, frames, functions, strings, .. } = self;
        let mut files = FxHashMap::<u32, &str>::default();
        for frame in frames.iter() {
            if let Some((file, _)) = &view.place(frame.place).source {
                files.insert(view.function_of(frame.place), file);
            }
        }
        let names = column(functions, |function| strings.insert_full(&view.function(function).name).0);
        let file_names =
            column(functions, |function| files.get(&function).map(|file| strings.insert_full(file).0));
        let start_lines = column(functions, |function| {
            let line = view.function(function).start.line;
            (line > 0).then_some(line)
        });
        json!({
            "columnNumber": column(functions, |_| Value::Null),
            "fileName": file_names,
            // JIT functions are marked as JavaScript, so that the viewer's own filter can show them alone.
            "isJS": column(functions, |function| view.function(function).kind == FunctionKind::Code(FrameKind::Jit)),
            "length": functions.len(),
            "lineNumber": start_lines,
            "name": names,
            "relevantForJS": column(functions, |function| view.function(function).kind == FunctionKind::Service),
            "resource": column(functions, |_| -1),
        })
    }

    pub(super) fn symbol_table(&mut self) -> Value {
        let Self { view, symbols, strings, .. } = self;
        json!({
            // The viewer takes symbols of different threads for one if they have the same address.
            "address": column(symbols, |function| function),
            "functionSize": column(symbols, |_| Value::Null),
            "length": symbols.len(),
            "libIndex": column(symbols, |_| 0),
            "name": column(symbols, |function| strings.insert_full(&view.function(function).name).0),
        })
    }

    pub(super) fn string_array(&self) -> Value {
        json!(column(&self.strings, printable))
    }
}

/// The table of stacks has no row for the empty stack.
fn row_of(stack: Node) -> Option<usize> {
    stack.index().checked_sub(1)
}
