//! Each compilation of a function, with each instruction's share.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use jitperf_code::text::printable;
use jitperf_stacks::{Routine, StackId};
use rustc_hash::FxHashMap;

use super::{column, cpu};
use crate::names::short_path;
use crate::{Amount, View};

/// Longer code is shown only around its samples.
const LONGEST_WHOLE: usize = 400;
const CONTEXT: usize = 8;

#[derive(Default)]
struct Hit {
    own: Amount,
    total: Amount,
    /// The innermost frame there.
    place: u32,
}

#[derive(Default)]
struct Compilation {
    total: Amount,
    /// A frame of the function that the code is of. The annotated one may be inlined into it.
    host: u32,
    /// By offset.
    hits: BTreeMap<u32, Hit>,
}

pub(super) fn write(view: &View, (function, total): (u32, Amount), out: &mut dyn Write) -> io::Result<()> {
    let mut compilations = Vec::from_iter(compilations(view, function));
    compilations.sort_by_key(|(routine, compilation)| (Reverse(compilation.total), *routine));
    if compilations.is_empty() {
        let name = view.function(function).full_name();
        view.report.warn(&format!(
            "the recording has no machine code for {name}: it was interpreted, or only its name was logged"
        ));
    }
    for (routine, compilation) in compilations.iter().take(view.report.options.rows) {
        let (routine, host) = (&view.report.stacks.routines[*routine as usize], view.place(compilation.host));
        let tier = host.tier.map_or("machine", |tier| tier.name());
        let inlined = if host.own == function {
            String::new()
        } else {
            format!(", inlined into {}", view.function(host.own).name)
        };
        let (address, size, share) =
            (routine.address, routine.code.len(), compilation.total.percent_of(total));
        writeln!(out, "\n{share:.1}% in {tier} code{inlined}: {size} bytes at {address:#x}")?;
        listing(view, routine, compilation, total, out)?;
    }
    Ok(())
}

/// By routine. A sample counts for the innermost call of the function, so recursion counts once.
fn compilations(view: &View, function: u32) -> FxHashMap<u32, Compilation> {
    let stacks = &view.report.stacks;
    let mut amounts = FxHashMap::<StackId, Amount>::default();
    view.samples()
        .for_each(|(sample, _)| *amounts.entry(sample.stack).or_default() += view.report.amount(sample));
    let mut compilations = FxHashMap::<_, Compilation>::default();
    for (stack, amount) in amounts {
        let places: Vec<_> = stacks.frames_of(stack).collect();
        let mut frames = places.split_inclusive(|&place| !view.place(place).is_inlined).enumerate();
        if let Some((depth, places)) =
            frames.find(|(_, places)| places.iter().any(|&it| view.place(it).own == function))
            && let Some((routine, offset)) = stacks.frames[places[0] as usize].instruction
        {
            let compilation = compilations.entry(routine).or_default();
            compilation.total += amount;
            compilation.host = places[places.len() - 1];
            let hit = compilation.hits.entry(offset).or_default();
            hit.total += amount;
            hit.own += if depth == 0 { amount } else { Amount::default() };
            hit.place = places[0];
        }
    }
    compilations
}

fn listing(
    view: &View,
    routine: &Routine,
    compilation: &Compilation,
    total: Amount,
    out: &mut dyn Write,
) -> io::Result<()> {
    // A perf map has no code, and neither has an interpreted function. Their stand-ins are one byte over and over.
    let is_blank = routine.code.iter().all(|byte| Some(byte) == routine.code.first());
    let Some(instructions) = cpu::disassemble(routine).filter(|_| !is_blank) else {
        return writeln!(
            out,
            "Its instructions are not in the recording, or are for a CPU that jitperf cannot read."
        );
    };
    let ends = instructions.iter().skip(1).map(|it| it.0).chain([routine.code.len() as u32]);
    let hits: Vec<Vec<_>> = instructions
        .iter()
        .zip(ends)
        .map(|(it, end)| compilation.hits.range(it.0..end).map(|hit| hit.1).collect())
        .collect();
    writeln!(out, "\n  Self   Total  Offset  Instruction")?;
    let mut was_shown = true;
    for (index, (offset, text)) in instructions.iter().enumerate() {
        let near = &hits[index.saturating_sub(CONTEXT)..hits.len().min(index + CONTEXT + 1)];
        let is_shown = hits.len() <= LONGEST_WHOLE || near.iter().any(|hits| !hits.is_empty());
        if std::mem::replace(&mut was_shown, is_shown) && !is_shown {
            writeln!(out, "{:>22}", "...")?;
        }
        if is_shown {
            let sum =
                |part: fn(&Hit) -> Amount| column(Some(hits[index].iter().map(|hit| part(hit)).sum()), total);
            let origin = hits[index].first().and_then(|hit| {
                let (file, line) = view.place(hit.place).source.as_ref()?;
                Some(format!(
                    "; {}:{line} in {}",
                    printable(short_path(file)),
                    view.names.own(hit.place).name
                ))
            });
            let row = format!(
                "{}  {} {offset:7x}  {text:44} {}",
                sum(|it| it.own),
                sum(|it| it.total),
                origin.unwrap_or_default()
            );
            writeln!(out, "{}", row.trim_end())?;
        }
    }
    Ok(())
}
