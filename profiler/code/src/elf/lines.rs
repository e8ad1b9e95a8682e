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
use gimli::{DwarfPackage, EndianReader, LittleEndian, SectionId};
use jitperf_target::contents::Pinned;

use super::{Binary, debug_sections};
use crate::roots::with_suffix;
use crate::text::printable;
use crate::{Detail, Symbol};

type SectionReader = EndianReader<LittleEndian, Pinned>;

pub(super) struct DebugInfo {
    context: Context<SectionReader>,
    /// The `.dwp` file with the binary's split units.
    package: OnceCell<Option<DwarfPackage<SectionReader>>>,
}

/// A section that is missing or damaged is empty.
fn section(contents: &Bytes, name: Option<&str>) -> SectionReader {
    let bytes = name.and_then(|name| debug_sections::read(contents, name));
    SectionReader::new(bytes.unwrap_or_default().into(), LittleEndian)
}

fn path_in(text: &SectionReader) -> &Path {
    Path::new(OsStr::from_bytes(text.bytes()))
}

/// The DWARF of a file. `name_of` gives each section's name, which is different in the file of a split unit.
fn load_dwarf(
    contents: &Bytes,
    name_of: fn(SectionId) -> Option<&'static str>,
) -> Option<gimli::Dwarf<SectionReader>> {
    gimli::Dwarf::load(|id| gimli::Result::Ok(section(contents, name_of(id)))).ok()
}

impl Binary {
    fn load_debug_info(&self) -> Option<DebugInfo> {
        let has_lines = debug_sections::exists(&self.contents, ".debug_line");
        let contents = if has_lines { &self.contents } else { &self.debug_file()?.contents };
        let dwarf = load_dwarf(contents, |id| Some(id.name()))?;
        Some(DebugInfo { context: Context::from_dwarf(dwarf).ok()?, package: OnceCell::new() })
    }

    fn load_package(&self) -> Option<DwarfPackage<SectionReader>> {
        let path = with_suffix(&self.debug_search.binary, ".dwp");
        let contents = self.debug_search.read(&path).next()?;
        let empty = section(&contents, None);
        DwarfPackage::load(|id| gimli::Result::Ok(section(&contents, id.dwo_name())), empty).ok()
    }

    /// A unit that was compiled with `-gsplit-dwarf`, from the binary's `.dwp` file or else from the unit's `.dwo` file.
    fn split_unit(
        &self,
        debug_info: &DebugInfo,
        wanted: &SplitDwarfLoad<SectionReader>,
    ) -> Option<gimli::Dwarf<SectionReader>> {
        if let Some(package) = debug_info.package.get_or_init(|| self.load_package())
            && let Ok(Some(dwarf)) = package.find_cu(wanted.dwo_id, &wanted.parent)
        {
            return Some(dwarf);
        }
        let mut path = PathBuf::new();
        if let Some(directory) = &wanted.comp_dir {
            path.push(path_in(directory));
        }
        path.push(path_in(wanted.path.as_ref()?));
        self.debug_search.read(&path).find_map(|contents| {
            let mut dwarf = load_dwarf(&contents, SectionId::dwo_name)?;
            let header = dwarf.units().next().ok()??;
            if dwarf.unit(header).ok()?.dwo_id != Some(wanted.dwo_id) {
                return None;
            }
            dwarf.make_dwo(&wanted.parent);
            Some(dwarf)
        })
    }

    /// The frames at an address, innermost first. There are none without debug info.
    pub(super) fn source_frames_at(&self, address: u64, detail: Detail) -> Vec<Symbol> {
        let Some(debug_info) = self.dwarf.get_or_init(|| self.load_debug_info()) else { return Vec::new() };
        let mut lookup = debug_info.context.find_frames(address);
        let mut frames = loop {
            match lookup {
                LookupResult::Output(Ok(frames)) => break frames,
                LookupResult::Output(Err(_)) => return Vec::new(),
                LookupResult::Load { load, continuation } => {
                    #[allow(clippy::arc_with_non_send_sync, reason = "addr2line asks for an `Arc`")]
                    let unit = self.split_unit(debug_info, &load).map(Arc::new);
                    lookup = continuation.resume(unit);
                }
            }
        };
        let mut symbols = Vec::new();
        while let Ok(Some(frame)) = frames.next() {
            symbols.push(self.symbol_of(&frame, detail));
        }
        symbols
    }

    fn symbol_of(&self, frame: &addr2line::Frame<'_, SectionReader>, detail: Detail) -> Symbol {
        let mut symbol = Symbol::default();
        if let Some(function) = &frame.function
            && let Ok(name) = function.raw_name()
        {
            symbol.function = Some(self.plain_name(&printable(&name)));
        }
        if let Some(location) = &frame.location {
            symbol.column = location.column.unwrap_or(0);
            if detail == Detail::Lines
                && let Some(file) = location.file
                && let Some(line @ 1..) = location.line
            {
                symbol.source = Some((printable(file.trim_start_matches("./")).into(), line));
            }
        }
        symbol
    }
}
