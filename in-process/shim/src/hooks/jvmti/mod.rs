//! A JVMTI agent: logs a JVM's compiled methods and its stubs.

mod exports;
mod ffi;
mod interpreter;
mod names;

use std::collections::BTreeMap;

use ffi::{Jvmti, Method};
use jitperf_agent::{Line, Table};

use crate::settings::Hook;
use crate::sighting::Sighting;

/// A bytecode of the method that was compiled or of one that is inlined in it, and where its code ends.
struct Position {
    end: usize,
    method: Method,
    bytecode: i64,
}

/// A method's source file, and the first bytecode of each of its lines.
struct Source {
    file: String,
    lines: Vec<(i64, u32)>,
}

fn compiled(jvmti: Jvmti, method: Method, address: usize, size: usize, positions: &[Position]) {
    let name = jvmti.names(method).map(|names| names::method(&names.class, &names.method, &names.signature));
    let mut sources = BTreeMap::new();
    for position in positions {
        sources.entry(position.method).or_insert_with(|| source(jvmti, position.method));
    }
    let (mut lines, mut start, mut last) = (Vec::new(), 0, None);
    for position in positions {
        let end = position.end.saturating_sub(address).min(size);
        let place = sources[&position.method].as_ref().and_then(|source| source.place(position.bytecode));
        if let Some((file, line)) = place.filter(|_| start < end && place != last) {
            lines.push(Line::new(start as u32, file, line));
            last = place;
        }
        start = start.max(end);
    }
    let name = name.unwrap_or_default();
    Sighting { name: name.as_bytes(), address, size, lines: &lines, ..Sighting::default() }.log(Hook::Jvmti);
}

fn source(jvmti: Jvmti, method: Method) -> Option<Source> {
    let (class, file) = jvmti.class_and_file(method)?;
    Some(Source { file: names::source_path(&class, &file), lines: jvmti.lines(method)? })
}

impl Source {
    /// The prologue has bytecode -1, and counts as the first line.
    fn place(&self, bytecode: i64) -> Option<(&str, u32)> {
        let started = self.lines.iter().filter(|&&(first, _)| first <= bytecode.max(0));
        Some((&self.file, started.max()?.1))
    }
}

fn generated(name: &[u8], address: usize, size: usize) {
    let table = (name == b"Interpreter").then(|| interpreter::unwind_table(address, size));
    let rules = table.as_deref().map(|bytes| Table::new(bytes, 0));
    Sighting { name, address, size, rules, ..Sighting::default() }.log(Hook::Jvmti);
}
