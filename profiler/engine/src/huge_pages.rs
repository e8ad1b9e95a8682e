//! Code that a program has copied over itself.

use std::ops::Range;
use std::rc::Rc;

use crate::{Backing, Mapping, Process};

impl Process {
    /// The mapping of a binary whose code a new anonymous mapping is a copy of. Programs move their code to huge
    /// pages in this way.
    pub(crate) fn original_of(&self, copy: &Mapping) -> Option<Mapping> {
        const HUGE_PAGE: u64 = 2 << 20;
        let Range { start, end } = copy.range;
        if copy.file.backing != Backing::Memory || !copy.executable || start >= end {
            return None;
        }
        // After attaching, only the part of the original before the copy is left.
        let old = self.mappings.get(start).or_else(|| self.mappings.get(start.checked_sub(1)?))?;
        // A library may have been unloaded, and its place given to a JIT.
        let is_plausible = self.program == Some(old.file.id) || (start | end) % HUGE_PAGE == 0;
        let fits =
            || Some(old.binary_at(end - 4096)?.1.checked_sub(old.binary_at(start)?.1)? == end - 4096 - start);
        (old.file.backing == Backing::File && is_plausible && end - start >= 4096 && fits()?).then(|| {
            Mapping {
                range: start..end,
                file_offset: old.file_offset.wrapping_add(start - old.range.start),
                file: Rc::clone(&old.file),
                ..*copy
            }
        })
    }
}
