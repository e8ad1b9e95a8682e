//! Tables of the hottest functions and source lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use jitperf_profile::printable;
use jitperf_stacks::FrameKind;
use rustc_hash::FxHashMap;

use crate::calls::{Function, Functions};
use crate::{Amount, Report};

pub(crate) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let (all, event) = (report.total(), printable(&report.event.name));
    writeln!(out, "{}: {} samples of {event}", printable(report.title()), all.samples)?;
    if all.samples > 0 {
        functions(report, all, out)?;
        lines(report, all, out)?;
    }
    Ok(())
}

fn share(all: Amount, amount: Amount) -> String {
    format!("{:5.1}%", amount.percent_of(all))
}

#[derive(Clone, Copy, Default)]
struct Counts {
    own: Amount,
    total: Amount,
    /// The last chain that added to `total`, so that recursion counts once.
    last_chain: Option<usize>,
}

fn functions(report: &Report, all: Amount, out: &mut impl Write) -> io::Result<()> {
    let functions = Functions::new(&report.stacks);
    let mut counts = vec![Counts::default(); functions.list.len()];
    let chains = functions.chains(report, report.options.fold_interpreter, |_| None);
    for (index, (chain, &samples)) in chains.iter().enumerate() {
        for &function in chain {
            let counts = &mut counts[function as usize];
            if counts.last_chain.replace(index) != Some(index) {
                counts.total += samples;
            }
        }
        if let Some(&leaf) = chain.last() {
            counts[leaf as usize].own += samples;
        }
    }
    let mut rows: Vec<_> =
        counts.iter().zip(&functions.list).filter(|(counts, _)| counts.total.samples > 0).collect();
    rows.sort_by_key(|(counts, _)| Reverse((counts.own, counts.total)));

    writeln!(out, "\n  Self   Total  Samples  Kind     Function")?;
    for (counts, Function { name, kind, module }) in rows.iter().take(report.options.rows) {
        let (own, total) = (share(all, counts.own), share(all, counts.total));
        let module = if module.is_empty() { String::new() } else { format!("  ({module})") };
        writeln!(out, "{own}  {total} {:8}  {kind:7}  {name}{module}", counts.own.samples)?;
    }
    Ok(())
}

/// A sample counts for the line of its leaf. Where that has none, as in a stripped library or the kernel,
/// it counts for the line that made the call from the innermost JIT frame.
fn lines(report: &Report, all: Amount, out: &mut impl Write) -> io::Result<()> {
    let mut stacks = FxHashMap::<_, Amount>::default();
    for sample in &report.samples {
        *stacks.entry(sample.stack).or_default() += report.amount(sample);
    }
    let mut counts = BTreeMap::<_, Amount>::new();
    for (stack, samples) in stacks {
        let frames = report.frames(stack, report.options.fold_interpreter);
        let mut frames = frames.iter().rev().map(|&frame| &report.stacks.frames[frame as usize]).peekable();
        let frame = frames.next_if(|leaf| leaf.source.is_some());
        if let Some(frame) = frame.or_else(|| frames.find(|frame| frame.kind == FrameKind::Jit))
            && let Some((file, line)) = &frame.source
        {
            *counts.entry((file, line, Function::of(frame).name)).or_default() += samples;
        }
    }
    let mut rows: Vec<_> = counts.into_iter().collect();
    rows.sort_by_key(|&(_, samples)| Reverse(samples));

    if !rows.is_empty() {
        writeln!(out, "\n Share  Samples  Line")?;
    }
    for ((file, line, function), samples) in rows.iter().take(report.options.rows) {
        writeln!(
            out,
            "{} {:8}  {}:{line}  ({function})",
            share(all, *samples),
            samples.samples,
            printable(file)
        )?;
    }
    Ok(())
}
