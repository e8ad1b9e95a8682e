//! The tables that lead from offsets in code to offsets in scripts.

use std::ffi::CStr;
use std::iter;

use crate::layout::CodeLayout;

/// The symbol of V8's table of the sizes of its bytecodes. Newer versions do not export it.
pub const BYTECODE_SIZES: &CStr = c"_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";

/// V8's `SourcePosition`.
#[derive(Clone, Copy)]
pub(crate) struct Position(pub(crate) u64);

impl Position {
    /// The offset in the script.
    pub(crate) fn offset(self) -> Option<u32> {
        let is_in_v8s_own_source = self.0 & 1 != 0;
        ((self.0 >> 1) as u32 & ((1 << 30) - 1)).checked_sub(1).filter(|_| !is_in_v8s_own_source)
    }

    /// The index of the inlined call in which the position lies.
    pub(crate) fn inlining(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

/// Each row of a table of positions: an offset in the code, and the position from there on.
pub(crate) fn rows(mut table: &[u8], layout: &CodeLayout) -> impl Iterator<Item = (u32, Position)> {
    let signed = |number: u64| (number >> 1) as i64 ^ -((number & 1) as i64);
    // The entry of a function has the offset -1.
    let mut offset = -1_i64;
    let mut position = 0_u64;
    iter::from_fn(move || {
        let step = take_number(&mut table)?;
        offset = offset.checked_add((if layout.steps_have_flags { step >> 2 } else { step >> 1 }) as i64)?;
        position = position.wrapping_add_signed(signed(take_number(&mut table)?));
        Some((u32::try_from(offset.max(0)).ok()?, Position(position)))
    })
}

/// Takes a number off the front that has seven bits in each byte, from the lowest on.
fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// The size of each bytecode with operands of one, two and four bytes, in three rows.
pub struct BytecodeSizes(pub Vec<u8>);

impl BytecodeSizes {
    /// Pairs each bytecode's offset with that of its baseline code. `lengths` is the code's own table, which has the size of
    /// the prologue and then that of each bytecode's code. Returns `None` unless both end together.
    pub(crate) fn pair_offsets(&self, bytecode: &[u8], mut lengths: &[u8]) -> Option<Vec<(u32, u32)>> {
        let row_size = self.0.len() / 3;
        let mut pairs = Vec::new();
        let mut in_bytecode = 0;
        let mut in_code = take_number(&mut lengths)?;
        while let Some(&first) = bytecode.get(in_bytecode) {
            pairs.push((in_bytecode as u32, u32::try_from(in_code).ok()?));
            in_code = in_code.checked_add(take_number(&mut lengths)?)?;
            // The first four bytecodes are prefixes, which widen the operands of the next.
            let (row, prefix_size) = if first < 4 { (usize::from(first % 2) + 1, 1) } else { (0, 0) };
            let kind = usize::from(*bytecode.get(in_bytecode + prefix_size)?);
            let size = self.0.get(row * row_size + kind).filter(|&&size| size > 0)?;
            in_bytecode += prefix_size + usize::from(*size);
        }
        (in_bytecode == bytecode.len() && lengths.is_empty()).then_some(pairs)
    }
}
