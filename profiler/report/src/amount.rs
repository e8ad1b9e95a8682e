//! Amounts of a profile, and their sums over a tree of calls.

use std::hash::Hash;
use std::iter::Sum;
use std::ops::AddAssign;

use jitperf_stacks::{Node, StackSample, Tree, Visit};
use rustc_hash::FxHashMap;

/// How much of a profile something has. Amounts are ordered by weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Amount {
    pub(crate) weight: u64,
    pub(crate) samples: u64,
}

impl Amount {
    /// A sample's count, and its weight in the unit of its event.
    pub(crate) fn recorded(sample: &StackSample) -> Self {
        Self { weight: sample.weight, samples: sample.count.into() }
    }

    pub(crate) fn is_zero(self) -> bool {
        self.samples == 0
    }

    /// The percentage, formatted for a column of a table.
    pub(crate) fn share_of(self, total: Self) -> String {
        format!("{:5.1}%", self.percent_of(total))
    }

    pub(crate) fn percent_of(self, total: Self) -> f64 {
        100.0 * self.weight as f64 / total.weight.max(1) as f64
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.weight = self.weight.saturating_add(other.weight);
        self.samples += other.samples;
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        let mut sum = Self::default();
        for amount in amounts {
            sum += amount;
        }
        sum
    }
}

/// For each node of a tree, the amount of the stacks that end there.
#[derive(Clone)]
pub(crate) struct NodeAmounts<'a> {
    tree: &'a Tree,
    amounts: Vec<Amount>,
}

impl<'a> NodeAmounts<'a> {
    /// Adds up the amounts of stacks, each given with the node in which it ends.
    pub(crate) fn new(tree: &'a Tree, stacks: impl Iterator<Item = (Node, Amount)>) -> Self {
        let mut amounts = vec![Amount::default(); tree.size()];
        for (node, amount) in stacks {
            amounts[node.index()] += amount;
        }
        Self { tree, amounts }
    }

    /// Each node in which stacks end, with their amount.
    pub(crate) fn leaves(&self) -> impl Iterator<Item = (Node, Amount)> {
        self.tree.nodes().zip(self.amounts.iter().copied()).filter(|(_, amount)| !amount.is_zero())
    }

    /// This reuses the memory, since a tree may have millions of nodes.
    pub(crate) fn into_totals(self) -> NodeTotals<'a> {
        NodeTotals { tree: self.tree, totals: self.tree.totals(self.amounts) }
    }
}

/// For each node of a tree, the amount of the stacks that end there or pass through it.
pub(crate) struct NodeTotals<'a> {
    tree: &'a Tree,
    totals: Vec<Amount>,
}

impl NodeTotals<'_> {
    pub(crate) fn at(&self, node: Node) -> Amount {
        self.totals[node.index()]
    }

    /// For each key, the amount of the stacks that have a node with that key. A stack counts once, however often
    /// it has the key. The time is linear in the size of the tree.
    pub(crate) fn sum_by<K: Copy + Eq + Hash>(
        &self,
        key_of: impl Fn(Node) -> Option<K>,
    ) -> FxHashMap<K, Amount> {
        #[derive(Default)]
        struct Tally {
            sum: Amount,
            last_counted: Option<Visit>,
        }
        let mut tallies = FxHashMap::<K, Tally>::default();
        let mut ancestors = Vec::new();
        for visit in self.tree.preorder(|_| 0) {
            ancestors.truncate(visit.depth as usize);
            let total = self.at(visit.node);
            if !total.is_zero()
                && let Some(key) = key_of(visit.node)
            {
                let tally = tallies.entry(key).or_default();
                // If an ancestor has this key, then it was the last to be counted, and its total includes this one.
                let is_counted = tally
                    .last_counted
                    .is_some_and(|last| ancestors.get(last.depth as usize) == Some(&last.node));
                if !is_counted {
                    tally.sum += total;
                    tally.last_counted = Some(visit);
                }
            }
            ancestors.push(visit.node);
        }
        tallies.into_iter().map(|(key, tally)| (key, tally.sum)).collect()
    }
}

#[test]
fn sums_equal_those_of_a_walk_over_each_path() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut tree = Tree::default();
    for _ in 0..2000 {
        let parent = random.choice(tree.nodes()).unwrap();
        tree.push(parent, random.u32(..6));
    }
    let mut stacks = Vec::new();
    for node in tree.nodes() {
        let samples = random.u64(..3);
        stacks.push((node, Amount { weight: samples, samples }));
    }
    let sums = NodeAmounts::new(&tree, stacks.iter().copied()).into_totals().sum_by(|node| tree.value(node));
    for value in 0..6 {
        let with_value = stacks.iter().filter(|(node, _)| tree.path(*node).any(|other| other == value));
        assert_eq!(sums[&value], with_value.map(|&(_, amount)| amount).sum());
    }
}
