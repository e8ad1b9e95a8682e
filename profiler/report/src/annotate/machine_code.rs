//! Each compilation of a function, with each instruction's share.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use jitperf_code::text::printable;
use jitperf_stacks::{Routine, RoutineOffset, StackId};
use rustc_hash::FxHashMap;

use super::{Cost, cpu};
use crate::names::short_path;
use crate::view::FunctionTotal;
use crate::{Amount, View};

/// Code with more instructions than this is shown only around its samples.
const LONGEST_WHOLE: usize = 400;
/// The number of instructions that are then shown on each side of an instruction with samples.
const CONTEXT: usize = 8;

/// The samples at one position in the code.
#[derive(Clone, Copy, Default)]
struct Hit {
    cost: Cost,
    /// The place of the innermost frame there.
    place: u32,
}

/// The samples in one routine.
#[derive(Default)]
struct Compilation {
    total: Amount,
    /// A place in the function that was compiled. The annotated function may be inlined into that function.
    host: u32,
    /// By offset.
    hits: BTreeMap<u32, Hit>,
}

pub(super) fn write(view: &View, subject: FunctionTotal, out: &mut dyn Write) -> io::Result<()> {
    let mut compilations = Vec::from_iter(compilations(view, subject.function));
    compilations.sort_by_key(|(routine, compilation)| (Reverse(compilation.total), *routine));
    if compilations.is_empty() {
        let name = view.function(subject.function).full_name();
        view.report.warn(&format!(
            "the recording has no machine code for {name}: it was interpreted, or only its name was logged"
        ));
    }
    for (routine, compilation) in compilations.iter().take(view.report.options.rows) {
        let routine = &view.report.stacks.routines[*routine as usize];
        let host = view.place(compilation.host);
        let tier = host.tier.map_or("machine", |tier| tier.name());
        write!(out, "\n{:.1}% in {tier} code", compilation.total.percent_of(subject.total))?;
        if host.own != subject.function {
            write!(out, ", inlined into {}", view.function(host.own).name)?;
        }
        write!(out, ": {} bytes", routine.code.len())?;
        match routine.address {
            Some(address) => writeln!(out, " at {address:#x}")?,
            None => writeln!(out)?,
        }
        write_listing(view, routine, compilation, subject.total, out)?;
    }
    Ok(())
}

/// The samples of a function, by routine. A sample counts for the innermost call of the function, so recursion
/// counts once.
fn compilations(view: &View, function: u32) -> FxHashMap<u32, Compilation> {
    let stacks = view.report.stacks;
    let mut amounts = FxHashMap::<StackId, Amount>::default();
    for (sample, _) in view.samples() {
        *amounts.entry(sample.stack).or_default() += view.report.amount(sample);
    }
    let has_function = |places: &[u32]| places.iter().any(|&place| view.place(place).own == function);
    let mut compilations = FxHashMap::<u32, Compilation>::default();
    for (stack, amount) in amounts {
        let places: Vec<_> = stacks.frames_of(stack).collect();
        let mut frames = view.physical_frames(&places).enumerate();
        let Some((depth, places)) = frames.find(|(_, places)| has_function(places)) else { continue };
        let innermost = places[0];
        let Some(RoutineOffset { routine, offset }) = stacks.frame(innermost).instruction else { continue };

        let compilation = compilations.entry(routine).or_default();
        compilation.total += amount;
        compilation.host = places[places.len() - 1];
        let hit = compilation.hits.entry(offset).or_default();
        hit.place = innermost;
        hit.cost.total += amount;
        if depth == 0 {
            hit.cost.own += amount;
        }
    }
    compilations
}

/// Shares are of `whole`.
fn write_listing(
    view: &View,
    routine: &Routine,
    compilation: &Compilation,
    whole: Amount,
    out: &mut dyn Write,
) -> io::Result<()> {
    // A perf map has no code, and neither has an interpreted function. Their stand-ins are one byte over and over.
    let is_blank = routine.code.iter().all(|byte| Some(byte) == routine.code.first());
    let instructions = if is_blank { None } else { cpu::disassemble(routine) };
    let Some(instructions) = instructions else {
        return writeln!(
            out,
            "Its instructions are not in the recording, or are for a CPU that jitperf cannot read."
        );
    };
    let mut hits = Vec::new();
    for (index, instruction) in instructions.iter().enumerate() {
        let end = instructions.get(index + 1).map_or(routine.code.len() as u32, |next| next.offset);
        hits.push(merged(compilation.hits.range(instruction.offset..end).map(|(_, hit)| hit)));
    }

    writeln!(out, "\n  Self   Total  Offset  Instruction")?;
    let mut was_shown = true;
    for (index, instruction) in instructions.iter().enumerate() {
        let nearby = &hits[index.saturating_sub(CONTEXT)..hits.len().min(index + CONTEXT + 1)];
        let is_shown = instructions.len() <= LONGEST_WHOLE || nearby.iter().any(Option::is_some);
        if is_shown {
            let shares = hits[index].unwrap_or_default().cost.columns(whole);
            let comment = hits[index].and_then(|hit| source_comment(view, hit.place)).unwrap_or_default();
            let row = format!("{shares} {:7x}  {:44} {comment}", instruction.offset, instruction.text);
            writeln!(out, "{}", row.trim_end())?;
        } else if was_shown {
            writeln!(out, "{:>22}", "...")?;
        }
        was_shown = is_shown;
    }
    Ok(())
}

/// Adds up the hits within one instruction. The result has the place of the first.
fn merged<'a>(mut hits: impl Iterator<Item = &'a Hit>) -> Option<Hit> {
    let mut sum = *hits.next()?;
    for hit in hits {
        sum.cost.own += hit.cost.own;
        sum.cost.total += hit.cost.total;
    }
    Some(sum)
}

fn source_comment(view: &View, place: u32) -> Option<String> {
    let (file, line) = view.place(place).source.as_ref()?;
    Some(format!("; {}:{line} in {}", printable(short_path(file)), view.names.own(place).name))
}
