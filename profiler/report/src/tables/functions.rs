//! The hottest functions.

use std::cmp::Reverse;

use super::{Row, Table};
use crate::breakdown::{Breakdown, breakdowns};
use crate::names::{ShownFunction, Tier};
use crate::{Amount, View};

const NARROW_KIND: usize = "runtime".len();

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
        functions.push(HotFunction {
            function: view.function(function),
            kind: view.names.kind_name(function),
            breakdown,
            total,
        });
    }
    functions.sort_by_key(|hot| {
        let own = hot.breakdown.own;
        let amounts = if options.sort_by_total { (hot.total, own) } else { (own, hot.total) };
        (Reverse(amounts), hot.function)
    });
    let all = view.total();
    functions.truncate(options.rows);
    // Most tables have no row of the longest kind.
    let is_wide = functions.iter().any(|hot| hot.kind.len() > NARROW_KIND);
    let (heading, kind_width) = if is_wide {
        ("  Self   Total  Samples  Kind         Function", Tier::INTERPRETED.name().len())
    } else {
        ("  Self   Total  Samples  Kind     Function", NARROW_KIND)
    };
    let rows = functions.iter().map(|hot| hot.row(all, kind_width)).collect();
    Table { caption: super::caption(view), heading, rows }
}

impl HotFunction<'_> {
    fn row(&self, all: Amount, kind_width: usize) -> Row {
        let own = self.breakdown.own;
        let text = format!(
            "{}  {} {:8}  {:kind_width$}  {}{}",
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
