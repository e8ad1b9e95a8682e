//! Reduces aarch64 instructions to their effects.
//!
//! The encoding's classes say which general registers an instruction writes, so there is no need to know
//! each instruction, and those of later extensions mostly come out right. The classes and their fields are those of
//! the chapter "A64 Instruction Set Encoding" in Arm's Architecture Reference Manual.

mod memory;

use crate::CallSite;
use crate::instruction::InstructionEffect::{self, *};
use crate::instruction::{
    BranchCondition, Convention, Decode, Decoded, Destination, Flow, RESULT, Reg, SCRATCH,
};

const LR: Reg = 30;
const SP: Reg = 31;

pub(crate) const AARCH64: Convention = Convention {
    word: 8,
    sp: SP,
    fp: 29,
    return_address: LR,
    call_pushes: 0,
    preserved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29],
    calls_need_a_frame: true,
    instruction_alignment: 4,
};

pub(crate) fn call_ending(code: &[u8], end: u64) -> Option<CallSite> {
    let word = Encoding(u32::from_le_bytes(*code.last_chunk()?));
    if word.is_direct_call() {
        let distance = 4 * i64::from(word.signed(0, 26));
        Some(CallSite::Direct(end.wrapping_sub(4).wrapping_add_signed(distance)))
    } else if word.is(0xfeff_0000, 0xd63f_0000) {
        // `blr`, with or without authentication.
        Some(CallSite::Indirect)
    } else {
        None
    }
}

/// Only `b` and `bl` reach far enough to leave a function.
pub(crate) fn direct_targets(code: &[u8], address: u64) -> Vec<u64> {
    let mut targets = Vec::new();
    for (index, &bytes) in code.as_chunks().0.iter().enumerate() {
        let word = Encoding(u32::from_le_bytes(bytes));
        if word.is(0x7c00_0000, 0x1400_0000) {
            targets.push(address.wrapping_add_signed(4 * (index as i64 + i64::from(word.signed(0, 26)))));
        }
    }
    targets
}

/// An instruction's 32 bits. A field is given by the number of its lowest bit, and by its width.
#[derive(Clone, Copy)]
struct Encoding(u32);

impl Encoding {
    fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    /// Whether this is a `bl`.
    fn is_direct_call(self) -> bool {
        self.is(0xfc00_0000, 0x9400_0000)
    }

    fn bit(self, at: u32) -> bool {
        (self.0 >> at) & 1 == 1
    }

    fn field(self, at: u32, width: u32) -> i32 {
        ((self.0 >> at) & ((1 << width) - 1)) as i32
    }

    /// A field, extended by its sign.
    fn signed(self, at: u32, width: u32) -> i32 {
        (self.0 << (32 - at - width)) as i32 >> (32 - width)
    }

    /// A register field in which 31 is the stack pointer.
    fn register_or_sp(self, at: u32) -> Reg {
        self.field(at, 5) as Reg
    }

    /// A register field in which 31 is the zero register. [`SCRATCH`] stands for that register.
    fn register(self, at: u32) -> Reg {
        match self.register_or_sp(at) {
            SP => SCRATCH,
            register => register,
        }
    }

    /// The destination of an addition or a subtraction. It can be the stack pointer, unless the flags are set too.
    fn sum_destination(self) -> Reg {
        let sets_flags = self.bit(29);
        if sets_flags { self.register(0) } else { self.register_or_sp(0) }
    }

    /// Whether data is processed in 64 bits.
    fn is_wide(self) -> bool {
        self.bit(31)
    }

    /// For an addition or a subtraction, 1 or -1.
    fn sign(self) -> i8 {
        if self.bit(30) { -1 } else { 1 }
    }
}

pub(crate) struct Decoder<'a> {
    pub(crate) code: &'a [u8],
}

