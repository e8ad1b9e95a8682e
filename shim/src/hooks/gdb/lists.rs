//! Walks the lists of objects, and logs the functions of those that are new.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::ops::Range;

use jitperf_guest::Shared;
use jitperf_object::{Elf, FunctionSource, Image, Source};

use super::descriptor;
use super::outline::Outline;
use crate::hooks::nameless::{self, Fde};
use crate::settings::Hook;
use crate::sighting::Sighting;

/// This bound ends a walk through a list that is being changed, and limits what is remembered.
const MAX_OBJECTS: usize = 1 << 16;
const MAX_UNREGISTERED: usize = 1 << 10;

#[derive(Default)]
struct WatchedLists {
    descriptors: Vec<usize>,
    /// The objects that have been met.
    known: BTreeSet<ObjectKey>,
    /// The objects whose unwind tables are still to come. Until then, their code may not be final.
    unregistered: VecDeque<Outline>,
}

/// A JIT may reuse an object's memory, so the address of its code counts too.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ObjectKey {
    object_address: usize,
    code_address: usize,
}

/// Which of an object's functions are logged.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FunctionsToLog {
    All,
    /// The object has been logged before, and some of its functions have got unwind rules since.
    ThoseWithRules,
}

static LISTS: Shared<WatchedLists> = Shared::new();

/// Adds the lists of these descriptors to those that are read.
pub(super) fn watch(descriptors: &[usize]) {
    LISTS.with(|lists| {
        for descriptor in descriptors {
            if !lists.descriptors.contains(descriptor) {
                lists.descriptors.push(*descriptor);
            }
        }
    });
}

/// Logs the objects that are new in the lists, and returns whether a registered table has found its object.
///
/// An object that has no unwind table is logged too, since no call of a hook will come for it.
pub(super) fn log_new_objects() -> bool {
    let (descriptors, mut unregistered) =
        LISTS.with(|lists| (lists.descriptors.clone(), mem::take(&mut lists.unregistered)));
    let mut has_found = false;
    unregistered.retain(|outline| {
        let fdes = nameless::take(&outline.code);
        if fdes.is_empty() {
            return true;
        }
        has_found = true;
        !log_object(outline, &fdes, FunctionsToLog::All)
    });
    for descriptor in descriptors {
        let objects = descriptor::objects(descriptor).take(MAX_OBJECTS);
        for outline in objects.filter(|object| !descriptor::is_an_agents(object)).filter_map(Outline::read) {
            let is_new = remember(&outline);
            let fdes = nameless::take(&outline.code);
            // The newest objects come first, so the rest of the list is known too.
            if !is_new && fdes.is_empty() {
                break;
            }
            has_found |= !fdes.is_empty();
            let selection = if is_new { FunctionsToLog::All } else { FunctionsToLog::ThoseWithRules };
            if !log_object(&outline, &fdes, selection) {
                unregistered.push_back(outline);
            }
        }
    }
    LISTS.with(|lists| {
        lists.unregistered.append(&mut unregistered);
        let excess = lists.unregistered.len().saturating_sub(MAX_UNREGISTERED);
        lists.unregistered.drain(..excess);
    });
    has_found
}

/// Notes an object as known, and returns whether it was new.
fn remember(outline: &Outline) -> bool {
    let key = ObjectKey {
        object_address: outline.place.start,
        code_address: outline.code.first().map_or(0, |code| code.start),
    };
    LISTS.with(|lists| {
        if lists.known.len() == MAX_OBJECTS {
            lists.known.clear();
        }
        lists.known.insert(key)
    })
}

/// Logs an object's functions with the rules in `fdes`, which are in order of address. Returns false, and logs nothing,
/// if the object's unwind table is still to be registered.
fn log_object(outline: &Outline, fdes: &[Fde], selection: FunctionsToLog) -> bool {
    let bytes = outline.copy();
    let image = bytes.as_deref().and_then(|bytes| Elf::parse(bytes).ok()).map(Image::with_addresses);
    let functions = image.as_ref().map(Image::functions).unwrap_or_default();
    match image {
        None => Hook::Gdb.debug(format_args!("skipped the object at {:#x}: malformed", outline.place.start)),
        Some(image) if fdes.is_empty() && image.has_unwind_table() => return false,
        Some(image) => {
            let source = Source::of(&image);
            if !source.is_whole() {
                Hook::Gdb.debug(format_args!("skipped some lines or inlines: the DWARF is malformed"));
            }
            for (code, name) in &functions {
                let fde = fdes
                    .binary_search_by_key(&code.start, |fde| fde.code.start)
                    .ok()
                    .map(|index| &fdes[index]);
                if selection == FunctionsToLog::All || fde.is_some() {
                    log_function(name, code, fde, &source);
                }
            }
        }
    }
    for fde in fdes {
        let has_name = functions.binary_search_by_key(&fde.code.start, |(code, _)| code.start).is_ok();
        if !has_name {
            nameless::log(fde);
        }
    }
    true
}

fn log_function(name: &[u8], code: &Range<usize>, fde: Option<&Fde>, source: &Source) {
    let address = code.start;
    // A symbol may lack its size, which the function's unwind rules have too.
    let size = match fde {
        Some(fde) if code.is_empty() => fde.code.len(),
        _ => code.len(),
    };
    let FunctionSource { lines, inlines, first_line } = source.within(address..address.saturating_add(size));
    let rules = fde.map(Fde::table);
    Sighting { name, address, size, lines: &lines, inlines: &inlines, first_line, rules }.log(Hook::Gdb);
}
