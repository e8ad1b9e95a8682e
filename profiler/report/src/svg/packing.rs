//! The form in which the scripts get the call trees. `calls.js` reads it.

use std::io;

use indexmap::IndexSet;
use prost::encoding::encode_varint;
use rustc_hash::FxBuildHasher;
use serde_json::{Value, json};

use super::graph::{Graph, Series};
use super::labels::Labels;
use crate::output;

/// The labels that are in use, and each tree as base64 of gzip of LEB128 numbers.
///
/// A node comes before its callees. It has the number of levels to go up first, twice its label plus 1 if it is
/// inlined, and the number of its leaves. Each of those has its series, weight and samples.
pub(super) fn pack(labels: &Labels, graphs: &[Graph]) -> io::Result<(Vec<Value>, Vec<String>)> {
    let (ranks, mut used, mut trees) = (labels.ranks(), IndexSet::<_, FxBuildHasher>::default(), Vec::new());
    for graph in graphs {
        let (mut bytes, mut next_depth) = (Vec::new(), 0);
        for (node, depth) in graph.tree.preorder(|label| ranks[label as usize]) {
            let label = used.insert_full(graph.tree.path(node).next().unwrap_or(Labels::ALL)).0 as u64;
            let first = Series { thread: 0, waits: false, is_before: false };
            let leaves = graph.leaves.range((node, first)..(node + 1, first));
            let head = [
                (next_depth - depth).into(),
                2 * label + u64::from(graph.is_inlined(node)),
                leaves.clone().count() as u64,
            ];
            let leaves = leaves.flat_map(|((_, it), amount)| {
                [
                    4 * u64::from(it.thread) + 2 * u64::from(it.waits) + u64::from(it.is_before),
                    amount.weight,
                    amount.samples,
                ]
            });
            head.into_iter().chain(leaves).for_each(|number| encode_varint(number, &mut bytes));
            next_depth = depth + 1;
        }
        let mut packed = Vec::new();
        output::gzip(&mut packed, |out| out.write_all(&bytes))?;
        trees.push(base64_simd::STANDARD.encode_to_string(packed));
    }
    let used = used.iter().map(|&label| &labels.list[label as usize]);
    Ok((used.map(|it| json!([it.name, it.location, it.class, it.shade(), it.note])).collect(), trees))
}
