//! Who calls a function, and what it calls.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Row, Table};
use crate::amount::NodeTotals;
use crate::names::ShownFunction;
use crate::view::{Chosen, FunctionTotal};
use crate::{Amount, View};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Callers,
    Callees,
}

/// A caller or a callee of a chosen function.
struct Neighbour<'a> {
    /// `None` stands for the lack of a caller, or for the chosen function's own time.
    function: Option<&'a ShownFunction>,
    amount: Amount,
}

/// A table for each function that `--callers` or `--callees` matches and that has samples, the largest first.
pub(super) fn tables(view: &View, direction: Direction) -> Vec<Table> {
    let chosen = match direction {
        Direction::Callers => &view.callers_of,
        Direction::Callees => &view.callees_of,
    };
    if chosen.is_empty() {
        return Vec::new();
    }
    let totals = view.amounts().into_totals();
    let all = view.total();
    let mut neighbours = neighbours(view, chosen, direction, &totals);
    let mut tables = Vec::new();
    for subject in view.rank(chosen, &totals).into_iter().take(view.report.options.rows) {
        let neighbours = neighbours.remove(&subject.function).unwrap_or_default();
        tables.push(table(view, direction, subject, neighbours, all));
    }
    tables
}

/// The neighbours of each chosen function.
fn neighbours<'a>(
    view: &'a View,
    chosen: &Chosen,
    direction: Direction,
    totals: &NodeTotals,
) -> FxHashMap<u32, Vec<Neighbour<'a>>> {
    // The key is a chosen function and its neighbour.
    let mut calls = totals.sum_by(|callee| {
        let caller = view.tree.edge(callee)?.parent;
        match direction {
            Direction::Callers => Some((view.chosen_at(callee, chosen)?, view.function_at(caller))),
            Direction::Callees => Some((view.chosen_at(caller, chosen)?, view.function_at(callee))),
        }
    });
    if direction == Direction::Callees {
        for (node, amount) in view.amounts().leaves() {
            if let Some(function) = view.chosen_at(node, chosen) {
                *calls.entry((function, None)).or_default() += amount;
            }
        }
    }
    let mut neighbours = FxHashMap::<u32, Vec<Neighbour>>::default();
    for ((subject, neighbour), amount) in calls {
        let function = neighbour.map(|function| view.function(function));
        neighbours.entry(subject).or_default().push(Neighbour { function, amount });
    }
    neighbours
}

fn table(
    view: &View,
    direction: Direction,
    subject: FunctionTotal,
    mut neighbours: Vec<Neighbour>,
    all: Amount,
) -> Table {
    let (title, heading, no_neighbour) = match direction {
        Direction::Callers => ("Callers", " Share   Total  Samples  Caller", "[no caller shown]"),
        Direction::Callees => ("Callees", " Share   Total  Samples  Callee", "[itself]"),
    };
    neighbours.sort_by_key(|neighbour| (Reverse(neighbour.amount), neighbour.function));
    let mut rows = Vec::new();
    for Neighbour { function, amount } in neighbours.into_iter().take(view.report.options.rows) {
        let name = function.map_or(no_neighbour.into(), ShownFunction::caption);
        let text = format!(
            "{}  {} {:8}  {name}",
            amount.share_of(subject.total),
            amount.share_of(all),
            amount.samples
        );
        rows.push(Row { text, function: function.map(ShownFunction::full_name).unwrap_or_default() });
    }
    let name = view.function(subject.function).caption();
    let caption = format!("{title} of {name}, which has {:.1}% in total", subject.total.percent_of(all));
    Table { caption, heading, rows }
}
