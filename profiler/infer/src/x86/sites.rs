use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};

use crate::CallSite;

/// Instructions cannot be decoded backwards, so each length is tried. The usual call comes first.
pub(crate) fn call_ending(bits: u32, code: &[u8], end: u64) -> Option<CallSite> {
    [5, 2, 3, 6, 7, 4].into_iter().find_map(|length| {
        let bytes = &code[code.len().checked_sub(length)?..];
        let call =
            Decoder::with_ip(bits, bytes, end.wrapping_sub(length as u64), DecoderOptions::NONE).decode();
        match call.len() == length {
            true if call.is_call_near() => Some(CallSite::Direct(call.near_branch_target())),
            true if call.is_call_near_indirect() => Some(CallSite::Indirect),
            _ => None,
        }
    })
}

pub(crate) fn open_jumps(bits: u32, code: &[u8]) -> Vec<u32> {
    // A table of offsets is followed by an addition, and a table of addresses has no base.
    let mut just_added = Register::None;
    let jumps = Decoder::new(bits, code, DecoderOptions::NONE).into_iter().filter_map(|it| {
        let is_switch = match it.op0_kind() {
            OpKind::Memory => it.memory_base() == Register::None && it.memory_index() != Register::None,
            _ => it.op0_register() == just_added,
        };
        let adds_base = it.mnemonic() == Mnemonic::Add && it.op1_kind() == OpKind::Register;
        just_added = if adds_base { it.op0_register() } else { Register::None };
        (it.flow_control() == FlowControl::IndirectBranch && !is_switch).then_some(it.ip() as u32)
    });
    jumps.collect()
}

#[test]
fn tells_calls_and_switches_from_the_rest() {
    assert_eq!(call_ending(64, b"\x90\xe8\x10\0\0\0", 0x100), Some(CallSite::Direct(0x110)));
    assert_eq!(call_ending(64, b"\x90\x90\x41\xff\x55\x08", 0x100), Some(CallSite::Indirect));
    assert_eq!(call_ending(64, b"\x5d\xc3\x0f\x1f\x40\0", 0x100), None);
    // add rax, rdx; jmp rax; jmp [rax*8+0]; jmp rcx
    assert_eq!(open_jumps(64, b"\x48\x01\xd0\xff\xe0\xff\x24\xc5\0\0\0\0\xff\xe1"), [12]);
}
