//! The hottest functions.

use std::cmp::Reverse;

use super::{Row, Table};
use crate::breakdown::{Breakdown, breakdowns};
use crate::names::ShownFunction;
use crate::{Amount, View};

struct HotFunction<'a> {
    function: &'a ShownFunction,
    kind: &'static str,
    breakdown: Breakdown,
    total: Amount,
}

pub(super) fn table(view: &View) -> Table {
    let options = view.report.options;
    let mut breakdowns = breakdowns(view);
    let mut functions = Vec::new();
    for (function, total) in view.amounts().into_totals().sum_by(|node| view.function_at(node)) {
        let breakdown = breakdowns.remove(&function).unwrap_or_default();
        functions.push(HotFunction { function: view.function(function), kind: view.names.kind_name(function), breakdown, total });
    }
    functions.sort_by_key(|hot| {
        let own = hot.breakdown.own;
        let amounts = if options.sort_by_total { (hot.total, own) } else { (own, hot.total) };
        (Reverse(amounts), hot.function)
    });
    let all = view.total();
    Table {
        caption: super::caption(view),
        heading: "  Self   Total  Samples  Kind         Function",
        rows: functions.iter().take(options.rows).map(|hot| hot.row(all)).collect(),
    }
}

impl HotFunction<'_> {
    fn row(&self, all: Amount) -> Row {
        let own = self.breakdown.own;
        let text = format!(
            "{}  {} {:8}  {:11}  {}{}",
            own.share_of(all),
            self.total.share_of(all),
            own.samples,
            self.kind,
            self.function.caption(),
            self.breakdown.suffix(),
        );
        Row { text, function: self.function.full_name() }
    }
}
