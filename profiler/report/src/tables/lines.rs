//! The hottest source lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jitperf_code::text::printable;
use jitperf_stacks::FrameKind;

use super::{Row, Table};
use crate::names::{FunctionKind, ShownFunction, short_path};
use crate::{Amount, Shape, View};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct HotLine<'a> {
    file: &'a str,
    line: u32,
    function: &'a ShownFunction,
}

pub(super) fn table(view: &View) -> Table {
    let mut lines = Vec::from_iter(amounts_by_line(view));
    lines.sort_by_key(|&(_, amount)| Reverse(amount));
    let all = view.total();
    let mut rows = Vec::new();
    for (HotLine { file, line, function }, amount) in lines.into_iter().take(view.report.options.rows) {
        let file = printable(if view.shape == Shape::Own { short_path(file) } else { file });
        let text =
            format!("{} {:8}  {file}:{line}  ({})", amount.share_of(all), amount.samples, function.name);
        rows.push(Row { text, function: function.full_name() });
    }
    Table { caption: String::new(), heading: " Share  Samples  Line", rows }
}

/// A sample counts for the line of its leaf. If the leaf has no line, as in a stripped library or the kernel, the
/// sample counts for the line of the innermost JIT frame that has one.
fn amounts_by_line<'a>(view: &'a View) -> BTreeMap<HotLine<'a>, Amount> {
    let innermost_jit_places = view.tree.descend(None, |of_caller, place| {
        let is_jit = view.names.own(place).kind == FunctionKind::Code(FrameKind::Jit);
        if is_jit && view.place(place).source.is_some() { Some(place) } else { of_caller }
    });
    let mut amounts = BTreeMap::<HotLine, Amount>::new();
    for (node, amount) in view.amounts().leaves() {
        let leaf_with_line = view.tree.value(node).filter(|&place| view.place(place).source.is_some());
        if let Some(place) = leaf_with_line.or(innermost_jit_places[node.index()])
            && let Some((file, line)) = &view.place(place).source
        {
            let function = view.function(view.function_of(place));
            *amounts.entry(HotLine { file, line: *line, function }).or_default() += amount;
        }
    }
    amounts
}
