//! Reduces aarch64 instructions to their effects.
//!
//! The encoding's classes say which general registers an instruction writes, so there is no need to know
//! each instruction, and those of later extensions mostly come out right.

mod memory;

use crate::CallSite;
use crate::instruction::Effect::{self, *};
use crate::instruction::{Convention, Decode, Flow, Reg, SCRATCH, Target};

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
    let word = Word(u32::from_le_bytes(*code.last_chunk()?));
    if word.is(0xfc00_0000, 0x9400_0000) {
        return Some(CallSite::Direct(end.wrapping_add_signed(4 * i64::from(word.signed(0, 26)) - 4)));
    }
    word.is(0xfeff_0000, 0xd63f_0000).then_some(CallSite::Indirect)
}

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    fn bit(self, at: u32) -> bool {
        self.0 >> at & 1 == 1
    }

    fn field(self, at: u32, width: u32) -> i32 {
        (self.0 >> at & ((1 << width) - 1)) as i32
    }

    fn signed(self, at: u32, width: u32) -> i32 {
        (self.0 << (32 - at - width)) as i32 >> (32 - width)
    }

    /// A register field in which 31 is the stack pointer.
    fn register_or_sp(self, at: u32) -> Reg {
        self.field(at, 5) as Reg
    }

    /// A register field in which 31 is the zero register.
    fn register(self, at: u32) -> Reg {
        Some(self.register_or_sp(at)).filter(|&register| register != SP).unwrap_or(SCRATCH)
    }

    /// The destination of arithmetic that can write the stack pointer unless it sets the flags.
    fn destination(self, sets_flags: bool) -> Reg {
        if sets_flags { self.register(0) } else { self.register_or_sp(0) }
    }
}

pub(crate) struct Decoder<'a>(pub(crate) &'a [u8]);

impl Decode for Decoder<'_> {
    fn decode(&mut self, offset: u32, effects: &mut Vec<Effect>) -> (u32, Flow) {
        let rest = &self.0[offset as usize..];
        let Some(word) = rest.first_chunk().map(|bytes| Word(u32::from_le_bytes(*bytes))) else {
            return (rest.len() as u32, Flow::Invalid);
        };
        match word.field(25, 4) {
            0b0000 if word.bit(31) => {} // matrices
            0b0000 | 0b0001 | 0b0011 => {
                return (4, if word.0 >> 16 == 0 { Flow::Trap } else { Flow::Invalid });
            }
            0b1010 | 0b1011 => return (4, self.control(word, offset, effects)),
            0b0010 => effects.extend(scalable_vector(word)),
            0b1000 | 0b1001 => effects.push(with_immediate(word, offset)),
            0b0101 | 0b1101 => effects.extend(with_registers(word)),
            0b0111 | 0b1111 => effects.extend(vector(word)),
            _ => memory::effects(word, effects),
        }
        (4, Flow::Next)
    }
}

impl Decoder<'_> {
    fn control(&self, word: Word, offset: u32, effects: &mut Vec<Effect>) -> Flow {
        let target = |at, width| -> Target {
            offset
                .checked_add_signed(4 * word.signed(at, width))
                .filter(|&target| (target as usize) < self.0.len())
        };
        match word.0 {
            _ if word.is(0xfc00_0000, 0x1400_0000) => Flow::Jump(target(0, 26)),
            _ if word.is(0xfc00_0000, 0x9400_0000) => Flow::Call(target(0, 26)),
            _ if word.is(0xff00_000e, 0x5400_000e) => Flow::Jump(target(5, 19)),
            _ if word.is(0xff00_0000, 0x5400_0000) => {
                Flow::Branch { target: target(5, 19), if_equal: word.is(0xe, 0).then_some(!word.bit(0)) }
            }
            _ if word.is(0x7e00_0000, 0x3400_0000) => Flow::Branch { target: target(5, 19), if_equal: None },
            _ if word.is(0x7e00_0000, 0x3600_0000) => Flow::Branch { target: target(5, 14), if_equal: None },
            // `retaa` and `retab`.
            0xd65f_0bff | 0xd65f_0fff => Flow::Return(Some(LR)),
            _ if word.is(0xffff_fc1f, 0xd65f_0000) => Flow::Return(Some(word.register(5))),
            _ if word.is(0xfeff_f000, 0xd61f_0000) => Flow::JumpThrough(word.register(5)),
            _ if word.is(0xfeff_f000, 0xd63f_0000) => Flow::Call(None),
            0xd503_201f => Flow::Padding,
            // `paciasp`, `autiasp` and their kin with the other key or a zero modifier.
            _ if word.is(0xffff_ff1f, 0xd503_231f) => {
                effects.push(ToggleSigning);
                Flow::Next
            }
            // `svc`, then `brk`, `hlt` and the other exceptions.
            _ if word.is(0xffe0_001f, 0xd400_0001) => {
                effects.push(Clobber(0));
                Flow::Next
            }
            _ if word.is(0xff00_0000, 0xd400_0000) => Flow::Trap,
            // System instructions, of which `mrs` writes a register.
            _ if word.is(0xffc0_0000, 0xd500_0000) => {
                effects.extend(word.bit(21).then_some(Clobber(word.register(0))));
                Flow::Next
            }
            _ => Flow::Invalid,
        }
    }
}

