//! The ELF files for the sampled functions.

use std::ops::Range;
use std::path::PathBuf;

use jitperf_genelf::{Elf, Function, Layout};
use rustc_hash::FxHashMap;

use super::grouping::{Group, group};
use super::keep_stacks::{self, FreeSpace};
use super::output::Output;
use super::uses::Use;
use crate::error::Result;
use crate::jit::{FunctionId, JitCode, Placement};
use crate::session::Session;
use crate::text::{counted, hex};
use crate::{Error, Finding, parallel};

pub(super) struct Image {
    pub(super) path: PathBuf,
    pub(super) build_id: [u8; 20],
    pub(super) code_offset: u64,
    /// With `--keep-stacks`, the address at which to map the unwind tables, and their place in the file.
    pub(super) tables: Option<(u64, Range<u64>)>,
}

pub(super) struct Images {
    pub(super) files: Vec<Image>,
    /// For a function at an address, its file and its offset in that file's code.
    slots: FxHashMap<(FunctionId, u64), (usize, u64)>,
}

/// What goes into one file.
struct Plan {
    functions: Group,
    tables_address: Option<u64>,
}

impl Images {
    pub(super) fn write(
        session: &Session,
        uses: &[(Use, u64)],
        keep_stacks: bool,
        output: &mut Output,
        findings: &mut Vec<Finding>,
    ) -> Result<Self> {
        let jit = &session.jit;
        let mut sampled: Vec<_> = uses.iter().map(|(used, _)| used.placement).collect();
        sampled.sort_unstable_by_key(|placement| {
            (placement.function.source, placement.start, placement.function)
        });
        sampled.dedup_by_key(|placement| (placement.function, placement.start));
        let plans = if keep_stacks {
            plan_detached(session, uses, sampled, findings)
        } else {
            group(jit, &sampled)
                .into_iter()
                .map(|functions| Plan { functions, tables_address: None })
                .collect()
        };
        if !plans.is_empty() {
            output.create_image_directory()?;
        }

        let output = &*output;
        let files = parallel::map(&plans, |plan| {
            let elf = plan.build(jit).map_err(|error| Error::new(output.path(), error))?;
            let path = output.write_image(&plan.file_name(&elf), &elf.bytes)?;
            let tables = plan.tables_address.map(|address| (address, elf.tables));

            Ok(Image { path, build_id: elf.build_id, code_offset: elf.code_offset, tables })
        });
        let slots = plans.iter().enumerate().flat_map(|(file, plan)| {
            plan.functions
                .iter()
                .map(move |&(placement, offset)| ((placement.function, placement.start), (file, offset)))
        });
        Ok(Self { files: files.into_iter().collect::<Result<_>>()?, slots: slots.collect() })
    }

    /// The index of a function's file, and the address at which that file's first byte would lie.
    pub(super) fn base_of(&self, placement: &Placement) -> (usize, u64) {
        let (file, offset) = self.slots[&(placement.function, placement.start)];
        (file, placement.start.wrapping_sub(self.files[file].code_offset + offset))
    }
}

impl Plan {
    fn file_name(&self, elf: &Elf) -> String {
        let id = hex(&elf.build_id[..8]);
        match (&self.functions[..], self.tables_address) {
            // samply treats a file of perf's name as JIT code, but takes it to hold a single function.
            ([_], None) => format!("jitted-{id}.so"),
            // libunwind finds a file's base from all its mappings, so a detached one serves a single address.
            ([(function, _)], Some(_)) => format!("jit-{id}-{:x}.so", function.start),
            _ => format!("jit-{id}.so"),
        }
    }

    fn build(&self, jit: &JitCode) -> Result<Elf, jitperf_genelf::Error> {
        let parts: Vec<_> = (self.functions.iter())
            .map(|(placement, _)| {
                let id = placement.function;
                let mut rules = jit.rules(id);
                if self.tables_address.is_some() {
                    rules = keep_stacks::fill_gaps(&rules, jit.machine(id), placement.size).into();
                }
                (jit.name(id), jit.code(placement), jit.lines(id), rules)
            })
            .collect();
        let functions: Vec<_> = (parts.iter().zip(&self.functions))
            .map(|((name, code, lines, rules), &(_, offset))| {
                Function::new(name, code).at(offset).lines(lines).rules(rules)
            })
            .collect();
        let first = self.functions[0].0;
        let layout = self
            .tables_address
            .map_or(Layout::Ordinary, |address| Layout::Detached { tables_distance: address - first.start });
        jitperf_genelf::write(jit.target(first.function), &functions, layout)
    }
}

fn plan_detached(
    session: &Session,
    uses: &[(Use, u64)],
    mut sampled: Vec<Placement>,
    findings: &mut Vec<Finding>,
) -> Vec<Plan> {
    sampled.sort_by_key(|placement| placement.start);
    let mut space = FreeSpace::new(&session.processes, uses);
    let place = |placement: Placement| {
        // The tables' size does not depend on where they go, so a trial finds it.
        let mut plan = Plan { functions: vec![(placement, 0)], tables_address: Some(placement.start) };
        let size = plan.build(&session.jit).map_or(0, |elf| elf.tables.end - elf.tables.start);
        plan.tables_address = space.take(&placement, size);
        plan
    };
    let plans: Vec<_> = sampled.into_iter().map(place).collect();
    let homeless = plans.iter().filter(|plan| plan.tables_address.is_none()).count() as u64;
    findings.extend((homeless > 0).then(|| {
        let cause = format!(
            "there is no unused address near {} to map unwind tables at",
            counted(homeless, "function")
        );
        Finding::fault(&session.recording.path, cause, "convert without --keep-stacks")
    }));
    plans
}
