//! The hottest functions.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jitperf_stacks::{FrameKind, State};
use rustc_hash::FxHashMap;

use super::{Row, Table};
use crate::names::{Kind, Tier};
use crate::{Amount, Shape, View};

/// Interrupts and page faults give every function a little.
const NOTABLE_KERNEL_PERCENT: f64 = 10.0;

/// A function's own time, and how it was spent.
#[derive(Default)]
pub(crate) struct Breakdown {
    pub(crate) own: Amount,
    parts: BTreeMap<Part, Amount>,
}

/// A sample may count for several.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Tier(Reverse<Tier>),
    Inlined,
    Kernel,
    Waiting(State),
}

impl Breakdown {
    /// Such as `optimized 80%, baseline 20%, inlined 5%`. It may be empty.
    pub(crate) fn describe(&self) -> String {
        let describe = |(part, amount): (&Part, &Amount)| {
            let name = match part {
                Part::Tier(tier) => tier.0.name(),
                Part::Inlined => "inlined",
                Part::Kernel => "in the kernel",
                Part::Waiting(state) => state.name(),
            };
            let percent = amount.percent_of(self.own).round();
            (percent >= if *part == Part::Kernel { NOTABLE_KERNEL_PERCENT } else { 1.0 })
                .then(|| format!("{name} {percent}%"))
        };
        self.parts.iter().filter_map(describe).collect::<Vec<_>>().join(", ")
    }
}

/// By function.
pub(crate) fn breakdowns(view: &View) -> FxHashMap<u32, Breakdown> {
    let (stacks, is_own) = (&view.report.stacks, view.shape == Shape::Own);
    let mut breakdowns = FxHashMap::<_, Breakdown>::default();
    for (sample, node) in view.samples() {
        let Some((_, leaf)) = view.tree.pop(node) else { continue };
        let (function, place, amount) =
            (view.function_of(leaf), view.place(leaf), view.report.amount(sample));
        let is_in_kernel =
            stacks.pop(sample.stack).is_some_and(|it| stacks.frames[it.1 as usize].kind == FrameKind::Kernel);
        let hides_kernel = is_in_kernel && view.function(function).kind != Kind::Code(FrameKind::Kernel);
        let parts = [
            place.tier.filter(|_| is_own).map(|tier| Part::Tier(Reverse(tier))),
            (is_own && place.is_inlined).then_some(Part::Inlined),
            hides_kernel.then_some(Part::Kernel),
            (sample.state != State::Running).then_some(Part::Waiting(sample.state)),
        ];
        let breakdown = breakdowns.entry(function).or_default();
        breakdown.own += amount;
        parts.into_iter().flatten().for_each(|part| *breakdown.parts.entry(part).or_default() += amount);
    }
    breakdowns
}

pub(super) fn table(view: &View) -> Table {
    let (options, all, mut breakdowns) = (view.report.options, view.total(), breakdowns(view));
    let totals = view.tree.sum_by(&view.tree.totals(view.amounts()), |node| view.function_at(node));
    let mut rows: Vec<_> = totals
        .into_iter()
        .map(|(it, total)| (view.function(it), breakdowns.remove(&it).unwrap_or_default(), total))
        .collect();
    rows.sort_by_key(|&(function, Breakdown { own, .. }, total)| {
        (Reverse(if options.sort_by_total { (total, own) } else { (own, total) }), function)
    });
    let rows = rows.iter().take(options.rows).map(|(function, breakdown, total)| {
        let (own, kind, parts) = (breakdown.own, function.kind.name(), breakdown.describe());
        let (shares, caption) = ([own, *total].map(|it| it.share_of(all)).join("  "), function.caption());
        let parts = if parts.is_empty() { parts } else { format!("  [{parts}]") };
        Row {
            text: format!("{shares} {:8}  {kind:7}  {caption}{parts}", own.samples),
            function: function.full_name(),
        }
    });
    Table {
        caption: super::caption(view),
        heading: "  Self   Total  Samples  Kind     Function",
        rows: rows.collect(),
    }
}
