//! How each function's own time was spent: in which tier, inlined, in the kernel or waiting.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jitperf_stacks::{FrameKind, State};
use rustc_hash::FxHashMap;

use crate::names::{FunctionKind, Tier};
use crate::{Amount, Shape, View};

/// A smaller share in the kernel is not shown, since interrupts and page faults give every function a little.
const NOTABLE_KERNEL_PERCENT: f64 = 10.0;
const NOTABLE_PERCENT: f64 = 1.0;

/// A function's own time, and its parts.
#[derive(Default)]
pub(crate) struct Breakdown {
    pub(crate) own: Amount,
    parts: BTreeMap<Part, Amount>,
}

/// Parts are shown in this order. One sample may count for several.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Tier(Reverse<Tier>),
    Inlined,
    Kernel,
    Waiting(State),
}

impl Part {
    fn name(self) -> &'static str {
        match self {
            Self::Tier(Reverse(tier)) => tier.name(),
            Self::Inlined => "inlined",
            Self::Kernel => "in the kernel",
            Self::Waiting(state) => state.name(),
        }
    }
}

impl Breakdown {
    fn add(&mut self, part: Part, amount: Amount) {
        *self.parts.entry(part).or_default() += amount;
    }

    /// A text such as `optimized 80%, baseline 20%, inlined 5%`. It may be empty.
    pub(crate) fn describe(&self) -> String {
        let mut texts = Vec::new();
        for (&part, amount) in &self.parts {
            let percent = amount.percent_of(self.own).round();
            let notable = if part == Part::Kernel { NOTABLE_KERNEL_PERCENT } else { NOTABLE_PERCENT };
            if percent >= notable {
                texts.push(format!("{} {percent}%", part.name()));
            }
        }
        texts.join(", ")
    }

    /// The description in brackets, to follow a function's name; or nothing.
    pub(crate) fn suffix(&self) -> String {
        let description = self.describe();
        if description.is_empty() { String::new() } else { format!("  [{description}]") }
    }
}

/// The breakdown of each function that has time of its own.
pub(crate) fn breakdowns(view: &View) -> FxHashMap<u32, Breakdown> {
    let stacks = view.report.stacks;
    let mut breakdowns = FxHashMap::<u32, Breakdown>::default();
    for (sample, node) in view.samples() {
        let Some(leaf) = view.tree.value(node) else { continue };
        let function = view.function_of(leaf);
        let amount = view.report.amount(sample);
        let breakdown = breakdowns.entry(function).or_default();
        breakdown.own += amount;

        // Only this shape merges a function's tiers and inlined copies.
        if view.shape == Shape::Own {
            let place = view.place(leaf);
            // The kind of a function that has never been compiled says so already.
            if let Some(tier) = place.tier.filter(|_| !view.names.is_interpreted(function)) {
                breakdown.add(Part::Tier(Reverse(tier)), amount);
            }
            if place.is_inlined {
                breakdown.add(Part::Inlined, amount);
            }
        }
        let recorded_leaf = stacks.frames_of(sample.stack).next();
        let is_in_kernel = recorded_leaf.is_some_and(|frame| stacks.frame(frame).kind == FrameKind::Kernel);
        if is_in_kernel && view.function(function).kind != FunctionKind::Code(FrameKind::Kernel) {
            breakdown.add(Part::Kernel, amount);
        }
        if matches!(sample.state, State::Blocked | State::Preempted) {
            breakdown.add(Part::Waiting(sample.state), amount);
        }
    }
    breakdowns
}
