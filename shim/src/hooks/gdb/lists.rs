//! Walks the lists of objects, and logs the functions of those that are new.

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use jitperf_guest::Shared;
use jitperf_object::{Elf, FunctionSource, Image, Source};

use super::descriptor;
use super::outline::Outline;
use crate::hooks::nameless::{self, Fde};
use crate::settings::Hook;
use crate::sighting::Sighting;

/// Ends a walk through a list that is being changed, and bounds what is remembered.
const MAX_OBJECTS: usize = 1 << 16;
const MAX_UNREGISTERED: usize = 1 << 10;

#[derive(Default)]
struct Lists {
    descriptors: Vec<usize>,
    /// The objects that have been met, by where they and their code lie.
    known: BTreeSet<(usize, usize)>,
    /// Those whose unwind tables are still to come. Until then, their code may not be final.
    unregistered: VecDeque<Outline>,
}

static LISTS: Shared<Lists> = Shared::new();

/// Adds to the lists that are read.
pub(super) fn watch(descriptors: &[usize]) {
    LISTS.with(|lists| {
        for descriptor in descriptors {
            if !lists.descriptors.contains(descriptor) {
                lists.descriptors.push(*descriptor);
            }
        }
    });
}

/// Whether any of them had a table waiting. Objects without a table are logged too: no call comes for them.
pub(super) fn log_new_objects() -> bool {
    let (descriptors, mut unregistered) =
        LISTS.with(|lists| (lists.descriptors.clone(), mem::take(&mut lists.unregistered)));
    let mut has_found = false;
    unregistered.retain(|outline| {
        let fdes = nameless::take(&outline.code);
        has_found |= !fdes.is_empty();
        fdes.is_empty() || !log(outline, &fdes, true)
    });
    for descriptor in descriptors {
        for outline in descriptor::objects(descriptor).take(MAX_OBJECTS).filter_map(Outline::read) {
            let (is_new, fdes) = (is_new(&outline), nameless::take(&outline.code));
            if !is_new && fdes.is_empty() {
                break;
            }
            has_found |= !fdes.is_empty();
            if !log(&outline, &fdes, is_new) {
                unregistered.push_back(outline);
            }
        }
    }
    LISTS.with(|lists| {
        lists.unregistered.append(&mut unregistered);
        lists.unregistered.drain(..lists.unregistered.len().saturating_sub(MAX_UNREGISTERED));
    });
    has_found
}

fn is_new(outline: &Outline) -> bool {
    LISTS.with(|lists| {
        if lists.known.len() == MAX_OBJECTS {
            lists.known.clear();
        }
        lists.known.insert((outline.place.start, outline.code.first().map_or(0, |code| code.start)))
    })
}

/// Gives false if it is too early. Of an object that is not new, only the code of `fdes` is logged.
fn log(outline: &Outline, fdes: &[Fde], is_new: bool) -> bool {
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
            for &(ref code, name) in &functions {
                let fde =
                    fdes.binary_search_by_key(&code.start, |fde| fde.code.start).ok().map(|at| &fdes[at]);
                let size = if code.is_empty() { fde.map_or(0, |fde| fde.code.len()) } else { code.len() };
                if is_new || fde.is_some() {
                    let (address, rules) = (code.start, fde.map(Fde::table));
                    let FunctionSource { lines, inlines, first_line } =
                        source.within(address..address.saturating_add(size));
                    Sighting { name, address, size, lines: &lines, inlines: &inlines, first_line, rules }
                        .log(Hook::Gdb);
                }
            }
        }
    }
    let is_named =
        |fde: &&Fde| functions.binary_search_by_key(&fde.code.start, |(code, _)| code.start).is_ok();
    fdes.iter().filter(|fde| !is_named(fde)).for_each(nameless::log);
    true
}
