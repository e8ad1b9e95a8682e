//! Recognises calls and indirect jumps, without analysing the function around them.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};

use crate::{CallSite, Continuation};

/// The lengths that a call can have, the most common first.
const CALL_LENGTHS: [usize; 6] = [5, 2, 3, 6, 7, 4];

/// Instructions cannot be decoded backwards, so each length is tried.
pub(crate) fn call_ending(bits: u32, code: &[u8], end: u64) -> Option<CallSite> {
    for length in CALL_LENGTHS {
        let Some(start) = code.len().checked_sub(length) else { continue };
        let address = end.wrapping_sub(length as u64);
        let instruction = Decoder::with_ip(bits, &code[start..], address, DecoderOptions::NONE).decode();
        if instruction.len() != length {
            continue;
        }
        if instruction.is_call_near() {
            return Some(CallSite::Direct(instruction.near_branch_target()));
        }
        if instruction.is_call_near_indirect() {
            return Some(CallSite::Indirect);
        }
    }
    None
}

pub(crate) fn direct_targets(bits: u32, code: &[u8], address: u64) -> Vec<u64> {
    let instructions = Decoder::with_ip(bits, code, address, DecoderOptions::NONE).into_iter();
    // An instruction without a target gives 0.
    instructions.map(|instruction| instruction.near_branch_target()).filter(|&target| target != 0).collect()
}

pub(crate) fn continuations(bits: u32, code: &[u8], address: u64) -> Vec<Continuation> {
    let own_code = address..address.saturating_add(code.len() as u64);
    let mut found = Vec::new();
    let mut past_end = None;
    for instruction in Decoder::with_ip(bits, code, address, DecoderOptions::NONE) {
        let (from, flow) = (instruction.ip(), instruction.flow_control());
        let is_jump = matches!(flow, FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch);
        if is_jump && !own_code.contains(&instruction.near_branch_target()) {
            found.push(Continuation { from, to: instruction.near_branch_target() });
        }
        // Padding may follow the last instruction. A call at the end is one that never returns.
        if instruction.mnemonic() != Mnemonic::Nop {
            let runs_on = matches!(flow, FlowControl::Next | FlowControl::ConditionalBranch);
            past_end = runs_on.then_some(Continuation { from, to: own_code.end });
        }
    }
    found.extend(past_end);
    found
}

pub(crate) fn open_jumps(bits: u32, code: &[u8]) -> Vec<u32> {
    let mut jumps = Vec::new();
    // The destination of the previous instruction, if that added two registers.
    let mut just_added = Register::None;
    for instruction in Decoder::new(bits, code, DecoderOptions::NONE) {
        let is_switch = if instruction.op0_kind() == OpKind::Memory {
            // A table of addresses is indexed without a base register.
            instruction.memory_base() == Register::None && instruction.memory_index() != Register::None
        } else {
            // With a table of offsets, the table's address is added just before the jump.
            instruction.op0_register() == just_added
        };
        if instruction.flow_control() == FlowControl::IndirectBranch && !is_switch {
            jumps.push(instruction.ip() as u32);
        }
        let adds_register =
            instruction.mnemonic() == Mnemonic::Add && instruction.op1_kind() == OpKind::Register;
        just_added = if adds_register { instruction.op0_register() } else { Register::None };
    }
    jumps
}

#[test]
fn tells_calls_and_switches_from_the_rest() {
    assert_eq!(call_ending(64, b"\x90\xe8\x10\0\0\0", 0x100), Some(CallSite::Direct(0x110)));
    assert_eq!(call_ending(64, b"\x90\x90\x41\xff\x55\x08", 0x100), Some(CallSite::Indirect));
    assert_eq!(call_ending(64, b"\x5d\xc3\x0f\x1f\x40\0", 0x100), None);
    // je +16; jmp -2; ret; nop, and then push rbx
    assert_eq!(
        continuations(64, b"\x74\x10\xeb\xfe\xc3\x90", 0x100),
        [Continuation { from: 0x100, to: 0x112 }]
    );
    assert_eq!(continuations(64, b"\x53", 0x100), [Continuation { from: 0x100, to: 0x101 }]);
    // add rax, rdx; jmp rax; jmp [rax*8+0]; jmp rcx
    assert_eq!(open_jumps(64, b"\x48\x01\xd0\xff\xe0\xff\x24\xc5\0\0\0\0\xff\xe1"), [12]);
}
