use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::InstDecoder;

use super::Disassembled;

const INSTRUCTION_SIZE: usize = 4;

pub(super) fn disassemble(code: &[u8]) -> Vec<Disassembled> {
    let decoder = InstDecoder::default();
    let mut instructions = Vec::new();
    for (index, word) in code.chunks(INSTRUCTION_SIZE).enumerate() {
        let text = match decoder.decode(&mut U8Reader::new(word)) {
            Ok(instruction) => instruction.to_string(),
            Err(_) => "(bad)".to_owned(),
        };
        instructions.push(Disassembled { offset: (index * INSTRUCTION_SIZE) as u32, text });
    }
    instructions
}
