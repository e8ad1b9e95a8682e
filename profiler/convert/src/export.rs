//! `jitperf elf`: an ELF file for each function of a dump, named as by `perf inject --jit`.

use std::collections::hash_map::Entry;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use jitperf_code::{Change, CodeLog, DumpReader, Effect, JitFunction};
use jitperf_profile::{Error, Finding, InFile, Result};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::image::{ImageKind, ImagePlan, MachineCode, Member};

/// The result of [`export_elf`].
pub struct Exported {
    /// How many files were written.
    pub files: usize,
    /// What is wrong with the dump.
    pub findings: Vec<Finding>,
}

struct ExportedFile {
    name: String,
    function: Arc<JitFunction>,
    address: u64,
}

/// Writes `jitted-PID-INDEX.so` into `directory` for every function of a dump.
pub fn export_elf(dump: &Path, directory: &Path) -> Result<Exported> {
    let (mut reader, changes) = DumpReader::whole(dump, 0)?;
    fs::create_dir_all(directory).in_file(directory)?;
    let files = name_files(changes);
    let count = files.len();
    files.into_par_iter().try_for_each(|file| file.write(directory))?;
    Ok(Exported { files: count, findings: reader.take_findings().into_iter().map(Finding::from).collect() })
}

fn name_files(changes: Vec<Change>) -> Vec<ExportedFile> {
    let functions = changes.into_iter().filter_map(|change| match change.effect {
        Effect::Load { function, .. } if !function.is_bytecode() => Some(function),
        _ => None,
    });
    let mut files = Vec::new();
    let mut first_with_index = FxHashMap::default();
    for (number, function) in functions.enumerate() {
        let Some(load) = function.load() else { continue };
        let stem = format!("jitted-{}-{}", load.pid, load.code_index);
        let name = match first_with_index.entry((load.pid, load.code_index)) {
            Entry::Vacant(entry) => {
                entry.insert(Arc::clone(&function));
                format!("{stem}.so")
            }
            // Damage can repeat a whole load.
            Entry::Occupied(first) if first.get().load() == Some(load) => continue,
            // Some producers give several functions one index.
            Entry::Occupied(_) => format!("{stem}-{number}.so"),
        };
        files.push(ExportedFile { name, address: load.code_addr, function });
    }
    files
}

impl ExportedFile {
    fn write(self, directory: &Path) -> Result<()> {
        let path = directory.join(self.name);
        let member = Member { function: self.function, address: self.address, offset: 0 };
        let plan = ImagePlan { members: vec![member], kind: ImageKind::Exported };
        let elf = plan.build(MachineCode::Included).map_err(|error| Error::new(&path, error))?;
        fs::write(&path, elf.bytes).in_file(&path)
    }
}
