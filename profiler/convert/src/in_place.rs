//! The images that are mapped where their functions ran.
//!
//! A mapping is added just before the first sample that needs it, and covers only the part of the function that is
//! visible then. That one rule handles reuse, moves, forks, later `mprotect`s and dumps on another clock.

use std::mem;
use std::ops::Range;
use std::rc::Rc;

use jitperf_code::{Module, ModuleId};
use jitperf_engine::{Location, NamedThread, Placement, Process, ProcessId};
use jitperf_perf_data::{Mmap, Schema};
use jitperf_profile::Result;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::directory::ImageDirectory;
use crate::grouping;
use crate::image::{Image, ImageKind, ImagePlan};
use crate::keep_stacks::UsedAddresses;
use crate::mappings::{self, AddedRecord, Insertion};
use crate::viewer::{self, ViewerState};

/// One mapping serves neighbours this close. It is less than a page, so no other mapping can lie between them.
const LARGEST_GAP: u64 = 2048;

/// Identifies a function at one address. A function that moves has another key afterwards.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PlacementKey {
    function: ModuleId,
    start: u64,
}

impl PlacementKey {
    #[inline]
    pub(crate) fn of(placement: &Placement) -> Self {
        Self { function: placement.function.id(), start: placement.start }
    }
}

/// A part of a function that has to be mapped.
struct NeededMapping {
    at: Insertion,
    process: ProcessId,
    /// The process's first thread.
    leader: Rc<NamedThread>,
    range: Range<u64>,
    placement: Placement,
    /// The serial number of the recorded mapping that the function lies in.
    underneath: Option<u64>,
    /// Whether other code has been sampled at these addresses.
    replaces_code: bool,
    /// Whether the mapping can come sooner than it is needed without misnaming a sample.
    may_come_early: bool,
}

/// Which image holds a function, and where that image lies in the process.
#[derive(Clone, Copy, PartialEq, Eq)]
struct ImagePosition {
    /// An index into [`InPlaceImages::images`].
    image: usize,
    /// The address that the file's first byte would have.
    base: u64,
}

#[derive(Default)]
pub(crate) struct InPlaceImages {
    images: Vec<Image>,
    positions: FxHashMap<PlacementKey, ImagePosition>,
    /// The mappings that the current batch needs.
    needed: Vec<NeededMapping>,
    is_past_first_batch: bool,
    /// With `--keep-stacks`, where unwind tables cannot go.
    used_addresses: Option<UsedAddresses>,
    /// How many functions had no room for their unwind tables nearby.
    without_tables: u64,
}

impl InPlaceImages {
    /// For `--keep-stacks`.
    pub(crate) fn with_mapped_tables(used_addresses: UsedAddresses) -> Self {
        Self { used_addresses: Some(used_addresses), ..Self::default() }
    }

    /// Has the function at `location` mapped before the current sample. `visible` is the part that no other code hides.
    pub(crate) fn require_mapping(
        &mut self,
        location: &Location,
        placement: &Placement,
        visible: &Range<u64>,
        process: &Process,
        viewer: &mut ViewerState,
        at: Insertion,
    ) {
        // perf's own unwinders find a file's base only from a mapping at offset 0.
        let range = if self.used_addresses.is_some() { placement.range() } else { visible.clone() };
        let replaces_code = viewer.show(location, placement, range.clone());
        self.needed.push(NeededMapping {
            at,
            process: process.id,
            leader: Rc::clone(&process.leader),
            range,
            placement: placement.clone(),
            underneath: viewer::underneath(location),
            replaces_code,
            may_come_early: !replaces_code && !viewer.has_nameless_code(),
        });
    }