fn with_immediate(word: Word, offset: u32) -> Effect {
    let half = word.field(5, 16);
    match word.field(23, 3) {
        0b000 | 0b001 if !word.bit(31) => CodeAddress {
            to: word.register(0),
            offset: offset.wrapping_add_signed(word.signed(5, 19) << 2 | word.field(29, 2)),
        },
        0b010 if word.bit(31) => {
            let amount = word.field(10, 12) << (12 * word.field(22, 1));
            let offset = if word.bit(30) { -amount } else { amount };
            Add { to: word.destination(word.bit(29)), from: word.register_or_sp(5), offset }
        }
        0b010 => Clobber(word.destination(word.bit(29))),
        0b100 => Clobber(word.destination(word.field(29, 2) == 0b11)),
        // `movn`, `movz` and `movk`, by opcode and shift.
        0b101 => match (word.field(29, 2), word.field(21, 2), word.register(0)) {
            (0b00, 0, to) if word.bit(31) => Constant { to, value: !half },
            (0b10, 0, to) => Constant { to, value: half },
            (0b10, 1, to) if half < 0x8000 => Constant { to, value: half << 16 },
            (0b11, 1, to) if half < 0x8000 => SetHighHalf { to, bits: half as u16 },
            (.., to) => Clobber(to),
        },
        _ => Clobber(word.register(0)),
    }
}

fn with_registers(word: Word) -> Option<Effect> {
    let right = word.register(16);
    let factor = |shift: i32| (if word.bit(30) { -1 } else { 1 }) << shift;
    Some(match word.0 {
        _ if word.is(0xffe0_ffe0, 0xaa00_03e0) && right != SCRATCH => {
            Add { to: word.register(0), from: right, offset: 0 }
        }
        _ if word.is(0xffe0_ffff, 0xeb20_63ff) => CompareStack(right),
        // Addition and subtraction of an extended register, then of a shifted one.
        _ if word.is(0x9fe0_0000, 0x8b20_0000) && word.field(10, 3) <= 4 => {
            let (to, left) = (word.destination(word.bit(29)), word.register_or_sp(5));
            AddScaled { to, left, right, factor: factor(word.field(10, 3)) }
        }
        _ if word.is(0x9fe0_e000, 0x8b00_0000) && word.field(10, 3) <= 4 => AddScaled {
            to: word.register(0),
            left: word.register(5),
            right,
            factor: factor(word.field(10, 3)),
        },
        // Conditional comparisons have flags where others have a destination.
        _ if word.is(0x1fe0_0000, 0x1a40_0000) => return None,
        // Pointer authentication leaves the address itself as it is.
        _ if word.is(0xffff_8000, 0xdac1_0000) => return None,
        _ => Clobber(word.register(0)),
    })
}

/// Only conversions and moves of one element write a general register.
fn vector(word: Word) -> Option<Effect> {
    let converts = word.is(0x5f20_fc00, 0x1e20_0000) || word.is(0x5f20_0000, 0x1e00_0000);
    let to_integer = converts && !matches!(word.field(16, 3), 0b010 | 0b011 | 0b111);
    (to_integer || word.is(0xbfe0_ec00, 0x0e00_2c00)).then_some(Clobber(word.register(0)))
}

/// `addvl` and `addpl` move the stack by an amount that depends on the CPU. Element counts go to a register.
fn scalable_vector(word: Word) -> Option<Effect> {
    let counts = word.is(0xff20_e000, 0x0420_e000) || word.is(0xff3f_c000, 0x2520_8000);
    match word.is(0xff20_f800, 0x0420_5000) {
        true => Some(Clobber(word.register_or_sp(0))),
        false => counts.then_some(Clobber(word.register(0))),
    }
}
