//! Merges chains into the boxes of a flame graph.

use crate::calls::Chains;

/// A function, called through one chain.
pub(super) struct Node {
    pub(super) function: u32,
    pub(super) depth: usize,
    /// The number of samples to its left.
    pub(super) start: u64,
    pub(super) samples: u64,
}

/// The nodes under a `root` that holds all samples, each followed by its callees.
pub(super) fn nodes(root: u32, chains: &Chains) -> Vec<Node> {
    let mut nodes = vec![Node { function: root, depth: 0, start: 0, samples: 0 }];
    let mut path = vec![0];
    for (chain, &samples) in chains {
        let shared = chain
            .iter()
            .zip(&path[1..])
            .take_while(|&(&function, &node)| function == nodes[node].function)
            .count();
        path.truncate(shared + 1);
        for &function in &chain[shared..] {
            nodes.push(Node { function, depth: path.len(), start: nodes[0].samples, samples: 0 });
            path.push(nodes.len() - 1);
        }
        path.iter().for_each(|&node| nodes[node].samples += samples);
    }
    nodes
}
