//! A prefix tree of numbers, and sums over it that take linear time however deep it is.

use std::hash::Hash;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Amount;

/// An index. A node's parent has a lower one.
pub(crate) type Node = u32;

/// The only node without a value.
pub(crate) const ROOT: Node = 0;

#[derive(Default)]
pub(crate) struct Tree(IndexSet<(Node, u32), FxBuildHasher>);

impl Tree {
    /// With the root.
    pub(crate) fn size(&self) -> usize {
        self.0.len() + 1
    }

    pub(crate) fn push(&mut self, parent: Node, value: u32) -> Node {
        self.0.insert_full((parent, value)).0 as Node + 1
    }

    /// A node's parent and value, unless it is the root.
    pub(crate) fn pop(&self, node: Node) -> Option<(Node, u32)> {
        Some(self.0[node.checked_sub(1)? as usize])
    }

    /// The values from a node up to the root.
    pub(crate) fn path(&self, node: Node) -> impl Iterator<Item = u32> + Clone {
        std::iter::successors(self.pop(node), |&(parent, _)| self.pop(parent)).map(|(_, value)| value)
    }

    /// Each node but the root with its parent and value, parents first.
    pub(crate) fn edges(&self) -> impl DoubleEndedIterator<Item = (usize, usize, u32)> {
        self.0.iter().enumerate().map(|(index, &(parent, value))| (index + 1, parent as usize, value))
    }

    /// A result for each node, made from its parent's and its own value.
    pub(crate) fn descend<T: Copy>(&self, root: T, mut step: impl FnMut(T, u32) -> T) -> Vec<T> {
        let mut results = Vec::with_capacity(self.size());
        results.push(root);
        for (_, parent, value) in self.edges() {
            results.push(step(results[parent], value));
        }
        results
    }

    /// Adds to each node's amount those of all below it.
    pub(crate) fn totals(&self, mut amounts: Vec<Amount>) -> Vec<Amount> {
        for (node, parent, _) in self.edges().rev() {
            let amount = amounts[node];
            amounts[parent] += amount;
        }
        amounts
    }

    /// Every node, each followed by those below it, with its depth. Siblings are sorted by `rank` of their values.
    pub(crate) fn preorder(&self, rank: impl Fn(u32) -> u32) -> Vec<(Node, u32)> {
        let mut children: Vec<_> =
            self.edges().map(|(node, parent, value)| (parent as Node, rank(value), node as Node)).collect();
        children.sort_unstable();
        let mut ends = vec![0u32; self.size() + 1];
        children.iter().for_each(|child| ends[child.0 as usize + 1] += 1);
        (1..ends.len()).for_each(|node| ends[node] += ends[node - 1]);
        let (mut order, mut pending) = (Vec::with_capacity(self.size()), vec![(ROOT, 0)]);
        while let Some((node, depth)) = pending.pop() {
            order.push((node, depth));
            let own = &children[ends[node as usize] as usize..ends[node as usize + 1] as usize];
            pending.extend(own.iter().rev().map(|child| (child.2, depth + 1)));
        }
        order
    }

    /// For each key, the amount of the paths that have it. Recursion counts once.
    pub(crate) fn sum_by<K: Copy + Eq + Hash>(
        &self,
        totals: &[Amount],
        key: impl Fn(Node) -> Option<K>,
    ) -> FxHashMap<K, Amount> {
        // The last node that counted for a key, with its depth, tells whether the key is on the current path.
        let mut sums = FxHashMap::<K, (Amount, Option<(Node, u32)>)>::default();
        let mut path = Vec::new();
        for (node, depth) in self.preorder(|_| 0) {
            path.truncate(depth as usize);
            if let Some(key) = key(node).filter(|_| !totals[node as usize].is_zero()) {
                let (sum, last) = sums.entry(key).or_default();
                if last.is_none_or(|(last, depth)| path.get(depth as usize) != Some(&last)) {
                    *sum += totals[node as usize];
                    *last = Some((node, depth));
                }
            }
            path.push(node);
        }
        sums.into_iter().map(|(key, (sum, _))| (key, sum)).collect()
    }
}

#[test]
fn sums_equal_those_of_a_walk_over_each_path() {
    let (mut random, mut tree) = (fastrand::Rng::with_seed(1), Tree::default());
    for _ in 0..2000 {
        tree.push(random.u32(..tree.size() as u32), random.u32(..6));
    }
    let own: Vec<_> =
        (0..tree.size()).map(|_| random.u64(..3)).map(|n| Amount { weight: n, samples: n }).collect();
    let sums = tree.sum_by(&tree.totals(own.clone()), |node| Some(tree.pop(node)?.1));
    for value in 0..6 {
        let with_value = (0..).zip(&own).filter(|(node, _)| tree.path(*node).any(|other| other == value));
        assert_eq!(sums[&value], with_value.map(|(_, &amount)| amount).sum());
    }
}
