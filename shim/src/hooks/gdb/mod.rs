//! Takes names and lines from the ELF objects that a JIT lists for debuggers.
//!
//! Nothing can be hooked when that list changes, so it is read when unwind tables are registered.

mod descriptor;
mod image;
mod lines;

use std::collections::BTreeSet;

use image::{Image, Outline};

use super::frames::Fde;
use crate::settings::Hook;
use crate::sighting::Sighting;
use crate::sys::{Library, Shared};

/// How far back an object is looked for. It also ends a walk through a list that is being changed.
const MAX_OBJECTS: usize = 1024;
const MAX_KNOWN: usize = 1 << 16;

/// The objects that have been looked at, by where they and their code lie.
static KNOWN: Shared<BTreeSet<(usize, usize)>> = Shared::new();

/// Logs the object that `fdes` belong to, and takes out those that it has named. They are sorted by address.
///
/// New objects without an unwind table are logged too, since no call will come for them.
pub(super) fn log_objects(jit: Option<Library>, fdes: &mut Vec<Fde>) {
    let mut has_found = false;
    for descriptor in descriptor::find(jit) {
        for outline in descriptor::objects(descriptor).take(MAX_OBJECTS).filter_map(Outline::read) {
            let is_new = is_new(&outline);
            let is_registered = outline.code.iter().any(|code| {
                fdes.get(fdes.partition_point(|fde| fde.code.start < code.start))
                    .is_some_and(|fde| code.contains(&fde.code.start))
            });
            if is_registered || is_new {
                log(&outline, is_registered, fdes);
            } else if has_found {
                break;
            }
            has_found |= is_registered;
        }
    }
}

fn is_new(outline: &Outline) -> bool {
    KNOWN.with(|known| {
        if known.len() == MAX_KNOWN {
            known.clear();
        }
        known.insert((outline.place.start, outline.code.first().map_or(0, |code| code.start)))
    })
}

fn log(outline: &Outline, is_registered: bool, fdes: &mut Vec<Fde>) {
    let bytes = outline.copy();
    let Some(image) = bytes.as_deref().and_then(Image::parse) else {
        return Hook::Gdb.debug(format_args!("skipped the object at {:#x}: malformed", outline.place.start));
    };
    if !is_registered && image.has_unwind_table() {
        return;
    }
    let lines = lines::Lines::of(&image);
    let mut is_named = vec![false; fdes.len()];
    for (code, name) in image.functions() {
        let index = fdes.binary_search_by_key(&code.start, |fde| fde.code.start).ok();
        let fde = index.map(|index| &fdes[index]);
        let size = if code.is_empty() { fde.map_or(0, |fde| fde.code.len()) } else { code.len() };
        let (address, rules) = (code.start, fde.map(Fde::table));
        Sighting { name, address, size, lines: &lines.within(address, size), rules }.log(Hook::Gdb);
        if let Some(index) = index {
            is_named[index] = true;
        }
    }
    let mut is_named = is_named.into_iter();
    fdes.retain(|_| is_named.next() == Some(false));
}
