//! Made-up addresses for functions that cannot be mapped where they ran.
//!
//! A recording that is written as it goes learns of its functions a few at a time, in no order. With a file for
//! each, perf takes quadratic time; with files that overlap, Hotspot loses names. So each batch's new functions
//! are lined up in one image, a shelf, at addresses that no process can have. Interpreted functions, which
//! ran at no address, go there too.

use std::sync::Arc;

use jitperf_code::{Function, Module, ModuleId};
use jitperf_engine::Placement;
use jitperf_perf_data::Schema;
use jitperf_profile::Result;
use rustc_hash::FxHashMap;

use crate::directory::Directory;
use crate::images::{Image, Plan};
use crate::mappings::{Addition, of_image};
use crate::viewer::{Insertion, Viewer};

/// Above user space with five levels of page tables, and below the kernel.
const FIRST_SHELF: u64 = 1 << 57;
const SHELF_BITS: u32 = 32;
/// A shelf that has this much code gets no more.
const FULL: u64 = 16 << 20;
/// So many functions stay where they ran, in a batch and in all, so that a small VM's have their true addresses.
const IN_PLACE: [u32; 2] = [16, 256];

#[derive(Default)]
pub(crate) struct Shelves {
    /// The address of each function that has been sampled, unless it stays where it ran.
    homes: FxHashMap<ModuleId, Option<u64>>,
    in_place: [u32; 2],
    /// Each shelf that has been written, with the size of its code.
    pub(crate) written: Vec<(Image, u64)>,
    open: Vec<(Plan, u64)>,
    /// The shelves to map, with the pid of each.
    needs: Vec<(Insertion, u32, u64)>,
}

impl Shelves {
    /// Where the function is in the recording, unless it stays where it ran.
    #[inline]
    pub(crate) fn home(&mut self, function: &Arc<Function>, directory: &Directory) -> Option<u64> {
        if let Some(&home) = self.homes.get(&function.id()) {
            return home;
        }
        let stays = self.in_place.iter().zip(IN_PLACE).all(|(&count, most)| count < most)
            && !directory.is_nearly_full();
        self.in_place.iter_mut().for_each(|count| *count += u32::from(stays));
        let home = (!stays).then(|| self.shelve(function));
        self.homes.insert(function.id(), home);
        home
    }

    #[inline]
    pub(crate) fn home_of_interpreted(&mut self, function: &Arc<Function>) -> u64 {
        self.homes.get(&function.id()).copied().flatten().unwrap_or_else(|| {
            let home = self.shelve(function);
            self.homes.insert(function.id(), Some(home));
            home
        })
    }

    fn shelve(&mut self, function: &Arc<Function>) -> u64 {
        let has_room = |(plan, size): &(Plan, u64)| {
            *size < FULL && plan.functions[0].0.function.target() == function.target()
        };
        let index = self.open.iter().position(has_room).unwrap_or_else(|| {
            self.open.push((Plan { functions: Vec::new(), tables_address: None, is_in_place: false }, 0));
            self.open.len() - 1
        });
        let (plan, size) = &mut self.open[index];
        let offset = size.next_multiple_of(16);
        *size = offset + u64::from(function.size);
        let start = FIRST_SHELF + (((self.written.len() + index) as u64) << SHELF_BITS) + offset;
        plan.functions.push((Placement { function: Arc::clone(function), start, time: 0 }, offset));
        start
    }

    /// Sees to it that the shelf with this address is mapped.
    #[inline]
    pub(crate) fn need(&mut self, address: u64, viewer: &mut Viewer, pid: u32, at: Insertion) {
        let shelf = (address - FIRST_SHELF) >> SHELF_BITS;
        if viewer.shelves.insert(shelf) {
            self.needs.push((at, pid, shelf));
        }
    }

    /// Writes the open shelves, and gives the mappings that the batch needs.
    pub(crate) fn write(&mut self, directory: &Directory, schema: &Schema) -> Result<Vec<Addition>> {
        self.in_place[0] = 0;
        for (plan, size) in self.open.drain(..) {
            self.written.push((plan.write(directory)?, size));
        }
        let mapping = |(at, pid, shelf): (Insertion, u32, u64)| {
            let ((image, size), start) = (&self.written[shelf as usize], FIRST_SHELF + (shelf << SHELF_BITS));
            (at, schema.mmap(&of_image(pid, start..start + size, image.code_offset, &image.path), at.time))
        };
        Ok(self.needs.drain(..).map(mapping).collect())
    }
}
