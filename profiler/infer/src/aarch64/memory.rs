//! Loads and stores.

use super::Encoding;
use crate::instruction::InstructionEffect::{self, *};
use crate::instruction::{Reg, SCRATCH};

/// When the base register moves by the offset.
#[derive(Clone, Copy, PartialEq)]
enum Writeback {
    Never,
    PreIndex,
    PostIndex,
}

/// A load or store of one register or two, at a constant offset from a base.
struct Transfer<'a> {
    registers: &'a [Reg],
    /// The size of each register, in bytes.
    size: i32,
    is_load: bool,
    offset: i32,
    writeback: Writeback,
}

pub(super) fn load_or_store(word: Encoding, effects: &mut Vec<InstructionEffect>) {
    match word.field(28, 2) {
        0b10 => register_pair(word, effects),
        0b11 => single_register(word, effects),
        // Literals, and ordered accesses with an offset.
        0b01 => {
            let is_load = if word.bit(24) { word.field(22, 2) != 0 } else { word.field(30, 2) != 0b11 };
            if is_load && !moves_vector(word) {
                effects.push(Clobber(word.register(0)));
            }
        }
        // Vector structures, which may move their base.
        _ if moves_vector(word) => {
            if word.bit(23) {
                effects.push(Clobber(word.register_or_sp(5)));
            }
        }
        // Exclusive and ordered accesses. Register fields that are not in use hold 31, the zero register.
        _ => {
            effects.push(Clobber(word.register(16)));
            let is_load = word.bit(22);
            if is_load {
                effects.extend([Clobber(word.register(0)), Clobber(word.register(10))]);
            }
        }
    }
}

/// Whether the transferred registers are SIMD or floating-point registers.
fn moves_vector(word: Encoding) -> bool {
    word.bit(26)
}

fn register_pair(word: Encoding, effects: &mut Vec<InstructionEffect>) {
    let size = 4 << if moves_vector(word) { word.field(30, 2) } else { word.field(31, 1) };
    let transfer = Transfer {
        registers: &[word.register(0), word.register(10)],
        size,
        is_load: word.bit(22),
        offset: word.signed(15, 7) * size,
        writeback: Writeback::of_mode(word.field(23, 2)),
    };
    transfer.add_effects(word, effects);
}

fn single_register(word: Encoding, effects: &mut Vec<InstructionEffect>) {
    let register = word.register(0);
    let is_vector = moves_vector(word);
    let size = if is_vector && word.bit(23) { 16 } else { 1 << word.field(30, 2) };
    let is_load = word.bit(22) || (word.bit(23) && !is_vector);
    let is_prefetch = !is_vector && word.is(0xc0c0_0000, 0xc080_0000);

    let has_unsigned_offset = word.bit(24);
    if !has_unsigned_offset && word.bit(21) {
        let has_index_register = word.field(10, 2) == 0b10;
        if !has_index_register {
            // An atomic operation.
            effects.push(Clobber(register));
        } else if is_load && !is_vector && !is_prefetch {
            effects.push(LoadIndexed { to: register });
        }
    } else if !is_prefetch {
        let (offset, writeback) = if has_unsigned_offset {
            (word.field(10, 12) * size, Writeback::Never)
        } else {
            (word.signed(12, 9), Writeback::of_mode(word.field(10, 2)))
        };
        Transfer { registers: &[register], size, is_load, offset, writeback }.add_effects(word, effects);
    }
}

impl Writeback {
    /// Pairs and single registers number their addressing modes alike.
    fn of_mode(mode: i32) -> Self {
        match mode {
            0b01 => Self::PostIndex,
            0b11 => Self::PreIndex,
            _ => Self::Never,
        }
    }
}

impl Transfer<'_> {
    fn add_effects(&self, word: Encoding, effects: &mut Vec<InstructionEffect>) {
        let mut base = word.register_or_sp(5);
        let move_base = Add { to: base, from: base, offset: self.offset };
        let is_general = !moves_vector(word);
        if self.writeback == Writeback::PreIndex {
            effects.push(move_base);
        }
        // The first load of a pair may overwrite the base that the second load needs.
        if self.is_load && is_general && matches!(*self.registers, [first, _] if first == base) {
            effects.push(Add { to: SCRATCH, from: base, offset: 0 });
            base = SCRATCH;
        }
        let mut offset = if self.writeback == Writeback::Never { self.offset } else { 0 };
        for &register in self.registers {
            // Here, `SCRATCH` stands for the zero register.
            let is_tracked = is_general && self.size == 8 && register != SCRATCH;
            match (self.is_load, is_tracked) {
                (true, true) => effects.push(Load { to: register, base, offset }),
                (true, false) if is_general => effects.push(Clobber(register)),
                (true, false) => {}
                (false, true) => effects.push(Store { from: register, base, offset }),
                (false, false) => effects.push(Overwrite { base, offset, size: self.size as u16 }),
            }
            offset += self.size;
        }
        if self.writeback == Writeback::PostIndex {
            effects.push(move_base);
        }
    }
}
