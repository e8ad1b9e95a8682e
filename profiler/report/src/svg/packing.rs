//! The form in which the scripts get the call trees. `data.js` reads it.
//!
//! A tree is base64 of gzip of LEB128 numbers. Each node comes before its callees, and has:
//!
//! 1. the number of levels to go up, from the previous node to this node's caller;
//! 2. twice the index of its label, plus 1 if it is inlined;
//! 3. the number of its leaves;
//! 4. for each leaf, its series, its weight and its number of samples. A series is 32 times the thread, plus 4 times
//!    the index of the state in `State::ALL`, plus 2 for garbage collection or compilation, plus 1 for the earlier of two
//!    runs.

use std::io;

use indexmap::IndexSet;
use jitperf_stacks::Visit;
use prost::encoding::encode_varint;
use rustc_hash::FxBuildHasher;
use serde_json::{Value, json};

use super::graph::{Graph, Series};
use super::labels::Labels;
use crate::output;

pub(super) struct PackedGraphs {
    /// Only the labels that the trees use.
    pub(super) labels: Vec<Value>,
    pub(super) trees: Vec<String>,
}

pub(super) fn pack(labels: &Labels, graphs: &[Graph]) -> io::Result<PackedGraphs> {
    let ranks = labels.ranks();
    let mut used_labels = IndexSet::default();
    let mut packed = PackedGraphs { labels: Vec::new(), trees: Vec::new() };
    for graph in graphs {
        let numbers = encode(graph, &ranks, &mut used_labels);
        let mut compressed = Vec::new();
        output::gzip(&mut compressed, |out| out.write_all(&numbers))?;
        packed.trees.push(base64_simd::STANDARD.encode_to_string(compressed));
    }
    for label in used_labels {
        let label = labels.get(label);
        packed.labels.push(json!([
            label.name,
            label.location,
            label.class,
            label.shade(),
            label.note,
            label.is_library,
            label.function
        ]));
    }
    Ok(packed)
}

fn number_of(Series { thread, state, is_service, is_before }: Series) -> u64 {
    32 * u64::from(thread) + 4 * state as u64 + 2 * u64::from(is_service) + u64::from(is_before)
}

fn encode(graph: &Graph, ranks: &[u32], used_labels: &mut IndexSet<u32, FxBuildHasher>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut put = |number: u64| encode_varint(number, &mut bytes);
    let mut depth_of_callees = 0;
    for Visit { node, depth } in graph.tree.preorder(|label| ranks[label as usize]) {
        let (label, _) = used_labels.insert_full(graph.label_of(node));
        let leaves = graph.leaves_at(node);
        put(u64::from(depth_of_callees - depth));
        put(2 * label as u64 + u64::from(graph.is_inlined(node)));
        put(leaves.clone().count() as u64);
        for (series, amount) in leaves {
            put(number_of(series));
            put(amount.weight);
            put(amount.samples);
        }
        depth_of_callees = depth + 1;
    }
    bytes
}
