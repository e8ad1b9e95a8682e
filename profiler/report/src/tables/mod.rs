//! Tables of functions, source lines, callers and callees, and of threads, tasks, locks and stalls.

mod functions;
mod holders;
mod lines;
mod neighbours;
mod stalls;
mod state_times;
mod task_calls;
mod tasks;
mod threads;

use std::io::{self, Write};

use self::neighbours::Direction;
use crate::{Format, Report, Subject, View};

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
    /// The table of the report's functions, or of a function's callers if the options ask for those.
    pub fn of(report: &Report) -> Self {
        let view = View::new(report, Format::Top);
        let callers = neighbours::tables(&view, Direction::Callers).into_iter().next();
        callers.unwrap_or_else(|| functions::table(&view))
    }

    /// Writes the heading and the rows, but not the caption.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if !self.rows.is_empty() {
            writeln!(out, "\n{}", self.heading)?;
        }
        for row in &self.rows {
            writeln!(out, "{}", row.text)?;
        }
        Ok(())
    }
}

fn caption(view: &View) -> String {
    format!("{}: {}", view.report.title(), view.summary())
}

pub(crate) fn write(view: &View, out: &mut dyn Write) -> io::Result<()> {
    match view.report.options.subject {
        Subject::Functions => write_functions(view, out),
        Subject::Threads => threads::write(view, out),
        Subject::Tasks => tasks::write(view, out),
        Subject::Stalls { threshold } => stalls::write(view, threshold, out),
    }
}

fn write_functions(view: &View, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", caption(view))?;
    if view.callers_of.is_empty() && view.callees_of.is_empty() {
        if view.report.options.states.is_empty() {
            task_calls::write(view, out)?;
            holders::write(view, out)?;
        }
        functions::table(view).write(out)?;
        lines::table(view).write(out)?;
        return stalls::mention(view.report, out);
    }
    for direction in [Direction::Callers, Direction::Callees] {
        for table in neighbours::tables(view, direction) {
            writeln!(out, "\n{}", table.caption)?;
            table.write(out)?;
        }
    }
    Ok(())
}
