//! Finds CPython in another process.

use std::ffi::CStr;
use std::path::PathBuf;

use jitperf_cpython::{Cpython, UnknownCpython};
use jitperf_target::procfs::{self, MemoryMap};
use jitperf_target::{Target, contents};
use object::{Object, ObjectSegment, ObjectSymbol};
use rustc_hash::FxHashMap;

/// Whether a library with this path may be CPython. Programs may have any name.
pub(super) fn may_be_libpython(path: &[u8]) -> bool {
    path.rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(b"libpython"))
}

/// The interpreter, and the file that it is in.
pub(super) fn interpreter(pid: u32) -> Option<(PathBuf, Result<Cpython, UnknownCpython>)> {
    let (target, program) = (Target::of(pid)?, procfs::program(pid)?);
    let in_file = |map: MemoryMap| {
        let path = procfs::path_of(&map)?.to_owned();
        let opened = if path == program {
            target.open_program()
        } else if may_be_libpython(path.as_os_str().as_encoded_bytes()) {
            target.open_listed(&map)
        } else {
            return None;
        };
        let contents = contents::of(&opened.ok()?).ok()?;
        let file = object::File::parse(&*contents).ok()?;
        let bias = map.address.0.wrapping_sub(file.segments().next()?.address());
        let symbols = file.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
        let symbols = symbols.filter_map(|symbol| Some((symbol.name_bytes().ok()?, symbol.address())));
        let symbols: FxHashMap<_, _> =
            symbols.filter(|(name, _)| name.starts_with(b"Py") || name.starts_with(b"_Py")).collect();
        // A program that embeds CPython may have copies of some of its variables, but has no function of it.
        symbols.get(&b"Py_Initialize"[..])?;
        Some((
            path,
            Cpython::identify(pid, |name: &CStr| Some(symbols.get(name.to_bytes())?.wrapping_add(bias)))?,
        ))
    };
    procfs::mappings(pid).ok()?.into_iter().filter(|map| map.offset == 0).find_map(in_file)
}
