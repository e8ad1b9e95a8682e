use super::constants::*;
use crate::{Cfa, Cpu, Saved};

/// How FDEs give the address of their code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pointers {
    /// In 32 bits, from the FDE itself. The code must be within 2 GiB of the table.
    Relative,
    /// As a whole address.
    Absolute,
}

/// Appends an `.eh_frame` section to a buffer: one CIE, then an FDE for each [`Program`](super::Program).
#[derive(Debug)]
pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    cpu: Cpu,
    address: u64,
    pointers: Pointers,
    big_endian: bool,
}

impl<'a> Writer<'a> {
    /// Starts a section that will lie at `address`, and writes its CIE.
    #[inline(always)]
    pub fn new(out: &'a mut Vec<u8>, cpu: Cpu, address: u64, pointers: Pointers, big_endian: bool) -> Self {
        const VERSION: u8 = 1;
        // With factors of 1 and -1, any offset can be encoded.
        const CODE_FACTOR: u8 = 1;
        const DATA_FACTOR: u8 = 0x7f;
        let encoding = match pointers {
            Pointers::Relative => DW_EH_PE_pcrel | DW_EH_PE_sdata4,
            Pointers::Absolute if cpu.word_size() == 8 => DW_EH_PE_udata8,
            Pointers::Absolute => DW_EH_PE_udata4,
        };
        let start = out.len();
        let return_address = cpu.return_address().0 as u8;
        out.extend([0; 8]);
        out.extend([VERSION, b'z', b'R', 0, CODE_FACTOR, DATA_FACTOR, return_address, 1, encoding]);
        // The frame at a function's entry. Every number here is below 128, and so takes one byte.
        let entry = &cpu.abi().entry;
        if let Cfa::Offset(register, offset) = entry.cfa {
            out.extend([DW_CFA_def_cfa, register.0 as u8, offset as u8]);
        }
        if let Saved::AtCfa(offset) = entry.get(cpu.return_address()) {
            out.extend([DW_CFA_offset | return_address, offset.unsigned_abs() as u8]);
        }
        let mut writer = Self { out, start, cpu, address, pointers, big_endian };
        writer.end_entry(start);
        writer
    }

    /// Writes the FDE of the code at `code_address`, and returns the FDE's address.
    #[inline(always)]
    pub fn fde(&mut self, code_address: u64, code_size: u32, program: &[u8]) -> u64 {
        let entry = self.out.len();
        let fde_address = self.address.wrapping_add((entry - self.start) as u64);
        let (first, width) = match self.pointers {
            Pointers::Relative => (code_address.wrapping_sub(fde_address).wrapping_sub(8), 4),
            Pointers::Absolute => (code_address, self.cpu.word_size().into()),
        };
        self.out.extend([0; 4]);
        put_integer(self.out, (entry + 4 - self.start) as u64, 4, self.big_endian);
        put_integer(self.out, first, width, self.big_endian);
        put_integer(self.out, code_size.into(), width, self.big_endian);
        self.out.push(0); // no augmentation data
        self.out.extend_from_slice(program);
        self.end_entry(entry);
        fde_address
    }

    /// Writes the terminator.
    #[inline]
    pub fn finish(self) {
        self.out.extend([0; 4]);
    }

    #[inline(always)]
    fn end_entry(&mut self, entry: usize) {
        let size = (self.out.len() - entry).next_multiple_of(self.cpu.word_size().into());
        self.out.extend([DW_CFA_nop; 8]);
        self.out.truncate(entry + size);
        let length = size as u32 - 4;
        let bytes = if self.big_endian { length.to_be_bytes() } else { length.to_le_bytes() };
        self.out[entry..entry + 4].copy_from_slice(&bytes);
    }
}

/// Appends an `.eh_frame_hdr` that will lie at `address`: 12 bytes, and 8 for each FDE.
///
/// `fdes` holds the address of the code and of the FDE, in ascending order of the former.
#[inline]
pub fn write_header(
    out: &mut Vec<u8>,
    address: u64,
    eh_frame_address: u64,
    fdes: &[(u64, u64)],
    big_endian: bool,
) {
    const VERSION: u8 = 1;
    let (from_here, from_header) = (DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_datarel | DW_EH_PE_sdata4);
    out.extend([VERSION, from_here, DW_EH_PE_udata4, from_header]);
    put_integer(out, eh_frame_address.wrapping_sub(address).wrapping_sub(4), 4, big_endian);
    put_integer(out, fdes.len() as u64, 4, big_endian);
    for &(code, fde) in fdes {
        put_integer(out, code.wrapping_sub(address), 4, big_endian);
        put_integer(out, fde.wrapping_sub(address), 4, big_endian);
    }
}

/// Appends the low `width` bytes of `value`.
#[inline]
pub(super) fn put_integer(out: &mut Vec<u8>, value: u64, width: usize, big_endian: bool) {
    // A copy of a fixed size is one instruction; one of `width` bytes would be a call.
    let end = out.len() + width;
    out.extend(if big_endian { (value << (64 - 8 * width)).to_be_bytes() } else { value.to_le_bytes() });
    out.truncate(end);
}
