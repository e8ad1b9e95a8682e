//! The paths of source files.

use std::collections::BTreeMap;

use crate::{Slice, Unit};

/// As `PATH_MAX`. Many files can share one long directory, so this also bounds the memory.
const MAX_PATH: usize = 4096;

#[derive(Default)]
pub(crate) struct Files {
    paths: Vec<Vec<u8>>,
    /// From the numbers of the unit that is being read to ours.
    of_unit: BTreeMap<usize, usize>,
}

impl Files {
    pub(crate) fn start_unit(&mut self) {
        self.of_unit.clear();
    }

    /// Our number for the unit's file. One that the unit does not have gets an empty path.
    pub(crate) fn number(&mut self, unit: Unit<'_>, index: u64) -> usize {
        *self.of_unit.entry(index as usize).or_insert_with(|| {
            self.paths.push(path(unit, index).unwrap_or_default());
            self.paths.len() - 1
        })
    }

    pub(crate) fn path(&self, number: usize) -> &[u8] {
        &self.paths[number]
    }
}

fn path(unit: Unit<'_>, index: u64) -> Option<Vec<u8>> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    let parts = [file.directory(header), Some(file.path_name())].map(|part| unit.attr_string(part?).ok());
    let parts = [unit.comp_dir].into_iter().chain(parts).flatten();
    parts.clone().all(|part| part.len() <= MAX_PATH).then(|| join(parts))
}

/// Directory 0 is the unit's own, so a part may come twice.
fn join<'a>(parts: impl Iterator<Item = Slice<'a>>) -> Vec<u8> {
    parts.fold(Vec::new(), |path, part| match part.slice() {
        part if path.is_empty() || path == part || part.starts_with(b"/") => part.to_vec(),
        part => [&path, &b"/"[..], part].concat(),
    })
}
