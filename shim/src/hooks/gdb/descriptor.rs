//! Finds and walks `__jit_debug_descriptor`, the head of the list in GDB's JIT interface.

use std::ffi::CStr;
use std::iter;
use std::ops::Range;

use jitperf_guest::Shared;

use crate::settings::Hook;
use crate::sys::{self, Library};

const NAME: &CStr = c"__jit_debug_descriptor";
const VERSION: u32 = 1;

/// What each library's symbol table has said.
static SEARCHED: Shared<Vec<(Library, Option<usize>)>> = Shared::new();

/// The descriptors that `jit` may use. A process can have several, and most are hidden from the loader.
pub(super) fn find(jit: Option<Library>) -> Vec<usize> {
    let exported = [sys::global_symbol(NAME), jit.as_ref().and_then(|jit| jit.symbol(NAME))];
    let hidden = [jit, Library::all().into_iter().next()].map(|library| hidden_in(library?));
    let mut found: Vec<_> =
        exported.map(|symbol| Some(symbol?.addr().get())).into_iter().chain(hidden).flatten().collect();
    found.retain(|&descriptor| sys::read_value(descriptor) == Some(VERSION));
    found
}

fn hidden_in(library: Library) -> Option<usize> {
    let earlier =
        SEARCHED.with(|all| all.iter().find(|(other, _)| *other == library).map(|&(_, found)| found));
    earlier.unwrap_or_else(|| {
        let found = library.hidden_variable(NAME);
        if found.is_some() {
            Hook::Gdb.debug(format_args!("found a descriptor in the symbol table of {:?}", library.path()));
        }
        SEARCHED.with(|all| all.push((library, found)));
        found
    })
}

/// Where each object lies, newest first.
pub(super) fn objects(descriptor: usize) -> impl Iterator<Item = Range<usize>> {
    // After the version and the action come the entry that has changed and the first entry.
    let mut entry = sys::read_words(descriptor + 8).map_or(0, |[_, first]| first);
    iter::from_fn(move || {
        let [next, _previous, start, size] = (entry != 0).then(|| sys::read_words(entry))??;
        entry = next;
        Some(start..start.checked_add(size)?)
    })
}
