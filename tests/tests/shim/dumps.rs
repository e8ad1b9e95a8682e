//! What the preload library has left in a test's directory.

use std::fs;
use std::path::{Path, PathBuf};

use jitdump_format::{Dump, Record};
use jitperf_tests::Scratch;

/// A load, with what the records before it say.
#[derive(Debug, Default)]
pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) address: u64,
    pub(crate) code: Vec<u8>,
    pub(crate) has_rules: bool,
    /// Each as `FILE:LINE`.
    pub(crate) lines: Vec<String>,
    /// The names in each stack of inlined frames, from the innermost out.
    pub(crate) inlined: Vec<String>,
}

pub(crate) fn files(directory: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|it| it.path())
        .collect()
}

pub(crate) fn paths(scratch: &Scratch) -> Vec<PathBuf> {
    files(scratch.root(), "jitted-")
        .iter()
        .filter(|it| it.is_dir())
        .flat_map(|it| files(it, "jit-"))
        .collect()
}

/// The functions of all dumps.
pub(crate) fn functions(scratch: &Scratch) -> Vec<Function> {
    let (mut functions, mut next) = (Vec::new(), Function::default());
    for bytes in paths(scratch).iter().map(|path| fs::read(path).unwrap()) {
        for entry in Dump::parse(&bytes).unwrap().records() {
            match entry.unwrap().record {
                Record::UnwindingInfo(_) => next.has_rules = true,
                Record::DebugInfo(info) => {
                    next.lines = info
                        .entries()
                        .map(|row| format!("{}:{}", row.file.escape_ascii(), row.line))
                        .collect();
                    for inlines in info.inline_info().iter().map(|info| info.read(u64::MAX).unwrap()) {
                        next.inlined.extend(inlines.rows().map(|(_, frames)| {
                            frames
                                .map(|frame| frame.name.escape_ascii().to_string())
                                .collect::<Vec<_>>()
                                .join(" ")
                        }));
                    }
                }
                Record::Load(load) => functions.push(Function {
                    name: String::from_utf8_lossy(load.name).into_owned(),
                    address: load.code_addr,
                    code: load.code.to_vec(),
                    ..std::mem::take(&mut next)
                }),
                _ => {}
            }
        }
    }
    functions
}

pub(crate) fn names(scratch: &Scratch) -> Vec<String> {
    functions(scratch).into_iter().map(|function| function.name).collect()
}

/// Deletes the maps that processes with a dump have written to `/tmp`, and gives their text.
pub(crate) fn take_perf_maps(scratch: &Scratch) -> String {
    let mut text = String::new();
    for dump in paths(scratch) {
        let name =
            dump.file_name().unwrap().to_string_lossy().replace("jit-", "perf-").replace(".dump", ".map");
        let map = Path::new("/tmp").join(name);
        if let Ok(bytes) = fs::read(&map) {
            text += &String::from_utf8_lossy(&bytes);
            fs::remove_file(map).unwrap();
        }
    }
    text
}
