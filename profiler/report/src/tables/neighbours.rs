//! Who calls a function, and what it calls.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Row, Table};
use crate::names::Function;
use crate::view::Chosen;
use crate::{Amount, View};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Callers,
    Callees,
}

/// One for each chosen function that has samples, the largest first.
pub(super) fn tables(view: &View, chosen: &Chosen, side: Side) -> Vec<Table> {
    if chosen.is_empty() {
        return Vec::new();
    }
    let (tree, amounts, all) = (&view.tree, view.amounts(), view.total());
    let chosen_at = |node| Some(view.place(tree.pop(node)?.1).own).filter(|it| chosen.contains(it));
    let totals = tree.totals(amounts.clone());
    let mut calls = tree.sum_by(&totals, |node| {
        let caller = tree.pop(node)?.0;
        match side {
            Side::Callers => Some((chosen_at(node)?, view.function_at(caller))),
            Side::Callees => Some((chosen_at(caller)?, view.function_at(node))),
        }
    });
    for (node, amount) in (0..).zip(amounts).filter(|it| side == Side::Callees && !it.1.is_zero()) {
        chosen_at(node)
            .into_iter()
            .for_each(|function| *calls.entry((function, None)).or_default() += amount);
    }
    let mut neighbours = FxHashMap::<_, Vec<_>>::default();
    for ((function, neighbour), amount) in calls {
        neighbours
            .entry(function)
            .or_default()
            .push((Reverse(amount), neighbour.map(|it| view.function(it))));
    }
    let mut functions = Vec::from_iter(tree.sum_by(&totals, chosen_at));
    functions.sort_by_key(|&(function, total)| (Reverse(total), function));
    let (title, heading, nobody) = match side {
        Side::Callers => ("Callers", " Share   Total  Samples  Caller", "[no caller shown]"),
        Side::Callees => ("Callees", " Share   Total  Samples  Callee", "[itself]"),
    };
    let table = |(function, total): (u32, Amount)| {
        let mut rows = neighbours.remove(&function).unwrap_or_default();
        rows.sort();
        let row = |(Reverse(amount), neighbour): (Reverse<Amount>, Option<&Function>)| {
            let name = neighbour.map_or(nobody.into(), Function::caption);
            let text =
                format!("{}  {} {:8}  {name}", amount.share_of(total), amount.share_of(all), amount.samples);
            Row { text, function: neighbour.map(Function::full_name).unwrap_or_default() }
        };
        let caption = format!(
            "{title} of {}, which has {:.1}% in total",
            view.function(function).caption(),
            total.percent_of(all)
        );
        Table { caption, heading, rows: rows.into_iter().take(view.report.options.rows).map(row).collect() }
    };
    functions.into_iter().take(view.report.options.rows).map(table).collect()
}
