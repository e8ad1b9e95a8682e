use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter, OpKind};
use jitperf_stacks::Routine;

use super::{Disassembled, outside_target};

pub(super) fn disassemble(bits: u32, routine: &Routine) -> Vec<Disassembled> {
    let mut formatter = IntelFormatter::new();
    let style = formatter.options_mut();
    style.set_hex_prefix("0x");
    style.set_hex_suffix("");
    style.set_uppercase_hex(false);
    style.set_branch_leading_zeros(false);
    style.set_show_branch_size(false);
    style.set_rip_relative_addresses(true);
    style.set_space_after_operand_separator(true);
    let instructions =
        Decoder::new(bits, &routine.code, DecoderOptions::NONE).into_iter().map(|instruction| {
            let mut text = String::new();
            let distance = match instruction.op0_kind() {
                OpKind::NearBranch32 => Some(instruction.near_branch32().cast_signed().into()),
                OpKind::NearBranch64 => Some(instruction.near_branch64().cast_signed()),
                _ => None,
            };
            if let Some(target) = distance.and_then(|distance| outside_target(routine, distance)) {
                formatter.format_mnemonic(&instruction, &mut text);
                text = format!("{text} {target}");
            } else {
                formatter.format(&instruction, &mut text);
            }
            Disassembled { offset: instruction.ip() as u32, text }
        });
    instructions.collect()
}
