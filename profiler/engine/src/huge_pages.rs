//! Code that a program has copied over itself.

use std::ops::Range;
use std::rc::Rc;

use crate::{Backing, Mapping, Process};

const PAGE: u64 = 4096;
const HUGE_PAGE: u64 = 2 << 20;

impl Process {
    /// If a new anonymous mapping is a copy of a binary's code, returns a mapping of that binary to take its place.
    /// Programs move their code to huge pages in this way.
    pub(crate) fn original_of(&self, copy: &Mapping) -> Option<Mapping> {
        let Range { start, end } = copy.range;
        if copy.file.backing != Backing::Memory || !copy.executable || end.saturating_sub(start) < PAGE {
            return None;
        }
        // After attaching, only the part of the original before the copy is left.
        let original = self.mappings.get(start).or_else(|| self.mappings.get(start.checked_sub(1)?))?;
        if original.file.backing != Backing::File {
            return None;
        }
        // A library may have been unloaded, and its place given to a JIT. So there the copy must fill whole huge pages.
        let is_program = self.program == Some(original.file.id);
        let is_aligned = start.is_multiple_of(HUGE_PAGE) && end.is_multiple_of(HUGE_PAGE);
        if !is_program && !is_aligned {
            return None;
        }
        // The first and the last page must lie as far apart in the binary as they do in the copy.
        let last_page = end - PAGE;
        let (_, start_in_binary) = original.binary_at(start)?;
        let (_, last_page_in_binary) = original.binary_at(last_page)?;
        if last_page_in_binary.checked_sub(start_in_binary)? != last_page - start {
            return None;
        }
        Some(Mapping {
            range: start..end,
            file_offset: original.file_offset.wrapping_add(start - original.range.start),
            file: Rc::clone(&original.file),
            ..*copy
        })
    }
}
