use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

use super::Disassembled;

pub(super) fn disassemble(bits: u32, code: &[u8]) -> Vec<Disassembled> {
    let mut formatter = IntelFormatter::new();
    let style = formatter.options_mut();
    style.set_hex_prefix("0x");
    style.set_hex_suffix("");
    style.set_uppercase_hex(false);
    style.set_branch_leading_zeros(false);
    style.set_show_branch_size(false);
    style.set_rip_relative_addresses(true);
    style.set_space_after_operand_separator(true);
    let instructions = Decoder::new(bits, code, DecoderOptions::NONE).into_iter().map(|instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        Disassembled { offset: instruction.ip() as u32, text }
    });
    instructions.collect()
}
