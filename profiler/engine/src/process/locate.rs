//! Finds the code at an address: in a dump, a binary, a load that is about to come, or a perf map, in that order.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use jitperf_code::Detail;
use rustc_hash::FxHashMap;

use super::Process;
use crate::range_map::intersect;
use crate::{Backing, LocatedCode, Location, Mapping, Placement};

/// Bounds the memory that a process's cache takes, at about 250 bytes a location.
const MOST_CACHED: usize = 100_000;

/// Stacks pass through the same few addresses again and again.
pub(super) type LocationCache = FxHashMap<u64, CachedLocation>;

pub(super) struct CachedLocation {
    location: Rc<Location>,
    /// A location in JIT code is valid only in this generation of that code.
    generation: u32,
}

impl Process {
    #[inline]
    pub(crate) fn locate(&mut self, address: u64, time: u64) -> Rc<Location> {
        if let Some(CachedLocation { location, generation }) = self.cache.get(&address)
            && (*generation == self.jit_code.generation() || location.is_native())
        {
            return Rc::clone(location);
        }
        self.locate_anew(address, time)
    }

    fn locate_anew(&mut self, address: u64, time: u64) -> Rc<Location> {
        let mapping = self.mappings.get(address).cloned();
        if let Some(mapping) = &mapping
            && mapping.executable
        {
            self.detection.note_reached(&mapping.file);
        }
        let code = self.code_at(address, mapping.as_deref(), time);
        let location = Rc::new(Location::new(address, mapping, code));
        // Unknown code may get a name at any time.
        if !matches!(location.code, LocatedCode::Unknown) {
            if self.cache.len() >= MOST_CACHED {
                self.cache.clear();
            }
            let generation = self.jit_code.generation();
            self.cache.insert(address, CachedLocation { location: Rc::clone(&location), generation });
        }
        location
    }

    pub(crate) fn locate_uncached(&self, address: u64, time: u64) -> Location {
        let mapping = self.mappings.get(address).cloned();
        let code = self.code_at(address, mapping.as_deref(), time);
        Location::new(address, mapping, code)
    }

    /// The name of the function that starts at an address.
    pub fn function_starting_at(&self, address: u64, time: u64) -> Option<Arc<str>> {
        let location = self.locate_uncached(address, time);
        let (module, offset) = location.module()?;
        let (start, _) = module.code_around(offset)?;
        if start != offset {
            return None;
        }
        module.frames_at(offset, Detail::Frugal).pop()?.function
    }

    fn code_at(&self, address: u64, mapping: Option<&Mapping>, time: u64) -> LocatedCode {
        let loaded = self.jit_code.loaded.find(address);
        if let Some(mapping) = mapping
            && let Some((binary, address_in_binary)) = mapping.binary_at(address)
        {
            // A runtime may log code that lies in its own binary. An image of jitperf's already has all of the log.
            return match loaded {
                Ok((visible, placement)) if mapping.file.backing != Backing::Image => {
                    LocatedCode::Jit { placement: placement.clone(), visible: visible.clone() }
                }
                _ => LocatedCode::Native(Rc::clone(binary), address_in_binary),
            };
        }

        let (visible, placement) = match loaded {
            Ok(entry) => entry.clone(),
            Err(gap) => match self.presumed_at(address, time) {
                Some((range, placement)) => (intersect(&range, &gap), placement),
                None => return LocatedCode::Unknown,
            },
        };
        if placement.function.is_bytecode() {
            LocatedCode::Unknown
        } else {
            LocatedCode::Jit { placement, visible }
        }
    }

    pub(crate) fn bytecode_at(&self, address: u64, time: u64) -> Option<Placement> {
        let placement = match self.jit_code.loaded.get(address) {
            Some(placement) => placement.clone(),
            None => self.presumed_at(address, time)?.1,
        };
        placement.function.is_bytecode().then_some(placement)
    }

    /// What is taken to be where nothing has been loaded: code that is about to be logged, or else a perf map's.
    fn presumed_at(&self, address: u64, time: u64) -> Option<(Range<u64>, Placement)> {
        for feed in self.feeds.iter().rev() {
            let mut feed = feed.borrow_mut();
            // What a parent logs after a fork is not the child's. Without exact times, before and after look alike.
            if (feed.is_owned_by(self) || !feed.has_exact_times)
                && let Some(upcoming) = feed.upcoming_load(address, time, self.lasts_until)
            {
                return Some(upcoming);
            }
        }
        self.jit_code.from_perf_maps.find(address).ok().cloned()
    }
}
