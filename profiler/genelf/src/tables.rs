//! `.eh_frame_hdr` and `.eh_frame`, with one FDE for each function that has rules.

use jitperf_cfi::Cpu;
use jitperf_cfi::eh_frame::{Pointers, Program, Writer, write_header};

use crate::layout::FileLayout;
use crate::{ElfFunction, ElfTarget};

/// `.eh_frame_hdr` has a fixed part, and then an entry for each FDE.
const HEADER_FIXED_SIZE: u64 = 12;
const HEADER_ENTRY_SIZE: u64 = 8;

pub(crate) struct UnwindTables {
    pub(crate) header: Vec<u8>,
    /// Where `eh_frame` starts, counted from the start of `header`.
    pub(crate) eh_frame_offset: u64,
    pub(crate) eh_frame: Vec<u8>,
}

impl UnwindTables {
    /// The bytes from the start of `header` to the end of `eh_frame`.
    pub(crate) fn size(&self) -> u64 {
        self.eh_frame_offset + self.eh_frame.len() as u64
    }
}

/// `None` if no function has rules.
pub(crate) fn build(
    target: ElfTarget,
    functions: &[ElfFunction<'_>],
    layout: &FileLayout,
) -> Option<UnwindTables> {
    let cpu = Cpu::from_elf_machine(target.machine.into())?;
    let with_rules = functions.iter().filter_map(|function| Some((function, function.rules?)));
    let count = with_rules.clone().count() as u64;
    if count == 0 {
        return None;
    }
    let eh_frame_offset = (HEADER_FIXED_SIZE + HEADER_ENTRY_SIZE * count).next_multiple_of(8);
    let eh_frame_address = layout.tables_address + eh_frame_offset;

    let mut eh_frame = Vec::new();
    let mut instructions = Vec::new();
    let mut index = Vec::new();
    let mut writer = Writer::new(&mut eh_frame, cpu, eh_frame_address, Pointers::Relative, target.big_endian);
    for (function, rules) in with_rules {
        let address = layout.code_address + function.offset;
        let size = function.code.len() as u32;
        instructions.clear();
        let mut program = Program::new(cpu, &mut instructions).big_endian(target.big_endian);
        for (range, frame) in rules.rows().iter().take_while(|(range, _)| range.start < size) {
            program.row(range.clone(), frame);
        }
        program.finish(size);
        index.push((address, writer.fde(address, size, &instructions)));
    }
    writer.finish();

    let mut header = Vec::new();
    write_header(&mut header, layout.tables_address, eh_frame_address, &index, target.big_endian);
    Some(UnwindTables { header, eh_frame_offset, eh_frame })
}
