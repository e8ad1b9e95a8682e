//! A call tree of labels, small enough for a browser.

use std::collections::{BTreeMap, BTreeSet};

use jitperf_stacks::{Node, ROOT, State, Tree};
use rustc_hash::FxHashMap;

use super::labels::Labels;
use crate::Amount;
use crate::amount::{NodeAmounts, NodeTotals};

/// The most nodes and leaves together.
const LARGEST: usize = 150_000;

/// A group of samples that the reader can show or hide as a whole.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Series {
    /// An index into [`Labels::threads`].
    pub(super) thread: u32,
    pub(super) state: State,
    /// Whether the samples are of garbage collection or compilation.
    pub(super) is_service: bool,
    /// Whether the samples are from the earlier run of a comparison.
    pub(super) is_before: bool,
}

impl Series {
    const FIRST: Self = Self { thread: 0, state: State::Running, is_service: false, is_before: false };
}

#[derive(Default)]
pub(super) struct Graph {
    /// Its values are indices into [`Labels`].
    pub(super) tree: Tree,
    /// The amounts of the stacks that end in each node.
    leaves: BTreeMap<(Node, Series), Amount>,
    /// For each node, the number of samples in which it is inlined, less the number in which it is not.
    inlining_votes: FxHashMap<Node, i64>,
}

impl Graph {
    pub(super) fn add_leaf(&mut self, node: Node, series: Series, amount: Amount) {
        *self.leaves.entry((node, series)).or_default() += amount;
    }

    /// The amount of each series that has stacks which end in this node.
    pub(super) fn leaves_at(&self, node: Node) -> impl Iterator<Item = (Series, Amount)> + Clone {
        let leaves =
            self.leaves.range((node, Series::FIRST)..).take_while(move |&(&(leaf, _), _)| leaf == node);
        leaves.map(|(&(_, series), &amount)| (series, amount))
    }

    /// The states that have samples.
    pub(super) fn states(&self) -> BTreeSet<State> {
        self.leaves.keys().map(|(_, series)| series.state).collect()
    }

    pub(super) fn has_services(&self) -> bool {
        self.leaves.keys().any(|(_, series)| series.is_service)
    }

    pub(super) fn label_of(&self, node: Node) -> u32 {
        self.tree.value(node).unwrap_or(Labels::ALL)
    }

    /// Positive votes say that the node is inlined, and negative ones that it is not.
    pub(super) fn vote_on_inlining(&mut self, node: Node, votes: i64) {
        *self.inlining_votes.entry(node).or_default() += votes;
    }

    /// Whether the node is inlined in most of its samples.
    pub(super) fn is_inlined(&self, node: Node) -> bool {
        self.inlining_votes.get(&node).is_some_and(|&votes| votes > 0)
    }

    /// The totals of the series for which `is_counted` holds.
    pub(super) fn totals(&self, is_counted: impl Fn(Series) -> bool) -> NodeTotals<'_> {
        let leaves = self.leaves.iter().filter(|&(&(_, series), _)| is_counted(series));
        NodeAmounts::new(&self.tree, leaves.map(|(&(node, _), &amount)| (node, amount))).into_totals()
    }

    fn size(&self) -> usize {
        self.tree.size() + self.leaves.len()
    }

    /// Drops the rarest calls, until the graph is no larger than [`LARGEST`] or none are left.
    pub(super) fn pruned(self) -> Self {
        if self.size() <= LARGEST {
            return self;
        }
        let totals = self.totals(|_| true);
        let weight_of = |node| totals.at(node).weight;
        // The first try gives half of the room to the heaviest nodes, and leaves the other half for leaves.
        let mut weights: Vec<_> = self.tree.nodes().map(weight_of).collect();
        let mut rare_weight = *weights.select_nth_unstable(self.tree.size().saturating_sub(LARGEST / 2)).1;
        loop {
            let graph = self.without(|node| weight_of(node) <= rare_weight);
            if graph.size() <= LARGEST || rare_weight >= weight_of(ROOT) {
                return graph;
            }
            rare_weight = rare_weight.saturating_mul(2).max(1);
        }
    }

    /// Replaces the rare calls of each stack by one marker. A stack keeps its leaf, so that each function's own
    /// time stays exact.
    fn without(&self, is_rare: impl Fn(Node) -> bool) -> Self {
        /// What becomes of an old node.
        #[derive(Clone, Copy)]
        struct Pruned {
            /// The copy of the node, or of its nearest caller that is not rare.
            kept: Node,
            /// The number of rare frames below `kept`.
            rare_frames: u32,
        }
        let mut graph = Self::default();
        let mut pruned = vec![Pruned { kept: ROOT, rare_frames: 0 }];
        for edge in self.tree.edges() {
            let caller = pruned[edge.parent.index()];
            if is_rare(edge.node) {
                pruned.push(Pruned { kept: caller.kept, rare_frames: caller.rare_frames + 1 });
                continue;
            }
            let kept = graph.tree.push(caller.kept, edge.value);
            if self.is_inlined(edge.node) {
                graph.vote_on_inlining(kept, 1);
            }
            pruned.push(Pruned { kept, rare_frames: 0 });
        }
        for (&(old_node, series), &amount) in &self.leaves {
            let Pruned { kept: mut node, rare_frames } = pruned[old_node.index()];
            if rare_frames > 1 {
                node = graph.tree.push(node, Labels::RARE_CALLS);
            }
            if rare_frames > 0 {
                node = graph.tree.push(node, self.label_of(old_node));
            }
            graph.add_leaf(node, series, amount);
        }
        graph
    }

    /// The same stacks, with their leaves at the root.
    pub(super) fn inverted(&self) -> Self {
        let mut graph = Self::default();
        for (&(node, series), &amount) in &self.leaves {
            let node = self.tree.path(node).fold(ROOT, |callee, label| graph.tree.push(callee, label));
            graph.add_leaf(node, series, amount);
        }
        graph.pruned()
    }
}