impl Decode for Decoder<'_> {
    fn decode(&mut self, offset: u32, effects: &mut Vec<InstructionEffect>) -> Decoded {
        let rest = &self.code[offset as usize..];
        let Some(&bytes) = rest.first_chunk() else {
            return Decoded { size: rest.len() as u32, flow: Flow::Invalid };
        };
        let word = Encoding(u32::from_le_bytes(bytes));
        let mut flow = Flow::Next;
        match word.field(25, 4) {
            // The scalable matrix extension.
            0b0000 if word.bit(31) => {}
            // `udf`.
            0b0000 if word.is(0xffff_0000, 0) => flow = Flow::Trap,
            0b0000 | 0b0001 | 0b0011 => flow = Flow::Invalid,
            0b1010 | 0b1011 => flow = self.branch_or_system(word, offset, effects),
            0b0010 => effects.extend(scalable_vector(word)),
            0b1000 | 0b1001 => effects.push(data_with_immediate(word, offset)),
            0b0101 | 0b1101 => effects.extend(data_with_registers(word)),
            0b0111 | 0b1111 => effects.extend(vector(word)),
            _ => memory::load_or_store(word, effects),
        }
        Decoded { size: 4, flow }
    }
}

impl Decoder<'_> {
    fn branch_or_system(&self, word: Encoding, offset: u32, effects: &mut Vec<InstructionEffect>) -> Flow {
        let target = |at, width| -> Destination {
            let target = offset.checked_add_signed(4 * word.signed(at, width))?;
            ((target as usize) < self.code.len()).then_some(target)
        };
        match word.0 {
            // `b`.
            _ if word.is(0xfc00_0000, 0x1400_0000) => Flow::Jump(target(0, 26)),
            _ if word.is_direct_call() => Flow::Call(target(0, 26)),
            // `b.al` and `b.nv`, which are always taken.
            _ if word.is(0xff00_000e, 0x5400_000e) => Flow::Jump(target(5, 19)),
            // `b.cond`.
            _ if word.is(0xff00_0000, 0x5400_0000) => {
                let condition = match word.field(0, 4) {
                    0 => BranchCondition::Equal,
                    1 => BranchCondition::NotEqual,
                    _ => BranchCondition::Other,
                };
                Flow::Branch { target: target(5, 19), condition }
            }
            // `cbz` and `cbnz`.
            _ if word.is(0x7e00_0000, 0x3400_0000) => {
                Flow::Branch { target: target(5, 19), condition: BranchCondition::Other }
            }
            // `tbz` and `tbnz`.
            _ if word.is(0x7e00_0000, 0x3600_0000) => {
                Flow::Branch { target: target(5, 14), condition: BranchCondition::Other }
            }
            // `retaa` and `retab`.
            0xd65f_0bff | 0xd65f_0fff => Flow::Return(Some(LR)),
            // `ret`.
            _ if word.is(0xffff_fc1f, 0xd65f_0000) => Flow::Return(Some(word.register(5))),
            // `br`, with or without authentication.
            _ if word.is(0xfeff_f000, 0xd61f_0000) => Flow::JumpThrough(word.register(5)),
            // `blr`, with or without authentication.
            _ if word.is(0xfeff_f000, 0xd63f_0000) => Flow::Call(None),
            // `nop`.
            0xd503_201f => Flow::Padding,
            // `paciasp` and `autiasp`, and their forms with the other key or a zero modifier.
            _ if word.is(0xffff_ff1f, 0xd503_231f) => {
                effects.push(ToggleSigning);
                Flow::Next
            }
            // `svc`.
            _ if word.is(0xffe0_001f, 0xd400_0001) => {
                effects.push(Clobber(RESULT));
                Flow::Next
            }
            // `brk`, `hlt` and the other exceptions.
            _ if word.is(0xff00_0000, 0xd400_0000) => Flow::Trap,
            // System instructions, of which `mrs` writes a register.
            _ if word.is(0xffc0_0000, 0xd500_0000) => {
                if word.bit(21) {
                    effects.push(Clobber(word.register(0)));
                }
                Flow::Next
            }
            _ => Flow::Invalid,
        }
    }
}

