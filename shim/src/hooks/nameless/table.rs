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
    /// Where the table would lie, for the FDE to be where it was copied from.
    address: usize,
}

impl Fde {
    fn new(cie: &Entry, fde: &Entry) -> Option<Self> {
        let mut bytes = [&cie.bytes[..], &fde.bytes].concat();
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

/// A CIE or an FDE, with its length.
struct Entry {
    address: usize,
    bytes: Vec<u8>,
}

const CIE_POINTER: Range<usize> = 4..8;
const MAX_LENGTH: u32 = 1 << 24;

impl Entry {
    /// Gives nothing at the end of a table.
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
    let Some(first) = Entry::read(table) else { return Vec::new() };
    let is_whole = first.cie_address().is_none();
    let next = |entry: &Entry| is_whole.then(|| Entry::read(entry.address + entry.bytes.len()))?;
    let (mut fdes, mut cie) = (Vec::new(), None::<Entry>);
    for entry in std::iter::successors(Some(first), next) {
        let Some(cie_address) = entry.cie_address() else { continue };
        cie = cie.filter(|cie| cie.address == cie_address).or_else(|| Entry::read(cie_address));
        match cie.as_ref().and_then(|cie| Fde::new(cie, &entry)) {
            Some(fde) => fdes.push(fde),
            None => Hook::Frames.debug(format_args!("skipped the FDE at {:#x}: malformed", entry.address)),
        }
    }
    fdes
}
