//! Copies a registered `.eh_frame`, whose size nobody says.

use std::ops::Range;

use jitperf_agent::Table;

use crate::settings::Hook;
use crate::sys;

/// The rules of one function, as a table of their own: a CIE and an FDE.
#[derive(Clone)]
pub(crate) struct Fde {
    pub(crate) code: Range<usize>,
    bytes: Vec<u8>,
    /// The address that puts the FDE where it was copied from, so that its relative pointers still hold.
    address: usize,
}

impl Fde {
    fn new(cie: &EhFrameEntry, fde: &EhFrameEntry) -> Option<Self> {
        let mut bytes = [&cie.bytes[..], &fde.bytes].concat();
        // The FDE points to its CIE by the distance back to it, and the copy of the CIE starts the table.
        let cie_pointer = cie.bytes.len() + CIE_POINTER.start;
        bytes[cie_pointer..][..4].copy_from_slice(&(cie_pointer as u32).to_ne_bytes());
        let mut copy = Self { code: 0..0, bytes, address: fde.address.wrapping_sub(cie.bytes.len()) };
        let mut code = 0..0;
        copy.table().fdes(sys::CPU, |fde| code = fde.code.start as usize..fde.code.end as usize).ok()?;
        copy.code = code;
        Some(copy)
    }

    pub(crate) fn table(&self) -> Table<'_> {
        Table::new(&self.bytes, self.address as u64)
    }
}

/// A copy of a CIE or an FDE, including its length field.
struct EhFrameEntry {
    address: usize,
    bytes: Vec<u8>,
}

/// The field after an entry's length. It is 0 in a CIE.
const CIE_POINTER: Range<usize> = 4..8;
const MAX_LENGTH: u32 = 1 << 24;

impl EhFrameEntry {
    /// Returns `None` at the end of a table.
    fn read(address: usize) -> Option<Self> {
        let length = sys::read_value(address).filter(|length| (4..MAX_LENGTH).contains(length))?;
        Some(Self { address, bytes: sys::read_bytes(address, 4 + length as usize)? })
    }

    /// Where the CIE is, if this is an FDE.
    fn cie_address(&self) -> Option<usize> {
        let distance = i32::from_ne_bytes(self.bytes[CIE_POINTER].try_into().ok()?);
        (distance != 0).then(|| (self.address + CIE_POINTER.start).wrapping_sub(distance as usize))
    }
}

/// The functions of a table. libgcc is given a whole table, and LLVM's libunwind one FDE at a time.
pub(super) fn read(table: usize) -> Vec<Fde> {
    let Some(first) = EhFrameEntry::read(table) else { return Vec::new() };
    let is_whole_table = first.cie_address().is_none();
    let next = |entry: &EhFrameEntry| {
        if is_whole_table { EhFrameEntry::read(entry.address + entry.bytes.len()) } else { None }
    };
    let mut fdes = Vec::new();
    let mut cie: Option<EhFrameEntry> = None;
    for entry in std::iter::successors(Some(first), next) {
        let Some(cie_address) = entry.cie_address() else { continue };
        if cie.as_ref().is_none_or(|cie| cie.address != cie_address) {
            cie = EhFrameEntry::read(cie_address);
        }
        match cie.as_ref().and_then(|cie| Fde::new(cie, &entry)) {
            Some(fde) => fdes.push(fde),
            None => Hook::Frames.debug(format_args!("skipped the FDE at {:#x}: malformed", entry.address)),
        }
    }
    fdes
}
