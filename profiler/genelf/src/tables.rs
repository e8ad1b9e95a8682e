//! `.eh_frame_hdr` and `.eh_frame`, with one FDE for each function that has rules.

use jitperf_cfi::Cpu;
use jitperf_cfi::eh_frame::{Pointers, Program, Writer, write_header};

use crate::layout::Places;
use crate::{Function, Target};

pub(crate) struct Tables {
    pub(crate) header: Vec<u8>,
    /// Where `eh_frame` starts, counted from the start of `header`.
    pub(crate) eh_frame_offset: u64,
    pub(crate) eh_frame: Vec<u8>,
}

pub(crate) fn build(target: Target, functions: &[Function<'_>], places: &Places) -> Option<Tables> {
    let cpu = Cpu::from_elf_machine(target.machine.into())?;
    let with_rules = functions.iter().filter_map(|function| Some((function, function.rules?)));
    let count = Some(with_rules.clone().count() as u64).filter(|&count| count > 0)?;
    let eh_frame_offset = (12 + 8 * count).next_multiple_of(8);
    let eh_frame_address = places.tables_address + eh_frame_offset;

    let (mut eh_frame, mut instructions, mut index) = (Vec::new(), Vec::new(), Vec::new());
    let mut writer = Writer::new(&mut eh_frame, cpu, eh_frame_address, Pointers::Relative, target.big_endian);
    for (function, rules) in with_rules {
        let (address, size) = (places.code_address + function.offset, function.code.len() as u32);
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
    write_header(&mut header, places.tables_address, eh_frame_address, &index, target.big_endian);
    Some(Tables { header, eh_frame_offset, eh_frame })
}
