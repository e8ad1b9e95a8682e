//! The ELF files for the sampled functions, which are called images.

use std::ops::Range;
use std::path::PathBuf;

use jitperf_cfi::Rules;
use jitperf_code::text::hex;
use jitperf_code::{Function, Module, ModuleId};
use jitperf_engine::Placement;
use jitperf_genelf::{Elf, Layout};
use jitperf_profile::{Error, Result};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::directory::Directory;
use crate::grouping::{Group, group};
use crate::keep_stacks::{self, Taken};
use crate::viewer::Need;

pub(crate) struct Image {
    pub(crate) path: PathBuf,
    pub(crate) build_id: [u8; 20],
    pub(crate) code_offset: u64,
    /// With `--keep-stacks`, the address at which to map the unwind tables, and their place in the file.
    pub(crate) tables: Option<(u64, Range<u64>)>,
}

/// One file for these functions, each at its offset.
pub(crate) fn elf_file<'a>(
    functions: &[(&'a Function, u64)],
    layout: Layout,
    with_code: bool,
) -> Result<Elf, jitperf_genelf::Error> {
    let code = |function: &'a Function| {
        if !with_code {
            return (vec![0; function.size as usize].into(), Rules::default());
        } else if layout == Layout::Ordinary {
            return (function.code(), function.rules());
        }
        (function.code(), keep_stacks::fill_gaps(&function.rules(), function.machine(), function.size))
    };
    let parts: Vec<_> =
        functions.iter().map(|&(it, _)| (it.name(), code(it), it.lines(), it.inlines())).collect();
    let described: Vec<_> = (parts.iter().zip(functions))
        .map(|((name, (code, rules), lines, inlines), &(_, offset))| {
            let function = jitperf_genelf::Function::new(name, code).at(offset).lines(lines).rules(rules);
            inlines.as_ref().map_or(function, |inlines| function.inlines(inlines))
        })
        .collect();
    jitperf_genelf::write(functions[0].0.target(), &described, layout)
}

/// What goes into one file.
pub(crate) struct Plan {
    pub(crate) functions: Group,
    pub(crate) tables_address: Option<u64>,
    /// Whether it will be mapped where its first function ran.
    pub(crate) is_in_place: bool,
}

impl Plan {
    fn build(&self, with_code: bool) -> Result<Elf, jitperf_genelf::Error> {
        let functions: Vec<_> =
            self.functions.iter().map(|(placement, offset)| (&*placement.function, *offset)).collect();
        let detached = |address| Layout::Detached { tables_distance: address - self.functions[0].0.start };
        elf_file(&functions, self.tables_address.map_or(Layout::Ordinary, detached), with_code)
    }

    pub(crate) fn write(&self, directory: &Directory) -> Result<Image> {
        let elf =
            self.build(!directory.is_nearly_full()).map_err(|error| Error::new(&directory.path, error))?;
        let id = hex(&elf.build_id[..8]);
        let path = directory.path.join(match (&self.functions[..], self.tables_address) {
            // samply treats a file of perf's name as JIT code, but takes it to hold a single function.
            ([_], None) if self.is_in_place => format!("jitted-{id}.so"),
            // libunwind finds a file's base from all its mappings, so a detached one serves a single address.
            ([(function, _)], Some(_)) => format!("jit-{id}-{:x}.so", function.start),
            _ => format!("jit-{id}.so"),
        });
        directory.write(&path, &elf.bytes)?;
        let tables = self.tables_address.map(|address| (address, elf.tables));
        Ok(Image { path, build_id: elf.build_id, code_offset: elf.code_offset, tables })
    }
}

/// The images that are mapped where their functions ran.
#[derive(Default)]
pub(crate) struct Images {
    pub(crate) files: Vec<Image>,
    /// For a function at an address, its file and its offset in that file's code.
    slots: FxHashMap<(ModuleId, u64), (usize, u64)>,
    /// With `--keep-stacks`, where unwind tables cannot go.
    pub(crate) taken: Option<Taken>,
    /// Functions near which there was no room for their tables.
    pub(crate) without_room: u64,
}

impl Images {
    /// Writes the files that `needs` lack. Those are in order of process, then of address.
    pub(crate) fn write(&mut self, needs: &[Need], directory: &Directory) -> Result<()> {
        let mut seen = FxHashSet::default();
        let is_new =
            |placement: &&Placement| !self.slots.contains_key(&key(placement)) && seen.insert(key(placement));
        let new: Vec<_> = needs.iter().map(|need| &need.placement).filter(is_new).cloned().collect();
        let plans = match &mut self.taken {
            Some(taken) => plan_detached(new, taken, needs),
            None => group(&new)
                .into_iter()
                .map(|functions| Plan { functions, tables_address: None, is_in_place: true })
                .collect(),
        };
        self.without_room +=
            plans.iter().filter(|plan| self.taken.is_some() && plan.tables_address.is_none()).count() as u64;
        let written: Vec<_> = plans.par_iter().map(|plan| plan.write(directory)).collect::<Result<_>>()?;
        for (plan, image) in plans.iter().zip(written) {
            let file = self.files.len();
            self.slots
                .extend(plan.functions.iter().map(|(placement, offset)| (key(placement), (file, *offset))));
            self.files.push(image);
        }
        Ok(())
    }

    /// The index of a function's file, and the address at which that file's first byte would lie.
    pub(crate) fn base_of(&self, placement: &Placement) -> (usize, u64) {
        let (file, offset) = self.slots[&key(placement)];
        (file, placement.start.wrapping_sub(self.files[file].code_offset + offset))
    }
}

pub(crate) fn key(placement: &Placement) -> (ModuleId, u64) {
    (placement.function.id(), placement.start)
}

fn plan_detached(mut functions: Vec<Placement>, taken: &mut Taken, needs: &[Need]) -> Vec<Plan> {
    functions.sort_by_key(|placement| placement.start);
    functions.iter().for_each(|placement| taken.add(placement.range()));
    let mut space = taken.free_space(needs.iter().map(|need| need.at.time).min().unwrap_or(0));
    let place = |placement: Placement| {
        // The tables' size does not depend on where they go, so a trial finds it.
        let mut plan = Plan {
            tables_address: Some(placement.start),
            functions: vec![(placement, 0)],
            is_in_place: true,
        };
        let size = plan.build(true).map_or(0, |elf| elf.tables.end - elf.tables.start);
        plan.tables_address = space.take(&plan.functions[0].0, size);
        plan.tables_address.into_iter().for_each(|start| taken.add(start..start + size));
        plan
    };
    functions.into_iter().map(place).collect()
}