fn data_with_immediate(word: Encoding, offset: u32) -> InstructionEffect {
    match word.field(23, 3) {
        // `adr`.
        0b000 | 0b001 if !word.bit(31) => {
            let distance = (word.signed(5, 19) << 2) | word.field(29, 2);
            CodeAddress { to: word.register(0), offset: offset.wrapping_add_signed(distance) }
        }
        // `add` and `sub`.
        0b010 if word.is_wide() => {
            let amount = word.field(10, 12) << (12 * word.field(22, 1));
            Add {
                to: word.sum_destination(),
                from: word.register_or_sp(5),
                offset: i32::from(word.sign()) * amount,
            }
        }
        0b010 => Clobber(word.sum_destination()),
        // Logical operations. All but `ands` can write the stack pointer.
        0b100 if word.field(29, 2) != 0b11 => Clobber(word.register_or_sp(0)),
        0b101 => move_wide(word),
        _ => Clobber(word.register(0)),
    }
}

/// Tracks the moves that build a constant of up to 31 bits, such as the size of a large frame.
fn move_wide(word: Encoding) -> InstructionEffect {
    const MOVN: i32 = 0b00;
    const MOVZ: i32 = 0b10;
    const MOVK: i32 = 0b11;
    let to = word.register(0);
    let immediate = word.field(5, 16);
    let opcode = word.field(29, 2);
    let shift = 16 * word.field(21, 2);
    match (opcode, shift) {
        (MOVN, 0) if word.is_wide() => Constant { to, value: !immediate },
        (MOVZ, 0) => Constant { to, value: immediate },
        (MOVZ, 16) if immediate < 0x8000 => Constant { to, value: immediate << 16 },
        (MOVK, 16) if immediate < 0x8000 => SetHighHalf { to, bits: immediate as u16 },
        _ => Clobber(to),
    }
}

fn data_with_registers(word: Encoding) -> Option<InstructionEffect> {
    let right = word.register(16);
    let shift = word.field(10, 3);
    Some(match word.0 {
        // `mov` from a register.
        _ if word.is(0xffe0_ffe0, 0xaa00_03e0) && right != SCRATCH => {
            Add { to: word.register(0), from: right, offset: 0 }
        }
        // `cmp sp, right`.
        _ if word.is(0xffe0_ffff, 0xeb20_63ff) => CompareStack(right),
        // `add` and `sub` of an extended register.
        _ if word.is(0x9fe0_0000, 0x8b20_0000) && shift <= 4 => AddScaled {
            to: word.sum_destination(),
            left: word.register_or_sp(5),
            right,
            factor: word.sign() << shift,
        },
        // `add` and `sub` of a shifted register.
        _ if word.is(0x9fe0_e000, 0x8b00_0000) && shift <= 4 => {
            AddScaled { to: word.register(0), left: word.register(5), right, factor: word.sign() << shift }
        }
        // Conditional comparisons have flags where other instructions have a destination.
        _ if word.is(0x1fe0_0000, 0x1a40_0000) => return None,
        // Pointer authentication leaves the address itself as it is.
        _ if word.is(0xffff_8000, 0xdac1_0000) => return None,
        _ => Clobber(word.register(0)),
    })
}

/// Of the SIMD and floating-point instructions, only conversions and moves of one element write a general register.
fn vector(word: Encoding) -> Option<InstructionEffect> {
    let converts = word.is(0x5f20_fc00, 0x1e20_0000) || word.is(0x5f20_0000, 0x1e00_0000);
    // `scvtf`, `ucvtf`, and `fmov` to a vector register.
    let reads_integer = matches!(word.field(16, 3), 0b010 | 0b011 | 0b111);
    // `smov` and `umov`.
    let moves_element = word.is(0xbfe0_ec00, 0x0e00_2c00);
    ((converts && !reads_integer) || moves_element).then_some(Clobber(word.register(0)))
}

fn scalable_vector(word: Encoding) -> Option<InstructionEffect> {
    // `addvl` and `addpl` may move the stack pointer, by an amount that depends on the CPU.
    if word.is(0xff20_f800, 0x0420_5000) {
        return Some(Clobber(word.register_or_sp(0)));
    }
    let counts_elements = word.is(0xff20_e000, 0x0420_e000) || word.is(0xff3f_c000, 0x2520_8000);
    counts_elements.then_some(Clobber(word.register(0)))
}
