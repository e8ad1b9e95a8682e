//! A prefix tree of numbers. The recorded stacks are one, and so are the stacks that a report shows.
//!
//! A parent is always added before its children. So one pass over the nodes in order goes down the tree, one pass
//! in reverse goes up, and nothing recurses however deep the tree is.

use std::ops::AddAssign;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// A node of a [`Tree`], which stands for the path of values from the root to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(u32);

/// The empty path. It is the only node without a value.
pub const ROOT: Node = Node(0);

impl Node {
    /// Its position in a list with an entry for each node.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A node other than the root, with its parent and its value.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub node: Node,
    pub parent: Node,
    pub value: u32,
}

/// A step of [`Tree::preorder`].
#[derive(Clone, Copy, Debug)]
pub struct Visit {
    pub node: Node,
    /// The root's depth is 0.
    pub depth: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Tree {
    /// Entry `n` holds the parent and the value of node `n + 1`.
    edges: IndexSet<(Node, u32), FxBuildHasher>,
}

impl Tree {
    /// The number of nodes, with the root.
    pub fn size(&self) -> usize {
        self.edges.len() + 1
    }

    /// The child of `parent` that has this value. It is added if it is new.
    #[inline]
    pub fn push(&mut self, parent: Node, value: u32) -> Node {
        // The nodes of a new path are added in a row, so a look at the next node saves most lookups.
        if self.edges.get_index(parent.index()) == Some(&(parent, value)) {
            return Node(parent.0 + 1);
        }
        let (index, _) = self.edges.insert_full((parent, value));
        Node(index as u32 + 1)
    }

    /// The edge that leads to a node. The root has none.
    #[inline]
    pub fn edge(&self, node: Node) -> Option<Edge> {
        let (parent, value) = self.edges[node.index().checked_sub(1)?];
        Some(Edge { node, parent, value })
    }

    /// A node's value. The root has none.
    #[inline]
    pub fn value(&self, node: Node) -> Option<u32> {
        Some(self.edge(node)?.value)
    }

    /// The edges from a node up to the root.
    pub fn edges_above(&self, node: Node) -> impl Iterator<Item = Edge> + Clone {
        std::iter::successors(self.edge(node), |edge| self.edge(edge.parent))
    }

    /// The values from a node up to the root.
    pub fn path(&self, node: Node) -> impl Iterator<Item = u32> + Clone {
        self.edges_above(node).map(|edge| edge.value)
    }

    /// Every node, parents first.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node> + DoubleEndedIterator + use<> {
        (0..self.size() as u32).map(Node)
    }

    /// Every edge, parents first.
    pub fn edges(&self) -> impl DoubleEndedIterator<Item = Edge> {
        let numbered = self.edges.iter().enumerate();
        numbered.map(|(index, &(parent, value))| Edge { node: Node(index as u32 + 1), parent, value })
    }

    /// A result for each node, which `step` makes from the parent's result and the node's value.
    pub fn descend<T: Copy>(&self, root: T, mut step: impl FnMut(T, u32) -> T) -> Vec<T> {
        let mut results = Vec::with_capacity(self.size());
        results.push(root);
        for edge in self.edges() {
            results.push(step(results[edge.parent.index()], edge.value));
        }
        results
    }

    /// Takes an amount for each node, and adds to each the amounts of all nodes below it.
    pub fn totals<T: Copy + AddAssign>(&self, mut amounts: Vec<T>) -> Vec<T> {
        for edge in self.edges().rev() {
            let amount = amounts[edge.node.index()];
            amounts[edge.parent.index()] += amount;
        }
        amounts
    }

    /// Every node, each followed by all nodes below it. Siblings are sorted by the `rank` of their values.
    pub fn preorder(&self, rank: impl Fn(u32) -> u32) -> Vec<Visit> {
        let mut children: Vec<_> =
            self.edges().map(|edge| (edge.parent, rank(edge.value), edge.node)).collect();
        children.sort_unstable();
        // The children of node `n` are `children[starts[n]..starts[n + 1]]`.
        let mut starts = vec![0u32; self.size() + 1];
        for (parent, _, _) in &children {
            starts[parent.index() + 1] += 1;
        }
        for index in 1..starts.len() {
            starts[index] += starts[index - 1];
        }

        let mut order = Vec::with_capacity(self.size());
        let mut pending = vec![Visit { node: ROOT, depth: 0 }];
        while let Some(visit) = pending.pop() {
            order.push(visit);
            let index = visit.node.index();
            for &(_, _, child) in children[starts[index] as usize..starts[index + 1] as usize].iter().rev() {
                pending.push(Visit { node: child, depth: visit.depth + 1 });
            }
        }
        order
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// A tree of random paths, and the node of each path.
    fn random_tree() -> (Tree, BTreeMap<Vec<u32>, Node>) {
        let mut random = fastrand::Rng::with_seed(1);
        let mut tree = Tree::default();
        let mut nodes = BTreeMap::from([(Vec::new(), ROOT)]);
        for _ in 0..300 {
            let mut path = Vec::new();
            let mut node = ROOT;
            for _ in 0..random.usize(..8) {
                let value = random.u32(..3);
                path.push(value);
                node = tree.push(node, value);
                assert_eq!(*nodes.entry(path.clone()).or_insert(node), node, "{path:?} has two nodes");
            }
        }
        (tree, nodes)
    }

    #[test]
    fn each_distinct_path_has_one_node_which_gives_it_back() {
        let (tree, nodes) = random_tree();
        assert_eq!(tree.size(), nodes.len());
        for (path, node) in nodes {
            assert!(tree.path(node).eq(path.iter().rev().copied()), "{path:?}");
        }
        assert!(tree.edges().all(|edge| edge.parent < edge.node));
    }

    #[test]
    fn a_total_counts_the_paths_that_start_with_the_nodes_own() {
        let (tree, nodes) = random_tree();
        let totals = tree.totals(vec![1; tree.size()]);
        for (path, node) in &nodes {
            assert_eq!(totals[node.index()], nodes.keys().filter(|other| other.starts_with(path)).count());
        }
    }

    #[test]
    fn preorder_is_the_order_of_sorted_paths() {
        let (tree, nodes) = random_tree();
        let visited =
            tree.preorder(|value| value).into_iter().map(|visit| (visit.node, visit.depth as usize));
        assert!(visited.eq(nodes.iter().map(|(path, &node)| (node, path.len()))));
    }

    #[test]
    fn a_very_deep_tree_needs_no_recursion() {
        let mut tree = Tree::default();
        let leaf = (0..200_000).fold(ROOT, |parent, _| tree.push(parent, 7));
        assert_eq!(tree.descend(0, |depth, _| depth + 1)[leaf.index()], 200_000);
        assert_eq!(tree.preorder(|_| 0).last().unwrap().depth, 200_000);
    }
}
