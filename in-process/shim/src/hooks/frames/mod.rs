//! Logs the code whose unwind tables a JIT gives to `__register_frame`.

mod exports;
mod table;

use std::collections::BTreeMap;
use std::ops::Range;

pub(super) use table::Fde;

use super::gdb;
use crate::settings::Hook;
use crate::sighting::{self, Sighting};
use crate::sys::{Library, Shared};

/// The rules of code without a name, for as long as they are registered. Another hook may yet name the code.
#[derive(Default)]
struct Nameless {
    by_code: BTreeMap<usize, Fde>,
    code_by_table: BTreeMap<usize, Vec<usize>>,
}

static NAMELESS: Shared<Nameless> = Shared::new();

fn registered(table: usize, caller: usize) {
    if table == 0 || !sighting::is_wanted(Hook::Frames) {
        return;
    }
    let fdes = table::read(table);
    let starts: Vec<_> = fdes.iter().map(|fde| fde.code.start).collect();
    NAMELESS.with(|nameless| {
        nameless.by_code.extend(starts.iter().copied().zip(fdes));
        nameless.code_by_table.insert(table, starts.clone());
    });
    if Hook::Gdb.is_on() && !starts.is_empty() {
        gdb::table_registered(Library::at(caller));
    }
    let left: Vec<_> = NAMELESS
        .with(|nameless| starts.iter().filter_map(|start| nameless.by_code.get(start)).cloned().collect());
    left.iter().for_each(log_nameless);
}

fn deregistered(table: usize) {
    NAMELESS.with(|nameless| {
        for code in nameless.code_by_table.remove(&table).unwrap_or_default() {
            nameless.by_code.remove(&code);
        }
    });
}

pub(super) fn log_nameless(fde: &Fde) {
    let (address, size) = (fde.code.start, fde.code.len());
    Sighting { address, size, rules: Some(fde.table()), ..Sighting::default() }.log(Hook::Frames);
}

/// Hands over the rules of the code that starts in one of `ranges`, by address. It is about to get names.
pub(super) fn take_nameless(ranges: &[Range<usize>]) -> Vec<Fde> {
    let mut fdes = Vec::new();
    NAMELESS.with(|nameless| {
        for range in ranges {
            fdes.extend(nameless.by_code.extract_if(range.clone(), |_, _| true).map(|(_, fde)| fde));
        }
    });
    fdes.sort_unstable_by_key(|fde| fde.code.start);
    fdes
}
