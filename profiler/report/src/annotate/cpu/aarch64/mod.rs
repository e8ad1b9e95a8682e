use jitperf_stacks::Routine;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Instruction, Opcode, Operand};

use super::{Disassembled, outside_target};

const INSTRUCTION_SIZE: usize = 4;

pub(super) fn disassemble(routine: &Routine) -> Vec<Disassembled> {
    let decoder = InstDecoder::default();
    let mut instructions = Vec::new();
    for (index, word) in routine.code.chunks(INSTRUCTION_SIZE).enumerate() {
        let offset = (index * INSTRUCTION_SIZE) as u32;
        let text = match decoder.decode(&mut U8Reader::new(word)) {
            Ok(instruction) => text_of(&instruction, offset, routine),
            Err(_) => "(bad)".to_owned(),
        };
        instructions.push(Disassembled { offset, text });
    }
    instructions
}

fn text_of(instruction: &Instruction, offset: u32, routine: &Routine) -> String {
    if let (Opcode::B | Opcode::BL, Operand::PCOffset(distance)) =
        (instruction.opcode, instruction.operands[0])
        && let Some(target) = outside_target(routine, i64::from(offset) + distance)
    {
        return format!("{} {target}", instruction.opcode);
    }
    instruction.to_string()
}
