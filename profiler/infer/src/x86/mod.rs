//! Reduces x86-64 and i686 instructions to their effects.

mod effects;
mod operands;
mod sites;

use iced_x86::{DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind};

pub(crate) use self::sites::{call_ending, continuations, direct_targets, open_jumps};
use crate::instruction::{
    BranchCondition, Convention, Decode, Decoded, Destination, Flow, InstructionEffect, SCRATCH,
};

pub(crate) const X86_64: Convention = Convention {
    word: 8,
    sp: 7,
    fp: 6,
    return_address: 16,
    call_pushes: 8,
    // rbx, rbp and r12 to r15.
    preserved: &[3, 6, 12, 13, 14, 15],
    calls_need_a_frame: true,
    instruction_alignment: 1,
};

pub(crate) const I686: Convention = Convention {
    word: 4,
    sp: 4,
    fp: 5,
    return_address: 8,
    call_pushes: 4,
    // ebx, ebp, esi and edi.
    preserved: &[3, 5, 6, 7],
    // Position-independent code calls a thunk to learn its own address.
    calls_need_a_frame: false,
    instruction_alignment: 1,
};

pub(crate) struct Decoder<'a> {
    code: &'a [u8],
    address: u64,
    abi: &'static Convention,
    iced: iced_x86::Decoder<'a>,
    info: InstructionInfoFactory,
}

impl Decode for Decoder<'_> {
    fn decode(&mut self, offset: u32, effects: &mut Vec<InstructionEffect>) -> Decoded {
        // Zeros decode as an addition, but are padding, data or code that was not logged.
        let is_zeros = self.code[offset as usize..].starts_with(&[0, 0]);
        if is_zeros || self.iced.set_position(offset as usize).is_err() {
            return Decoded::INVALID_BYTE;
        }
        self.iced.set_ip(self.address.wrapping_add(offset.into()));
        let instruction = self.iced.decode();
        match self.reduce(&instruction, effects) {
            Flow::Invalid => Decoded::INVALID_BYTE,
            flow => Decoded { size: instruction.len() as u32, flow },
        }
    }
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(abi: &'static Convention, code: &'a [u8], address: u64) -> Self {
        let iced = iced_x86::Decoder::new(8 * abi.word as u32, code, DecoderOptions::NONE);
        Self { code, address, abi, iced, info: InstructionInfoFactory::new() }
    }

    /// Appends the instruction's effects, and returns its flow.
    fn reduce(&mut self, instruction: &Instruction, effects: &mut Vec<InstructionEffect>) -> Flow {
        match (instruction.flow_control(), instruction.mnemonic()) {
            _ if instruction.is_invalid() => Flow::Invalid,
            (_, Mnemonic::Int3 | Mnemonic::Hlt) | (FlowControl::Exception, _) => Flow::Trap,
            _ if instruction.is_privileged() => Flow::Invalid,
            (_, Mnemonic::Ret) => Flow::Return(None),
            // Far returns and returns from interrupts.
            (FlowControl::Return, _) => Flow::Invalid,
            (FlowControl::UnconditionalBranch, _) => Flow::Jump(self.destination(instruction)),
            (FlowControl::ConditionalBranch, _) | (_, Mnemonic::Xbegin) => {
                let condition = match instruction.mnemonic() {
                    Mnemonic::Je => BranchCondition::Equal,
                    Mnemonic::Jne => BranchCondition::NotEqual,
                    _ => BranchCondition::Other,
                };
                Flow::Branch { target: self.destination(instruction), condition }
            }
            (FlowControl::IndirectBranch, _) => {
                Flow::JumpThrough(self.operand_in_register(instruction, 0, effects))
            }
            // A call of the next instruction only pushes that instruction's address.
            (_, Mnemonic::Call) if instruction.near_branch_target() == instruction.next_ip() => {
                effects.push(InstructionEffect::Clobber(SCRATCH));
                effects.extend(self.push(SCRATCH));
                Flow::Next
            }
            (_, Mnemonic::Call) => Flow::Call(self.destination(instruction)),
            (_, Mnemonic::Nop) => Flow::Padding,
            _ => {
                let first_effect = effects.len();
                self.add_data_effects(instruction, effects);
                // i686 pads with `lea esi, [esi]` and the like.
                let is_no_op = matches!(effects[first_effect..], [InstructionEffect::Add { to, from, offset: 0 }] if to == from);
                if is_no_op { Flow::Padding } else { Flow::Next }
            }
        }
    }

    fn destination(&self, instruction: &Instruction) -> Destination {
        match instruction.op0_kind() {
            OpKind::NearBranch32 | OpKind::NearBranch64 => self.offset_of(instruction.near_branch_target()),
            _ => None,
        }
    }

    fn offset_of(&self, address: u64) -> Destination {
        let offset = address.wrapping_sub(self.address);
        (offset < self.code.len() as u64).then_some(offset as u32)
    }
}
