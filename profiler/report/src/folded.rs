//! `root;…;leaf COUNT` lines, which most flame graph tools read.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::View;

pub(crate) fn write(view: &View, out: &mut dyn Write) -> io::Result<()> {
    // The format has no way to quote its separator.
    let names: Vec<_> = view.names.functions.iter().map(|function| function.name.replace(';', ":")).collect();
    let mut counts = BTreeMap::<Vec<&str>, u64>::new();
    for (node, amount) in view.amounts().leaves() {
        let mut stack: Vec<_> =
            view.tree.path(node).map(|place| &*names[view.function_of(place) as usize]).collect();
        stack.reverse();
        *counts.entry(stack).or_default() += amount.weight;
    }
    for (stack, count) in counts {
        writeln!(out, "{} {count}", stack.join(";"))?;
    }
    Ok(())
}
