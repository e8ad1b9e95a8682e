//! A call tree of labels, small enough for a browser.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use jitperf_stacks::{StackSample, State};
use rustc_hash::FxHashMap;

use super::labels::{Label, Labels};
use crate::diff::Diff;
use crate::tables::{Breakdown, breakdowns};
use crate::tree::{Node, ROOT, Tree};
use crate::{Amount, View};

/// The most nodes and leaves together.
const LARGEST: usize = 150_000;

/// The samples that the reader can choose apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Series {
    pub(super) thread: u32,
    pub(super) waits: bool,
    /// Only in a comparison.
    pub(super) is_before: bool,
}

#[derive(Default)]
pub(super) struct Graph {
    /// Its values are labels.
    pub(super) tree: Tree,
    /// The amounts of the stacks that end in each node.
    pub(super) leaves: BTreeMap<(Node, Series), Amount>,
    /// For each node, the samples in which it is inlined less the others.
    votes: FxHashMap<Node, i64>,
}

impl Graph {
    pub(super) fn of_profile(view: &View, labels: &mut Labels) -> Self {
        let (mut graph, breakdowns) = (Self::default(), breakdowns(view));
        let label = |place| {
            let function = view.function_of(place);
            let note = breakdowns.get(&function).map(Breakdown::describe).unwrap_or_default();
            Label::of(view.function(function), view.place(place).role, note)
        };
        graph.add(view, labels, false, label, |sample| view.report.amount(sample));
        graph.pruned()
    }

    pub(super) fn of_diff(diff: &Diff, labels: &mut Labels) -> Self {
        let mut graph = Self::default();
        for (side, view) in diff.views.iter().enumerate() {
            let label = |place| {
                let function = &diff.pairs.functions[diff.pairs.of(side, view.function_of(place)) as usize];
                Label { location: function.location(), class: "same", ..Label::group(&function.name) }
            };
            graph.add(view, labels, side == 0, label, |it| Amount {
                weight: it.weight,
                samples: it.count.into(),
            });
        }
        graph.pruned()
    }

    /// Programs with different names each get a row above their stacks, unless runs are compared.
    fn add(
        &mut self,
        view: &View,
        labels: &mut Labels,
        is_before: bool,
        label: impl Fn(u32) -> Label,
        amount: impl Fn(&StackSample) -> Amount,
    ) {
        let (threads, totals) = (&view.report.stacks.threads, view.tree.totals(view.amounts()));
        let programs: IndexSet<_> =
            view.samples().map(|it| &*threads[it.0.thread as usize].process_name).collect();
        let is_compared = is_before || !self.leaves.is_empty();
        let (mut of_thread, mut of_function, mut of_node) =
            <(FxHashMap<_, _>, FxHashMap<_, _>, FxHashMap<_, _>)>::default();
        for (sample, mut node) in view.samples() {
            let &mut (thread, root) = of_thread.entry(sample.thread).or_insert_with(|| {
                let thread = &threads[sample.thread as usize];
                let row = (programs.len() > 1 && !is_compared)
                    .then(|| labels.add(Label::group(&thread.process_name)));
                (labels.thread(thread), row.map_or(ROOT, |label| self.tree.push(ROOT, label)))
            });
            let mut new = Vec::new();
            while let Some((caller, place)) =
                view.tree.pop(node).filter(|_| !of_node.contains_key(&(root, node)))
            {
                new.push((node, place));
                node = caller;
            }
            let mut own = of_node.get(&(root, node)).copied().unwrap_or(root);
            for (node, place) in new.into_iter().rev() {
                let label =
                    *of_function.entry(view.function_of(place)).or_insert_with(|| labels.add(label(place)));
                own = self.tree.push(own, label);
                of_node.insert((root, node), own);
                let samples = totals[node as usize].samples as i64;
                *self.votes.entry(own).or_default() +=
                    if view.place(place).is_inlined { samples } else { -samples };
            }
            let series = Series { thread, waits: sample.state != State::Running, is_before };
            *self.leaves.entry((own, series)).or_default() += amount(sample);
        }
    }

    /// Whether it is so in most of its samples.
    pub(super) fn is_inlined(&self, node: Node) -> bool {
        self.votes.get(&node).is_some_and(|&votes| votes > 0)
    }

    /// For each node, the amount of some series with that of its callees.
    pub(super) fn totals(&self, counts: impl Fn(Series) -> bool) -> Vec<Amount> {
        let mut amounts = vec![Amount::default(); self.tree.size()];
        self.leaves
            .iter()
            .filter(|it| counts(it.0.1))
            .for_each(|(key, &amount)| amounts[key.0 as usize] += amount);
        self.tree.totals(amounts)
    }

    fn size(&self) -> usize {
        self.tree.size() + self.leaves.len()
    }

    fn pruned(self) -> Self {
        if self.size() <= LARGEST {
            return self;
        }
        let totals = self.totals(|_| true);
        let mut weights: Vec<_> = totals.iter().map(|total| total.weight).collect();
        let mut least = *weights.select_nth_unstable(totals.len().saturating_sub(LARGEST / 2)).1;
        loop {
            let graph = self.without(|node| totals[node].weight <= least);
            if graph.size() <= LARGEST || least >= totals[ROOT as usize].weight {
                return graph;
            }
            least = least.saturating_mul(2).max(1);
        }
    }

    /// A stack keeps its leaf, so that each function's own time stays exact.
    fn without(&self, is_rare: impl Fn(usize) -> bool) -> Self {
        let mut graph = Self::default();
        // For each node, the nearest one that is kept, and how far above it that is.
        let mut kept = vec![(ROOT, 0)];
        for (node, caller, label) in self.tree.edges() {
            let (above, distance) = kept[caller];
            kept.push(if is_rare(node) { (above, distance + 1) } else { (graph.tree.push(above, label), 0) });
            graph
                .votes
                .extend((!is_rare(node) && self.is_inlined(node as Node)).then_some((kept[node].0, 1)));
        }
        for (&(node, series), &amount) in &self.leaves {
            let (above, distance) = kept[node as usize];
            let leaf = self.tree.path(node).next().filter(|_| distance > 0);
            let path = (distance > 1).then_some(Labels::DROPPED).into_iter().chain(leaf);
            let node = path.fold(above, |caller, label| graph.tree.push(caller, label));
            *graph.leaves.entry((node, series)).or_default() += amount;
        }
        graph
    }

    /// With leaves at the root.
    pub(super) fn inverted(&self) -> Self {
        let mut graph = Self::default();
        for (&(node, series), &amount) in &self.leaves {
            let node = self.tree.path(node).fold(ROOT, |callee, label| graph.tree.push(callee, label));
            *graph.leaves.entry((node, series)).or_default() += amount;
        }
        graph.pruned()
    }
}