    /// Writes the images that the batch lacks, and returns them.
    pub(crate) fn write(&mut self, directory: &ImageDirectory) -> Result<&[Image]> {
        self.needed.sort_by_key(|needed| (needed.process, needed.underneath, needed.range.start));
        let plans = self.plan();
        let written: Vec<_> = plans.par_iter().map(|plan| plan.write(directory)).collect::<Result<_>>()?;
        let first_new = self.images.len();
        for (plan, image) in plans.iter().zip(written) {
            for member in &plan.members {
                let key = PlacementKey { function: member.function.id(), start: member.address };
                let base = member.address.wrapping_sub(image.code_offset + member.offset);
                self.positions.insert(key, ImagePosition { image: self.images.len(), base });
            }
            self.images.push(image);
        }
        Ok(&self.images[first_new..])
    }

    /// Plans images for the needed functions that are in none yet.
    fn plan(&mut self) -> Vec<ImagePlan> {
        let mut seen = FxHashSet::default();
        let mut new = Vec::new();
        for NeededMapping { placement, .. } in &self.needed {
            let key = PlacementKey::of(placement);
            if !self.positions.contains_key(&key) && seen.insert(key) {
                new.push(placement);
            }
        }
        let Some(used_addresses) = &mut self.used_addresses else { return grouping::plan(&new) };
        let earliest = self.needed.iter().map(|needed| needed.at.time).min().unwrap_or(0);
        let plans = used_addresses.plan(new, earliest);
        self.without_tables +=
            plans.iter().filter(|plan| matches!(plan.kind, ImageKind::InPlace)).count() as u64;
        plans
    }

    /// The records that map what the batch needs. [`Self::write`] must have been called first.
    pub(crate) fn take_mappings(&mut self, schema: &Schema) -> Vec<AddedRecord> {
        let needed = mem::take(&mut self.needed);
        let mut records = Vec::new();
        for neighbours in needed.chunk_by(|lower, upper| self.can_share_mapping(lower, upper)) {
            self.add_mapping(neighbours, schema, &mut records);
        }
        self.is_past_first_batch = true;
        records
    }

    /// perf's time is quadratic in the number of mappings, so neighbours share one where they can. After the first batch
    /// they cannot, since an earlier batch may have mapped another function between them.
    fn can_share_mapping(&self, lower: &NeededMapping, upper: &NeededMapping) -> bool {
        !self.is_past_first_batch
            && lower.may_come_early
            && upper.may_come_early
            && lower.process == upper.process
            && lower.underneath == upper.underneath
            && upper.range.start.wrapping_sub(lower.range.end) <= LARGEST_GAP
            && self.position_of(lower) == self.position_of(upper)
    }

    fn position_of(&self, needed: &NeededMapping) -> ImagePosition {
        self.positions[&PlacementKey::of(&needed.placement)]
    }

    /// Adds one mapping that covers all of `neighbours`, which are in ascending order.
    fn add_mapping(&self, neighbours: &[NeededMapping], schema: &Schema, records: &mut Vec<AddedRecord>) {
        let first = &neighbours[0];
        let last = &neighbours[neighbours.len() - 1];
        let at = neighbours.iter().map(|needed| needed.at).min().unwrap_or(first.at);
        let pid = first.leader.pid;
        let position = self.position_of(first);
        let image = &self.images[position.image];

        if let Some(tables) = &image.tables {
            // libunwind caches rules by address, and perf clears that cache only at an `exec`.
            if first.replaces_code {
                let record = schema.false_exec(pid, first.leader.name().as_bytes(), at.time);
                records.push(AddedRecord { at, record });
            }
            if !tables.in_file.is_empty() {
                let range = tables.address..tables.address + (tables.in_file.end - tables.in_file.start);
                let mmap = mappings::of_image(pid, range, tables.in_file.start, &image.path);
                records.push(AddedRecord::mapping(schema, &Mmap { executable: false, ..mmap }, at));
            }
        }
        let file_offset = first.range.start.wrapping_sub(position.base);
        let mmap = mappings::of_image(pid, first.range.start..last.range.end, file_offset, &image.path);
        records.push(AddedRecord::mapping(schema, &mmap, at));
    }

    /// How many functions have got no mapping of their unwind tables since the last call.
    pub(crate) fn take_count_without_tables(&mut self) -> u64 {
        mem::take(&mut self.without_tables)
    }
}
