use std::fs;
use std::path::Path;
use std::sync::Arc;

use jitperf_code::{CodeLog, DumpReader, Effect, Function};
use jitperf_genelf::Layout;
use jitperf_profile::{Error, Finding, InFile, Result};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::images::elf_file;

/// Writes `jitted-PID-INDEX.so` into `directory` for every function of a dump.
///
/// Returns how many files that made, and what is wrong with the dump.
pub fn export_elf(dump: &Path, directory: &Path) -> Result<(usize, Vec<Finding>)> {
    let (mut reader, changes) = DumpReader::whole(dump, 0)?;
    fs::create_dir_all(directory).in_file(directory)?;
    let functions = changes.into_iter().filter_map(|change| match change.effect {
        Effect::Load { function, .. } if !function.is_bytecode() => Some(function),
        _ => None,
    });
    // Damage can repeat a load, and some producers repeat an index. Only the latter is a new function.
    let (mut first_with_index, mut files) = (FxHashMap::default(), Vec::<(Arc<Function>, String)>::new());
    for (number, function) in functions.enumerate() {
        let Some(load) = function.load() else { continue };
        let stem = format!("jitted-{}-{}", load.pid, load.code_index);
        let name =
            match files.get(*first_with_index.entry((load.pid, load.code_index)).or_insert(files.len())) {
                None => format!("{stem}.so"),
                Some((first, _)) if first.load() == Some(load) => continue,
                Some(_) => format!("{stem}-{number}.so"),
            };
        files.push((function, name));
    }
    let count = files.len();
    files.into_par_iter().try_for_each(|(function, name)| {
        let path = directory.join(name);
        let elf =
            elf_file(&[(&function, 0)], Layout::Ordinary, true).map_err(|error| Error::new(&path, error))?;
        fs::write(&path, elf.bytes).in_file(&path)
    })?;
    Ok((count, reader.take_findings().into_iter().map(Finding::from).collect()))
}
