//! Finds and walks `__jit_debug_descriptor`, the head of the list in GDB's JIT interface.

use std::ffi::CStr;
use std::iter;
use std::ops::Range;

use jitperf_agent::DEBUGGER_FILE_MARK;
use jitperf_guest::Shared;

use crate::settings::Hook;
use crate::sys::{self, LoadedLibrary};

const NAME: &CStr = c"__jit_debug_descriptor";
const VERSION: u32 = 1;

/// The libraries whose symbol tables have been searched.
static SEARCHED: Shared<Vec<SearchedLibrary>> = Shared::new();

struct SearchedLibrary {
    library: LoadedLibrary,
    descriptor: Option<usize>,
}

/// The addresses of the descriptors that `jit` may use. A process can have several, and most are hidden from the loader.
pub(super) fn find(jit: Option<LoadedLibrary>) -> Vec<usize> {
    let global = sys::global_symbol(NAME).map(|symbol| symbol.addr().get());
    let exported_by_jit = jit.as_ref().and_then(|jit| jit.symbol(NAME)).map(|symbol| symbol.addr().get());
    let program = LoadedLibrary::all().into_iter().next();
    let candidates = [global, exported_by_jit, jit.and_then(hidden_in), program.and_then(hidden_in)];
    candidates.into_iter().flatten().filter(|&address| sys::read_value(address) == Some(VERSION)).collect()
}

/// The descriptor in a library's own symbol table. Each library is searched once.
fn hidden_in(library: LoadedLibrary) -> Option<usize> {
    let earlier_result = SEARCHED.with(|searched| {
        searched.iter().find(|earlier| earlier.library == library).map(|earlier| earlier.descriptor)
    });
    if let Some(descriptor) = earlier_result {
        return descriptor;
    }
    let descriptor = library.symbol_in_file(NAME);
    if descriptor.is_some() {
        Hook::Gdb.debug(format_args!("found a descriptor in the symbol table of {:?}", library.path()));
    }
    SEARCHED.with(|searched| searched.push(SearchedLibrary { library, descriptor }));
    descriptor
}

/// Whether an agent that the program links has listed this object. That agent logs its functions by itself.
pub(super) fn is_an_agents(object: &Range<usize>) -> bool {
    let (offset, mark) = DEBUGGER_FILE_MARK;
    sys::read_value(object.start.wrapping_add(offset)) == Some(mark)
}

/// Where each object lies, newest first.
pub(super) fn objects(descriptor: usize) -> impl Iterator<Item = Range<usize>> {
    // After the version and the action come the entry that has changed and the first entry.
    let mut entry = sys::read_words(descriptor + 8).map_or(0, |[_changed, first]| first);
    iter::from_fn(move || {
        if entry == 0 {
            return None;
        }
        let [next, _previous, start, size] = sys::read_words(entry)?;
        entry = next;
        Some(start..start.checked_add(size)?)
    })
}
