use std::fs;
use std::path::Path;

use jitperf_genelf::{Function, Layout};
use rustc_hash::FxHashMap;

use crate::error::{InFile, Result};
use crate::jit::DumpFile;
use crate::{Error, Finding, parallel};

/// Writes `jitted-PID-INDEX.so` into `directory` for every function of a dump.
///
/// Returns how many files that made, and what is wrong with the dump.
pub fn export_elf(dump: &Path, directory: &Path) -> Result<(usize, Vec<Finding>)> {
    let dump = DumpFile::open(dump)?;
    fs::create_dir_all(directory).in_file(directory)?;
    // Damage can repeat a load, and some producers repeat an index. Only the latter is a new function.
    let mut seen = FxHashMap::default();
    let files: Vec<_> = (0..dump.function_count())
        .filter_map(|function| {
            let load = dump.load(function)?;
            let stem = format!("jitted-{}-{}", load.pid, load.code_index);
            match *seen.entry((load.pid, load.code_index)).or_insert(function) {
                first if first == function => Some((function, load, format!("{stem}.so"))),
                first if dump.load(first) == Some(load) => None,
                _ => Some((function, load, format!("{stem}-{function}.so"))),
            }
        })
        .collect();
    let written = parallel::map(&files, |(function, load, file_name)| {
        let path = directory.join(file_name);
        let (name, lines) = (dump.name(*function), dump.lines(*function));
        let rules = dump.analyse(*function).map(|analysis| analysis.rules).unwrap_or_default();
        let function = Function::new(&name, load.code).lines(&lines).rules(&rules);
        let elf = jitperf_genelf::write(dump.target(), &[function], Layout::Ordinary)
            .map_err(|error| Error::new(&path, error))?;
        fs::write(&path, elf.bytes).in_file(&path)
    });
    written.into_iter().collect::<Result<()>>()?;
    let count = files.len();
    Ok((count, dump.findings))
}
