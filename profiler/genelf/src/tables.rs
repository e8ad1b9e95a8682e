//! `.eh_frame_hdr` and `.eh_frame`, with one FDE for each function that has rules.

use jitperf_cfi::Cpu;
use jitperf_cfi::eh_frame::{Pointers, Program, Writer, write_header};

use crate::input::UnwindRules;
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
    let count = functions.iter().filter(|function| function.rules.is_some()).count() as u64;
    if count == 0 {
        return None;
    }
    let eh_frame_offset = (HEADER_FIXED_SIZE + HEADER_ENTRY_SIZE * count).next_multiple_of(8);
    let eh_frame_address = layout.tables_address + eh_frame_offset;

    let mut eh_frame = Vec::new();
    let writer = Writer::new(&mut eh_frame, cpu, eh_frame_address, Pointers::Relative, target.big_endian);
    let index = write_fdes(writer, cpu, target, functions, layout.code_address);

    let mut header = Vec::new();
    write_header(&mut header, layout.tables_address, eh_frame_address, &index, target.big_endian);
    Some(UnwindTables { header, eh_frame_offset, eh_frame })
}

/// An `.eh_frame` that may lie anywhere, for functions whose offsets are addresses. `None` if no function has rules.
pub(crate) fn with_addresses(target: ElfTarget, functions: &[ElfFunction<'_>]) -> Option<Vec<u8>> {
    let cpu = Cpu::from_elf_machine(target.machine.into())?;
    let mut eh_frame = Vec::new();
    let writer = Writer::new(&mut eh_frame, cpu, 0, Pointers::Absolute, target.big_endian);
    let index = write_fdes(writer, cpu, target, functions, 0);
    (!index.is_empty()).then_some(eh_frame)
}

/// Finishes a section, and gives the address of the code and of the FDE for each function that has rules.
fn write_fdes(
    mut writer: Writer<'_>,
    cpu: Cpu,
    target: ElfTarget,
    functions: &[ElfFunction<'_>],
    code_address: u64,
) -> Vec<(u64, u64)> {
    let mut buffer = Vec::new();
    let mut index = Vec::new();
    for function in functions {
        let size = function.size as u32;
        let instructions = match function.rules {
            None => continue,
            Some(UnwindRules::Encoded(instructions)) => instructions,
            Some(UnwindRules::Rows(rules)) => {
                buffer.clear();
                let mut program = Program::new(cpu, &mut buffer).big_endian(target.big_endian);
                for (range, frame) in rules.rows().iter().take_while(|(range, _)| range.start < size) {
                    program.row(range.clone(), frame);
                }
                program.finish(size);
                &buffer
            }
        };
        let address = code_address + function.offset;
        index.push((address, writer.fde(address, size, instructions)));
    }
    writer.finish();
    index
}
