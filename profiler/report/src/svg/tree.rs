//! Merges chains into the boxes of a flame graph.

use crate::Amount;
use crate::calls::Chains;

/// A function, called through one chain.
pub(super) struct Node {
    pub(super) function: u32,
    pub(super) depth: usize,
    /// The weight to its left.
    pub(super) start: u64,
    pub(super) amount: Amount,
}

/// The nodes under a `root` that holds all samples, each followed by its callees.
pub(super) fn nodes(root: u32, chains: &Chains) -> Vec<Node> {
    let mut nodes = vec![Node { function: root, depth: 0, start: 0, amount: Amount::default() }];
    let mut path = vec![0];
    for (chain, &amount) in chains {
        let shared = chain
            .iter()
            .zip(&path[1..])
            .take_while(|&(&function, &node)| function == nodes[node].function)
            .count();
        path.truncate(shared + 1);
        for &function in &chain[shared..] {
            nodes.push(Node {
                function,
                depth: path.len(),
                start: nodes[0].amount.weight,
                amount: Amount::default(),
            });
            path.push(nodes.len() - 1);
        }
        path.iter().for_each(|&node| nodes[node].amount += amount);
    }
    nodes
}
