//! Tables of functions, source lines, callers and callees.

mod functions;
mod lines;
mod neighbours;

use std::io::{self, Write};

pub(crate) use self::functions::{Breakdown, breakdowns};
use self::neighbours::Side;
use crate::{Format, Report, View};

/// A table as text.
pub struct Table {
    /// The line above it.
    pub caption: String,
    /// The names of the columns.
    pub heading: &'static str,
    /// Largest first.
    pub rows: Vec<Row>,
}

/// A line of a table.
pub struct Row {
    /// Safe to print.
    pub text: String,
    /// The name that selects its function.
    pub function: String,
}

impl Table {
    /// The report's functions, or the callers if it asks for those.
    pub fn of(report: &Report) -> Self {
        let view = View::new(report, Format::Top);
        let mut callers = neighbours::tables(&view, &view.callers_of, Side::Callers).into_iter();
        callers.next().unwrap_or_else(|| functions::table(&view))
    }

    /// Without the caption.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if !self.rows.is_empty() {
            writeln!(out, "\n{}", self.heading)?;
        }
        self.rows.iter().try_for_each(|row| writeln!(out, "{}", row.text))
    }
}

fn caption(view: &View) -> String {
    format!("{}: {}", view.report.title(), view.summary())
}

pub(crate) fn write(view: &View, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", caption(view))?;
    if view.callers_of.is_empty() && view.callees_of.is_empty() {
        functions::table(view).write(out)?;
        return lines::table(view).write(out);
    }
    let sides = [(&view.callers_of, Side::Callers), (&view.callees_of, Side::Callees)];
    for table in sides.into_iter().flat_map(|(chosen, side)| neighbours::tables(view, chosen, side)) {
        writeln!(out, "\n{}", table.caption)?;
        table.write(out)?;
    }
    Ok(())
}
