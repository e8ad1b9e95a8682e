//! A function's source, with each line's share.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use jitperf_code::text::printable;

use super::Cost;
use crate::amount::{NodeAmounts, NodeTotals};
use crate::names::short_path;
use crate::view::FunctionTotal;
use crate::{Report, View, sources};

/// The number of lines that are shown on each side of a line with samples.
const CONTEXT: u32 = 5;
/// Longer lines are cut, since minified code has lines of megabytes.
const WIDEST_LINE: usize = 200;

/// The costs of one function's lines.
#[derive(Default)]
struct LineCosts<'a> {
    /// By file, and then by line.
    files: BTreeMap<&'a str, BTreeMap<u32, Cost>>,
    without_line: Cost,
}

impl<'a> LineCosts<'a> {
    fn new(view: &'a View, function: u32, amounts: &NodeAmounts, totals: &NodeTotals) -> Self {
        // This gives `None` for a frame of another function, and `Some(None)` for a frame without a line.
        let source_at = |node| {
            let place = view.place(view.tree.value(node)?);
            let source = place.source.as_ref().map(|(file, line)| (&**file, *line));
            (place.own == function).then_some(source)
        };
        let mut costs = Self::default();
        for (source, total) in totals.sum_by(source_at) {
            costs.at(source).total = total;
        }
        for (node, amount) in amounts.leaves() {
            if let Some(source) = source_at(node) {
                costs.at(source).own += amount;
            }
        }
        costs
    }

    fn at(&mut self, source: Option<(&'a str, u32)>) -> &mut Cost {
        match source {
            Some((file, line)) => self.files.entry(file).or_default().entry(line).or_default(),
            None => &mut self.without_line,
        }
    }
}

/// Shares are of the function's total.
pub(super) fn write(
    view: &View,
    subject: FunctionTotal,
    amounts: &NodeAmounts,
    totals: &NodeTotals,
    out: &mut dyn Write,
) -> io::Result<()> {
    let costs = LineCosts::new(view, subject.function, amounts, totals);
    if costs.files.is_empty() {
        let name = view.function(subject.function).full_name();
        view.report.warn(&format!("the recording has no lines for {name}"));
        return Ok(());
    }
    for (file, costs) in &costs.files {
        write_file(view, subject, file, costs, out)?;
    }
    if !costs.without_line.total.is_zero() {
        writeln!(out, "{}         [no line]", costs.without_line.columns(subject.total))?;
    }
    Ok(())
}

fn write_file(
    view: &View,
    subject: FunctionTotal,
    file: &str,
    costs: &BTreeMap<u32, Cost>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let text = text_of(view.report, file);
    let lines: Vec<_> = text.as_deref().unwrap_or_default().lines().collect();
    if text.is_some()
        && let Some((&last, _)) = costs.last_key_value()
        && last as usize > lines.len()
    {
        view.report.warn(&format!("{file} has no line {last}, so it has changed since the recording"));
    }
    let function = view.function(subject.function);
    let start_line = function.start.line;
    let start_line = (function.home == file && start_line > 0).then_some(start_line);
    let shown = lines_to_show(costs, start_line, lines.len() as u32);

    writeln!(out, "\n  Self   Total   Line  {}", printable(short_path(file)))?;
    for (index, &line) in shown.iter().enumerate() {
        if index > 0 && text.is_some() && !shown.contains(&(line - 1)) {
            writeln!(out, "{:>21}", "...")?;
        }
        let code = lines.get((line as usize).wrapping_sub(1)).unwrap_or(&"");
        let code = code.chars().take(WIDEST_LINE).collect::<String>().replace('\t', "    ");
        let shares = costs.get(&line).copied().unwrap_or_default().columns(subject.total);
        let row = format!("{shares} {line:6}  {}", printable(&code));
        writeln!(out, "{}", row.trim_end())?;
    }
    Ok(())
}

/// The lines with samples, and the context of those and of the function's start. Context stays within the file, and
/// does not reach back beyond the function's start.
fn lines_to_show(costs: &BTreeMap<u32, Cost>, start_line: Option<u32>, line_count: u32) -> BTreeSet<u32> {
    let mut shown: BTreeSet<u32> = costs.keys().copied().collect();
    for line in costs.keys().copied().chain(start_line) {
        let first = line.saturating_sub(CONTEXT).max(start_line.unwrap_or(1));
        let last = line.saturating_add(CONTEXT).min(line_count);
        shown.extend(first..=last);
    }
    shown
}

/// A text that a source map carries comes first, since it is the very text that was compiled.
fn text_of(report: &Report, file: &str) -> Option<String> {
    if let Some(text) = report.options.source_maps.carried(file) {
        return Some(text);
    }
    match read_file(report, file) {
        Ok(text) => Some(text),
        Err(cause) => {
            report.warn(&format!("the source of {file} is not shown: {cause}"));
            None
        }
    }
}

fn read_file(report: &Report, file: &str) -> Result<String, String> {
    let path = sources::find(report, file).ok_or("it was not found; name its folder with --source-dir")?;
    sources::check_age(report, &path, sources::modified(&path));
    sources::read(&path)
}
