//! A function's source, with each line's share.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use jitperf_code::text::printable;

use super::column;
use crate::names::short_path;
use crate::{Amount, Report, View, sources};

/// Lines without samples that are shown on each side of one with samples.
const CONTEXT: u32 = 5;
/// Minified code has lines of megabytes.
const WIDEST_LINE: usize = 200;

/// `amounts` are those of [`View::amounts`]. Shares are of the function's `total`.
pub(super) fn write(
    view: &View,
    (function, total): (u32, Amount),
    amounts: &[Amount],
    out: &mut dyn Write,
) -> io::Result<()> {
    let source_at = |node| {
        let place = view.place(view.tree.pop(node)?.1);
        (place.own == function).then(|| place.source.as_ref().map(|(file, line)| (&**file, *line)))
    };
    let mut own = BTreeMap::<_, Amount>::new();
    (0..).zip(amounts).for_each(|(node, &amount)| {
        source_at(node).into_iter().for_each(|it| *own.entry(it).or_default() += amount)
    });
    let totals = view.tree.sum_by(&view.tree.totals(amounts.to_vec()), source_at);
    let shares =
        |source| [own.get(&source), totals.get(&source)].map(|it| column(it.copied(), total)).join("  ");
    let sampled = Vec::from_iter(totals.keys().copied().flatten().collect::<BTreeSet<_>>());
    if sampled.is_empty() {
        view.report.warn(&format!("the recording has no lines for {}", view.function(function).full_name()));
    }
    for sampled in sampled.chunk_by(|a, b| a.0 == b.0) {
        let (file, last) = sampled[sampled.len() - 1];
        let text = text_of(view.report, file);
        let lines: Vec<_> = text.iter().flat_map(|text| text.lines()).collect();
        if text.is_some() && last as usize > lines.len() {
            view.report.warn(&format!("{file} has no line {last}, so it has changed since the recording"));
        }
        let start =
            Some(view.function(function)).filter(|it| it.home == file && it.start.0 > 0).map(|it| it.start.0);
        let around = |line: u32| {
            line.saturating_sub(CONTEXT).max(1)..=line.saturating_add(CONTEXT).min(lines.len() as u32)
        };
        let context =
            sampled.iter().map(|it| it.1).chain(start).flat_map(around).filter(|&line| Some(line) >= start);
        let shown: BTreeSet<_> = context.chain(sampled.iter().map(|it| it.1)).collect();
        writeln!(out, "\n  Self   Total   Line  {}", printable(short_path(file)))?;
        for (index, &line) in shown.iter().enumerate() {
            if index > 0 && text.is_some() && !shown.contains(&(line - 1)) {
                writeln!(out, "{:>21}", "...")?;
            }
            let code = lines.get((line as usize).wrapping_sub(1)).unwrap_or(&"");
            let code = code.chars().take(WIDEST_LINE).collect::<String>().replace('\t', "    ");
            writeln!(
                out,
                "{}",
                format!("{} {line:6}  {}", shares(Some((file, line))), printable(&code)).trim_end()
            )?;
        }
    }
    if totals.contains_key(&None) && !sampled.is_empty() {
        writeln!(out, "{}         [no line]", shares(None))?;
    }
    Ok(())
}

/// What a source map carries is the very text that was compiled.
fn text_of(report: &Report, file: &str) -> Option<String> {
    let read = || {
        let path =
            sources::find(report, file).ok_or("it was not found; name its folder with --source-dir")?;
        sources::check_age(report, &path, sources::modified(&path));
        sources::read(&path)
    };
    let complain = |cause| report.warn(&format!("the source of {file} is not shown: {cause}"));
    report.options.source_maps.carried(file).or_else(|| read().map_err(complain).ok())
}
