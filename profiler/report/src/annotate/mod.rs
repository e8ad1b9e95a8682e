//! One function, line by line and instruction by instruction.

mod cpu;
mod machine_code;
mod source;

use std::io::{self, Write};

use crate::breakdown::{Breakdown, breakdowns};
use crate::names::FrameNames;
use crate::{Amount, Format, Report, View, tables};

/// What [`annotate`] shows.
pub struct Annotation<'a> {
    /// The function, named in any of the ways that `--focus` accepts. It may match several.
    pub function: &'a str,
    /// Whether each compilation's machine code follows the source.
    pub with_machine_code: bool,
}

/// Writes the source of the matching functions, and returns whether there are any. If there are none, it writes
/// the table of functions to choose from.
pub fn annotate(report: &Report, annotation: &Annotation, out: impl Write) -> io::Result<bool> {
    let mut out = io::BufWriter::new(out);
    let names = FrameNames::new(report, Some(&report.options.source_maps));
    let chosen = names.search(annotation.function);
    if let Some(warning) = names.ambiguity(annotation.function, &chosen) {
        report.warn(&warning);
    }
    let view = View::uncut(report, report.options.shape(Format::Top), names, &chosen);
    let amounts = view.amounts();
    let totals = amounts.clone().into_totals();
    let subjects = view.rank(&chosen, &totals);
    if subjects.is_empty() {
        tables::write(&view, &mut out)?;
    }

    let all = view.total();
    let breakdowns = breakdowns(&view);
    for (index, &subject) in subjects.iter().take(report.options.rows).enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        let caption = view.function(subject.function).caption();
        let percent = subject.total.percent_of(all);
        let parts = breakdowns.get(&subject.function).map(Breakdown::suffix).unwrap_or_default();
        writeln!(out, "{caption}: {percent:.1}% of {} samples in total{parts}", all.samples)?;
        source::write(&view, subject, &amounts, &totals, &mut out)?;
        if annotation.with_machine_code {
            machine_code::write(&view, subject, &mut out)?;
        }
    }
    out.flush()?;
    Ok(!subjects.is_empty())
}

/// The amounts of a line or an instruction.
#[derive(Clone, Copy, Default)]
struct Cost {
    own: Amount,
    /// This includes callees.
    total: Amount,
}

impl Cost {
    /// The columns `Self` and `Total`, as shares of `whole`. An amount without samples is left blank.
    fn columns(self, whole: Amount) -> String {
        let column = |amount: Amount| if amount.is_zero() { String::new() } else { amount.share_of(whole) };
        format!("{:6}  {:6}", column(self.own), column(self.total))
    }
}
