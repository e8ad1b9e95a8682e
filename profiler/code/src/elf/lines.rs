//! Source lines and inlined calls from a binary's DWARF.
//!
//! addr2line's own loader is not used. It would open whatever path the DWARF names for a split unit.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use bytes::Bytes;
use gimli::{DwarfPackage, EndianReader, LittleEndian};
use jitperf_target::contents::Pinned;
use object::{CompressionFormat, Object, ObjectSection};

use super::Binary;
use crate::roots::with_suffix;
use crate::text::printable;
use crate::{Detail, Symbol};

/// A compressed section says for itself how large it is.
const LARGEST_UNPACKED_SECTION: u64 = 2 << 30;

type Reader = EndianReader<LittleEndian, Pinned>;

pub(super) struct Dwarf {
    context: Context<Reader>,
    /// The `.dwp` file with the binary's split units.
    package: OnceCell<Option<DwarfPackage<Reader>>>,
}

/// A section that is missing or damaged is empty.
fn section(contents: &Bytes, name: Option<&str>) -> Reader {
    let bytes = || {
        let data = object::File::parse(&**contents).ok()?.section_by_name(name?)?.compressed_data().ok()?;
        if data.format == CompressionFormat::None {
            return Some(contents.slice_ref(data.data));
        }
        let unpacked =
            Some(data).filter(|data| data.uncompressed_size <= LARGEST_UNPACKED_SECTION)?.decompress();
        Some(Bytes::from(unpacked.ok()?.into_owned()))
    };
    Reader::new(bytes().unwrap_or_default().into(), LittleEndian)
}

fn has_lines(contents: &Bytes) -> bool {
    object::File::parse(&**contents).is_ok_and(|elf| elf.section_by_name(".debug_line").is_some())
}

fn path_in(text: &Reader) -> &Path {
    Path::new(OsStr::from_bytes(text.bytes()))
}

impl Binary {
    fn dwarf(&self) -> Option<&Dwarf> {
        let load = || {
            let contents =
                if has_lines(&self.contents) { &self.contents } else { &self.debug_file()?.contents };
            let dwarf =
                gimli::Dwarf::load(|id| gimli::Result::Ok(section(contents, Some(id.name())))).ok()?;
            Some(Dwarf { context: Context::from_dwarf(dwarf).ok()?, package: OnceCell::new() })
        };
        self.dwarf.get_or_init(load).as_ref()
    }

    /// A unit that was compiled with `-gsplit-dwarf`.
    fn split_unit(&self, dwarf: &Dwarf, wanted: &SplitDwarfLoad<Reader>) -> Option<gimli::Dwarf<Reader>> {
        let package = dwarf.package.get_or_init(|| {
            let contents = self.debug_search.read(&with_suffix(&self.debug_search.binary, ".dwp")).next()?;
            DwarfPackage::load(
                |id| gimli::Result::Ok(section(&contents, id.dwo_name())),
                section(&contents, None),
            )
            .ok()
        });
        if let Some(Ok(Some(unit))) = package.as_ref().map(|it| it.find_cu(wanted.dwo_id, &wanted.parent)) {
            return Some(unit);
        }
        let path: PathBuf = wanted.comp_dir.iter().chain([wanted.path.as_ref()?]).map(path_in).collect();
        self.debug_search.read(&path).find_map(|contents| {
            let mut unit =
                gimli::Dwarf::load(|id| gimli::Result::Ok(section(&contents, id.dwo_name()))).ok()?;
            let id = unit.unit(unit.units().next().ok()??).ok()?.dwo_id;
            unit.make_dwo(&wanted.parent);
            (id == Some(wanted.dwo_id)).then_some(unit)
        })
    }

    /// Innermost first. There are none without debug info.
    pub(super) fn source_frames_at(&self, address: u64, detail: Detail) -> Vec<Symbol> {
        let Some(dwarf) = self.dwarf() else { return Vec::new() };
        let mut lookup = dwarf.context.find_frames(address);
        let mut frames = loop {
            match lookup {
                LookupResult::Output(Ok(frames)) => break frames,
                LookupResult::Output(Err(_)) => return Vec::new(),
                LookupResult::Load { load, continuation } => {
                    #[allow(clippy::arc_with_non_send_sync, reason = "addr2line asks for an `Arc`")]
                    let unit = self.split_unit(dwarf, &load).map(Arc::new);
                    lookup = continuation.resume(unit);
                }
            }
        };
        let source = |location: addr2line::Location<'_>| {
            let line = location.line.filter(|&line| line != 0)?;
            Some((printable(location.file?.trim_start_matches("./")).into(), line))
        };
        let symbols = std::iter::from_fn(|| frames.next().ok()?).map(|frame| Symbol {
            column: frame.location.as_ref().and_then(|at| at.column).unwrap_or(0),
            function: frame.function.and_then(|it| Some(self.plain_name(&printable(&it.raw_name().ok()?)))),
            source: frame.location.filter(|_| detail == Detail::Lines).and_then(source),
        });
        symbols.collect()
    }
}
