//! Loads and stores.

use super::Word;
use crate::instruction::Effect::{self, *};
use crate::instruction::{Reg, SCRATCH};

/// When the base register moves by the offset.
#[derive(Clone, Copy, PartialEq)]
enum Writeback {
    Never,
    Before,
    After,
}

/// A load or store of one register or two, at a constant offset from a base.
struct Transfer<'a> {
    registers: &'a [Reg],
    size: i32,
    loads: bool,
    offset: i32,
    writeback: Writeback,
}

pub(super) fn effects(word: Word, effects: &mut Vec<Effect>) {
    let (first, second, is_vector) = (word.register(0), word.register(10), word.bit(26));
    // Pairs and single registers number their addressing modes alike.
    let writeback = |at| match word.field(at, 2) {
        0b01 => Writeback::After,
        0b11 => Writeback::Before,
        _ => Writeback::Never,
    };
    match word.field(28, 2) {
        0b10 => {
            let size = 4 << if is_vector { word.field(30, 2) } else { word.field(31, 1) };
            let (offset, loads) = (word.signed(15, 7) * size, word.bit(22));
            Transfer { registers: &[first, second], size, loads, offset, writeback: writeback(23) }
                .add(word, effects);
        }
        0b11 => {
            let size = if is_vector && word.bit(23) { 16 } else { 1 << word.field(30, 2) };
            let loads = word.bit(22) || (word.bit(23) && !is_vector);
            let is_prefetch = !is_vector && word.is(0xc0c0_0000, 0xc080_0000);
            let (offset, writeback) = match (word.bit(24), word.bit(21)) {
                (true, _) => (word.field(10, 12) * size, Writeback::Never),
                (false, false) => (word.signed(12, 9), writeback(10)),
                // With an index register, or else atomic.
                _ if word.field(10, 2) == 0b10 => {
                    return effects
                        .extend((loads && !is_vector && !is_prefetch).then_some(LoadIndexed { to: first }));
                }
                _ => return effects.push(Clobber(first)),
            };
            if !is_prefetch {
                Transfer { registers: &[first], size, loads, offset, writeback }.add(word, effects);
            }
        }
        // Literals, and ordered accesses with an offset.
        0b01 => {
            let loads = if word.bit(24) { word.field(22, 2) != 0 } else { word.field(30, 2) != 0b11 };
            effects.extend((loads && !is_vector).then_some(Clobber(first)));
        }
        // Vector structures, which may move their base.
        _ if is_vector => effects.extend(word.bit(23).then_some(Clobber(word.register_or_sp(5)))),
        // Exclusive and ordered accesses. Register fields that are not in use hold 31.
        _ => {
            effects.push(Clobber(word.register(16)));
            if word.bit(22) {
                effects.extend([Clobber(first), Clobber(second)]);
            }
        }
    }
}

impl Transfer<'_> {
    fn add(&self, word: Word, effects: &mut Vec<Effect>) {
        let mut base = word.register_or_sp(5);
        let move_base = Add { to: base, from: base, offset: self.offset };
        let is_general = !word.bit(26);
        effects.extend((self.writeback == Writeback::Before).then_some(move_base));
        if self.loads && is_general && matches!(*self.registers, [first, _] if first == base) {
            effects.push(Add { to: SCRATCH, from: base, offset: 0 });
            base = SCRATCH;
        }
        let start = if self.writeback == Writeback::Never { self.offset } else { 0 };
        for (&register, index) in self.registers.iter().zip(0..) {
            let (offset, is_word) =
                (start + index * self.size, is_general && self.size == 8 && register != SCRATCH);
            effects.extend(match (self.loads, is_word) {
                (true, true) => Some(Load { to: register, base, offset }),
                (true, false) => is_general.then_some(Clobber(register)),
                (false, true) => Some(Store { from: register, base, offset }),
                (false, false) => Some(Overwrite { base, offset, size: self.size as u16 }),
            });
        }
        effects.extend((self.writeback == Writeback::After).then_some(move_base));
    }
}
