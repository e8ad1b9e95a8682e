//! Reduces x86-64 and i686 instructions to their effects.

mod sites;

use iced_x86::{
    DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

pub(crate) use self::sites::{call_ending, open_jumps};
use crate::instruction::Effect::{self, *};
use crate::instruction::{Convention, Decode, Flow, Reg, SCRATCH, Target};

pub(crate) const X86_64: Convention = Convention {
    word: 8,
    sp: 7,
    fp: 6,
    return_address: 16,
    call_pushes: 8,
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
    fn decode(&mut self, offset: u32, effects: &mut Vec<Effect>) -> (u32, Flow) {
        // Zeros decode as an addition, but are padding, data or code that was not logged.
        if self.code[offset as usize..].starts_with(&[0, 0])
            || self.iced.set_position(offset as usize).is_err()
        {
            return (1, Flow::Invalid);
        }
        self.iced.set_ip(self.address.wrapping_add(offset.into()));
        let instruction = self.iced.decode();
        match self.flow(&instruction, effects) {
            Flow::Invalid => (1, Flow::Invalid),
            flow => (instruction.len() as u32, flow),
        }
    }
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(abi: &'static Convention, code: &'a [u8], address: u64) -> Self {
        let iced = iced_x86::Decoder::new(8 * abi.word as u32, code, DecoderOptions::NONE);
        Self { code, address, abi, iced, info: InstructionInfoFactory::new() }
    }

    fn flow(&mut self, instruction: &Instruction, effects: &mut Vec<Effect>) -> Flow {
        match (instruction.flow_control(), instruction.mnemonic()) {
            _ if instruction.is_invalid() => Flow::Invalid,
            (_, Mnemonic::Int3 | Mnemonic::Hlt) | (FlowControl::Exception, _) => Flow::Trap,
            _ if instruction.is_privileged() => Flow::Invalid,
            (_, Mnemonic::Ret) => Flow::Return(None),
            (FlowControl::Return, _) => Flow::Invalid,
            (FlowControl::UnconditionalBranch, _) => Flow::Jump(self.target(instruction)),
            (FlowControl::ConditionalBranch, mnemonic) | (_, mnemonic @ Mnemonic::Xbegin) => Flow::Branch {
                target: self.target(instruction),
                if_equal: matches!(mnemonic, Mnemonic::Je | Mnemonic::Jne)
                    .then_some(mnemonic == Mnemonic::Je),
            },
            (FlowControl::IndirectBranch, _) => Flow::JumpThrough(self.read(instruction, 0, effects)),
            // A call of the next instruction only pushes its address.
            (_, Mnemonic::Call) if instruction.near_branch_target() == instruction.next_ip() => {
                effects.push(Clobber(SCRATCH));
                effects.extend(self.push(SCRATCH));
                Flow::Next
            }
            (_, Mnemonic::Call) => Flow::Call(self.target(instruction)),
            (_, Mnemonic::Nop) => Flow::Padding,
            _ => {
                let before = effects.len();
                if self
                    .stack_effects(instruction, effects)
                    .or_else(|| self.moves(instruction, effects))
                    .is_none()
                {
                    self.other_writes(instruction, effects);
                }
                // i686 pads with `lea esi, [esi]` and the like.
                let idle = matches!(effects[before..], [Add { to, from, offset: 0 }] if to == from);
                if idle { Flow::Padding } else { Flow::Next }
            }
        }
    }

    fn target(&self, instruction: &Instruction) -> Target {
        let direct = matches!(instruction.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64);
        self.offset_of(instruction.near_branch_target()).filter(|_| direct)
    }

    fn offset_of(&self, address: u64) -> Target {
        let offset = address.wrapping_sub(self.address);
        (offset < self.code.len() as u64).then_some(offset as u32)
    }

    /// The general register that `register` is part of.
    fn containing(&self, register: Register) -> Option<Reg> {
        const DWARF_ORDER: [Reg; 8] = [0, 2, 1, 3, 7, 6, 4, 5];
        let number = register.is_gpr().then(|| register.full_register().number())?;
        Some(DWARF_ORDER.get(number).copied().filter(|_| self.abi.word == 8).unwrap_or(number as Reg))
    }

    fn whole(&self, register: Register) -> Option<Reg> {
        self.containing(register).filter(|_| register.size() == self.abi.word as usize)
    }

    fn register(&self, instruction: &Instruction, operand: u32) -> Option<Reg> {
        (instruction.op_kind(operand) == OpKind::Register)
            .then(|| self.whole(instruction.op_register(operand)))?
    }

    /// The base and the offset of a memory operand that has no more than those.
    fn memory(&self, instruction: &Instruction, operand: u32) -> Option<(Reg, i32)> {
        let plain = instruction.op_kind(operand) == OpKind::Memory
            && instruction.memory_index() == Register::None
            && !matches!(instruction.segment_prefix(), Register::FS | Register::GS);
        Some((
            self.whole(instruction.memory_base()).filter(|_| plain)?,
            instruction.memory_displacement32() as i32,
        ))
    }

    /// The register that holds an operand, once the effects that load it are done.
    fn read(&self, instruction: &Instruction, operand: u32, effects: &mut Vec<Effect>) -> Reg {
        self.register(instruction, operand).unwrap_or_else(|| {
            effects.push(self.load(SCRATCH, instruction, operand));
            SCRATCH
        })
    }

    fn load(&self, to: Reg, instruction: &Instruction, operand: u32) -> Effect {
        if let Some(from) = self.register(instruction, operand) {
            Add { to, from, offset: 0 }
        } else if let Some((base, offset)) = self.memory(instruction, operand) {
            Load { to, base, offset }
        } else if let Some(value) = immediate(instruction, operand) {
            Constant { to, value }
        } else if instruction.memory_index() != Register::None {
            LoadIndexed { to }
        } else {
            Clobber(to)
        }
    }

    fn move_stack(&self, offset: i32) -> Effect {
        Add { to: self.abi.sp, from: self.abi.sp, offset }
    }

    fn push(&self, from: Reg) -> [Effect; 2] {
        [Store { from, base: self.abi.sp, offset: -self.abi.word }, self.move_stack(-self.abi.word)]
    }

    fn pop(&self, to: Reg) -> [Effect; 2] {
        [Load { to, base: self.abi.sp, offset: 0 }, self.move_stack(self.abi.word)]
    }

    /// The instructions that move the stack pointer without naming it.
    fn stack_effects(&self, instruction: &Instruction, effects: &mut Vec<Effect>) -> Option<()> {
        let &Convention { sp, fp, word, .. } = self.abi;
        match (instruction.mnemonic(), instruction.stack_pointer_increment()) {
            (Mnemonic::Leave, _) => {
                effects.push(Add { to: sp, from: fp, offset: 0 });
                effects.extend(self.pop(fp));
            }
            (Mnemonic::Enter, growth) if instruction.immediate8_2nd() == 0 => {
                effects.extend(self.push(fp));
                effects.extend([Add { to: fp, from: sp, offset: 0 }, self.move_stack(growth + word)]);
            }
            (Mnemonic::Pushad, _) => effects.extend((0..8).flat_map(|from| self.push(from))),
            (Mnemonic::Popad, _) => {
                effects.extend((0..8).rev().flat_map(|to| self.pop(if to == sp { SCRATCH } else { to })));
            }
            (Mnemonic::Push, growth) if growth == -word => {
                let from = self.read(instruction, 0, effects);
                effects.extend(self.push(from));
            }
            (Mnemonic::Pop, growth) if growth == word => match self.register(instruction, 0) {
                Some(to) if to == sp => effects.push(Load { to, base: sp, offset: 0 }),
                Some(to) => effects.extend(self.pop(to)),
                None => {
                    effects.extend(self.pop(SCRATCH));
                    let place = self.memory(instruction, 0);
                    effects.extend(place.map(|(base, offset)| Store { from: SCRATCH, base, offset }));
                }
            },
            (_, 0) => return None,
            (_, growth) => effects.push(self.move_stack(growth)),
        }
        Some(())
    }

    /// The instructions that can carry a saved register or a stack address from place to place.
    fn moves(&self, instruction: &Instruction, effects: &mut Vec<Effect>) -> Option<()> {
        let (first, second) = (self.register(instruction, 0), self.register(instruction, 1));
        let effect = match (instruction.mnemonic(), first) {
            (Mnemonic::Mov, Some(to)) => self.load(to, instruction, 1),
            (Mnemonic::Mov, None) => match self.memory(instruction, 0) {
                Some((base, offset)) => Store { from: second?, base, offset },
                None => Constant {
                    to: self
                        .containing(instruction.op0_register())
                        .filter(|_| instruction.op0_register().is_gpr32())?,
                    value: immediate(instruction, 1).filter(|value| *value >= 0)?,
                },
            },
            (Mnemonic::Lea, Some(to)) if instruction.is_ip_rel_memory_operand() => {
                CodeAddress { to, offset: self.offset_of(instruction.ip_rel_memory_address())? }
            }
            (Mnemonic::Lea, Some(to)) => match self.memory(instruction, 1) {
                Some((from, offset)) => Add { to, from, offset },
                None => {
                    let (from, right) =
                        (self.whole(instruction.memory_base())?, self.whole(instruction.memory_index())?);
                    effects.push(Add {
                        to: SCRATCH,
                        from,
                        offset: instruction.memory_displacement32() as i32,
                    });
                    AddScaled { to, left: SCRATCH, right, factor: instruction.memory_index_scale() as i8 }
                }
            },
            (mnemonic @ (Mnemonic::Add | Mnemonic::Sub), Some(to)) => {
                let factor = if mnemonic == Mnemonic::Add { 1 } else { -1 };
                match immediate(instruction, 1) {
                    Some(value) => Add { to, from: to, offset: value.checked_mul(factor.into())? },
                    None => AddScaled { to, left: to, right: self.read(instruction, 1, effects), factor },
                }
            }
            (Mnemonic::Xchg, _) => {
                let to = second?;
                effects.push(self.load(SCRATCH, instruction, 0));
                effects.extend(first.map(|first| Add { to: first, from: to, offset: 0 }));
                effects.extend(self.memory(instruction, 0).map(|(base, offset)| Store {
                    from: to,
                    base,
                    offset,
                }));
                Add { to, from: SCRATCH, offset: 0 }
            }
            (Mnemonic::Cmp, Some(first)) if first == self.abi.sp => CompareStack(second?),
            (Mnemonic::Cmp, Some(first)) if second == Some(self.abi.sp) => CompareStack(first),
            _ => return None,
        };
        effects.push(effect);
        Some(())
    }

    fn other_writes(&mut self, instruction: &Instruction, effects: &mut Vec<Effect>) {
        let mut written = [Register::None; 8];
        let info = self.info.info(instruction);
        let registers = info.used_registers().iter().filter(|used| {
            used.register().is_gpr() && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
        });
        written.iter_mut().zip(registers).for_each(|(slot, used)| *slot = used.register());
        // Changes in place do not count: fences and stack probes add zero to what is on the stack.
        let overwrites = info.op0_access() == OpAccess::Write;
        if let Some((base, offset)) = self.memory(instruction, 0).filter(|_| overwrites) {
            effects.push(Overwrite { base, offset, size: instruction.memory_size().size() as u16 });
        }
        effects.extend(written.into_iter().map_while(|register| self.containing(register)).map(Clobber));
    }
}

fn immediate(instruction: &Instruction, operand: u32) -> Option<i32> {
    let value = instruction.try_immediate(operand).ok()?;
    let is_wide = instruction.op_kind(operand) == OpKind::Immediate64;
    if is_wide { (value as i64).try_into().ok() } else { Some(value as i32) }
}
