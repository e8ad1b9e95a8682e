//! The images that are mapped at synthetic addresses, which no process can have.
//!
//! A live recording learns of its functions a few at a time, in no order. With a file for each function, perf takes
//! quadratic time. With files that overlap, Hotspot loses names. So the new functions of each batch are lined up in one
//! image at synthetic addresses, and the call chains are rewritten to match. Interpreted functions, which ran at no
//! address, go there too, in images of their own.

use std::sync::Arc;

use jitperf_code::{JitFunction, Module, ModuleId};
use jitperf_engine::FIRST_SYNTHETIC_ADDRESS;
use jitperf_perf_data::Schema;
use jitperf_profile::Result;
use rustc_hash::FxHashMap;

use crate::directory::ImageDirectory;
use crate::image::{Image, ImageKind, ImagePlan, Member};
use crate::mappings::{self, AddedRecord, Insertion};
use crate::viewer::ViewerState;

/// The distance from the start of one image to the start of the next.
const IMAGE_SPACING: u64 = 1 << 32;
/// An image that has this much code gets no more.
const FULL_IMAGE: u64 = 16 << 20;
/// The first functions stay in place, so that those of a small VM have their true addresses.
const MOST_IN_PLACE: u32 = 256;
const MOST_IN_PLACE_IN_A_BATCH: u32 = 16;

/// An image that has to be mapped in a process.
struct NeededImage {
    at: Insertion,
    pid: u32,
    number: usize,
}

/// The images are numbered in the order of `written`, and then of `planned`.
#[derive(Default)]
pub(crate) struct SyntheticImages {
    /// The address of each function that has been sampled, or `None` if the function stays in place.
    addresses: FxHashMap<ModuleId, Option<u64>>,
    in_place: u32,
    in_place_in_batch: u32,
    written: Vec<Image>,
    planned: Vec<ImagePlan>,
    needed: Vec<NeededImage>,
}

fn start_of_image(number: usize) -> u64 {
    FIRST_SYNTHETIC_ADDRESS + number as u64 * IMAGE_SPACING
}

impl SyntheticImages {
    /// The function's synthetic address, or `None` if the function stays in place.
    #[inline]
    pub(crate) fn address_of_compiled(
        &mut self,
        function: &Arc<JitFunction>,
        directory: &ImageDirectory,
    ) -> Option<u64> {
        if let Some(&address) = self.addresses.get(&function.id()) {
            return address;
        }
        let stays_in_place = self.in_place < MOST_IN_PLACE
            && self.in_place_in_batch < MOST_IN_PLACE_IN_A_BATCH
            && !directory.is_nearly_full();
        if !stays_in_place {
            return Some(self.add(function));
        }
        self.in_place += 1;
        self.in_place_in_batch += 1;
        self.addresses.insert(function.id(), None);
        None
    }

    #[inline]
    pub(crate) fn address_of_interpreted(&mut self, function: &Arc<JitFunction>) -> u64 {
        match self.addresses.get(&function.id()) {
            Some(&Some(address)) => address,
            _ => self.add(function),
        }
    }

    /// Appends the function to an image of this batch, and returns the function's address.
    fn add(&mut self, function: &Arc<JitFunction>) -> u64 {
        let has_room = |plan: &ImagePlan| {
            let first = &plan.members[0].function;
            let is_alike =
                first.target() == function.target() && first.is_interpreted() == function.is_interpreted();
            is_alike && plan.code_size() < FULL_IMAGE
        };
        let index = self.planned.iter().position(has_room).unwrap_or(self.planned.len());
        if index == self.planned.len() {
            self.planned.push(ImagePlan { members: Vec::new(), kind: ImageKind::Synthetic });
        }
        let plan = &mut self.planned[index];
        let offset = plan.code_size().next_multiple_of(16);
        let address = start_of_image(self.written.len() + index) + offset;
        plan.members.push(Member { function: Arc::clone(function), address, offset });
        self.addresses.insert(function.id(), Some(address));
        address
    }

    /// Has the image with this address mapped before the current sample, unless the process has it already.
    #[inline]
    pub(crate) fn require_mapping(
        &mut self,
        address: u64,
        viewer: &mut ViewerState,
        pid: u32,
        at: Insertion,
    ) {
        let number = ((address - FIRST_SYNTHETIC_ADDRESS) / IMAGE_SPACING) as usize;
        if viewer.show_synthetic_image(number) {
            self.needed.push(NeededImage { at, pid, number });
        }
    }

    /// Writes the images of this batch, and returns them.
    pub(crate) fn write(&mut self, directory: &ImageDirectory) -> Result<&[Image]> {
        self.in_place_in_batch = 0;
        let first_new = self.written.len();
        for plan in self.planned.drain(..) {
            self.written.push(plan.write(directory)?);
        }
        Ok(&self.written[first_new..])
    }

    /// The records that map what the batch needs. [`Self::write`] must have been called first.
    pub(crate) fn take_mappings(&mut self, schema: &Schema) -> Vec<AddedRecord> {
        let mut records = Vec::new();
        for NeededImage { at, pid, number } in self.needed.drain(..) {
            let image = &self.written[number];
            let start = start_of_image(number);
            let mmap =
                mappings::of_image(pid, start..start + image.code_size, image.code_offset, &image.path);
            records.push(AddedRecord::mapping(schema, &mmap, at));
        }
        records
    }
}
