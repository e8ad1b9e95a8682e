//! `root;…;leaf COUNT` lines, which most flame graph tools read.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::Report;
use crate::calls::Functions;

pub(crate) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let functions = Functions::new(&report.stacks);
    // The format has no way to quote its separator.
    let names: Vec<String> = functions.list.iter().map(|function| function.name.replace(';', ":")).collect();
    let mut lines = BTreeMap::<Vec<&str>, u64>::new();
    for (chain, count) in functions.chains(report, report.options.fold_interpreter, |_| None) {
        *lines.entry(chain.iter().map(|&function| &*names[function as usize]).collect()).or_default() +=
            count.weight;
    }
    lines.iter().try_for_each(|(chain, count)| writeln!(out, "{} {count}", chain.join(";")))
}
