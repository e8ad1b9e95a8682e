//! The table from which Go's runtime makes its stack traces, in the form that it has had since Go 1.18.
//!
//! It has each function's name, lines and frame sizes, and no stripping removes it.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use gimli::{EndianSlice, LittleEndian, Reader};
use jitperf_cfi::{Cfa, Cpu, Frame};
use jitperf_unwind::Rule;
use object::{Object, ObjectSection};

use super::Binary;
use crate::text::printable_bytes;

/// The table starts with one of these, for Go 1.18 and for Go 1.20 and later.
const MAGICS: [&[u8]; 2] = [b"\xf0\xff\xff\xff\0\0", b"\xf1\xff\xff\xff\0\0"];
/// An external linker may have merged the table into the last of these.
const SECTIONS: [&str; 3] = [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"];

/// The header's words, which follow its first 8 bytes. From `NAMES` on they are offsets from the header.
const FUNCTION_COUNT: usize = 0;
const TEXT_START: usize = 2;
const NAMES: usize = 3;
const UNITS: usize = 4;
const FILES: usize = 5;
const VALUES: usize = 6;
const FUNCTIONS: usize = 7;
/// From Go 1.26 on, only this word of the module's data has the start of the text.
const TEXT_IN_MODULE: u64 = 22;

/// The offsets of the 32-bit fields in a function's record.
const NAME: usize = 4;
const FRAME_SIZES: usize = 16;
const FILE_NUMBERS: usize = 20;
const LINES: usize = 24;
const UNIT: usize = 32;
/// Bounds the search for the end of a text.
const LONGEST_TEXT: usize = 4096;

pub(super) struct GoTable {
    /// The whole binary. Every offset below is in this.
    file: Bytes,
    /// The size of the smallest instruction.
    quantum: u64,
    text_start: u64,
    function_count: usize,
    names: usize,
    units: usize,
    files: usize,
    values: usize,
    /// Each row has a function's distance from the start of the text, and that of its record from the first row. A last
    /// row has the end of the text.
    functions: usize,
}

pub(super) struct GoFunction {
    pub(super) addresses: Range<u64>,
    /// The file offsets of the name.
    pub(super) name: Range<u32>,
    record: usize,
}

impl Binary {
    pub(super) fn go_table(&self) -> Option<&GoTable> {
        self.go_table.get_or_init(|| GoTable::find(&self.contents)).as_ref()
    }
}

impl GoTable {
    fn find(file: &Bytes) -> Option<Self> {
        let elf = object::File::parse(&**file).ok()?;
        elf.section_by_name(".go.buildinfo")?;
        let section = SECTIONS.iter().find_map(|name| elf.section_by_name(name))?;
        let (section_start, _) = section.file_range()?;
        let data = section.data().ok()?;
        let mut starts = MAGICS.iter().flat_map(|magic| memchr::memmem::find_iter(data, magic));
        let start =
            starts.find(|&start| matches!(data.get(start + 6..start + 8), Some([1 | 2 | 4, 4 | 8])))?;

        let header = section_start as usize + start;
        let word_size = usize::from(file[header + 7]);
        let word = |index| number(file, header + 8 + index * word_size, word_size);
        let part = |index| header.checked_add(word(index)? as usize).filter(|&offset| offset < file.len());
        let in_header = section.address().wrapping_add((start + 8 + TEXT_START * word_size) as u64);
        let in_module = || {
            let module = elf.section_by_name(".go.module")?;
            let offset = TEXT_IN_MODULE * word_size as u64;
            let stored = number(module.data().ok()?, offset as usize, word_size)?;
            pointer(&elf, module.address().wrapping_add(offset), stored)
        };
        Some(Self {
            file: file.clone(),
            quantum: file[header + 6].into(),
            text_start: pointer(&elf, in_header, word(TEXT_START)?).or_else(in_module)?,
            function_count: (word(FUNCTION_COUNT)? as usize).min(file.len() / 8),
            names: part(NAMES)?,
            units: part(UNITS)?,
            files: part(FILES)?,
            values: part(VALUES)?,
            functions: part(FUNCTIONS)?,
        })
    }

    pub(super) fn functions(&self) -> impl Iterator<Item = GoFunction> {
        (0..self.function_count).filter_map(|index| self.function(index))
    }

    pub(super) fn line_at(&self, address: u64) -> Option<(Arc<str>, u32)> {
        let function = self.function_at(address)?;
        let line = self.value_at(&function, LINES, address)?;
        let file_number = self.value_at(&function, FILE_NUMBERS, address)? as usize;
        let row = self.int(function.record + UNIT)? + file_number;
        let path = self.text(self.files + self.int(self.units + 4 * row)?)?;
        Some((printable_bytes(&self.file[path]).into(), line))
    }

    /// On other CPUs, the table does not say where the return address is.
    pub(super) fn rule_at(&self, cpu: Cpu, address: u64) -> Option<Rule> {
        if cpu == Cpu::Aarch64 {
            return None;
        }
        let below_return_address = self.value_at(&self.function_at(address)?, FRAME_SIZES, address)?;
        let mut frame = Frame::entry(cpu);
        let size = i32::try_from(below_return_address).ok()?.checked_add(cpu.word_size().into())?;
        frame.cfa = Cfa::Offset(cpu.stack_pointer(), size);
        Some(Rule::call(cpu, &frame))
    }

    fn function(&self, index: usize) -> Option<GoFunction> {
        let record = self.functions + self.int(self.functions + 8 * index + 4)?;
        let name = self.text(self.names + self.int(record + NAME)?)?;
        let addresses = self.start_of(index)?..self.start_of(index + 1)?;
        let name = name.start as u32..u32::try_from(name.end).ok()?;
        (!addresses.is_empty()).then_some(GoFunction { addresses, name, record })
    }

    fn start_of(&self, index: usize) -> Option<u64> {
        self.text_start.checked_add(self.int(self.functions + 8 * index)? as u64)
    }

    fn function_at(&self, address: u64) -> Option<GoFunction> {
        let (rows, _) = self.file.get(self.functions..)?.as_chunks::<8>();
        let distance = address.checked_sub(self.text_start)?;
        let has_started = |row: &[u8; 8]| number(row, 0, 4).is_some_and(|start| start <= distance);
        let index = rows.get(..self.function_count)?.partition_point(has_started).checked_sub(1)?;
        self.function(index).filter(|function| function.addresses.contains(&address))
    }

    /// The value at an address, in the table to which a field of the function's record leads. Such a table has pairs of a
    /// change of the value and a length of code, and ends with a change of 0.
    fn value_at(&self, function: &GoFunction, field: usize, address: u64) -> Option<u32> {
        let start = self.int(function.record + field).filter(|&start| start != 0)?;
        let mut pairs = EndianSlice::new(self.file.get(self.values + start..)?, LittleEndian);
        let mut value = -1_i64;
        let mut end = function.addresses.start;
        while end <= address {
            let change = pairs.read_uleb128().ok()?;
            let length = pairs.read_uleb128().ok().filter(|&length| length != 0)?;
            if change == 0 && end != function.addresses.start {
                return None;
            }
            // The lowest bit is the sign.
            value = value.wrapping_add((change >> 1) as i64 ^ -((change & 1) as i64));
            end = end.saturating_add(length.saturating_mul(self.quantum));
        }
        u32::try_from(value).ok()
    }

    fn int(&self, offset: usize) -> Option<usize> {
        Some(number(&self.file, offset, 4)? as usize)
    }

    /// The offsets of the text that starts at this one.
    fn text(&self, start: usize) -> Option<Range<usize>> {
        let rest = self.file.get(start..)?;
        Some(start..start + memchr::memchr(0, &rest[..rest.len().min(LONGEST_TEXT)])?)
    }
}

fn number(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    EndianSlice::new(bytes.get(offset..)?, LittleEndian).read_address(size as u8).ok()
}

/// The pointer at an address, unless it is null. A file that can be loaded anywhere may have it only in a relocation.
fn pointer(elf: &object::File<'_>, address: u64, stored: u64) -> Option<u64> {
    if stored != 0 {
        return Some(stored);
    }
    let (_, relocation) = elf.dynamic_relocations()?.find(|&(place, _)| place == address)?;
    u64::try_from(relocation.addend()).ok().filter(|&pointer| pointer != 0)
}
