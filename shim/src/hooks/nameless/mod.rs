//! Keeps the unwind rules of code without a name, for as long as they are registered.
//!
//! Another hook may yet name the code.

mod table;

use std::collections::BTreeMap;
use std::ops::Range;

use jitperf_guest::Shared;
pub(super) use table::Fde;

use crate::settings::Hook;
use crate::sighting::Sighting;

#[derive(Default)]
struct Nameless {
    /// Each function's rules, by the address of its code.
    by_code: BTreeMap<usize, Fde>,
    /// The addresses of each table's functions, by the address of the table.
    code_by_table: BTreeMap<usize, Vec<usize>>,
}

static NAMELESS: Shared<Nameless> = Shared::new();

/// Keeps the rules of a registered table, and gives the start of each of its functions.
pub(super) fn add_table(table: usize) -> Vec<usize> {
    let fdes = table::read(table);
    let starts: Vec<_> = fdes.iter().map(|fde| fde.code.start).collect();
    NAMELESS.with(|nameless| {
        nameless.by_code.extend(starts.iter().copied().zip(fdes));
        nameless.code_by_table.insert(table, starts.clone());
    });
    starts
}

pub(super) fn remove_table(table: usize) {
    NAMELESS.with(|nameless| {
        for code in nameless.code_by_table.remove(&table).unwrap_or_default() {
            nameless.by_code.remove(&code);
        }
    });
}

/// The rules of each function that starts at one of `starts` and still has no name.
pub(super) fn among(starts: &[usize]) -> Vec<Fde> {
    NAMELESS.with(|nameless| starts.iter().filter_map(|start| nameless.by_code.get(start)).cloned().collect())
}

/// Removes and returns the rules of the functions that start in one of `ranges`, in order of address. The caller is
/// about to name those functions.
pub(super) fn take(ranges: &[Range<usize>]) -> Vec<Fde> {
    let mut fdes = Vec::new();
    NAMELESS.with(|nameless| {
        for range in ranges {
            fdes.extend(nameless.by_code.extract_if(range.clone(), |_, _| true).map(|(_, fde)| fde));
        }
    });
    fdes.sort_unstable_by_key(|fde| fde.code.start);
    fdes
}

/// Logs a function that has rules and no name.
pub(super) fn log(fde: &Fde) {
    let address = fde.code.start;
    let size = fde.code.len();
    Sighting { address, size, rules: Some(fde.table()), ..Sighting::default() }.log(Hook::Frames);
}
