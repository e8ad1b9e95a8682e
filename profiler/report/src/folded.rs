//! `root;…;leaf COUNT` lines, which most flame graph tools read.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::View;

pub(crate) fn write(view: &View, out: &mut dyn Write) -> io::Result<()> {
    // The format has no way to quote its separator.
    let names: Vec<_> = view.names.functions.iter().map(|function| function.name.replace(';', ":")).collect();
    let mut lines = BTreeMap::<Vec<&str>, u64>::new();
    for (node, amount) in (0..).zip(view.amounts()).filter(|(_, amount)| !amount.is_zero()) {
        let mut chain: Vec<_> =
            view.tree.path(node).map(|place| &*names[view.function_of(place) as usize]).collect();
        chain.reverse();
        *lines.entry(chain).or_default() += amount.weight;
    }
    lines.iter().try_for_each(|(chain, count)| writeln!(out, "{} {count}", chain.join(";")))
}
