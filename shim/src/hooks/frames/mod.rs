//! Logs the code whose unwind tables a JIT gives to `__register_frame`.

mod exports;
mod table;

use std::collections::BTreeMap;

pub(super) use table::Fde;

use super::gdb;
use crate::settings::Hook;
use crate::sighting::{self, Sighting};
use crate::sys::{Library, Shared};

/// The rules of code without a name, for as long as they are registered. A perf map may yet name the code.
#[derive(Default)]
struct Nameless {
    by_code: BTreeMap<usize, Fde>,
    code_by_table: BTreeMap<usize, Vec<usize>>,
}

static NAMELESS: Shared<Nameless> = Shared::new();

fn registered(table: usize, jit: Option<Library>) {
    if table == 0 || !sighting::is_wanted(Hook::Frames) {
        return;
    }
    let mut fdes = table::read(table);
    if Hook::Gdb.is_on() && !fdes.is_empty() {
        gdb::log_objects(jit, &mut fdes);
    }
    for fde in &fdes {
        let (address, size) = (fde.code.start, fde.code.len());
        Sighting { address, size, rules: Some(fde.table()), ..Sighting::default() }.log(Hook::Frames);
    }
    NAMELESS.with(|nameless| {
        nameless.code_by_table.insert(table, fdes.iter().map(|fde| fde.code.start).collect());
        nameless.by_code.extend(fdes.into_iter().map(|fde| (fde.code.start, fde)));
    });
}

fn deregistered(table: usize) {
    NAMELESS.with(|nameless| {
        for code in nameless.code_by_table.remove(&table).unwrap_or_default() {
            nameless.by_code.remove(&code);
        }
    });
}

/// The rules that were registered for the code that starts at `address`, which is about to get a name.
pub(super) fn take_nameless(address: usize) -> Option<Fde> {
    NAMELESS.with(|nameless| nameless.by_code.remove(&address))
}
