//! One function, line by line and instruction by instruction.

mod cpu;
mod machine_code;
mod source;

use std::cmp::Reverse;
use std::io::{self, Write};

use crate::names::Names;
use crate::{Format, Report, View, tables};

/// Writes the source of the functions that `wanted` matches. If there is none, it writes the table to choose from,
/// and gives false.
pub fn annotate(report: &Report, wanted: &str, with_machine_code: bool, out: impl Write) -> io::Result<bool> {
    let (mut out, names) = (io::BufWriter::new(out), Names::new(report, true));
    let chosen = names.search(wanted);
    names.ambiguity(wanted, &chosen).inspect(|remark| report.warn(remark));
    let view = View::uncut(report, report.options.shape(Format::Top), names, &chosen);
    let own = |node| Some(view.place(view.tree.pop(node)?.1).own).filter(|it| chosen.contains(it));
    let (amounts, all) = (view.amounts(), view.total());
    let mut functions = Vec::from_iter(view.tree.sum_by(&view.tree.totals(amounts.clone()), own));
    functions.sort_by_key(|&(function, total)| (Reverse(total), function));
    if functions.is_empty() {
        tables::write(&view, &mut out)?;
    }
    let breakdowns = tables::breakdowns(&view);
    for (index, &(function, total)) in functions.iter().take(report.options.rows).enumerate() {
        let (gap, caption) = (if index == 0 { "" } else { "\n" }, view.function(function).caption());
        write!(out, "{gap}{caption}: {:.1}% of {} samples in total", total.percent_of(all), all.samples)?;
        match breakdowns.get(&function).map(tables::Breakdown::describe).filter(|parts| !parts.is_empty()) {
            Some(parts) => writeln!(out, "  [{parts}]"),
            None => writeln!(out),
        }?;
        source::write(&view, (function, total), &amounts, &mut out)?;
        if with_machine_code {
            machine_code::write(&view, (function, total), &mut out)?;
        }
    }
    out.flush().map(|()| !functions.is_empty())
}

/// A share, or blanks for none.
fn column(amount: Option<crate::Amount>, total: crate::Amount) -> String {
    amount.filter(|amount| !amount.is_zero()).map_or(" ".repeat(6), |amount| amount.share_of(total))
}
